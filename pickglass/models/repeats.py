"""Lines that a camera or scanner gave twice, as when it sends a buffer again."""

import numpy as np

from pickglass.models.kernels import kernel

_FURTHEST = 128  # lines; a longer block that comes again may be the goods' own repeat


@kernel()
def copies(lines: np.ndarray) -> np.ndarray:
    """Find the rows that are exact copies of one of the 128 before them.

    Args:
        lines: unsigned integers, (rows, pixels).

    Returns:
        bool (rows,).
    """
    # Rows are compared in full only if their checksums agree. The weights just scatter the sums.
    weights = (np.arange(1, lines.shape[1] + 1) ** 2 * 2654435761 % 1000003).astype(np.uint32)
    sums, found = np.zeros(len(lines), np.uint32), np.zeros(len(lines), np.bool_)
    for y in range(len(lines)):
        line, total, alike = lines[y], np.uint32(0), 0
        for x in range(len(line)):
            total = np.uint32(total + np.uint32(line[x]) * weights[x])
        sums[y], earlier = total, sums[max(y - _FURTHEST, 0) : y]
        for n in range(len(earlier)):
            alike += earlier[n] == total
        for n in range(len(earlier) if alike else 0):
            if earlier[n] == total and (lines[y - len(earlier) + n] == line).all():
                found[y] = True
                break
    return found


def longest_run(marked: np.ndarray) -> np.ndarray:
    """A copy of `marked`, bool (N,), that is true only along its longest unbroken run."""
    runs = np.cumsum(~marked)
    return marked & (runs == np.bincount(runs, marked).argmax())
