"""Lines that a camera or scanner gave twice, as when it sends a buffer again."""

import numpy as np

from pickglass.models.kernels import kernel

_FURTHEST = 64  # lines; a longer block that comes again may be the goods' own repeat


@kernel()
def copies(lines: np.ndarray) -> np.ndarray:
    """bool: which rows of integers are the very same as one of the last few before them."""
    sums, found = np.zeros(len(lines), np.uint64), np.zeros(len(lines), np.bool_)
    for y in range(len(lines)):
        for x in range(lines.shape[1]):
            sums[y] += np.uint64(lines[y, x]) * (np.uint64(2654435761 * (x + 1) ** 2) % 1000003)
        for earlier in range(max(y - _FURTHEST, 0), y):
            found[y] |= sums[earlier] == sums[y] and (lines[earlier] == lines[y]).all()
    return found


def longest_run(marked: np.ndarray) -> np.ndarray:
    """bool: only the longest unbroken run of the `marked` lines."""
    runs = np.cumsum(~marked)
    return marked & (runs == np.bincount(runs, marked).argmax())
