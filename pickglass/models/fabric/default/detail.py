"""Local faults of the image, found by comparing the fine detail of its blocks with each other."""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.ranks import quantile

_BLOCK = 24  # pixels a side; a region is 3x3 blocks
_ROW_STEP = 6  # only every sixth row is read, for speed
# Detail is measured over these steps, as (down, across): in pairs at right angles, finest first.
_LAGS = np.array([(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0), (2, 2), (2, -2), (0, 3), (3, 0)])
_REACH = 3  # of the longest
_BLACK_LEVEL = 2  # grey levels added to each pixel, so that a black block divides safely
_BURNT = 253  # the mean grey level above which a block is burnt out
_DETAIL_FLOOR = 2e-3  # added before a log, so that a blank block gives a finite number
_STRUCTURE_FLOOR, _DIRECTION_FLOOR = 0.05, 0.03  # the same for those two


class Detail(NamedTuple):
    """Each is the log of the least value in any region of about 70 px, over the frame's median."""

    smoothest: float
    """Of fine detail in both directions. A smudge on the lens lowers it."""
    smoothest_down: float
    """Of fine detail from row to row. A smear or a stall in part of the frame lowers it."""
    least_structure: float
    """Of how much detail depends on direction and distance. In pure noise it does not."""
    least_direction: float
    """Of how much it depends on direction alone. In soft noise, or in lint, it does not."""


def block_detail(cloth: np.ndarray) -> np.ndarray:
    """Measure a grid of blocks that covers the cloth.

    Args:
        cloth: uint8, (H, W) or (H, W, 3), at least 26 pixels a side. Of colour, green is used.

    Returns:
        float32 (lags + 1, rows, columns): the summed absolute second differences over each of
        `_LAGS`, and last the summed grey level.
    """
    return _block_detail(np.ascontiguousarray(cloth if cloth.ndim == 2 else cloth[..., 1]), _LAGS)


def log_detail(blocks: np.ndarray) -> np.ndarray:
    """Shape (lags, rows, columns): the log of each difference in `block_detail`, for its level."""
    return np.log(blocks[:-1] / blocks[-1] + np.float32(_DETAIL_FLOOR))


def burnt_share(blocks: np.ndarray) -> float:
    """The share of the blocks in `block_detail` that are so near white that they show no cloth."""
    samples = _BLOCK * len(range(_REACH, _BLOCK - 2, _ROW_STEP))
    return float(np.mean(blocks[-1] / (2 * samples) - _BLACK_LEVEL > _BURNT))


def measure_detail(blocks: np.ndarray) -> Detail:
    """Compare the regions of a frame, from its `block_detail`."""
    *differences, level = blocks
    both, down = (differences[0] + differences[1]) / level, differences[1] / level
    # Structure is the range of the differences, over the largest. It needs many samples.
    pooled = np.array([cv2.blur(each, (3, 3)) for each in differences])
    structure = 1 - pooled.min(axis=0) / (pooled.max(axis=0) + 1)
    # In sound cloth, direction may vanish in one region as it turns, but not in four together.
    direction = np.sqrt(np.square(np.log((pooled[::2] + 1) / (pooled[1::2] + 1))).mean(axis=0))
    return Detail(
        _least(cv2.medianBlur(both, 3), _DETAIL_FLOOR),
        _least(cv2.medianBlur(down, 3), _DETAIL_FLOOR),
        _least(structure, _STRUCTURE_FLOOR),
        _least(cv2.dilate(direction, np.ones((2, 2), np.uint8)), _DIRECTION_FLOOR),
    )


def _least(regions: np.ndarray, floor: float) -> float:
    return float(np.log((regions.min() + floor) / (quantile(regions, 0.5) + floor)))


@kernel(fastmath=True, error_model="numpy")
def _block_detail(grey: np.ndarray, lags: np.ndarray) -> np.ndarray:
    height, width = grey.shape
    rows, columns = (height - 2) // _BLOCK, (width - 2) // _BLOCK
    found = np.zeros((len(lags) + 1, rows, columns), np.float32)
    sums = np.empty((len(lags) + 1, width), np.int32)
    inner = sums[:, _REACH:-_REACH]
    for row in range(rows):
        sums[:] = 0
        top = row * height // rows
        for y in range(top + _REACH, top + _BLOCK - 2, _ROW_STEP):
            line = grey[y, _REACH:]
            for n, (down, across) in enumerate(lags):
                before, after = grey[y - down, _REACH - across :], grey[y + down, _REACH + across :]
                _add_second_difference(sums[n, _REACH:-_REACH], before, line, after)
            levels = sums[-1, _REACH:-_REACH]
            for x in range(len(levels)):
                levels[x] += 2 * (line[x] + _BLACK_LEVEL)
        for n in range(len(sums)):
            sums[n, :_REACH], sums[n, -_REACH:] = inner[n, :_REACH], inner[n, -_REACH:]
            for column in range(columns):
                total, left = 0, np.uint64(column * width // columns)
                for x in range(left, left + np.uint64(_BLOCK)):
                    total += sums[n, x]
                found[n, row, column] = total
    return found


@kernel(fastmath=True)
def _add_second_difference(
    sums: np.ndarray, before: np.ndarray, middle: np.ndarray, after: np.ndarray
) -> None:
    for x in range(len(sums)):
        sums[x] += abs(np.int32(2 * np.int32(middle[x]) - np.int32(before[x]) - np.int32(after[x])))
