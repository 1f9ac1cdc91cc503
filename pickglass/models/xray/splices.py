"""Where lines were lost from a scan.

Most detectors blur a little, and so does resizing. So goods never change wholly between one line
and the next, and a line's grain carries on into the next, except across a gap.
"""

import numpy as np

from pickglass.models.kernels import kernel

_SPAN = 1024  # pixels in the middle of each line that are looked at
_TRIAL = 32  # lines that show whether there is any shared grain
_SHARED = 0.2  # the least correlation between neighbours, for a loss of it to show
_GOODS = 0.9  # of the belt's level. Anything brighter may be clipped, and have no grain
_FEWEST = 50  # samples of grain that two lines must have
_BLOCK = 8  # lines. JPEG breaks the grain at each block's edge

_PLACES, _RUN = 160, 4  # along each line where a step is measured; and the pixels of each
_CACHED = 64  # rows that are read together
_FEWEST_PLACES = 12  # on the goods
_LEAST_CHANGE = 1 / 170  # of the belt's level; added to the change around a step
_SHARPEST = 8  # a place counts for no more, so that one small object is not taken for a gap


def jump(grey: np.ndarray, belt: float, shown: np.ndarray) -> tuple[float, int]:
    """The row at which most of the goods step, with no blur. It takes and gives what `splice` does.

    Steps of any size count, so this sees a gap between goods that differ by a few grey levels.
    """
    sharpness, counts = _sharpness(_profiles(grey), _RUN * belt)
    usable = shown[1:] & shown[:-1] & (counts > _FEWEST_PLACES)
    sizes = _less_blocks(sharpness, usable) * np.sqrt(counts) * usable
    return float(sizes.max()), int(sizes.argmax()) + 1


@kernel()
def _profiles(grey: np.ndarray) -> np.ndarray:
    """float32 (places, H): at each place along the rows, the sum of a few columns."""
    step = max(grey.shape[1] // _PLACES, _RUN)
    profiles = np.empty((grey.shape[1] // step, len(grey)), np.float32)
    for top in range(0, len(grey), _CACHED):
        for place in range(len(profiles)):
            part, out = grey[top : top + _CACHED, place * step :], profiles[place, top:]
            for y in range(len(part)):
                total = 0
                for x in range(_RUN):
                    total += part[y, x]
                out[y] = total
    return profiles


@kernel(fastmath=True, error_model="numpy")
def _sharpness(profiles: np.ndarray, belt: float) -> tuple[np.ndarray, np.ndarray]:
    """Both (H - 1,): each step over those around it, as a mean on the goods; and the count."""
    totals = np.zeros(profiles.shape[1] - 1, np.float32)
    counts = np.zeros_like(totals)
    goods, least = np.float32(_GOODS * belt), np.float32(_LEAST_CHANGE * belt)
    for row in range(len(profiles)):
        line = profiles[row]
        for y in range(len(line) - 5):
            a, b, c = line[y], line[y + 1], line[y + 2]  # the step is from c to d
            d, e, f = line[y + 3], line[y + 4], line[y + 5]
            around = max(abs(c - b), abs(e - d)) + np.float32(0.5) * (abs(b - a) + abs(f - e))
            step = abs((d - c) + (d - c) - (c - b) - (e - d))
            inside = np.float32(max(a, b, c, d, e, f) < goods)
            totals[y + 2] += inside * min(step / (around + least), np.float32(_SHARPEST))
            counts[y + 2] += inside
    return totals / np.maximum(counts, 1), counts


def splice(grey: np.ndarray, belt: float, shown: np.ndarray) -> tuple[float, int]:
    """The sharpest break in the grain from one row to the next.

    Args:
        grey: uint8 or uint16 (H, W). For its columns, pass the transpose.
        belt: the grey level of the bare belt.
        shown: bool (H,), the rows that show the product.

    Returns:
        Its size, in deviations of a correlation, and the row after it. Zeros if none could show.
    """
    if len(rows := np.flatnonzero(shown)) < _TRIAL:
        return 0.0, 0
    grey = grey[:, max((grey.shape[1] - _SPAN) // 2, 0) :][:, :_SPAN]
    if np.median(_with_next(grey[rows[len(rows) // 2] :][:_TRIAL], belt)[0]) < _SHARED:
        return 0.0, 0
    correlations, counts = _with_next(grey, belt)
    usable = shown[1:] & shown[:-1] & (counts > _FEWEST)
    correlations = _less_blocks(correlations, usable)
    beside = np.minimum(np.roll(correlations, 1), np.roll(correlations, -1))
    breaks = (beside - correlations) * np.sqrt(counts) * usable
    return float(breaks.max()), int(breaks.argmax()) + 1


def _less_blocks(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Each line's value, less the usual one at its place in a JPEG's block. It works in place."""
    for phase in range(_BLOCK):
        if (own := usable[phase::_BLOCK]).any():
            values[phase::_BLOCK] -= np.median(values[phase::_BLOCK][own])
    return values


def _with_next(grey: np.ndarray, belt: float) -> tuple[np.ndarray, np.ndarray]:
    """Both (H - 1,): the correlation of each row's grain with the next's, and its samples."""
    pairs = grey[:, :-1:2].astype(np.float32) + grey[:, 1::2]
    grain = np.sign(np.diff(pairs, 2)) * (pairs[:, 1:-1] < 2 * _GOODS * belt)
    own = np.abs(grain).sum(axis=1)
    counts = np.sqrt(own[1:] * own[:-1]) + 1
    return (grain[1:] * grain[:-1]).sum(axis=1) / counts, counts
