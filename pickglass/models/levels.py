"""Grey levels: what value means white, whatever the file's depth."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from pickglass.schemas import Pixels, ScanError

_WHITES = (255, 1023, 4095, 16383, 65535)

type Range = tuple[float, float]
"""The values of a signed or float scanner that are taken for black and for white."""
_OUTLIERS = 1e-4  # the share of pixels at either end that a range need not hold,
_MOST_WHITE, _MOST_BLACK = (
    0.01,
    0.25,
)  # shares of a scan that may lie above it, and as a hole, below
_NOISE_BELOW_ZERO = 0.05  # of the highest value
_HEADROOM = 1.3  # above the brightest of the scans that were fitted on


def white_level(pixels: Pixels) -> int:
    """Full scale of the smallest usual sensor (8, 10, 12, 14 or 16 bits) that holds the scan."""
    if pixels.dtype == np.uint8:
        return 255
    if pixels[len(pixels) // 2].max() > _WHITES[-2]:  # one line often settles it
        return _WHITES[-1]
    brightest = int(pixels.max())
    return next(white for white in _WHITES if brightest <= white)


def scale_of(pixels: Pixels, white: int) -> int:
    """The value that means white in this scan, for a model fitted on scans that run to `white`.

    A model of a deep scanner holds every deep scan to that scanner's range, so a dark scan is not
    mistaken for one of fewer bits.
    """
    return white_level(pixels) if pixels.dtype == np.uint8 or white == 255 else white


def full_scale(pixels: Pixels, white: int) -> int:
    """As `scale_of`, but raises a `ScanError` if the scan has a value above the result."""
    scale = scale_of(pixels, white)
    if scale == white and white_level(pixels) > white:
        raise ScanError(
            f"out of range: it reaches {pixels.max()}, but the model's scanner ends at {white}"
        )
    return scale


def to_grey(pixels: Pixels) -> np.ndarray:
    """(H, W) luminance, in the scan's own dtype."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_bytes(pixels: Pixels, white: int = 255) -> np.ndarray:
    """The scan as uint8, with its full scale at 255. `white` is the model's, as in `scale_of`."""
    if pixels.dtype == np.uint8:
        return pixels
    return cv2.convertScaleAbs(pixels, alpha=255 / full_scale(pixels, white))


def as_unsigned(values: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 to 65,535 as uint16, whatever their type. Others are a `ScanError`."""
    low, high = _finite_extremes(values)
    if low < 0 or high > 65535 or ((whole := values.astype(np.uint16)) != values).any():
        raise ScanError(
            f"out of range: its {values.dtype} values run from {low:g} to {high:g}, and only "
            "a model fitted on such scans takes other than whole numbers from 0 to 65,535"
        )
    return whole


def range_for(scans: Iterable[np.ndarray]) -> Range:
    """The range for a model of signed or float scans, from a few of them.

    Whole numbers keep their steps where they can. Zero, which in an X-ray is no beam, stays black
    unless the values go well below it.
    """
    lows, highs, whole = [], [], True
    for values in scans:
        _finite_extremes(values)
        low, high = np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS], method="nearest").tolist()
        lows.append(low)
        highs.append(high)
        whole = whole and bool((values == np.rint(values)).all())
    low, high = min(lows, default=0.0), max(highs, default=0.0)
    black = 0.0 if low >= -_NOISE_BELOW_ZERO * high else -(2.0 ** math.ceil(math.log2(-low)))
    span = 65535.0 if whole and high - black <= 65535 else _HEADROOM * (high - black)
    return black, black + (span or 1.0)


def within_range(values: np.ndarray, value_range: Range) -> Pixels:
    """uint16, with the range's ends at 0 and 65,535. A few values beyond them are clipped."""
    (black, white), (low, high) = value_range, _finite_extremes(values)
    levels = (values.astype(np.float32) - np.float32(black)) * np.float32(65535 / (white - black))
    if low < black or high > white:
        if np.mean(levels > 65535) > _MOST_WHITE or np.mean(levels < 0) > _MOST_BLACK:
            raise ScanError(
                f"out of range: it runs from {low:g} to {high:g}, and the model's scanner "
                f"from {black:g} to {white:g}"
            )
        levels.clip(0, 65535, out=levels)
    return np.rint(levels, out=levels).astype(np.uint16, order="C")


def _finite_extremes(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ScanError("out of range: some of its values are infinite or not numbers")
    return low, high
