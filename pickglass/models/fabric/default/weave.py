"""The regular part of a plain weave, taken from the frame's own spectrum.

A fine weave changes pitch and direction along one strip, so no reference can predict it. But within
a block it is a few sharp peaks of the spectrum, and a defect is not.
"""

from functools import cache

import cv2
import numpy as np

from pickglass.models.kernels import kernel

_BLOCK, _OVERLAP = 160, 16  # pixels; within a block the weave is taken to be regular
_HOP = _BLOCK - _OVERLAP
_SLOWEST = 1 / 14  # cycles a pixel; slower changes are not the weave, and are left in
_PEAK = 2  # times the median power of the low frequencies; what exceeds this is weave


def regular_weave(tone: np.ndarray) -> np.ndarray:
    """Extract the regular weave.

    Args:
        tone: float32 (H, W), log brightness.

    Returns:
        float32 (H, W), about 0: the part of `tone` that lies in sharp peaks of the spectrum.
    """
    height, width = tone.shape
    down, across = (-(-(side + _OVERLAP) // _HOP) for side in tone.shape)
    weave = np.zeros((down * _HOP + _OVERLAP, across * _HOP + _OVERLAP), np.float32)
    for y in range(0, down * _HOP, _HOP):
        for x in range(0, across * _HOP, _HOP):
            weave[y : y + _BLOCK, x : x + _BLOCK] += _block(tone, y - _OVERLAP, x - _OVERLAP)
    return weave[_OVERLAP : _OVERLAP + height, _OVERLAP : _OVERLAP + width]


def _block(tone: np.ndarray, top: int, left: int) -> np.ndarray:
    """The tapered weave of the block at `top`, `left`, which may reach past the frame."""
    taper, fast = _tables()
    seen = tone[max(top, 0) : top + _BLOCK, max(left, 0) : left + _BLOCK]
    block = np.zeros((_BLOCK, _BLOCK), np.float32)
    block[max(-top, 0) :, max(-left, 0) :][: len(seen), : seen.shape[1]] = seen - cv2.mean(seen)[0]
    # OpenCV packs a real block's spectrum, with the pairs for its inner columns side by side.
    # The outer two, of no cycles and of the most, are each a real signal's spectrum themselves.
    packed = cv2.dft(block * taper)
    power = cv2.blur(_power(packed), (3, 3))
    slow = np.sort(power[: _BLOCK // 7, : _BLOCK // 6], axis=None)
    _keep_peaks(packed, power, fast, _PEAK * slow[len(slow) // 2] + np.float32(1e-12))
    return cv2.idft(packed, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE) * taper


@kernel(fastmath=True)
def _power(packed: np.ndarray) -> np.ndarray:
    """The power of each frequency, laid out as by `rfft2`."""
    power = np.zeros((_BLOCK, _BLOCK // 2 + 1), np.float32)
    for y in range(_BLOCK):
        for x in range(1, _BLOCK // 2):
            power[y, x] = packed[y, 2 * x - 1] ** 2 + packed[y, 2 * x] ** 2
        for edge in (0, -1):
            up = (y + 1) // 2
            power[up, edge] += packed[y, edge] ** 2
            power[-up, edge] = power[up, edge]
    return power


@kernel(fastmath=True, error_model="numpy")
def _keep_peaks(packed: np.ndarray, power: np.ndarray, fast: np.ndarray, level: float) -> None:
    """Keep the part of each `fast` frequency that stands above `level`."""
    gain = fast * (np.float32(1) - np.sqrt(level / np.maximum(power, level)))
    for y in range(_BLOCK):
        for x in range(1, _BLOCK // 2):
            packed[y, 2 * x - 1] *= gain[y, x]
            packed[y, 2 * x] *= gain[y, x]
        for edge in (0, -1):
            up = (y + 1) // 2
            packed[y, edge] *= (gain[up, edge] + gain[-up, edge]) / 2


@cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """A taper whose squares sum to 1 where blocks overlap, and which frequencies can be weave."""
    edge = np.minimum(np.arange(_BLOCK), np.arange(_BLOCK)[::-1]) + 0.5
    taper = np.sin(np.pi / 2 * np.minimum(edge / _OVERLAP, 1))
    frequency = np.hypot(np.fft.fftfreq(_BLOCK)[:, None], np.fft.rfftfreq(_BLOCK))
    return np.outer(taper, taper).astype(np.float32), np.clip(
        2 * frequency / _SLOWEST - 2, 0, 1
    ).astype(np.float32)
