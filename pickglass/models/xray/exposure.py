"""Whether a scan was exposed as the training scans were, from its percentiles.

A grey level measures how much of the beam passed, so a scan is never stretched by its histogram.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pickglass.models.levels import full_scale, to_grey, white_level
from pickglass.schemas import InputError, Pixels, ScanError

SMALLEST = 64
"""The shortest side that a scan may have, in pixels."""

_RANKS = (np.arange(100) + 0.5) / 100
_SAMPLES = 20_000  # about how many pixels the percentiles are taken from

# Contrast is as `_contrast` measures it.
_LEAST_TRAINING_CONTRAST = 0.02  # below this, the training scans show no goods
_EMPTY, _FAINT = 0.25, 0.5  # shares of the least contrast in training
_ALWAYS_EMPTY = 0.01  # a contrast that is too low for any model
_BELT_RANGE = 0.7, 1.3  # factors on the darkest and the brightest belt in training
_MORE_CLIPPED = 0.15  # of a scan, that may be white beyond twice the most in training
# While part of the bare belt is below white, the rest is only just above it, and hides nothing.
_BELT_CLIPPED, _BARE = 0.8, 0.95  # the share that may be white; and of its level, that is bare belt
# Some scanners put the belt at white as a rule. Then only the goods show how long the exposure was.
_UNCLIPPED_BELT = 0.97  # of its level; a lighter grey than this is belt
_BURNT_GOODS = 0.5  # of the belt's level; anything lighter is called faint or empty instead
_BRIGHTER_GOODS = 1.25  # times the usual level of the darkest parts, once no belt is left in view


def levels_of(pixels: Pixels) -> tuple[int, np.ndarray]:
    """The scan's apparent full scale, and its percentiles, float (100,), as shares of that."""
    white = white_level(pixels)
    return white, _percentiles(to_grey(pixels)) / white


def check_extent(grey: np.ndarray) -> None:
    """Raise a `ScanError` if the scan is too small to inspect."""
    if min(grey.shape) < SMALLEST:
        raise ScanError(
            f"too small: {grey.shape[1]}x{grey.shape[0]}, and X-rays need {SMALLEST} pixels a side"
        )


def belt_of(grey: np.ndarray) -> float:
    """The grey level of the bare belt, taken as the scan's second highest percentile."""
    return max(float(_percentiles(grey)[-2]), 1.0)


def _percentiles(grey: np.ndarray) -> np.ndarray:
    step = max(1, int(np.sqrt(grey.size / _SAMPLES)))
    sample = np.sort(grey[::step, ::step], axis=None, kind="stable")
    return sample[(_RANKS * sample.size).astype(int)].astype(float)


def _contrast(levels: np.ndarray) -> float:
    """How much darker than the belt the darkest parts are."""
    return float(1 - levels[:2].mean() / max(levels[90], 1e-6))


def _shows_belt(levels: np.ndarray) -> bool:
    """Whether two percentiles or more are bare belt that is below the scan's highest level."""
    return int(np.sum((levels > _UNCLIPPED_BELT * levels[-2]) & (levels < levels[-1]))) > 1


def _stretched(levels: np.ndarray) -> np.ndarray:
    return (levels - levels[0]) / (np.ptp(levels) + 1e-6)


def _nearer_inverted(levels: np.ndarray, usual: np.ndarray) -> bool:
    """Whether the scan's negative is under half as far from the `usual` percentiles as it is."""
    return bool(np.abs(1 - levels[::-1] - usual).mean() < 0.5 * np.abs(levels - usual).mean())


@dataclass(frozen=True)
class Exposure:
    """What the training scans looked like."""

    white: int
    """The scanner's full scale, in grey levels."""
    levels: list[float]
    """The median of each of their 100 percentiles, as a share of `white`."""
    belt: list[float]
    """The lowest and highest level of the bare belt, as shares of `white`."""
    depth: float
    """The least contrast of any: the share by which its darkest parts are below the belt."""
    clipped: float
    """The largest share of any that was pure white."""

    @classmethod
    def learn(cls, scans: Sequence[tuple[int, np.ndarray]]) -> Exposure:
        """Summarise the result of `levels_of` for each training scan."""
        white = max(own for own, _ in scans)
        # A dim scan of a deep scanner seems to have fewer bits than the others.
        levels = np.array([scan * (own / white if own > 255 else 1) for own, scan in scans])
        typical = np.median(levels, axis=0)
        if _contrast(typical) < _LEAST_TRAINING_CONTRAST:
            raise InputError(
                "the training scans show nothing darker than their "
                "background: they are empty or inverted"
            )
        return cls(
            white=white,
            levels=typical.tolist(),
            belt=[float(levels[:, -2].min()), float(levels[:, -2].max())],
            depth=min(_contrast(scan) for scan in levels),
            clipped=float((levels >= 1).mean(axis=1).max()),
        )

    def measure(self, pixels: Pixels) -> tuple[np.ndarray, int, np.ndarray]:
        """Take what `check` needs from a scan.

        Returns:
            The scan in grey, (H, W); its full scale, in grey levels; and its percentiles, float
            (100,), as shares of that.

        Raises:
            ScanError: if it is too small, or exceeds the scanner's range.
        """
        grey = to_grey(pixels)
        check_extent(grey)
        white = full_scale(grey, self.white)
        return grey, white, _percentiles(grey) / white

    def check(self, levels: np.ndarray) -> None:
        """Raise a `ScanError` that says what is wrong with a scan's percentiles, if anything is."""
        clipped, belt = (levels >= 1).mean(), levels[-2]
        half_way_to_all = self.clipped + 0.5 * (1 - self.clipped)
        usual = np.array(self.levels)
        most_of_belt = _BELT_CLIPPED * (usual > _BARE * usual[-2]).mean()
        if clipped > min(half_way_to_all, max(2 * self.clipped + _MORE_CLIPPED, most_of_belt)):
            raise ScanError(
                f"saturated: {clipped:.0%} is pure white, against "
                f"{self.clipped:.0%} at most in training"
            )
        burnt_out = _shows_belt(usual) and not _shows_belt(levels)
        if burnt_out and _BRIGHTER_GOODS * usual[1] < levels[1] < _BURNT_GOODS * belt:
            raise ScanError(
                f"saturated: all of the belt is at one level, and the darkest parts are at "
                f"{levels[1]:.0%} of full scale, against {usual[1]:.0%} in training"
            )
        if _contrast(levels) < max(_EMPTY * self.depth, _ALWAYS_EMPTY) or belt == 0:
            raise ScanError("empty: nothing in the scan is darker than its background")
        if _nearer_inverted(levels, usual) and _nearer_inverted(*map(_stretched, (levels, usual))):
            raise ScanError("inverted: dense parts are bright, and the model expects them dark")
        if _contrast(levels) < _FAINT * self.depth:
            raise ScanError(
                f"faint: its darkest part is {_contrast(levels):.0%} darker than the belt, "
                f"against {self.depth:.0%} at least in training"
            )
        if not _BELT_RANGE[0] * self.belt[0] <= belt <= _BELT_RANGE[1] * self.belt[1]:
            raise ScanError(
                f"out of range: the belt is at {belt:.0%} of full scale, "
                f"against {self.belt[0]:.0%} to {self.belt[1]:.0%} in training"
            )
