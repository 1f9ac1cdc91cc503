"""The threshold stack: the dark objects of a scan at many thresholds, in one pass over its pixels.

Closing the dark mask at every threshold equals one grey opening of the scan. The opened scan is
read once into horizontal runs, and all that follows costs time by the run, not by the pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.xray.published.hull import convex_areas

THRESHOLDS = 24


def threshold(k: int, white: int = 255) -> float:
    """The paper's k-th threshold, in grey levels of a scan whose full scale is `white`."""
    return k * white / THRESHOLDS


@dataclass(frozen=True)
class Objects:
    """The 8-connected objects at one threshold, in reading order, measured as scikit-image does."""

    area: np.ndarray
    """(N,), in pixels."""
    centroid: np.ndarray
    """(N, 2) x, y."""
    box: np.ndarray
    """(N, 4) x, y, width, height."""
    major: np.ndarray
    minor: np.ndarray
    """(N,) each: the lengths in pixels of the axes of the ellipse with the same moments."""
    parent: np.ndarray
    """The object that each has become at the next threshold; meaningless at the last."""
    runs: np.ndarray
    """(R, 4) row, first column, end column and object of each run."""

    @property
    def ratio(self) -> np.ndarray:
        """Major axis over minor axis, either taken as at least one pixel."""
        return np.maximum(self.major, 1) / np.maximum(self.minor, 1)

    def solidity(self, which: np.ndarray) -> np.ndarray:
        """Area over convex area, for the objects with the ascending indices `which`."""
        return self.area[which] / convex_areas(self.runs, self.box, which)


def threshold_stack(grey: np.ndarray, thresholds: Sequence[float], closing: int) -> list[Objects]:
    """Find and measure the objects that are darker than each threshold.

    Args:
        grey: uint8 or uint16 (H, W).
        thresholds: ascending grey levels.
        closing: the odd side, in pixels, of the square that each dark mask is closed with. 1 does
            nothing.

    Returns:
        The objects at each threshold.
    """
    opened = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((closing, closing), np.uint8))
    runs, starts = _find_runs(_depths(opened, thresholds), len(thresholds))
    layers = [runs[start:end] for start, end in pairwise(starts)]
    counts = [_label(layer) for layer in layers]
    stack = []
    for layer, above, count in zip(layers, [*layers[1:], layers[-1]], counts, strict=True):
        area, centroid, box, axes = _measure(layer, count)
        stack.append(
            Objects(
                area, centroid, box, axes[:, 0], axes[:, 1], _parents(layer, above, count), layer
            )
        )
    return stack


def _depths(grey: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """How many of the thresholds each pixel is below."""
    levels = np.arange(np.iinfo(grey.dtype).max + 1)
    table = (len(thresholds) - np.searchsorted(thresholds, levels, side="right")).astype(np.uint8)
    return cv2.LUT(grey, table, dst=grey) if grey.dtype == np.uint8 else table[grey]


@kernel()
def _find_runs(depths: np.ndarray, layers: int) -> tuple[np.ndarray, np.ndarray]:
    """All runs, lowest threshold first, and where each threshold's begin."""
    height, width = depths.shape
    row = np.zeros(width + 2, np.uint8)
    changed = np.zeros((width // 8 + 1) * 8, np.uint8)
    words = changed.view(np.uint64)  # depth seldom changes, so skip eight pixels at a time
    columns = np.empty(width + 9, np.int32)
    found = np.empty((1 << 16, 4), np.int32)
    opened = np.zeros(layers + 1, np.int32)
    starts = np.zeros(layers + 1, np.int64)
    total = 0
    for y in range(height):
        line = depths[y]
        for x in range(width):
            row[x + 1] = line[x]
        for x in range(width + 1):
            changed[x] = row[x] != row[x + 1]
        changes = 0
        for word in range(len(words)):
            if words[word]:
                for x in range(8 * word, 8 * word + 8):
                    columns[changes] = x
                    changes += changed[x]
        if total + changes * layers > len(found):
            found = np.concatenate((found, np.empty((len(found) + changes * layers, 4), np.int32)))
        total = _close_runs(row, columns[:changes], y, opened, found, total, starts)
    starts = starts.cumsum()
    runs, slots = np.empty((total, 4), np.int32), starts.copy()
    for run in range(total):
        layer = found[run, 3]
        for field in range(3):
            runs[slots[layer], field] = found[run, field]
        slots[layer] += 1
    return runs, starts


@kernel()
def _close_runs(
    row: np.ndarray,
    columns: np.ndarray,
    y: int,
    opened: np.ndarray,
    found: np.ndarray,
    total: int,
    counts: np.ndarray,
) -> int:
    """Going deeper opens a run in each layer passed, and coming up closes it."""
    layers = len(opened) - 1
    for x in columns:
        before, after = np.int64(row[x]), np.int64(row[x + 1])
        for depth in range(before, after):
            opened[depth] = x
        for depth in range(after, before):
            found[total, 0], found[total, 1], found[total, 2] = y, opened[depth], x
            found[total, 3] = layers - 1 - depth
            counts[layers - depth] += 1
            total += 1
    return total


@kernel()
def _label(runs: np.ndarray) -> int:
    """Write each run's object into its last column, by union-find, and return their number."""
    root = np.arange(len(runs))
    above = 0
    for run in range(len(runs)):
        y, first, end = runs[run, 0], runs[run, 1], runs[run, 2]
        while runs[above, 0] < y - 1 or (runs[above, 0] == y - 1 and runs[above, 2] < first):
            above += 1
        other, mine = above, run
        while runs[other, 0] == y - 1 and runs[other, 1] <= end:
            theirs = other
            while root[theirs] != theirs:
                root[theirs] = root[root[theirs]]
                theirs = root[theirs]
            root[max(mine, theirs)] = min(mine, theirs)
            mine = min(mine, theirs)
            other += 1
    count = 0
    for run in range(len(runs)):
        runs[run, 3] = count if root[run] == run else runs[root[run], 3]
        count += root[run] == run
    return count


@kernel()
def _measure(runs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Area, centroid, box and ellipse axes, from sums that a run gives in closed form."""
    sums = np.zeros((count, 6), np.int64)  # of 1, x, y, xx, yy, xy, from the object's first pixel
    origin, box = np.empty((count, 2), np.int64), np.empty((count, 4), np.int64)
    for run in range(len(runs)):
        row, first, end, n = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        if sums[n, 0] == 0:
            origin[n, 0], origin[n, 1] = first, row
            box[n, 0], box[n, 1], box[n, 2] = first, row, end
        box[n, 0], box[n, 2], box[n, 3] = min(box[n, 0], first), max(box[n, 2], end), row + 1
        x, y, length = first - origin[n, 0], row - origin[n, 1], np.int64(end - first)
        sum_x = length * x + length * (length - 1) // 2
        sums[n, 0] += length
        sums[n, 1] += sum_x
        sums[n, 2] += length * y
        sums[n, 3] += length * x * (x + length - 1) + (length - 1) * length * (2 * length - 1) // 6
        sums[n, 4] += length * y * y
        sums[n, 5] += sum_x * y
    centroid, axes = np.empty((count, 2)), np.empty((count, 2))
    for n in range(count):
        area = sums[n, 0]
        mean_x, mean_y = sums[n, 1] / area, sums[n, 2] / area
        xx, yy = sums[n, 3] / area - mean_x**2, sums[n, 4] / area - mean_y**2
        spread = np.sqrt((xx - yy) ** 2 + 4 * (sums[n, 5] / area - mean_x * mean_y) ** 2)
        axes[n, 0] = np.sqrt(8 * (xx + yy + spread))
        axes[n, 1] = np.sqrt(max(8 * (xx + yy - spread), 0))
        centroid[n, 0], centroid[n, 1] = origin[n, 0] + mean_x, origin[n, 1] + mean_y
        box[n, 2] -= box[n, 0]
        box[n, 3] -= box[n, 1]
    return sums[:, 0].copy(), centroid, box, axes


@kernel()
def _parents(runs: np.ndarray, above: np.ndarray, count: int) -> np.ndarray:
    """Every run lies inside one run of the next threshold, and both are in reading order."""
    parent = np.empty(count, np.int64)
    other = 0
    for run in range(len(runs)):
        y, first = runs[run, 0], runs[run, 1]
        while above[other, 0] < y or above[other, 2] <= first:
            other += 1
        parent[runs[run, 3]] = above[other, 3]
    return parent
