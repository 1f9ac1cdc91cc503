"""Two runs' answers on the same cases: which changed, and whether by more than chance."""

from dataclasses import dataclass, field
from math import sqrt

from pickglass.models.rates import Z

_HALVINGS = 40


@dataclass
class Shift:
    """One kind of mistake, on cases that two runs both have."""

    cases: int = 0
    """In which it could have been made."""
    both: int = 0
    """In which both runs made it."""
    worse: list[str] = field(default_factory=list)
    """The item's id for each case in which only the second run made it."""
    better: list[str] = field(default_factory=list)
    """And for each in which only the first did."""

    def add(self, item: str, before: bool, after: bool) -> None:
        """Count one case, by whether each run was wrong."""
        self.cases += 1
        self.both += before and after
        if before != after:
            (self.worse if after else self.better).append(item)

    @property
    def difference(self) -> float | None:
        """By how much the rate of this mistake rose. None if there are no cases."""
        return (len(self.worse) - len(self.better)) / self.cases if self.cases else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `difference`."""
        return tango(len(self.worse), len(self.better), self.cases) if self.cases else None


def tango(gained: int, lost: int, pairs: int) -> tuple[float, float]:
    """Tango's 95% score interval of the paired difference (`gained` - `lost`) / `pairs`."""
    return _lower_limit(gained, lost, pairs), -_lower_limit(lost, gained, pairs)


def _lower_limit(gained: int, lost: int, pairs: int) -> float:
    low, high = -1.0, (gained - lost) / pairs
    for _ in range(_HALVINGS):
        rise = (low + high) / 2
        # The likeliest share of pairs lost, if the true difference were `rise`.
        linear = (2 * pairs - gained + lost) * rise - gained - lost
        root = sqrt(max(linear**2 + 8 * pairs * lost * rise * (1 - rise), 0))
        variance = pairs * ((root - linear) / (2 * pairs) + rise * (1 - rise))
        too_low = gained - lost - pairs * rise > Z * sqrt(max(variance, 0))
        low, high = (rise, high) if too_low else (low, rise)
    return low
