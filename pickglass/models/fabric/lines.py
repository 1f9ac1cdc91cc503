"""Lines that the camera lost: blank ones, and copies of the line before."""

import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.repeats import copies, longest_run

_SAMPLES = 48  # pixels along each line
_QUIET = 0.12  # a line is frozen if it differs from the last by under this share of the usual
_NOISY, _STRETCH = 0.6, 16  # or by under this share, for this many lines in a row


def frozen_share(cloth: np.ndarray) -> float:
    """The share of the rows of uint8 cloth, plus that of its columns, that repeat an earlier one.

    Blank columns are left to be outlined, since background or a dead sensor both make them.
    """
    grey = cloth if cloth.ndim == 2 else cloth[..., 1]
    frozen = 0.0
    for lines, blanks in ((grey, True), (grey.T, False)):
        lines = np.ascontiguousarray(lines[:, :: max(lines.shape[1] // _SAMPLES, 1) | 1])
        change, spread = _changes(lines)
        usual, high = np.sort(change)[[len(change) // 2, len(change) * 9 // 10]]
        # A striped cloth changes far more at some lines than at others, but never by nothing.
        still = (change <= min(_QUIET * high, 0.6)) | copies(lines)[1:]
        if np.count_nonzero(quiet := change < _NOISY * usual) >= _STRETCH:
            still |= _stalled(lines, longest_run(quiet), usual)
        frozen += float(np.mean(still if blanks else still & (spread > 1)))
    return frozen


def _stalled(lines: np.ndarray, run: np.ndarray, usual: float) -> np.ndarray | bool:
    """The quiet `run`, if it is long, and its lines keep a texture and differ by noise alone."""
    part = lines[1:][run].astype(np.int16)
    if len(part) < _STRETCH:
        return False
    apart = max(np.abs(part[lag:] - part[:-lag]).mean() for lag in (2, 3, 7))
    return run & (apart < _NOISY * min(usual, 0.8 * np.abs(np.diff(part)).mean()))


def too_frozen(share: float, usual: float) -> bool:
    """Whether a frame's `frozen_share` is past the references'. One line in 256 may be chance."""
    return share > 1.5 * usual + 0.006


@kernel(fastmath=True)
def _changes(lines: np.ndarray) -> np.ndarray:
    """Shape (2, lines - 1): each one's mean difference from the next line, and along itself."""
    count, length = lines.shape
    found = np.empty((2, count - 1), np.float32)
    for y in range(count - 1):
        change = spread = np.int32(0)
        for x in range(length - 1):
            change += abs(np.int32(lines[y, x]) - np.int32(lines[y + 1, x]))
            spread += abs(np.int32(lines[y, x]) - np.int32(lines[y, x + 1]))
        found[0, y], found[1, y] = change / length, spread / length
    return found
