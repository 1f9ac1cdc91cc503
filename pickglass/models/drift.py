"""Whether the image statistics of a run's scans have drifted from those of a model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pickglass.schemas.tables import IMAGE_STATISTICS

WINDOW = 50
"""Drift is judged on the medians of this many scans in a row."""

_TOLERANCE = np.log([1.15, 1.25, 1.4, 1.08])  # in the order of IMAGE_STATISTICS


def baseline(scans: Sequence[dict[str, float]]) -> dict[str, list[float]]:
    """Each statistic's median over a model's scans, the deviation of its log, and their number."""
    return {
        name: [float(np.median(values)), float(np.log(values).std()), len(values)]
        for name in IMAGE_STATISTICS
        if (values := [scan[name] for scan in scans])
    }


def drifted(window: np.ndarray, reference: dict[str, list[float]]) -> list[dict[str, Any]]:
    """Those whose median over `window`, of shape (scans, statistics), is off beyond chance."""
    usual, spread, *stored = np.transpose([reference[name] for name in IMAGE_STATISTICS])
    count = stored[0] if stored else np.where(spread > 0, WINDOW, 1)  # format 1 did not store it
    change = np.median(np.log(window), axis=0) - np.log(usual)
    scatter = np.log(window).std(axis=0)
    chance = np.maximum(spread, scatter / 2) * (0.5 + 4 / np.sqrt(len(window)))
    # A few references may themselves lie well away from the usual, as any one frame does.
    limits = np.maximum(_TOLERANCE * (1 + 0.3 / count), chance + 2.5 * scatter / np.sqrt(count))
    return [
        {"vital": name, "ratio": float(np.exp(change[n]))}
        for n, name in enumerate(IMAGE_STATISTICS)
        if abs(change[n]) > limits[n]
    ]
