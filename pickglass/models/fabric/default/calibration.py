"""Limits for the filters, from how far clean cloth moves them.

One frame cannot show how far the next may go. So a limit starts from what woven cloth is like in
general, and follows the style's own frames more closely the more of them there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import ndtri

from pickglass.models.fabric.default.marks import grown
from pickglass.models.fabric.default.matched_filters import FILTERS, MatchedFilter
from pickglass.models.fabric.default.pattern import Pattern

FALSE_ALARMS = 0.02
MARGIN = 1.1
"""Limits are this many times what the tails alone give. `benchmarks.cloth` puts it to the test."""

_MOST_FLAWS = 5  # in one frame; if more places stand out as far, that is how the cloth is
_FLAW, _GROSS = 1.5, 2.2  # how many times higher than the cloth's own peaks a flaw may be, and is
_RECURRING = 0.6  # noise seldom scores this much in one place in frame after frame
_HEADROOM = 1.19  # a limit lies this many times above the highest scores that are usual
_RESTLESS = 0.8  # limits rise by this power of how much the texture varies between frames
_PRIOR_FRAMES = 3  # what is known of cloth in general counts for as much as this many frames
_SURE = 1.05  # a known defect should score this much,
_CLEAR = 1.3  # if it moves a filter this many times further than clean cloth does


def _heaviness(matched: MatchedFilter) -> tuple[float, float]:
    """How many times further than Gaussian noise cloth usually moves a filter, below and above."""
    if matched.plane == "grain":
        return 1.2, 1.45
    return (1.2, 1.2) if matched.cell < 300 else (1.35, 1.35) if matched.cell < 1500 else (1.6, 1.6)


_HEAVINESS = np.array([_heaviness(matched) for matched in FILTERS])
_CELLS = np.array([[matched.cell] for matched in FILTERS])


def prior_limits(filters: int, false_alarms: float) -> np.ndarray:
    """Shape (filters, 2): the deviations at which usual cloth raises `false_alarms` a megapixel."""
    chance = false_alarms / (2 * filters) * _CELLS / 1e6
    return (-MARGIN * _HEAVINESS * ndtri(chance))[:filters]


def usual_peaks(filters: int, area: int) -> np.ndarray:
    """Shape (filters, 2): how far usual cloth moves each filter somewhere in `area` pixels."""
    return (-_HEAVINESS * ndtri(np.minimum(_CELLS / area, 0.1)))[:filters]


def prominence(peaks: np.ndarray, area: int) -> np.ndarray:
    """For each cell, the highest of its `peaks` over `usual_peaks`."""
    return (peaks / usual_peaks(len(peaks), area)[..., None, None]).max(axis=(0, 1))


def recurring(peaks: Sequence[np.ndarray]) -> np.ndarray:
    """For each cell, about what it scores in over half of some frames; 0 if that is little.

    The cloth moves from frame to frame, so what stays is a mark of the camera.
    """
    usual = np.sort(peaks, axis=0)[(len(peaks) - 1) // 2]
    scores = (usual / prior_limits(len(usual), FALSE_ALARMS)[..., None, None]).max(axis=(0, 1))
    scores *= (scores > _RECURRING) & (len(peaks) > 1)
    return cv2.dilate(scores, np.ones((3, 3), np.uint8))


class Flaws(NamedTuple):
    """Grids of a frame's cells."""

    top: np.ndarray
    """Its most prominent place."""
    likely: np.ndarray
    """The few that stand well above all others."""
    sure: np.ndarray
    """Those among them that stand far above."""


def flaws(prominence: np.ndarray) -> Flaws:
    seen = prominence[prominence > 0]
    level = max(1.5 * float(np.median(seen)), 1) if len(seen) else 1
    count, places = cv2.connectedComponents(grown(prominence > level).view(np.uint8))
    heights = np.zeros(count + _MOST_FLAWS + 1)
    np.maximum.at(heights, places, prominence * (places > 0))
    ranked, height = np.sort(heights)[::-1], heights[places]
    rest = max(ranked[_MOST_FLAWS], 1)
    return Flaws(height >= max(ranked[0], level), height > _FLAW * rest, height > _GROSS * rest)


@dataclass(frozen=True)
class Tails:
    """How far one frame moves each filter, away from the camera's marks. Shapes: (filters, 2)."""

    highest: np.ndarray
    """In deviations."""
    natural: np.ndarray
    """The same, with what are surely flaws left out."""
    heaviness: np.ndarray
    """With all that may be flaws left out, over `usual_peaks`."""
    units: np.ndarray
    """Shape (filters,): see `Responses.units`."""

    @classmethod
    def of(
        cls, peaks: np.ndarray, units: np.ndarray, area: int, camera: np.ndarray | None
    ) -> Tails:
        """From a frame's `peaks`, its cloth's `area`, and what is `recurring`."""
        if camera is not None and not camera.all():
            peaks = peaks * (camera == 0)
        top, likely, sure = flaws(prominence(peaks, area))
        natural, rest = ((peaks * ~cells).max(axis=(2, 3)) for cells in (sure, top | likely))
        return cls(peaks.max(axis=(2, 3)), natural, rest / usual_peaks(len(peaks), area), units)

    def score(self, limits: np.ndarray) -> float:
        return float((self.highest / limits).max())


def calibrate(
    frames: Sequence[Tails], pattern: Pattern | None, false_alarms: float = FALSE_ALARMS
) -> np.ndarray:
    """Shape (filters, 2): the limits, from frames that are clean or nearly all so."""
    own = np.log(np.maximum([each.heaviness for each in frames], 0.7)).mean(axis=0).clip(-0.05)
    # One filter's peak is a noisy measure, and heavy tails are shared, so each leans on the others.
    weights = np.exp(np.maximum(0.35 * own + 0.45 * own.mean(), own - 0.2))
    allowance = pattern.allowance if pattern else 1.0
    weights *= allowance
    limits = weights * prior_limits(len(own), FALSE_ALARMS)
    if len(frames) > 2:  # enough to see how frames differ
        median, high = np.log(
            np.quantile([(each.natural / limits).max() for each in frames], [0.5, 0.8]) + 1e-3
        )
        needed = median + 1.5 * min(high - median, 0.3) + np.log(_HEADROOM)
        # Cloth whose whole texture changes from frame to frame has more in store than they show.
        low, high = np.log(np.quantile([each.units for each in frames], [0.2, 0.8], axis=0))
        needed += _RESTLESS * max(np.median(high - low) - 0.2, 0)
        weights *= np.exp(
            max(needed, -0.1 - np.log(allowance) / 2) * len(frames) / (len(frames) + _PRIOR_FRAMES)
        )
    return weights * prior_limits(len(own), false_alarms)


def lowered(
    limits: np.ndarray, defect: np.ndarray, area: int, clean: Sequence[Tails]
) -> np.ndarray:
    """The limits, with one lowered if that is what it takes to flag a known defect.

    `defect` is how far it moves each filter. The filter is the one that best tells it from clean
    cloth, and if none can, nothing changes.
    """
    heaviness = np.maximum(np.max([each.heaviness for each in clean], axis=0), 1)
    room = defect / (heaviness * usual_peaks(len(limits), area))
    if (defect >= _SURE * limits).any() or room.max() < _CLEAR:
        return limits
    return np.where(room == room.max(), np.minimum(defect / _SURE, limits), limits)
