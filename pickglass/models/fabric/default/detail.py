"""Local faults of the image, found by comparing the fine detail of its blocks with each other."""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.ranks import quantile

_BLOCK = 24  # pixels a side; a region is 3x3 blocks
_ROW_STEP = 6  # only every sixth row is read, for speed
_BLACK_LEVEL = 2  # grey levels added to each pixel, so that a black block divides safely
_DETAIL_FLOOR = 2e-3  # added before a log, so that a blank block gives a finite number
_STRUCTURE_FLOOR = 0.05  # the same for structure


class Detail(NamedTuple):
    """Each is the log of the least value in any region of about 70 px, over the frame's median."""

    smoothest: float
    """Of fine detail in both directions. A smudge on the lens lowers it."""
    smoothest_down: float
    """Of fine detail from row to row. A smear or a stall in part of the frame lowers it."""
    least_structure: float
    """Of how much detail depends on direction and distance. In pure noise it does not."""


def measure_detail(cloth: np.ndarray) -> Detail:
    """Compare the regions of a frame.

    Args:
        cloth: uint8, (H, W) or (H, W, 3), at least 26 pixels a side. Of colour, green is used.
    """
    grey = np.ascontiguousarray(cloth if cloth.ndim == 2 else cloth[..., 1])
    both, down, *differences = _block_detail(grey)
    # Structure is the range of the four differences, over the largest. It needs many samples.
    pooled = np.array([cv2.blur(each, (3, 3)) for each in differences])
    structure = 1 - pooled.min(axis=0) / (pooled.max(axis=0) + 1)
    return Detail(
        _least(cv2.medianBlur(both, 3), _DETAIL_FLOOR),
        _least(cv2.medianBlur(down, 3), _DETAIL_FLOOR),
        _least(structure, _STRUCTURE_FLOOR),
    )


def _least(regions: np.ndarray, floor: float) -> float:
    return float(np.log((regions.min() + floor) / (quantile(regions, 0.5) + floor)))


@kernel(fastmath=True, error_model="numpy")
def _block_detail(grey: np.ndarray) -> np.ndarray:
    """Shape (6, rows, columns): sums of absolute second differences, in each block.

    The first two are over the block's brightness: both directions together, and down alone.
    The others are across and down at a distance of 1 pixel, and then of 2.
    """
    rows, columns = (grey.shape[0] - 2) // _BLOCK, (grey.shape[1] - 2) // _BLOCK
    width = columns * _BLOCK
    found, sums = np.empty((6, rows, columns), np.float32), np.empty((5, width), np.int32)
    for row in range(rows):
        sums[:] = 0
        for y in range(row * _BLOCK + _ROW_STEP // 2, (row + 1) * _BLOCK, _ROW_STEP):
            line = grey[y, 1:]
            _add_second_difference(sums[0], grey[y], line, grey[y, 2:])
            _add_second_difference(sums[1], grey[y - 1, 1:], line, grey[y + 1, 1:])
            _add_second_difference(sums[2, 1:-1], grey[y], grey[y, 2:], grey[y, 4:])
            _add_second_difference(sums[3], grey[y - 2, 1:], line, grey[y + 2, 1:])
            levels = sums[4]
            for x in range(width):
                levels[x] += 2 * (line[x] + _BLACK_LEVEL)
        sums[2, 0], sums[2, -1] = sums[2, 1], sums[2, -2]
        for column in range(columns):
            across = down = far_across = far_down = level = 0
            for x in range(np.uint64(column * _BLOCK), np.uint64((column + 1) * _BLOCK)):
                across, down = across + sums[0, x], down + sums[1, x]
                far_across, far_down = far_across + sums[2, x], far_down + sums[3, x]
                level += sums[4, x]
            found[0, row, column] = (across + down) / level
            found[1, row, column] = down / level
            found[2, row, column], found[3, row, column] = across, down
            found[4, row, column], found[5, row, column] = far_across, far_down
    return found


@kernel(fastmath=True)
def _add_second_difference(
    sums: np.ndarray, before: np.ndarray, middle: np.ndarray, after: np.ndarray
) -> None:
    for x in range(len(sums)):
        sums[x] += abs(np.int32(2 * np.int32(middle[x]) - np.int32(before[x]) - np.int32(after[x])))
