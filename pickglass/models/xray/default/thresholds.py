"""Choosing thresholds from out-of-fold scores."""

from dataclasses import dataclass

import numpy as np

MISS_RATE, FALSE_FINDINGS = 0.01, 0.015
"""The default targets: the share of objects missed, and false findings a scan."""

_TAIL = 12  # the most extreme scores are too few to read a rate from, so their trend is used
_FURTHEST = 16  # times their budget that false findings may reach, unless the miss rate is held


def exceeding(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """How many `scores` to expect at or above each level: the count, with an exponential tail."""
    ranked = np.sort(scores[np.isfinite(scores)])
    always = np.isposinf(scores).sum()
    if len(ranked) < 2:
        return always + (levels[:, None] <= ranked).sum(axis=1).astype(float)
    tail = min(_TAIL, len(ranked) - 1)
    start = ranked[-tail - 1]
    scale = max(float(np.mean(ranked[-tail:] - start)), 0.25)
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

    def choose(
        self, miss_rate: float, false_findings: float, hold: str | None
    ) -> tuple[float, float]:
        """The logits for review and reject.

        Review lies where both targets have the same room to spare. If no threshold meets both, the
        one to `hold` ("misses" or "false findings") is met. With none, both give way, and since a
        miss is the worse, false findings do so by the square of the misses' factor, to a limit.
        Reject lies where false findings are a tenth of those at review.
        """
        levels = np.arange(-20, 30, 0.02)
        missed = exceeding(-self.objects, -levels) / len(self.objects) / miss_rate
        false = exceeding(self.false, levels) / self.scans / false_findings
        strain = np.maximum(missed, np.minimum(false, np.sqrt(false)))
        strain[false > max(_FURTHEST, false.min())] = np.inf
        if strain.min() > 1 and hold:
            held, other = (missed, false) if hold == "misses" else (false, missed)
            strain = np.where(held <= max(held.min(), 1), other, np.inf)
        best = np.flatnonzero(strain == strain.min())
        review = best[len(best) // 2]
        reject = np.searchsorted(-false, -false[review] / 10).clip(review + 25, None)
        return float(levels[review]), float(levels[0] + 0.02 * reject)
