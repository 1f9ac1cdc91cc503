"""The regular part of a plain weave, taken from the frame's own spectrum.

A fine weave changes pitch and direction along one strip, so no reference can predict it. But within
a block it is a few sharp peaks of the spectrum, and a defect is not.
"""

from functools import cache

import cv2
import numpy as np
from scipy import fft

from pickglass.models.fabric.default.frame import Frame, Window

_BLOCK, _OVERLAP = 160, 16
_HOP = _BLOCK - _OVERLAP
_SLOWEST = 1 / 14  # cycles a pixel; slower changes are not the weave, and are left in


def regular_weave(frame: Frame, window: Window) -> np.ndarray:
    """The weave within `window`, in log brightness. Blocks lie on one grid for the whole frame."""
    rows, columns = window
    top, left = (span.start // _HOP * _HOP - _OVERLAP for span in window)
    down, across = (
        -(-(span.stop - start) // _HOP) for span, start in zip(window, (top, left), strict=True)
    )
    weave = np.zeros((down * _HOP + _OVERLAP, across * _HOP + _OVERLAP), np.float32)
    for y in range(0, down * _HOP, _HOP):
        for x in range(0, across * _HOP, _HOP):
            weave[y : y + _BLOCK, x : x + _BLOCK] += _block(frame, top + y, left + x)
    return weave[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]


def _block(frame: Frame, top: int, left: int) -> np.ndarray:
    taper, fast = _tables()
    seen = frame.planes(np.s_[max(top, 0) : top + _BLOCK, max(left, 0) : left + _BLOCK])[0]
    block = np.zeros((_BLOCK, _BLOCK), np.float32)
    block[max(-top, 0) :, max(-left, 0) :][: len(seen), : seen.shape[1]] = seen - cv2.mean(seen)[0]
    spectrum = fft.rfft2(block * taper)
    power = cv2.blur(np.abs(spectrum) ** 2, (3, 3))
    slow = np.sort(power[: _BLOCK // 7, : _BLOCK // 6], axis=None)
    level = 2 * slow[len(slow) // 2] + np.float32(1e-12)
    spectrum *= fast * (1 - np.sqrt(level / np.maximum(power, level)))
    return fft.irfft2(spectrum) * taper


@cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """A taper whose squares sum to 1 where blocks overlap, and which frequencies can be weave."""
    edge = np.minimum(np.arange(_BLOCK), np.arange(_BLOCK)[::-1]) + 0.5
    taper = np.sin(np.pi / 2 * np.minimum(edge / _OVERLAP, 1))
    frequency = np.hypot(fft.fftfreq(_BLOCK)[:, None], fft.rfftfreq(_BLOCK))
    return np.outer(taper, taper).astype(np.float32), np.clip(
        2 * frequency / _SLOWEST - 2, 0, 1
    ).astype(np.float32)
