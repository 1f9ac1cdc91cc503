"""The bank of motifs, and the cloth as it should look, blended from them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame, Window
from pickglass.models.fabric.default.tolerance import Tolerance
from pickglass.models.fabric.patches import gather
from pickglass.models.kernels import kernel

COMPONENTS = 23
"""Patches are compared in this many principal components."""

_STEPS = 4096  # to a unit of log brightness, in which all hues lie within 8
_CHUNK, _BAND = 128, 64  # patches matched together; rows of them made ready together


@dataclass(frozen=True)
class Match:
    """The nearest motif to each patch on a grid over the shrunk cloth."""

    xs: np.ndarray
    ys: np.ndarray
    motif: np.ndarray
    misfit: np.ndarray
    """Each patch's squared distance from its motif, as a share of their energies."""

    @cached_property
    def usual(self) -> float:
        return float(np.sort(self.misfit, axis=None)[self.misfit.size // 2])

    @cached_property
    def weights(self) -> np.ndarray:
        """A defect pulls its patches' matches astray, so those count less than their neighbours."""
        return 1 / (1 + self.misfit / np.float32(3 * self.usual + 1e-3)) ** 4


@dataclass(frozen=True)
class Bank:
    motifs: np.ndarray
    """float32 (M, planes, side, side), about the mean of the lit cloth."""
    basis: np.ndarray
    """(matched planes * side * side, COMPONENTS)."""
    shrink: int
    """How many times smaller than the scan the motifs are."""
    tolerance: Tolerance = field(default_factory=Tolerance)

    @property
    def side(self) -> int:
        return self.motifs.shape[-1]

    @property
    def span(self) -> int:
        """A motif's side in the scan's pixels."""
        return self.side * self.shrink

    @cached_property
    def _keys(self) -> np.ndarray:
        """Each motif's code, and last minus its energy."""
        keys = self.motifs.reshape(len(self.motifs), -1)[:, : len(self.basis)] @ self.basis
        return np.column_stack([keys, -(keys**2).sum(axis=1) / 2])

    @cached_property
    def _bases(self) -> np.ndarray:
        """One for each matched plane. BLAS is quicker for a column of padding."""
        return np.pad(self.basis, ((0, 0), (0, 1))).reshape(-1, self.side**2, COMPONENTS + 1)

    @cached_property
    def _packed(self) -> np.ndarray:
        """The motifs in 16 bits, since blending waits on memory."""
        return np.round(self.motifs * _STEPS).astype(np.int16)

    @cached_property
    def _window(self) -> np.ndarray:
        return cv2.getGaussianKernel(self.side, self.side / 4, cv2.CV_32F)[:, 0]

    def match(self, frame: Frame) -> Match:
        """A band of rows at a time, so that memory does not grow with the frame."""
        ys, xs = (_grid(-(-side // self.shrink), self.side) for side in frame.cloth.shape[:2])
        found = []
        for first in range(0, len(ys), _BAND):
            tops = ys[first : first + _BAND]
            rows = slice(tops[0] * self.shrink, (tops[-1] + self.side) * self.shrink)
            planes = frame.planes((rows, slice(None)), self.shrink, len(self._bases))
            grid = np.empty((len(tops), len(xs), 2), int)
            grid[..., 0], grid[..., 1] = xs, (tops - tops[0])[:, None]
            corners = grid.reshape(-1, 2)
            found += [
                _nearest(self._codes(planes, corners[start : start + _CHUNK]), self._keys)
                for start in range(0, len(corners), _CHUNK)
            ]
        motif, misfit = (
            np.concatenate(part).reshape(len(ys), len(xs)) for part in zip(*found, strict=True)
        )
        return Match(xs, ys, motif, misfit)

    def _codes(self, planes: list[np.ndarray], corners: np.ndarray) -> np.ndarray:
        pairs = zip(planes, self._bases, strict=True)
        return reduce(np.add, (gather(plane, corners, self.side) @ basis for plane, basis in pairs))

    def render(self, match: Match, window: Window, planes: int) -> list[np.ndarray]:
        """The first `planes` of the expected cloth within `window`, at the scan's size."""
        rows, columns = window
        margin = 2 * (self.shrink > 1)  # for the enlargement to draw on
        top, left = (max(span.start // self.shrink - margin, 0) for span in window)
        bottom, right = (
            min(-(-span.stop // self.shrink) + margin, grid[-1] + self.side)
            for span, grid in zip(window, (match.ys, match.xs), strict=True)
        )
        blend = _blend(
            self._packed,
            self._window,
            match.motif,
            match.weights,
            match.xs - left,
            match.ys - top,
            planes,
            bottom - top,
            right - left,
        )
        if self.shrink == 1:
            return list(blend)
        y, x = rows.start - top * self.shrink, columns.start - left * self.shrink
        large = (
            cv2.resize(plane, None, fx=self.shrink, fy=self.shrink, interpolation=cv2.INTER_CUBIC)
            for plane in blend
        )
        return [
            plane[y : y + rows.stop - rows.start, x : x + columns.stop - columns.start]
            for plane in large
        ]


@lru_cache(maxsize=64)
def _grid(length: int, side: int) -> np.ndarray:
    """Where patches start: they overlap by about two thirds, and reach both edges."""
    return np.append(np.arange(0, length - side, max(round(side / 2.8), 1)), length - side)


@kernel(fastmath=True)
def _nearest(codes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For up to `_CHUNK` patches side by side: the nearest motif, and the misfit."""
    room = np.zeros(COMPONENTS * _CHUNK + 16, np.float32)
    start = -np.int64(room.ctypes.data) % 64 // 4  # on a cache line, which takes a third off
    lanes = room[start : start + COMPONENTS * _CHUNK].reshape(COMPONENTS, _CHUNK)
    for n in range(len(codes)):
        for d in range(COMPONENTS):
            lanes[d, n] = codes[n, d]
    best, chosen = np.full(_CHUNK, -1e30, np.float32), np.zeros(_CHUNK, np.int32)
    for motif in range(len(keys)):
        key = keys[motif]
        for n in range(_CHUNK):
            likeness = key[COMPONENTS]  # the patch's energy, less half the squared distance
            for d in range(COMPONENTS):
                likeness += key[d] * lanes[d, n]
            better = likeness > best[n]
            chosen[n] = motif if better else chosen[n]
            best[n] = likeness if better else best[n]
    misfit = np.empty(len(codes), np.float32)
    for n in range(len(codes)):
        energy = np.float32(0)
        for value in codes[n]:
            energy += value * value / np.float32(2)
        misfit[n] = (energy - best[n]) / (energy - keys[chosen[n], COMPONENTS] + 1e-6)
    return chosen[: len(codes)], misfit


@kernel(fastmath=True, error_model="numpy")
def _blend(
    motifs: np.ndarray,
    window: np.ndarray,
    chosen: np.ndarray,
    weights: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    planes: int,
    height: int,
    width: int,
) -> np.ndarray:
    """A column of patches at a time, into a strip in which each patch is one run of memory."""
    side, bell = len(window), np.outer(window, window / np.float32(_STEPS)).ravel()
    flat, tall = motifs.reshape(len(motifs), -1), height + 2 * side
    sums = np.zeros((planes + 1, height, width + 2 * side), np.float32)  # the last is of weights
    strip, down = np.empty(tall * side, np.float32), np.empty(tall, np.float32)
    for column in range(np.searchsorted(xs, 1 - side), np.searchsorted(xs, width)):
        left = xs[column] + side
        for plane in range(planes):
            strip[:], down[:] = 0, 0
            for row in range(np.searchsorted(ys, 1 - side), np.searchsorted(ys, height)):
                top, weight = ys[row] + side, weights[row, column]
                patch, motif = strip[top * side :], flat[chosen[row, column], plane * side**2 :]
                for k in range(len(bell)):
                    patch[k] += weight * bell[k] * np.float32(motif[k])
                reach = down[top:]
                for i in range(side):
                    reach[i] += weight * window[i]
            for y in range(height):
                total, line = sums[plane, y, left:], strip[(y + side) * side :]
                for j in range(side):
                    total[j] += line[j]
        for y in range(height):
            weight_sums, weight = sums[planes, y, left:], down[y + side]
            for j in range(side):
                weight_sums[j] += weight * window[j]
    blend = np.empty((planes, height, width), np.float32)
    for plane in range(planes):
        for y in range(height):
            total, weight_sums = sums[plane, y, side:], sums[planes, y, side:]
            for x in range(width):
                blend[plane, y, x] = total[x] / weight_sums[x]
    return blend
