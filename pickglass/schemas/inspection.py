"""What a detector is given and what it returns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from pickglass.schemas.errors import ScanError

if TYPE_CHECKING:
    import numpy as np

type Pixels = np.ndarray
"""A scan: (H, W) grey or (H, W, 3) RGB; uint8 or uint16."""

TOUCH = 3
"""A finding is on an object when its centre lies within this many pixels of the object's box."""

TOP_SCORE = 1000.0
"""No score is higher, and no threshold may be."""


class Verdict(StrEnum):
    PASS = "pass"
    REVIEW = "review"
    REJECT = "reject"
    ERROR = "error"

    @property
    def flagged(self) -> bool:
        return self in (Verdict.REVIEW, Verdict.REJECT)


@dataclass(frozen=True)
class Box:
    """A rectangle in the scan's own pixels, origin top left. A point is a box of 1x1."""

    x: int
    y: int
    width: int
    height: int
    label: str | None = None

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def holds(self, x: float, y: float) -> bool:
        """Whether a point is within `TOUCH` pixels of the box."""
        return (
            self.x - TOUCH <= x <= self.x + self.width + TOUCH
            and self.y - TOUCH <= y <= self.y + self.height + TOUCH
        )


@dataclass(frozen=True, kw_only=True)
class Finding(Box):
    """A suspected defect. `label` is its kind, where the detector can tell."""

    area: int
    score: float
    mask: np.ndarray | None = field(default=None, compare=False, repr=False)
    """Its pixels, bool (height, width). None means the whole box."""

    @property
    def pixels(self) -> np.ndarray | bool:
        """The mask, or what stands for a full one in NumPy's arithmetic."""
        return True if self.mask is None else self.mask

    @classmethod
    def whole_frame(cls, shape: tuple[int, ...], reason: str, score: float = TOP_SCORE) -> Finding:
        """The finding for a frame that is wrong all over: by default, above any threshold."""
        height, width = shape[:2]
        return cls(0, 0, width, height, reason, area=width * height, score=score)

    def is_whole(self, shape: tuple[int, ...]) -> bool:
        """Whether it is such a finding, in a scan of this shape."""
        return self.mask is None and (self.height, self.width) == tuple(shape[:2])


@dataclass(frozen=True)
class Thresholds:
    """Scores at which an item is flagged.

    Every detector scales its scores so `review` fits at 1.
    """

    review: float = 1.0
    reject: float = 1.0

    def verdict(self, score: float) -> Verdict:
        if score < self.review:
            return Verdict.PASS
        return Verdict.REVIEW if score < self.reject else Verdict.REJECT

    def account(self, score: float) -> str:
        """Where a score stands, in a sentence."""
        if score < self.review:
            return (
                f"Not flagged: it scores {score:.2f}, below the "
                f"review threshold of {self.review:.2f}."
            )
        return (
            f"Flagged ({self.verdict(score)}): it scores "
            f"{score:.2f}, and review is at {self.review:.2f}."
        )


@dataclass
class Inspection:
    """A detector's answer for one scan, before any threshold is applied."""

    candidates: list[Finding]
    """Worst first, including those that fall short, so that another threshold can be tried."""
    score: float
    """Finite, 0 or more. The first candidate's score; with no candidates, a value below 1."""
    inspected_area: int
    """Pixels looked at: the frame less its margins."""
    score_map: np.ndarray | None = None
    """float32 (H, W) on the scale of the scores, from detectors that segment."""
    expected: Callable[[Box], np.ndarray] | None = None
    """Draws a box of the scan as it should look, uint8, from detectors that know."""
    proposals: np.ndarray | None = None
    """int (N, 4) x, y, width, height: all that a filter handed to its classifier."""
    shade: dict[str, float] = field(default_factory=dict)
    """The item's `shade_` columns, from detectors that measure them."""
    sides: tuple[int, int] | None = None
    """The x of the cloth's left and right edges, or else the frame's; from detectors that look."""

    def reaching(self, score: float) -> list[Finding]:
        """At the review threshold, these are the findings."""
        return [each for each in self.candidates if each.score >= score]

    def item_score(self, thresholds: Thresholds) -> float:
        """The worst candidate's. With none, it is below the review threshold, whatever that is.

        Raises:
            ScanError: if a score is not a number, which no threshold would flag.
        """
        if not math.isfinite(self.score) or any(math.isnan(each.score) for each in self.candidates):
            raise ScanError("no detector gave it a score")
        fallback = min(self.score, 0.999 * thresholds.review)
        return max((each.score for each in self.candidates), default=fallback)

    @classmethod
    def of(cls, candidates: list[Finding], inspected_area: int, **details: Any) -> Inspection:
        ranked = sorted(candidates, key=lambda candidate: -candidate.score)
        return cls(ranked, ranked[0].score if ranked else 0.0, inspected_area, **details)


@dataclass(frozen=True)
class Step:
    """One stage of fitting or inspecting, for a person to look at."""

    title: str
    text: str
    picture: np.ndarray | None = None
    """uint8, (H, W) or (H, W, 3) RGB."""


@dataclass(frozen=True)
class Sample:
    """A scan with its truth. Clean if `boxes` is empty."""

    pixels: Pixels
    boxes: tuple[Box, ...] = ()
    mask: np.ndarray | None = None
    """True defect pixels, bool (H, W)."""
