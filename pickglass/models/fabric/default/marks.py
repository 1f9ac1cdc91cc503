"""What stands out in the references, remembered by its place: a speck on the lens, or a flaw.

A mark is kept for each filter and sign that it moves. So a stronger thing at the same place is
still found, as is a thing of another shape or shade, and no other place is affected.
"""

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
_BESIDE_FLAW = 0.5  # the same share as `_MOVED`, beside a flaw that is not the camera's
# A mark runs down the frame if it moves a filter in over the first share of a column's cells, and
# under the second share of the columns are like that.
_RUNNING, _MOST_COLUMNS = 0.5, 0.4
_MOST_CALMER = 2  # in a calmer frame, a mark may stand out up to this many times as far
_ANY = -1  # in place of a row and a frame's height, for a mark that runs down the whole frame


def peaks(frame: Frame, deviations: Iterable[np.ndarray]) -> np.ndarray:
    """Pool each filter's response into the cells of the scan.

    Args:
        frame: The cloth.
        deviations: See `Responses.deviations`.

    Returns:
        float32 (filters, 2, rows, columns): how far each goes below zero in each cell, and above.
    """
    from skimage.measure import block_reduce  # only fitting needs it

    grids = []
    for matched, values in zip(FILTERS, deviations, strict=False):
        step = 1 << matched.octave
        per_cell, (rows, columns) = CELL // step, (-(-side // CELL) for side in frame.shape)
        signed = np.zeros((2, rows * per_cell, columns * per_cell), np.float32)
        cloth = signed[:, frame.box.y // step :, frame.box.x // step :]
        cloth[:, : values.shape[0], : values.shape[1]] = -values, values
        for _ in range(2):  # rows, then columns: NumPy reduces whole rows far faster
            signed = block_reduce(signed, (1, per_cell, 1), np.max).swapaxes(1, 2).copy()
        grids.append(signed.clip(0))
    return np.stack(grids)


def cells_of(box: Box) -> tuple[slice, slice]:
    """The rows and columns of the cells that a box of the scan touches."""
    rows, columns = (
        slice(max(span.start, 0) // CELL, -(-span.stop // CELL)) for span in box.slices
    )
    return rows, columns


def dilated(cells: np.ndarray) -> np.ndarray:
    """A bool grid, with the eight neighbours of each true cell set too."""
    return cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


@dataclass(frozen=True)
class Marks:
    """The places at which a filter may exceed its limit, and by how much."""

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
        """Find the marks in one reference.

        The camera's marks will come again with other cloth behind them, so they get more room.
        A flaw gets only what it needs, or many references would leave no place in view.

        Args:
            shape: The scan's height and width.
            peaks: Shape (filters, 2, rows, columns): see `peaks`.
            units: Shape (filters,): see `Responses.units`.
            limits: Shape (filters, 2), in deviations.
            steady: bool (rows, columns): the cells that may show the camera's marks.
        """
        scores = peaks / limits[..., None, None]
        near = dilated(scores.max(axis=(0, 1)) > 1)
        moved = scores > np.where(steady, _MOVED, np.where(near, _BESIDE_FLAW, NOTABLE))
        # A line camera's marks are a few columns, and show unevenly along their length.
        running = (moved & steady).mean(axis=2) > _RUNNING
        running &= running.mean(axis=2, keepdims=True) < _MOST_COLUMNS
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
        """Merge sets of marks, keeping each place once at its greatest height."""
        parts = [cls(), *parts]
        places, which = np.unique(
            np.concatenate([part.places for part in parts]), axis=0, return_inverse=True
        )
        heights = np.zeros((len(places), 2), np.float32)
        np.maximum.at(heights, which.ravel(), np.concatenate([part.heights for part in parts]))
        return cls(places, heights)

    def share_of(self, shape: Sequence[int]) -> float:
        """The share of a scan's cells in which some filter may exceed its limit."""
        marked = np.zeros([-(-side // CELL) for side in shape], bool)
        for height, width, row, column in np.unique(self.places[:, 2:6], axis=0).tolist():
            if width == shape[1] and height in (shape[0], _ANY):
                marked[slice(None) if row == _ANY else row, column] = True
        return float(marked.mean())

    @cached_property
    def _by_matched(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {
            matched: (self.places[own], self.heights[own])
            for matched in set(self.places[:, 0].tolist())
            for own in [self.places[:, 0] == matched]
        }

    def suppress(
        self, frame: Frame, matched: int, values: np.ndarray, unit: float, limits: np.ndarray
    ) -> None:
        """Scale one filter's response down at the marks, so that they stay within its limits.

        Args:
            frame: The cloth.
            matched: The filter's number in `FILTERS`.
            values: float32: its response in deviations, which is changed in place.
            unit: Its entry in this frame's `Responses.units`.
            limits: Shape (2,), in deviations: below zero, and above.
        """
        if marks := self._by_matched.get(matched):
            step, box = 1 << FILTERS[matched].octave, frame.box
            _suppress(values, step, box.x, box.y, *frame.shape, *marks, unit, limits)


@kernel()
def _suppress(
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
        reached = max(heights[n, 0], min(heights[n, 1] / unit, _MOST_CALMER * heights[n, 0]))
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
