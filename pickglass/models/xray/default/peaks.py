"""Places darker than their surroundings, however thick the garment is there."""

from collections.abc import Sequence

import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.xray.filters import blur_3x3, close_9x9
from pickglass.models.xray.pyramid import DARK, Pyramid

OCTAVES = 3
"""How many are searched. The closing fills objects under 9, 18 and 36 pixels wide in them."""

_BAND = 1_000_000  # pixels searched at a time, so that they stay in the cache
_HALO = 11  # rows that a peak depends on: 1 for the blur, 8 for the closing, 2 to be a maximum

# What the floors allow a scan. The prefilter must look at every peak, so they set its cost.
_PIXELS_A_PEAK, _FEWEST_PEAKS = 1000, 1200
_OCTAVE_SHARES = 0.6, 0.28, 0.12


def find_peaks(
    pyramid: Pyramid, floors: Sequence[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the local maxima of the black top-hat, in each of the first `OCTAVES`.

    A peak's strength is its depth below the closed image over the root of that image's brightness,
    both as shares of full scale. That is in proportion to its depth over the photon noise.

    Args:
        pyramid: the scan.
        floors: by octave, the strength that a peak must exceed.

    Returns:
        Each peak's x, y in the whole scan, int (N, 2); its strength, float32 (N,); and its octave,
        int (N,).
    """
    found = []
    for octave, (image, floor) in enumerate(zip(pyramid.images[:OCTAVES], floors, strict=True)):
        rows = max(_BAND // image.shape[1], 8 * _HALO)
        for top in range(0, len(image), rows):
            first = max(top - _HALO, 0)
            smooth = blur_3x3(image[first : top + rows + _HALO])
            closed = close_9x9(smooth)
            depth = np.subtract(closed, smooth, out=smooth)
            points, strengths = _deepest(depth, closed, pyramid.white, floor)
            points[:, 1] += first
            own = (points[:, 1] >= top) & (points[:, 1] < top + rows)
            found.append((points[own] << octave, strengths[own], np.full(own.sum(), octave)))
    points, strengths, octaves = (np.concatenate(part) for part in zip(*found, strict=True))
    return points, strengths, octaves


@kernel(fastmath=True)
def _deepest(
    depth: np.ndarray, closed: np.ndarray, white: int, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The x, y and strength of each local maximum of `depth` that is stronger than `floor`."""
    height, width = depth.shape
    points = np.empty(((height // 3 + 1) * (width // 3 + 1), 2), np.int64)
    strengths = np.empty(len(points), np.float32)
    passed = np.zeros(-(-width // 8) * 8, np.uint8)
    words = passed.view(np.uint64)  # few pixels pass, so they are skipped eight at a time
    squared_floor, dark = np.float32(floor**2 * white), np.float32(DARK * white)
    count = 0
    for y in range(height):
        depths, levels = depth[y], closed[y]
        for x in range(width):
            passed[x] = np.float32(depths[x]) ** 2 > squared_floor * (np.float32(levels[x]) + dark)
        # A quick first test for a maximum, which runs on many pixels at once.
        above, below = depth[max(y - 1, 0)], depth[min(y + 1, height - 1)]
        for x in range(width - 2):
            passed[x + 1] &= depths[x + 1] >= max(
                above[x + 1], depths[x], depths[x + 2], below[x + 1]
            )
        for word in range(len(words)):
            if words[word]:
                for x in range(8 * word, 8 * word + 8):
                    if passed[x] and _is_local_maximum(depth, x, y):
                        points[count, 0], points[count, 1] = x, y
                        strengths[count] = depths[x] / np.sqrt((levels[x] + dark) * white)
                        count += 1
    return points[:count].copy(), strengths[:count].copy()


@kernel(inline="always")
def _is_local_maximum(depth: np.ndarray, x: int, y: int) -> bool:
    """Whether nothing within 2 pixels is deeper; of equals, the first in reading order wins."""
    here = depth[y, x]
    for i in range(max(y - 2, 0), min(y + 3, depth.shape[0])):
        for j in range(max(x - 2, 0), min(x + 3, depth.shape[1])):
            if depth[i, j] > here or (depth[i, j] == here and (i < y or (i == y and j < x))):
                return False
    return True


def affordable_floors(pyramid: Pyramid) -> list[float]:
    """The lowest floors that leave this scan about one peak in 1,000 pixels, and 1,200 at least."""
    _, strengths, octaves = find_peaks(pyramid, [0.0] * OCTAVES)
    budget = max(pyramid.images[0].size / _PIXELS_A_PEAK, _FEWEST_PEAKS)
    floors = []
    for octave, share in enumerate(_OCTAVE_SHARES):
        ranked = np.sort(strengths[octaves == octave])[::-1]
        floors.append(
            float(ranked[int(budget * share)]) if len(ranked) > budget * share + 1 else 0.0
        )
    return floors
