"""Counts of right and wrong answers, the rates that the papers report, and 95% intervals."""

from bisect import bisect
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from math import sqrt

import numpy as np

Z = 1.959964  # 95%, two-sided


def wilson(count: int, total: int) -> tuple[float, float]:
    """The 95% Wilson score interval of the proportion `count` / `total`."""
    centre = count + Z**2 / 2
    half = Z * sqrt(count * (total - count) / total + Z**2 / 4)
    return max((centre - half) / (total + Z**2), 0.0), min((centre + half) / (total + Z**2), 1.0)


def poisson(count: int, scans: int) -> tuple[float, float]:
    """The 95% score interval of the events a scan, given a `count` of them in all `scans`."""
    centre, half = count + Z**2 / 2, Z * sqrt(count + Z**2 / 4)
    return max(centre - half, 0.0) / scans, (centre + half) / scans


def weighted_poisson(total: float, squares: float, heaviest: float) -> tuple[float, float]:
    """The 95% gamma interval of a sum over chance events, such as the points of defects.

    If every event weighs `heaviest`, it is the exact Poisson interval of their count, scaled.

    Args:
        total: the sum of the events' weights.
        squares: the sum of their squares.
        heaviest: the most that one more event could weigh.
    """
    from scipy.special import gammaincinv

    def quantile(mean: float, variance: float, share: float) -> float:
        return float(gammaincinv(mean**2 / variance, share)) * variance / mean

    low = quantile(total, squares, 0.025) if total else 0.0
    return low, quantile(total + heaviest, squares + heaviest**2, 0.975)


def median(counts: Mapping[int, int]) -> tuple[float, float | None, float | None]:
    """The median of values, given how often each occurs, and the ends of its 95% interval.

    The ends are two of the values, whatever their distribution. Under six values have none.
    """
    from scipy.special import bdtr

    values = sorted(counts)
    below = np.cumsum([counts[value] for value in values])
    total = int(below[-1])

    def ranked(rank: int) -> float:
        return values[np.searchsorted(below, rank, side="right")]

    middle = (ranked((total - 1) // 2) + ranked(total // 2)) / 2
    outside = bisect(range(total), 0.025, key=lambda rank: bdtr(rank, total, 0.5))
    return (
        (middle, ranked(outside - 1), ranked(total - outside)) if outside else (middle, None, None)
    )


@dataclass(frozen=True)
class Confusion:
    """Counts of true positives, false positives, false negatives and true negatives."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @classmethod
    def of(cls, truth: np.ndarray, flagged: np.ndarray) -> Confusion:
        """From two bool arrays of one shape."""
        tp = int(np.count_nonzero(truth & flagged))
        fp, fn = int(np.count_nonzero(flagged)) - tp, int(np.count_nonzero(truth)) - tp
        return cls(tp, fp, fn, truth.size - tp - fp - fn)

    def __add__(self, other: Confusion) -> Confusion:
        return Confusion(
            self.tp + other.tp, self.fp + other.fp, self.fn + other.fn, self.tn + other.tn
        )

    def proportions(self) -> dict[str, tuple[int, int]]:
        """Each rate's count and total."""
        tp, fp, fn, tn = astuple(self)
        return {
            "recall": (tp, tp + fn),
            "fnr": (fn, tp + fn),
            "tnr": (tn, tn + fp),
            "fpr": (fp, tn + fp),
            "precision": (tp, tp + fp),
            "accuracy": (tp + tn, tp + fp + fn + tn),
        }

    def f_score(self, beta: float) -> float | None:
        """The F-score that weighs recall `beta` times as much as precision.

        None when there is nothing to find and nothing was flagged.
        """
        total = (1 + beta**2) * self.tp + beta**2 * self.fn + self.fp
        return (1 + beta**2) * self.tp / total if total else None
