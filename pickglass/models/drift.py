"""Whether the image statistics of a run's scans have drifted from those of a model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pickglass.schemas.tables import IMAGE_STATISTICS

WINDOW = 50
"""Drift is measured on the medians of this many scans in a row."""

# The factors by which each may always change, in the order of IMAGE_STATISTICS.
_TOLERANCE = np.log([1.15, 1.25, 1.4, 1.08])
_FEW_REFERENCES = 0.3  # with N references, the tolerance is greater by a share of this over N

# What chance may do, in deviations of one scan's log. The errors shrink as the root of the count.
_ORDINARY_SHIFT, _WINDOW_ERROR, _REFERENCE_ERROR = 0.5, 4, 2.5


def baseline(scans: Sequence[dict[str, float]]) -> dict[str, list[float]]:
    """Summarise the result of `image_statistics.measure` for each of a model's scans.

    Returns:
        For each statistic: its median, the deviation of its log, and the number of scans.
    """
    return {
        name: [float(np.median(values)), float(np.log(values).std()), len(values)]
        for name in IMAGE_STATISTICS
        if (values := [scan[name] for scan in scans])
    }


def drifted(window: np.ndarray, reference: dict[str, list[float]]) -> list[dict[str, Any]]:
    """The statistics whose median has moved by more than chance would explain.

    Args:
        window: float (scans, statistics), in the order of `IMAGE_STATISTICS`.
        reference: the model's `baseline`.

    Returns:
        For each, its name under "vital", and under "ratio" its median over the model's.
    """
    usual, spread, *stored = np.transpose([reference[name] for name in IMAGE_STATISTICS])
    count = stored[0] if stored else np.where(spread > 0, WINDOW, 1)  # format 1 did not store it
    change = np.median(np.log(window), axis=0) - np.log(usual)
    scatter = np.log(window).std(axis=0)
    chance = np.maximum(spread, scatter / 2) * (
        _ORDINARY_SHIFT + _WINDOW_ERROR / np.sqrt(len(window))
    )
    # A few references may themselves lie well away from the usual, as any one frame does.
    chance += _REFERENCE_ERROR * scatter / np.sqrt(count)
    limits = np.maximum(_TOLERANCE * (1 + _FEW_REFERENCES / count), chance)
    return [
        {"vital": name, "ratio": float(np.exp(change[n]))}
        for n, name in enumerate(IMAGE_STATISTICS)
        if abs(change[n]) > limits[n]
    ]
