"""What stands out in the references, remembered by its place: a speck on the lens, or a flaw.

A mark is kept for each filter and sign that it moves. So a stronger thing at the same place is
still found, as is a thing of another shape or shade, and no other place is affected.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.kernels import kernel
from pickglass.schemas import Box

CELL = 16
"""Places are kept on a grid of this many pixels."""
NOTABLE = 0.8
"""What scores this much in a reference is a mark."""

_MOVED = 0.35  # at a mark, a filter is moved by it if it reaches this share of its limit
# It may then reach this many times its height in the reference, plus this share of its limit.
_GROWTH, _NOISE = 1.2, 0.4
_ANY = -1  # in place of a row and a frame's height, for a mark that runs down the whole frame


def peaks(frame: Frame, deviations: Iterable[np.ndarray]) -> np.ndarray:
    """Shape (filters, 2, rows, columns): the furthest below and above zero in each cell."""
    grids = []
    for matched, values in zip(FILTERS, deviations, strict=False):
        grids.append(np.zeros((2, *(-(-side // CELL) for side in frame.shape)), np.float32))
        _pool(values, 1 << matched.octave, frame.box.x, frame.box.y, grids[-1])
    return np.stack(grids)


@kernel(fastmath=True)
def _pool(values: np.ndarray, step: int, left: int, top: int, grid: np.ndarray) -> None:
    height, width = values.shape
    low, high = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for y in range(height):
        for x in range(width):
            low[x], high[x] = max(low[x], -values[y, x]), max(high[x], values[y, x])
        row = (top + y * step) // CELL
        if y == height - 1 or (top + (y + 1) * step) // CELL > row:
            for x in range(width):
                column = (left + x * step) // CELL
                grid[0, row, column] = max(grid[0, row, column], low[x])
                grid[1, row, column] = max(grid[1, row, column], high[x])
            low[:], high[:] = 0, 0


def cells_of(box: Box) -> tuple[slice, slice]:
    rows, columns = (
        slice(max(span.start, 0) // CELL, -(-span.stop // CELL)) for span in box.slices
    )
    return rows, columns


def grown(cells: np.ndarray) -> np.ndarray:
    """A bool grid with each cell's neighbours."""
    return cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


@dataclass(frozen=True)
class Marks:
    places: np.ndarray = field(default_factory=lambda: np.empty((0, 7), np.int32))
    """Shape (N, 7): the filter; the sign, 0 for below and 1 for above; the scan's height and width;
    the cell's row and column; and how many half cells the mark may wander by."""
    heights: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.float32))
    """Shape (N, 2): how far the mark moved the filter there, in deviations and `Responses.units`.

    The second is for a calmer frame, in which the same speck stands out further.
    """

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        peaks: np.ndarray,
        units: np.ndarray,
        limits: np.ndarray,
        steady: np.ndarray,
    ) -> Marks:
        """From a reference's `peaks` and `units`. The `steady` cells may show the camera's marks.

        Those will come again with other cloth behind them, so they are given more room. A flaw
        elsewhere gets only what it needs, or many references would leave no place in view.
        """
        scores = peaks / limits[..., None, None]
        near = grown(scores.max(axis=(0, 1)) > 1)
        moved = scores > np.where(steady, _MOVED, np.where(near, 0.5, NOTABLE))
        # A line camera's marks are a few columns, and show unevenly along their length.
        running = (moved & steady).mean(axis=2) > 0.5
        running &= running.mean(axis=2, keepdims=True) < 0.4
        matched, sign, row, column = np.nonzero(moved & ~running[:, :, None])
        spots = np.broadcast_arrays(matched, sign, *shape, row, column, steady[row, column])
        matched, sign, column = np.nonzero(running)
        columns = np.broadcast_arrays(matched, sign, _ANY, shape[1], _ANY, column, 1)
        places = np.hstack([spots, columns]).T.astype(np.int32)
        heights = np.concatenate([peaks[moved & ~running[:, :, None]], peaks.max(axis=2)[running]])
        return cls(
            places, np.column_stack([heights, heights * units[places[:, 0]]]).astype(np.float32)
        )

    @classmethod
    def joined(cls, parts: Iterable[Marks]) -> Marks:
        """Each place once, at its greatest height."""
        parts = [cls(), *parts]
        places, which = np.unique(
            np.concatenate([part.places for part in parts]), axis=0, return_inverse=True
        )
        heights = np.zeros((len(places), 2), np.float32)
        np.maximum.at(heights, which.ravel(), np.concatenate([part.heights for part in parts]))
        return cls(places, heights)

    @cached_property
    def _by_matched(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {
            matched: (self.places[own], self.heights[own])
            for matched in set(self.places[:, 0].tolist())
            for own in [self.places[:, 0] == matched]
        }

    def forgive(
        self, frame: Frame, matched: int, values: np.ndarray, unit: float, limits: np.ndarray
    ) -> None:
        """Scale a filter's deviations in place, so that its `limits` hold at the marks too."""
        if marks := self._by_matched.get(matched):
            step, box = 1 << FILTERS[matched].octave, frame.box
            _forgive(values, step, box.x, box.y, *frame.shape, *marks, unit, limits)


@kernel()
def _forgive(
    values: np.ndarray,
    step: int,
    left: int,
    top: int,
    height: int,
    width: int,
    places: np.ndarray,
    heights: np.ndarray,
    unit: float,
    limits: np.ndarray,
) -> None:
    half = CELL // 2
    rows, columns = -(-height // half), -(-width // half)
    shares = np.ones((rows, columns, 2), np.float32)
    for n in range(len(places)):
        _, sign, own_height, own_width, row, column, room = places[n]
        if own_width != width or (own_height != height and own_height != _ANY):
            continue
        reached = max(heights[n, 0], min(heights[n, 1] / unit, 2 * heights[n, 0]))
        share = limits[sign] / (_GROWTH * reached + _NOISE * limits[sign])
        for y in range(
            max(2 * row - room, 0), rows if row == _ANY else min(2 * row + 2 + room, rows)
        ):
            for x in range(max(2 * column - room, 0), min(2 * column + 2 + room, columns)):
                shares[y, x, sign] = min(shares[y, x, sign], share)
    for row in range(rows):
        for column in range(columns):
            below, above = shares[row, column, 0], shares[row, column, 1]
            if min(below, above) == 1:
                continue
            y0, x0 = -((top - row * half) // step), -((left - column * half) // step)
            for y in range(max(y0, 0), min(y0 + half // step, values.shape[0])):
                for x in range(max(x0, 0), min(x0 + half // step, values.shape[1])):
                    values[y, x] *= above if values[y, x] > 0 else below
