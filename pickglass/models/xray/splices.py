"""Where lines were lost from a scan whose neighbouring lines share their noise.

Most detectors blur a little, and so does resizing. A line's grain then carries on into the next,
except across a gap, however alike the goods on both sides of it are.
"""

import numpy as np

_SPAN = 1024  # pixels in the middle of each line that are looked at
_TRIAL = 32  # lines that show whether there is any shared grain
_SHARED = 0.2  # the least correlation between neighbours, for a loss of it to show
_GOODS = 0.9  # of the belt's level. Anything brighter may be clipped, and have no grain
_FEWEST = 50  # samples of grain that two lines must have
_BLOCK = 8  # lines. JPEG breaks the grain at each block's edge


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
    for phase in range(_BLOCK):
        if (own := usable[phase::_BLOCK]).any():
            correlations[phase::_BLOCK] -= np.median(correlations[phase::_BLOCK][own])
    beside = np.minimum(np.roll(correlations, 1), np.roll(correlations, -1))
    breaks = (beside - correlations) * np.sqrt(counts) * usable
    return float(breaks.max()), int(breaks.argmax()) + 1


def _with_next(grey: np.ndarray, belt: float) -> tuple[np.ndarray, np.ndarray]:
    """Both (H - 1,): the correlation of each row's grain with the next's, and its samples."""
    pairs = grey[:, :-1:2].astype(np.float32) + grey[:, 1::2]
    grain = np.sign(np.diff(pairs, 2)) * (pairs[:, 1:-1] < 2 * _GOODS * belt)
    own = np.abs(grain).sum(axis=1)
    counts = np.sqrt(own[1:] * own[:-1]) + 1
    return (grain[1:] * grain[:-1]).sum(axis=1) / counts, counts
