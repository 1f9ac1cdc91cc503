"""Convex areas of run-length objects, counted in pixels as scikit-image counts them."""

import numpy as np

from pickglass.models.kernels import kernel


@kernel()
def convex_areas(runs: np.ndarray, box: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Count the pixel centres inside the convex hull of each object's pixels' edge midpoints.

    Args:
        runs: `Objects.runs`.
        box: `Objects.box`.
        which: int (M,), the ascending indices of the objects to measure.

    Returns:
        int (M,), in pixels.
    """
    offset = np.full(len(box), -1)
    rows = 0
    for n in which:
        offset[n] = rows
        rows += box[n, 3]
    # The right side is mirrored, so that one routine serves both.
    left, right = np.full(rows, 1 << 40), np.full(rows, 1 << 40)
    for run in range(len(runs)):
        n = runs[run, 3]
        if offset[n] >= 0:
            slot = offset[n] + runs[run, 0] - box[n, 1]
            left[slot] = min(left[slot], runs[run, 1])
            right[slot] = min(right[slot], 1 - runs[run, 2])
    areas = np.empty(len(which), np.int64)
    chain = np.empty((2 * box[:, 3].max() + 1 if len(box) else 0, 2), np.int64)
    for index, n in enumerate(which):
        start, end = offset[n], offset[n] + box[n, 3]
        areas[index] = (
            box[n, 3]
            - _first_inside(left[start:end], chain)
            - _first_inside(right[start:end], chain)
        )
    return areas


@kernel()
def _first_inside(edge: np.ndarray, chain: np.ndarray) -> int:
    """Summed over rows, the first column inside the hull, given each row's first pixel."""
    size = 0
    for y in range(-1, 2 * len(edge)):  # in half pixels, which keeps all of it in integers
        if y % 2:
            x = 2 * min(edge[max(y // 2, 0)], edge[min(y // 2 + 1, len(edge) - 1)])
        else:
            x = 2 * edge[y // 2] - 1
        while size > 1:
            y0 = chain[size - 2, 0]
            x0 = chain[size - 2, 1]
            y1 = chain[size - 1, 0]
            x1 = chain[size - 1, 1]
            if (x1 - x0) * (y - y0) < (x - x0) * (y1 - y0):
                break
            size -= 1
        chain[size, 0], chain[size, 1] = y, x
        size += 1
    total, link = 0, 1
    for y in range(0, 2 * len(edge), 2):
        while chain[link, 0] < y:
            link += 1
        y0, x0, y1, x1 = chain[link - 1, 0], chain[link - 1, 1], chain[link, 0], chain[link, 1]
        total -= -(x0 * (y1 - y0) + (x1 - x0) * (y - y0)) // (2 * (y1 - y0))
    return total
