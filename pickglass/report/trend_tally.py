"""What a group of goods adds up to, in a size that does not grow with their number."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import exp
from typing import NamedTuple

from pickglass.models import rates
from pickglass.models.grading import MOST_POINTS
from pickglass.schemas.tables import IMAGE_STATISTICS, SHADE

DRIFT = tuple(f"drift_{name}" for name in IMAGE_STATISTICS)
STEPS = dict.fromkeys(SHADE, 0.01) | dict.fromkeys(DRIFT, 0.001)
"""What each is rounded to: shade in CIELAB units, and drift in the log of its ratio."""

OUTCOMES = ("passed", "flagged", "in_doubt", "not_inspected")
"""Each item is exactly one of these."""
COUNTS = ("items", *OUTCOMES, "confirmed", "dismissed", "unreviewed", "missed")
MEASURES = ("flag_rate", "confirmed_rate", "points_rate", *STEPS)


class Estimate(NamedTuple):
    """A figure, and the ends of its 95% interval if there is enough to give one."""

    value: float
    low: float | None
    high: float | None


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    """Of `COUNTS`."""
    kinds: Counter[str] = field(default_factory=Counter)
    """How many items have a defect of each kind."""
    histograms: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    """For each of `STEPS`, how many items lie at each whole step."""
    points: float = 0.0
    points_squared: float = 0.0
    """The sum of the squares of each defect's points."""
    square_yards: float = 0.0

    @classmethod
    def total(cls, tallies: Iterable[Tally]) -> Tally:
        total = cls()
        for each in tallies:
            total.counts.update(each.counts)
            total.kinds.update(each.kinds)
            for name, histogram in each.histograms.items():
                total.histograms[name].update(histogram)
            total.points += each.points
            total.points_squared += each.points_squared
            total.square_yards += each.square_yards
        return total

    @property
    def judged(self) -> int:
        """The items whose verdict can be trusted."""
        return self.counts["passed"] + self.counts["flagged"]

    def kind_rate(self, kind: str) -> Estimate | None:
        return _share(self.kinds[kind], self.judged)

    def estimate(self, measure: str) -> Estimate | None:
        """One of `MEASURES`; None if nothing here gives it."""
        counts = self.counts
        if measure == "flag_rate":
            return _share(counts["flagged"], self.judged)
        if measure == "confirmed_rate":
            return _share(counts["confirmed"], counts["confirmed"] + counts["dismissed"])
        return self._points_rate() if measure == "points_rate" else self._median(measure)

    def _points_rate(self) -> Estimate | None:
        if not self.square_yards:
            return None
        ends = rates.weighted_poisson(self.points, self.points_squared, MOST_POINTS)
        return Estimate(*(100 * points / self.square_yards for points in (self.points, *ends)))

    def _median(self, measure: str) -> Estimate | None:
        if not (histogram := self.histograms.get(measure)):
            return None

        def value(steps: float) -> float:
            return exp(steps * STEPS[measure]) if measure in DRIFT else steps * STEPS[measure]

        middle, *ends = rates.median(histogram)
        return Estimate(value(middle), *(None if end is None else value(end) for end in ends))


def _share(count: int, total: int) -> Estimate | None:
    return Estimate(count / total, *rates.wilson(count, total)) if total else None
