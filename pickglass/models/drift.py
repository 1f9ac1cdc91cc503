"""Whether the vitals of a run's scans have drifted from those of a model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pickglass.schemas.tables import VITALS

WINDOW = 50
"""Drift is judged on the medians of this many scans in a row."""

_TOLERANCE = np.log([1.15, 1.25, 1.4, 1.08])  # in the order of VITALS


def baseline(scans: Sequence[dict[str, float]]) -> dict[str, list[float]]:
    """Each vital's median over a model's scans, and the deviation of its log."""
    return {
        name: [float(np.median(values)), float(np.log(values).std())]
        for name in VITALS
        if (values := [scan[name] for scan in scans])
    }


def drifted(window: np.ndarray, reference: dict[str, list[float]]) -> list[dict[str, Any]]:
    """The vitals whose median over `window`, (scans, vitals), is off by more than chance."""
    usual, spread = np.transpose([reference[name] for name in VITALS])
    change = np.median(np.log(window), axis=0) - np.log(usual)
    chance = np.maximum(spread, np.log(window).std(axis=0) / 2) * (0.5 + 4 / np.sqrt(len(window)))
    return [
        {"vital": name, "ratio": float(np.exp(change[n]))}
        for n, name in enumerate(VITALS)
        if abs(change[n]) > max(_TOLERANCE[n], chance[n])
    ]
