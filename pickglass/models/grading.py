"""Grading rolls by the four-point system. A frame's rows run along the roll, its columns across."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

INCH, YARD = 25.4, 914.4
"""In millimetres."""

_MOST_POINTS = 4  # for one defect, and for one yard of the roll
_INCHES_A_POINT = 3  # of a defect's length


@dataclass(frozen=True)
class Grading:
    """The buyer's settings."""

    limit: float = 40.0
    """The most points per 100 square yards at which a roll is accepted."""
    hole_points: int | None = None
    """What a defect labelled `hole` scores whatever its size, if the buyer has such a rule."""
    smallest_mm: float = 0.0
    """Defects shorter than this score nothing."""
    gap_mm: float = 5.0
    """Findings this close together are one defect."""


@dataclass(frozen=True)
class Patch:
    """A rectangle on a roll, in millimetres: `start` to `end` along, `left` to `right` across."""

    start: float
    end: float
    left: float
    right: float
    label: str | None = None

    @property
    def length(self) -> float:
        """Its longer side, which is what is graded."""
        return max(self.end - self.start, self.right - self.left)


def merge(findings: Sequence[Patch], gap: float) -> list[Patch]:
    """Join findings within `gap` millimetres of each other into defects, in order along the roll.

    A defect that crosses the border of two frames is then counted once.
    """
    closed, reachable = list[Patch](), list[Patch]()
    for patch in sorted(findings, key=lambda each: each.start):
        closed += [each for each in reachable if each.end + gap < patch.start]
        reachable = [each for each in reachable if each.end + gap >= patch.start]
        for other in [
            each
            for each in reachable
            if each.left - gap <= patch.right and patch.left - gap <= each.right
        ]:
            reachable.remove(other)
            patch = Patch(
                min(patch.start, other.start),
                max(patch.end, other.end),
                min(patch.left, other.left),
                max(patch.right, other.right),
                _graver(patch.label, other.label),
            )
        reachable.append(patch)
    return sorted(closed + reachable, key=lambda each: each.start)


def _graver(first: str | None, second: str | None) -> str | None:
    """The kind of a defect that joins two findings. A hole has its own rule, so it prevails."""
    return max(first, second, key=lambda kind: (kind == "hole", kind not in (None, "unknown")))


def points(defects: Sequence[Patch], settings: Grading) -> int:
    """The penalty points of a roll's defects.

    Each scores 1 for every 3 inches of its length or part of them, up to 4. A running defect
    scores 4 in each yard that it touches, and no yard scores more than 4.
    """
    by_yard: Counter[int] = Counter()
    for defect in defects:
        if defect.length < settings.smallest_mm:
            continue
        first = int(defect.start // YARD)
        if defect.end - defect.start > YARD:
            by_yard.update(dict.fromkeys(range(first, ceil(defect.end / YARD)), _MOST_POINTS))
        elif defect.label == "hole" and settings.hole_points:
            by_yard[first] += settings.hole_points
        else:
            by_length = ceil(round(defect.length / (_INCHES_A_POINT * INCH), 6))
            by_yard[first] += min(max(by_length, 1), _MOST_POINTS)
    return sum(min(total, _MOST_POINTS) for total in by_yard.values())


def per_100_square_yards(total: float, yards: float, inches: float) -> float:
    """The rate of `total` points on a roll that is `yards` long and `inches` wide."""
    return total * 3600 / (yards * inches)


def covered(frames: Sequence[Patch]) -> float:
    """The millimetres of roll that the frames show, with overlaps counted once."""
    return sum(
        each.end - each.start
        for each in merge([replace(frame, left=0, right=0) for frame in frames], 0)
    )
