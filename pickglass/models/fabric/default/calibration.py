"""Limits for the filters, from how far clean cloth moves them.

One frame cannot show how far the next may go. So a limit starts from what woven cloth is like in
general, and follows the style's own frames more closely the more of them there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import ndtri

from pickglass.models.fabric.default.marks import dilated
from pickglass.models.fabric.default.matched_filters import FILTERS, MatchedFilter
from pickglass.models.fabric.default.pattern import Pattern

FALSE_ALARMS = 0.02
"""The default number of false findings to allow in a megapixel of clean cloth."""
MARGIN = 1.1
"""Limits are this many times what the tails alone give. `benchmarks.cloth` puts it to the test."""

_MOST_FLAWS = 5  # in one frame; if more places stand out as far, that is how the cloth is
_STANDS_OUT = 1.5  # times the median cell; a place that reaches this may be a flaw
_FLAW, _GROSS = 1.5, 2.2  # times the cloth's own peaks; a place is then likely, or sure, to be one
_RECURRING = 0.6  # noise seldom scores this much in one place in frame after frame
_MOST_CHANCE = 0.1  # even a frame with few independent values has a peak as rare as this

# How many times further than Gaussian noise cloth usually moves a filter. Real cloth has slubs and
# creases, so tails are heavier for roughness that rises, and for broader filters.
_GRAIN_TAILS = (1.2, 1.45)  # below zero, and above
_TONE_TAILS = ((300, 1.2), (1500, 1.35), (np.inf, 1.6))  # for a `cell` of under this many pixels

# A style's own tail weights are noisy, so in logs each is shrunk: to these shares of itself and of
# the mean over all filters, but by no more than the last.
_OWN_SHARE, _POOLED_SHARE, _MOST_SHRINKAGE = 0.35, 0.45, 0.2
_LIGHTEST, _LIGHTEST_LOG = 0.7, -0.05  # floors on a frame's weight, and on the mean of their logs
# The highest usual log score of a clean frame is the median, plus this many times the gap from
# there to the 80th percentile. The gap is capped, since a few frames may be defective.
_GAPS, _WIDEST_GAP = 1.5, 0.3
_HEADROOM = 1.19  # a limit lies this many times above that score
# Limits rise by this power of how much the texture varies between frames, past a usual log range.
_VARIATION_POWER, _USUAL_VARIATION = 0.8, 0.2
_MOST_LOWERED = 0.1  # in logs; quiet frames lower the limits by no more
_PRIOR_FRAMES = 3  # what is known of cloth in general counts for as much as this many frames
_SURE = 1.05  # a known defect should score this much,
_CLEAR = 1.3  # if it moves a filter this many times further than clean cloth does
_NOTICED = 0.75  # of an earlier limit; a filter that a defect moves less is not what found it


def _tail_weights(matched: MatchedFilter) -> tuple[float, float]:
    """The usual weight of a filter's tails, below zero and above."""
    if matched.plane == "grain":
        return _GRAIN_TAILS
    weight = next(weight for cell, weight in _TONE_TAILS if matched.cell < cell)
    return weight, weight


_TAIL_WEIGHTS = np.array([_tail_weights(matched) for matched in FILTERS])
_CELLS = np.array([[matched.cell] for matched in FILTERS])


def prior_limits(filters: int, false_alarms: float) -> np.ndarray:
    """The limits for woven cloth in general.

    Args:
        filters: How many of `FILTERS` are in use.
        false_alarms: The false findings to allow in a megapixel.

    Returns:
        Shape (filters, 2), in deviations: for responses below zero, and above.
    """
    chance = false_alarms / (2 * filters) * _CELLS / 1e6
    return (-MARGIN * _TAIL_WEIGHTS * ndtri(chance))[:filters]


def usual_peaks(filters: int, area: int) -> np.ndarray:
    """Shape (filters, 2): how far usual cloth moves each filter somewhere in `area` pixels."""
    return (-_TAIL_WEIGHTS * ndtri(np.minimum(_CELLS / area, _MOST_CHANCE)))[:filters]


def prominence(peaks: np.ndarray, area: int) -> np.ndarray:
    """How far each cell of a frame stands out. The highest place in usual cloth is near 1.

    Args:
        peaks: Shape (filters, 2, rows, columns): see `marks.peaks`.
        area: The frame's cloth, in pixels.

    Returns:
        Shape (rows, columns).
    """
    return (peaks / usual_peaks(len(peaks), area)[..., None, None]).max(axis=(0, 1))


def recurring(peaks: Sequence[np.ndarray]) -> np.ndarray:
    """Find the camera's marks. The cloth moves from frame to frame, so what stays is a mark.

    Args:
        peaks: `marks.peaks` of several frames of one size.

    Returns:
        Shape (rows, columns): about what each cell scores in over half of the frames, or 0 if
        that is little.
    """
    usual = np.sort(peaks, axis=0)[(len(peaks) - 1) // 2]
    scores = (usual / prior_limits(len(usual), FALSE_ALARMS)[..., None, None]).max(axis=(0, 1))
    scores *= (scores > _RECURRING) & (len(peaks) > 1)
    return cv2.dilate(scores, np.ones((3, 3), np.uint8))


class Flaws(NamedTuple):
    """The flaws in a clean frame, each as a bool grid of its cells."""

    top: np.ndarray
    """Its most prominent place."""
    likely: np.ndarray
    """The few that stand well above all others."""
    sure: np.ndarray
    """Those among them that stand far above."""


def flaws(prominence: np.ndarray) -> Flaws:
    """Find the few places that stand out in a frame's `prominence`."""
    seen = prominence[prominence > 0]
    level = max(_STANDS_OUT * float(np.median(seen)), 1) if len(seen) else 1
    count, places = cv2.connectedComponents(dilated(prominence > level).view(np.uint8))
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
    tail_weight: np.ndarray
    """The same, with all that may be flaws left out, as a multiple of `usual_peaks`."""
    units: np.ndarray
    """Shape (filters,): see `Responses.units`."""

    @classmethod
    def of(
        cls, peaks: np.ndarray, units: np.ndarray, area: int, camera: np.ndarray | None
    ) -> Tails:
        """Summarise one frame.

        Args:
            peaks: Shape (filters, 2, rows, columns): see `marks.peaks`.
            units: Shape (filters,): see `Responses.units`.
            area: The frame's cloth, in pixels.
            camera: Shape (rows, columns), from `recurring`: cells above 0 are left out.
        """
        if camera is not None and not camera.all():
            peaks = peaks * (camera == 0)
        top, likely, sure = flaws(prominence(peaks, area))
        natural, rest = ((peaks * ~cells).max(axis=(2, 3)) for cells in (sure, top | likely))
        return cls(peaks.max(axis=(2, 3)), natural, rest / usual_peaks(len(peaks), area), units)

    def score(self, limits: np.ndarray) -> float:
        """The frame's score under these limits."""
        return float((self.highest / limits).max())


def calibrate(
    frames: Sequence[Tails], pattern: Pattern | None, false_alarms: float = FALSE_ALARMS
) -> np.ndarray:
    """Set the limits of one style.

    Args:
        frames: Of frames that are clean, or nearly all so.
        pattern: None for plain cloth.
        false_alarms: The false findings to allow in a megapixel.

    Returns:
        Shape (filters, 2), in deviations: for responses below zero, and above.
    """
    own = np.maximum([each.tail_weight for each in frames], _LIGHTEST)
    own = np.log(own).mean(axis=0).clip(_LIGHTEST_LOG)
    weights = np.exp(
        np.maximum(_OWN_SHARE * own + _POOLED_SHARE * own.mean(), own - _MOST_SHRINKAGE)
    )
    allowance = pattern.allowance if pattern else 1.0
    weights *= allowance
    limits = weights * prior_limits(len(own), FALSE_ALARMS)
    if len(frames) > 2:  # enough to see how frames differ
        median, high = np.log(
            np.quantile([(each.natural / limits).max() for each in frames], [0.5, 0.8]) + 1e-3
        )
        needed = median + _GAPS * min(high - median, _WIDEST_GAP) + np.log(_HEADROOM)
        # Cloth whose whole texture changes from frame to frame will go further than these did.
        low, high = np.log(np.quantile([each.units for each in frames], [0.2, 0.8], axis=0))
        needed += _VARIATION_POWER * max(np.median(high - low) - _USUAL_VARIATION, 0)
        needed = max(needed, -_MOST_LOWERED - np.log(allowance) / 2)
        weights *= np.exp(needed * len(frames) / (len(frames) + _PRIOR_FRAMES))
    return weights * prior_limits(len(own), false_alarms)


def lowered(
    limits: np.ndarray, defect: np.ndarray, area: int, clean: Sequence[Tails]
) -> np.ndarray:
    """The limits, with one lowered if that is what it takes to flag a known defect.

    The filter is the one that best tells it from clean cloth. If none can, nothing changes.

    Args:
        limits: Shape (filters, 2), in deviations.
        defect: Shape (filters, 2): how far the defect moves each filter.
        area: The cloth in the defect's frame, in pixels.
        clean: Of the clean frames.
    """
    tail_weight = np.maximum(np.max([each.tail_weight for each in clean], axis=0), 1)
    room = defect / (tail_weight * usual_peaks(len(limits), area))
    if (defect >= _SURE * limits).any() or room.max() < _CLEAR:
        return limits
    return np.where(room == room.max(), np.minimum(defect / _SURE, limits), limits)


def held_down(limits: np.ndarray, defects: Sequence[np.ndarray], earlier: np.ndarray) -> np.ndarray:
    """The limits, lowered as little as it takes to flag again what an earlier model found.

    Args:
        limits: Shape (filters, 2), in deviations.
        defects: Each of shape (filters, 2): how far one defect moves each filter.
        earlier: That model's limits. It has fewer filters if it knew only grey cloth.
    """
    shared = min(len(limits), len(earlier))
    before = np.vstack([earlier[:shared], limits[shared:]])
    # The faintest goes first, since the limit that it needs may do for others too.
    for defect in sorted(defects, key=lambda each: (each / limits).max()):
        scores = np.where(defect >= _NOTICED * before, defect / limits, 0)
        if 0 < scores.max() < _SURE:
            limits = np.where(scores == scores.max(), defect / _SURE, limits)
    return limits
