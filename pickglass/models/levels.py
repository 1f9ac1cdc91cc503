"""Grey levels: what value means white, whatever the file's depth."""

import cv2
import numpy as np

from pickglass.schemas import Pixels, ScanError

_WHITES = (255, 1023, 4095, 16383, 65535)


def white_level(pixels: Pixels) -> int:
    """Full scale of the smallest usual sensor (8, 10, 12, 14 or 16 bits) that holds the scan."""
    if pixels.dtype == np.uint8:
        return 255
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
    if pixels.dtype != np.uint8 and (brightest := int(pixels.max())) > scale:
        raise ScanError(
            f"out of range: it reaches {brightest}, but the model's scanner ends at {white}"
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
