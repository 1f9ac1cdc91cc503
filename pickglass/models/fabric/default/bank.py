"""The bank of motifs, and the cloth as it should look, blended from them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame, Window
from pickglass.models.fabric.default.tolerance import Tolerance
from pickglass.models.fabric.patches import gather
from pickglass.models.kernels import kernel

_CHUNK = 128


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
    """(matched planes * side * side, D): the principal components that patches are compared in."""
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
        """Times a patch's code with a 1 appended, the nearest motif's is highest."""
        keys = self.motifs.reshape(len(self.motifs), -1)[:, : len(self.basis)] @ self.basis
        return np.vstack([keys.T, -(keys**2).sum(axis=1) / 2])

    @cached_property
    def _window(self) -> np.ndarray:
        return cv2.getGaussianKernel(self.side, self.side / 4, cv2.CV_32F)[:, 0]

    def match(self, frame: Frame) -> Match:
        """A band of rows at a time, so that memory does not grow with the frame."""
        ys, xs = (_grid(-(-side // self.shrink), self.side) for side in frame.cloth.shape[:2])
        found = []
        for tops in np.array_split(ys, -(-len(ys) // 64)):
            rows = slice(tops[0] * self.shrink, (tops[-1] + self.side) * self.shrink)
            planes = frame.planes((rows, slice(None)), self.shrink)
            corners = np.column_stack([np.tile(xs, len(tops)), np.repeat(tops - tops[0], len(xs))])
            found += [
                self._nearest(planes, corners[start : start + _CHUNK])
                for start in range(0, len(corners), _CHUNK)
            ]
        motif, misfit = (
            np.concatenate(part).reshape(len(ys), len(xs)) for part in zip(*found, strict=True)
        )
        return Match(xs, ys, motif, misfit)

    def _nearest(
        self, planes: list[np.ndarray], corners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        codes = np.zeros((len(corners), len(self._keys)), np.float32)
        for plane, basis in zip(
            planes, self.basis.reshape(-1, self.side**2, self.basis.shape[1]), strict=False
        ):
            codes[:, :-1] += gather(plane, corners, self.side) @ basis
        codes[:, -1] = 1
        likeness = codes @ self._keys
        best, energy = likeness.argmax(axis=1), (np.einsum("ij,ij->i", codes, codes) - 1) / 2
        return best, (energy - likeness[np.arange(len(best)), best]) / (
            energy - self._keys[-1, best] + 1e-6
        )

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
            self.motifs,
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


def _grid(length: int, side: int) -> np.ndarray:
    """Where patches start: they overlap by about two thirds, and reach both edges."""
    return np.append(np.arange(0, length - side, max(round(side / 2.8), 1)), length - side)


@kernel(error_model="numpy")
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
    side = len(window)
    sums = np.zeros(
        (planes + 1, height, width + 2 * side), np.float32
    )  # the last is of the weights
    across = np.empty(width + 2 * side, np.float32)
    first, last = np.searchsorted(xs, 1 - side), np.searchsorted(xs, width)
    for row in range(np.searchsorted(ys, 1 - side), np.searchsorted(ys, height)):
        top, bottom = max(-ys[row], 0), min(height - ys[row], side)
        across[:] = 0
        for column in range(first, last):
            start, taper = xs[column] + side, weights[row, column] * window
            across[start : start + side] += taper
            for plane in range(planes):
                motif = motifs[chosen[row, column], plane]
                for i in range(top, bottom):
                    target = sums[plane, ys[row] + i, start : start + side]
                    source = motif[i]
                    weight = window[i]
                    for j in range(side):
                        target[j] += weight * taper[j] * source[j]
        for i in range(top, bottom):
            target, weight = sums[planes, ys[row] + i], window[i]
            for x in range(len(across)):
                target[x] += weight * across[x]
    blend = np.empty((planes, height, width), np.float32)
    for plane in range(planes):
        for y in range(height):
            total, weight_sums = sums[plane, y, side:], sums[planes, y, side:]
            for x in range(width):
                blend[plane, y, x] = total[x] / weight_sums[x]
    return blend
