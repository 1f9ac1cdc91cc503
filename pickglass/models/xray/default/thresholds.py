"""Choosing thresholds from out-of-fold scores."""

from dataclasses import dataclass

import numpy as np

MISS_RATE, FALSE_FINDINGS = 0.01, 0.015
"""The default targets: the share of objects missed, and false findings a scan."""

_TAIL = 12  # the most extreme scores are too few to read a rate from, so their trend is used
_FURTHEST = 16  # times their budget that false findings may reach, unless the miss rate is held
_STEEPEST_TAIL = 0.25  # logits over which that trend may fall by a factor of e, at the least
_MOST_PLANTED_MISSED = 0.1  # beyond this share, plain objects are missed as well as faint ones

LOGIT_STEP = 0.02
"""The spacing of the thresholds that are tried."""
HIGHEST_LOGIT = 30
_LOWEST_LOGIT = -20
_RARER_AT_REJECT = 10  # times fewer false findings than at review
_LEAST_REVIEW_BAND = 25  # steps from review to reject


def exceeding(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """How many scores to expect at or above each level.

    Among the highest few scores, and beyond them, an exponential tail stands in for the count.

    Args:
        scores: (N,) logits, which may be infinite.
        levels: (M,) logits.

    Returns:
        float (M,).
    """
    ranked = np.sort(scores[np.isfinite(scores)])
    always = np.isposinf(scores).sum()
    if len(ranked) < 2:
        return always + (levels[:, None] <= ranked).sum(axis=1).astype(float)
    tail = min(_TAIL, len(ranked) - 1)
    start = ranked[-tail - 1]
    scale = max(float(np.mean(ranked[-tail:] - start)), _STEEPEST_TAIL)
    counted = len(ranked) - ranked.searchsorted(levels)
    return always + np.where(
        levels > start, tail * np.exp(np.minimum(start - levels, 0) / scale), counted
    )


@dataclass(frozen=True)
class Scores:
    """Logits on scans that the classifier was not trained on."""

    objects: np.ndarray
    """The best finding on each object; -inf where there is none."""
    false: np.ndarray
    """Each finding on no object."""
    scans: int

    def affordable(self, false_findings: float) -> float:
        """The false findings a scan to aim for, when the objects are planted ones.

        A rate of less than one in all of the scans is only a guess from the trend of the scores.
        It is not pursued at the price of missing plain objects.
        """
        level = np.quantile(self.objects, [_MOST_PLANTED_MISSED], method="lower")
        return max(false_findings, min(float(exceeding(self.false, level)[0]), 1) / self.scans)

    def choose(
        self, miss_rate: float, false_findings: float, hold: str | None
    ) -> tuple[float, float]:
        """Choose the thresholds.

        If both targets can be met, review lies where they have the same room to spare. If not, and
        neither is held, both are exceeded. A miss is the worse error, so false findings go further
        over: with 2 times the misses allowed come 4 times the false findings, and never over 16.
        Reject lies where false findings are a tenth of those at review.

        Args:
            miss_rate: the share of objects that may be missed.
            false_findings: how many are allowed a scan.
            hold: "misses" or "false findings", the target to meet if both cannot be; or None.

        Returns:
            The logits for review and for reject.
        """
        levels = np.arange(_LOWEST_LOGIT, HIGHEST_LOGIT, LOGIT_STEP)
        missed = exceeding(-self.objects, -levels) / len(self.objects) / miss_rate
        false = exceeding(self.false, levels) / self.scans / false_findings
        excess = np.maximum(missed, np.minimum(false, np.sqrt(false)))
        excess[false > max(_FURTHEST, false.min())] = np.inf
        if excess.min() > 1 and hold:
            held, other = (missed, false) if hold == "misses" else (false, missed)
            excess = np.where(held <= max(held.min(), 1), other, np.inf)
        best = np.flatnonzero(excess == excess.min())
        review = best[len(best) // 2]
        reject = np.searchsorted(-false, -false[review] / _RARER_AT_REJECT)
        reject = reject.clip(review + _LEAST_REVIEW_BAND, None)
        return float(levels[review]), float(levels[0] + LOGIT_STEP * reject)
