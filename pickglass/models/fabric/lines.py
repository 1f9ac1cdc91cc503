"""Lines that the camera lost: blank ones, and copies of earlier lines."""

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.repeats import copies, longest_run

_SAMPLES = 48  # pixels that are read along each line
# A line is frozen if it differs from the last by under this share of what lines do at most, and
# by under this many grey levels.
_QUIET, _QUIET_LEVELS = 0.12, 0.6
# Lines differ by noise alone if by under this share of the usual, for this many in a row.
_NOISY, _STRETCH = 0.6, 16
_TEXTURED = 0.8  # such lines must differ less from each other than this share of their own texture
# A frame may have this many times the references' share of frozen lines, plus one line in 256.
_FROZEN_FACTOR, _CHANCE = 1.5, 0.006
_HASH_MULTIPLIER, _TABLE_BITS = 0x9E3779B97F4A7C15, 13  # Fibonacci hashing, into 8,192 slots
_BLOCK_LINES = 8  # this many lines in a row, all copied from the same distance, are not chance


def frozen_share(cloth: np.ndarray) -> float:
    """The share of the rows of a frame, plus that of its columns, that repeat an earlier one.

    Blank columns are left to be outlined, since background or a dead sensor both make them.

    Args:
        cloth: uint8, (H, W) or (H, W, 3).
    """
    grey = cloth if cloth.ndim == 2 else cloth[..., 1]
    frozen = 0.0
    for lines, blanks in ((grey, True), (grey.T, False)):
        lines = np.ascontiguousarray(lines[:, :: max(lines.shape[1] // _SAMPLES, 1) | 1])
        change, spread = _changes(lines)
        usual, high = np.sort(change)[[len(change) // 2, len(change) * 9 // 10]]
        # A striped cloth changes far more at some lines than at others, but never by nothing.
        still = (change <= min(_QUIET * high, _QUIET_LEVELS)) | copies(lines)[1:]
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
    return run & (apart < _NOISY * min(usual, _TEXTURED * np.abs(np.diff(part)).mean()))


def too_frozen(share: float, usual: float) -> bool:
    """Whether a frame's `frozen_share` is too far above `usual`, the references' greatest."""
    return share > _FROZEN_FACTOR * usual + _CHANCE


def copied_share(cloth: np.ndarray) -> float:
    """The share of rows, plus that of columns, in blocks that are exact copies of earlier ones.

    A camera gives such a block when it sends a buffer, or one segment of its sensor, twice.
    Unlike `frozen_share`, this looks back any distance.

    Args:
        cloth: uint8, (H, W) or (H, W, 3).
    """
    grey = cloth if cloth.ndim == 2 else cloth[..., 1]
    rows, columns = (np.s_[:: max(side // _SAMPLES, 1) | 1] for side in grey.shape)
    return _copied(np.ascontiguousarray(grey[rows])) + _copied(cv2.transpose(grey[:, columns]))


@kernel()
def _copied(samples: np.ndarray) -> float:
    """The share of the columns of uint8 `samples` that lie in a copied block."""
    count = samples.shape[1]
    hashes = np.zeros(count, np.uint64)
    for row in samples:
        for x in range(count):
            hashes[x] = (hashes[x] + row[x]) * np.uint64(_HASH_MULTIPLIER)
    # A hash table of each line's first place. A line that loses its slot is found by its neighbour.
    first = np.full(1 << _TABLE_BITS, -1, np.int32)
    copied = run = distance = 0
    for x in range(count):
        if distance and hashes[x] == hashes[x - distance]:
            run += hashes[x] != hashes[x - 1]  # blank lines are all alike, and do not count
            continue
        copied += run * (run >= _BLOCK_LINES)
        slot = hashes[x] >> np.uint64(64 - _TABLE_BITS)
        if first[slot] < 0:
            first[slot] = x
        distance = x - first[slot] if hashes[first[slot]] == hashes[x] else 0
        run = 1
    return (copied + run * (run >= _BLOCK_LINES)) / count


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
