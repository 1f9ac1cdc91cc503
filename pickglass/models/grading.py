"""Grading rolls by the four-point system. A frame's rows run along the roll, its columns across."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Any

from pickglass.schemas import InputError

INCH, YARD = 25.4, 914.4
"""In millimetres."""

MOST_POINTS = 4  # for one defect, and for one yard of the roll
_INCHES_A_POINT = 3  # of a defect's length


@dataclass(frozen=True)
class Grading:
    """The buyer's settings."""

    limit: float = 40.0
    """The most points per 100 square yards at which a roll is accepted."""
    hole_points: int | None = None
    """What a defect labelled `hole` scores, if the buyer has such a rule."""
    smallest_mm: float = 0.0
    """Defects shorter than this score nothing."""
    gap_mm: float = 5.0
    """Findings this close together are one defect."""
    small_hole_points: int | None = None
    """What a hole of up to `small_hole_mm` scores instead."""
    small_hole_mm: float = INCH
    edge_mm: float = 0.0
    """What lies this close to either edge of the cloth scores nothing."""
    longest_mm: float | None = None
    """A defect that runs further than this along a roll rejects it, whatever its points."""
    shipment_limit: float | None = None
    """As `limit`, for all the rolls of a shipment together."""
    pass_smaller: bool = False
    """Whether a frame of cloth passes if all its defects are shorter than `smallest_mm`."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = (1, MOST_POINTS) if name.endswith("points") else (0, inf)
            if value is not None and not (least <= value <= most and value < inf):
                raise InputError(f"the grading rule `{name}` cannot be {value}")
        if self.pass_smaller and not self.smallest_mm:
            raise InputError("--pass-smaller needs a size: give --smallest-defect MM")

    @property
    def rules(self) -> list[str]:
        """Each rule in force, as a phrase."""
        holes = "a hole" if self.small_hole_points is None else "a larger hole"
        phrases = [
            (True, f"at most {self.limit:g} points per 100 yd² in a roll"),
            (self.shipment_limit is not None, f"{self.shipment_limit or 0:g} in a shipment"),
            (
                self.small_hole_points,
                f"a hole of up to {self.small_hole_mm:g} mm scores {self.small_hole_points}",
            ),
            (self.hole_points, f"{holes} scores {self.hole_points}"),
            (self.smallest_mm, f"defects under {self.smallest_mm:g} mm score nothing"),
            (self.edge_mm, f"{self.edge_mm:g} mm at each edge is not graded"),
            (
                self.longest_mm is not None,
                f"a defect that runs over {(self.longest_mm or 0) / 1000:g} m rejects the roll",
            ),
        ]
        return [phrase for applies, phrase in phrases if applies]


@dataclass(frozen=True)
class Patch:
    """A rectangle on a roll, in millimetres: `start` to `end` along, `left` to `right` across."""

    start: float
    end: float
    left: float
    right: float
    label: str | None = None
    sources: tuple[Any, ...] = field(default=(), compare=False)
    """Whatever the caller knows its findings by. `merge` joins these."""

    @property
    def length(self) -> float:
        """Its longer side, which is what is graded."""
        return max(self.end - self.start, self.right - self.left)


def within(findings: Sequence[Patch], left: float, right: float) -> list[Patch]:
    """The parts of the findings that lie between `left` and `right`."""
    return [
        replace(each, left=max(each.left, left), right=min(each.right, right))
        for each in findings
        if each.right > left and each.left < right
    ]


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
                other.sources + patch.sources,
            )
        reachable.append(patch)
    return sorted(closed + reachable, key=lambda each: each.start)


def _graver(first: str | None, second: str | None) -> str | None:
    """The kind of a defect that joins two findings. A hole has its own rule, so it prevails."""
    return max(first, second, key=lambda kind: (kind == "hole", kind not in (None, "unknown")))


def all_small(findings: Sequence[Patch], length: float, width: float, settings: Grading) -> bool:
    """Whether every defect in a frame of this size is surely shorter than the buyer's smallest.

    One that comes near the frame's border may go on in the next frame, so it is not.
    """
    gap = settings.gap_mm
    return all(
        each.length < settings.smallest_mm
        and min(each.start, each.left, length - each.end, width - each.right) > gap / 2
        for each in merge(findings, gap)
    )


def points(defects: Sequence[Patch], settings: Grading) -> int:
    """The penalty points of a roll's defects."""
    return sum(points_of_each(defects, settings))


def points_of_each(defects: Sequence[Patch], settings: Grading) -> list[int]:
    """What each defect adds to those before it.

    Each scores 1 for every 3 inches of its length or part of them, up to 4. A running defect
    scores 4 in each yard that it touches, and no yard scores more than 4.
    """
    by_yard, added = Counter[int](), []
    for defect in defects:
        first, running = int(defect.start // YARD), defect.end - defect.start > YARD
        yards = range(first, ceil(defect.end / YARD)) if running else [first]
        own = _own_points(defect, settings, running)
        shares = {yard: min(own, MOST_POINTS - by_yard[yard]) for yard in yards}
        by_yard.update(shares)
        added.append(sum(shares.values()))
    return added


def _own_points(defect: Patch, settings: Grading, running: bool) -> int:
    if defect.length < settings.smallest_mm:
        return 0
    if defect.label == "hole" and not running:
        if settings.small_hole_points and round(defect.length, 6) <= settings.small_hole_mm:
            return settings.small_hole_points
        if settings.hole_points:
            return settings.hole_points
    return min(max(ceil(round(defect.length / (_INCHES_A_POINT * INCH), 6)), 1), MOST_POINTS)


def per_100_square_yards(total: float, yards: float, inches: float) -> float:
    """The rate of `total` points on a roll that is `yards` long and `inches` wide."""
    return total * 3600 / (yards * inches)


def covered(frames: Sequence[Patch]) -> float:
    """The millimetres of roll that the frames show, with overlaps counted once."""
    total, reached = 0.0, -inf
    for start, end in sorted((frame.start, frame.end) for frame in frames):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
