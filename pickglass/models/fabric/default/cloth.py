"""Finding the cloth in a frame: blank margins, roller and selvedge are bands along its edges."""

import numpy as np
import scipy  # which imports `ndimage` only if a frame has a margin

from pickglass.models.kernels import kernel
from pickglass.schemas import Box

_NARROWEST = 6  # a margin of fewer pixels is not one
_STEP = 0.08  # the cloth's edge changes brightness by this share at least
_SELVEDGE = 128  # the widest, in pixels; on small frames, an eighth of the frame
# How many times smoother than the cloth a margin is. A bar woven into a small frame can be as
# smooth as a roller, and must stay in view; so only long frames are taken to show one.
_BLANK, _ROLLER, _LONG = 4.0, 1.5, 1024


def find_cloth(grey: np.ndarray, repeat: int = 0) -> Box:
    """The rectangle of cloth in a uint8 frame whose pattern repeats within `repeat` pixels."""
    left, right = _span(grey, 0, repeat)
    top, bottom = _span(grey[:, left:right], 1, repeat)
    return Box(left, top, right - left, bottom - top)


def _span(grey: np.ndarray, axis: int, repeat: int) -> tuple[int, int]:
    """Where the cloth starts and ends across the columns (axis 0) or the rows (axis 1)."""
    lines = grey if axis == 0 else grey.T
    length = lines.shape[1]
    if min(lines.shape) < 8 * _NARROWEST:
        return 0, length
    level, texture = _profiles(np.ascontiguousarray(lines[:: max(1, len(lines) // 64)]))
    start = _margin(level, texture, repeat)
    end = length - _margin(level[::-1], texture[::-1], repeat)
    return (start, end) if end - start >= 4 * _NARROWEST else (0, length)


@kernel(fastmath=True)
def _profiles(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's brightness, and its mean second difference as a share of that."""
    level, bends = np.zeros(lines.shape[1], np.float32), np.zeros(lines.shape[1], np.float32)
    for y in range(len(lines)):
        line = lines[y].astype(np.float32)
        level += line
        for x in range(len(line) - 2):
            bends[x + 1] += abs(line[x] - line[x + 1] + line[x + 2] - line[x + 1])
        bends[0] += 2 * abs(line[1] - line[0])
        bends[-1] += 2 * abs(line[-2] - line[-1])
    level += 4 * len(lines)
    return level / np.float32(len(lines)), bends / level


def _margin(level: np.ndarray, texture: np.ndarray, repeat: int) -> int:
    """How many columns to leave out at the start.

    The cloth's edge is a step in brightness, with all before it smoother than any cloth beyond.
    """
    length = len(level)
    ratio = _ROLLER if length >= _LONG else _BLANK
    if ratio * texture[:_NARROWEST].min() > 2 * texture.sum() / length:  # as in most frames
        return 0
    widest, window = min(_SELVEDGE, length // 8), max(repeat, min(_SELVEDGE, length // 8))
    steps = np.abs(level[4:] - level[:-4]) > _STEP * np.minimum(level[4:], level[:-4])
    edges = np.flatnonzero(steps[: max(length - widest - window, 0)])
    edges = edges[edges >= _NARROWEST]
    total = np.concatenate([[0], texture.cumsum()])
    near = np.maximum(edges - 4 * _NARROWEST, 0)
    before = np.maximum(total[edges] / edges, (total[edges] - total[near]) / (edges - near))
    smoothest = scipy.ndimage.minimum_filter1d(scipy.ndimage.uniform_filter1d(texture, 9), window)
    edges = edges[before * ratio < smoothest[edges + widest + window // 2]]
    if not len(edges):
        return 0
    edge = int(edges[-1])
    return edge + _selvedge(level[edge:], texture[edge:], widest, repeat)


def _selvedge(level: np.ndarray, texture: np.ndarray, widest: int, repeat: int) -> int:
    """The last of the first `widest` columns that is unlike the cloth beyond, and a few more."""
    reach = widest + max(2 * widest, repeat)
    odd = np.zeros(widest, bool)
    if len(level) > reach:
        ripple = np.abs(level - scipy.ndimage.uniform_filter1d(level, 9))
        for profile, slack in (
            (level, 0.03),
            (texture, 0.15),
            (scipy.ndimage.maximum_filter1d(ripple, 5) + 1, 0.3),
        ):
            profile = scipy.ndimage.uniform_filter1d(profile[:reach], 5)
            low, high = np.quantile(profile[widest:], [0.03, 0.97])
            room = (high - low) / 4 + slack * low
            odd |= (profile[:widest] < low - room) | (profile[:widest] > high + room)
    return int(np.flatnonzero(odd).max(initial=0)) + 2 * _NARROWEST
