"""Probability of detection against size, with exact binomial bounds.

No shape of curve is assumed, since one that levels off short of 100% is what marks a blind spot.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scipy.special import betaincinv

from pickglass.models.sensitivity.trials import Rig, Trial

DETECTION, CONFIDENCE = 0.9, 0.95
FEWEST_TRIALS = 29
"""With fewer, even finding them all does not show that rate at that confidence."""


@dataclass(frozen=True)
class Point:
    size_px: float
    found: int
    planted: int
    low: float
    """The rate is above this with 95% confidence (Clopper and Pearson)."""
    high: float
    """And below this, likewise."""

    @classmethod
    def of(cls, size: float, found: int, planted: int) -> Point:
        missed = planted - found
        low = betaincinv(found, missed + 1, 1 - CONFIDENCE) if found else 0
        high = betaincinv(found + 1, missed, CONFIDENCE) if missed else 1
        return cls(size, found, planted, float(low), float(high))

    @property
    def rate(self) -> float:
        return self.found / self.planted


@dataclass(frozen=True)
class Curve:
    zone: str
    shape: str
    strength: str
    points: list[Point]
    """By rising size."""

    @property
    def smallest_px(self) -> float | None:
        """The least size that is surely found often enough, if no larger one fell short."""
        smallest = None
        for point in reversed(self.points):
            if point.rate < DETECTION:
                break
            smallest = point.size_px if point.low >= DETECTION else smallest
        return smallest


def curves(rig: Rig, results: Iterable[tuple[Trial, bool]]) -> Iterator[Curve]:
    """One for each zone, shape and strength that was tried, in the rig's order."""
    counts = Counter(results)
    for zone in rig.zones:
        for name, shape in rig.shapes.items():
            for strength in shape.strengths:
                trials = (Trial(zone, name, strength, size) for size in shape.sizes)
                tallies = ((each.size, counts[each, True], counts[each, False]) for each in trials)
                points = [
                    Point.of(size, hit, hit + miss) for size, hit, miss in tallies if hit + miss
                ]
                if points:
                    yield Curve(zone, name, strength, points)
