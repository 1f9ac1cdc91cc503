"""The bank of motifs, and the cloth as it should look, blended from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import cv2
import numpy as np

from pickglass.models.fabric.patches import gather
from pickglass.models.kernels import kernel

COMPONENTS = 23
"""Patches are compared in this many principal components."""

_STEPS = 4096  # to a unit of log brightness, in which all hues lie within 8
_CHUNK = 128  # patches matched together
_CONTRAST = (0.4, 2.5)  # a frame's contrast is brought to the motifs' within these factors


@dataclass(frozen=True)
class Match:
    """The nearest motif to each patch on a grid over the shrunk cloth."""

    xs: np.ndarray
    ys: np.ndarray
    motif: np.ndarray
    misfit: np.ndarray
    """Each patch's squared distance from its motif, as a share of their energies."""
    contrast: float
    """The cloth's, over that of the motifs."""

    @cached_property
    def _ranked(self) -> np.ndarray:
        return np.sort(self.misfit, axis=None)

    def quantile(self, share: float) -> float:
        return float(self._ranked[int(share * self.misfit.size)])

    @property
    def usual(self) -> float:
        return self.quantile(0.5)

    @cached_property
    def weights(self) -> np.ndarray:
        """A defect pulls its patches' matches astray, so those count less than their neighbours."""
        return 1 / np.square(np.square(1 + self.misfit / np.float32(3 * self.usual + 1e-3)))

    @property
    def seam(self) -> float:
        """How many times worse than those around it the worst row or column of patches fits.

        Where lines were lost, the pattern skips, though each side of the seam is sound.
        """
        return max(_seam(self.misfit), _seam(self.misfit.T.copy()))

    def oddness(self, bank: Bank, shape: tuple[int, ...]) -> np.ndarray:
        """At half the cloth's size: 1, or more where the patches fit their motifs unusually badly.

        A pattern that is out of register leaves little else, since each side has motifs to match.
        """
        # Where the cloth is merely stretched, the patches all around fit badly too.
        usual = np.maximum(cv2.medianBlur(self.misfit, 5), self.usual)
        ratio = np.maximum(self.misfit / (2 * usual + 0.01), 1) ** 0.7
        step, first = _hop(bank.side) * bank.shrink / 2, bank.span / 4
        places = np.array([[step, 0, first], [0, step, first]])
        return cv2.warpAffine(ratio, places, shape[::-1], borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class Bank:
    motifs: np.ndarray
    """float32 (motifs, planes, side, side), about the mean of the evenly lit cloth."""
    basis: np.ndarray
    """Shape (matched planes * side * side, COMPONENTS), with orthonormal columns."""
    shrink: int
    """How many times smaller than the scan the motifs are."""

    @property
    def side(self) -> int:
        return self.motifs.shape[-1]

    @property
    def span(self) -> int:
        """A motif's side in the scan's pixels."""
        return self.side * self.shrink

    @property
    def matched(self) -> int:
        """How many planes take part in matching."""
        return len(self.basis) // self.side**2

    @cached_property
    def codes(self) -> np.ndarray:
        """Shape (motifs, COMPONENTS): each motif in the basis."""
        return self.motifs.reshape(len(self.motifs), -1)[:, : len(self.basis)] @ self.basis

    @cached_property
    def _keys(self) -> np.ndarray:
        """Shape (COMPONENTS + 1, motifs). The last row is minus half each code's squared norm.

        So one product with a patch's code, and a 1, ranks the motifs by their distance from it.
        """
        return np.vstack([self.codes.T, -(self.codes**2).sum(axis=1) / 2]).copy(order="C")

    @cached_property
    def _energy(self) -> float:
        return _median_energy(self.codes)

    @cached_property
    def _bases(self) -> np.ndarray:
        """One for each matched plane. A column of padding makes room for the 1 of `_keys`."""
        return np.pad(self.basis, ((0, 0), (0, 1))).reshape(-1, self.side**2, COMPONENTS + 1)

    @cached_property
    def _packed(self) -> np.ndarray:
        """The motifs in 16 bits, since blending waits on memory."""
        return (self.motifs * _STEPS).astype(np.int16)

    @cached_property
    def _window(self) -> np.ndarray:
        return cv2.getGaussianKernel(self.side, self.side / 4, cv2.CV_32F)[:, 0]

    def encode(self, patches: list[np.ndarray]) -> np.ndarray:
        """The codes of patches, given as one array (N, side * side) for each plane."""
        return reduce(np.add, map(np.matmul, patches, self._bases))

    def nearest(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Each patch's motif and its misfit, whatever their contrast; and that contrast."""
        contrast = (_median_energy(codes) / self._energy) ** 0.5
        codes = codes / np.float32(min(max(contrast, _CONTRAST[0]), _CONTRAST[1]))
        codes[:, COMPONENTS] = 1
        motif = np.concatenate(
            [
                (codes[n : n + _CHUNK] @ self._keys).argmax(axis=1)
                for n in range(0, len(codes), _CHUNK)
            ]
        )
        return motif, _misfit(codes, self.codes, motif), contrast

    def match(self, planes: list[np.ndarray]) -> Match:
        """`planes` are of cloth that is shrunk as the motifs are."""
        ys, xs = (_grid(length, self.side) for length in planes[0].shape)
        grid = np.empty((len(ys), len(xs), 2), int)
        grid[..., 0], grid[..., 1] = xs, ys[:, None]
        corners = grid.reshape(-1, 2)
        codes = [
            self.encode(
                [
                    gather(each, corners[n : n + _CHUNK], self.side)
                    for each in planes[: self.matched]
                ]
            )
            for n in range(0, len(corners), _CHUNK)
        ]
        motif, misfit, contrast = self.nearest(np.concatenate(codes))
        return Match(xs, ys, motif.reshape(len(ys), -1), misfit.reshape(len(ys), -1), contrast)

    def render(self, match: Match) -> list[np.ndarray]:
        """The matched motifs blended into the expected cloth, one array for each plane."""
        size = (match.ys[-1] + self.side, match.xs[-1] + self.side)
        places = match.motif, match.weights, match.xs, match.ys
        return list(_blend(self._packed, self._window, *places, *size))


def _median_energy(codes: np.ndarray) -> float:
    energies = np.sort(np.einsum("ij,ij->i", codes, codes))
    return float(energies[len(energies) // 2]) + 1e-9


@kernel(fastmath=True)
def _seam(misfit: np.ndarray) -> float:
    """The greatest ratio of a row's usual misfit to that of rows well to either side of it."""
    rows = len(misfit)
    usual = np.array([np.sort(row)[len(row) // 3] + 0.01 for row in misfit])
    worst = 1.0
    for row in range(6, rows - 6):
        around = max(min(usual[row - 6], usual[row - 5]), min(usual[row + 5], usual[row + 6]))
        worst = max(worst, usual[row] / around)
    return worst


def _hop(side: int) -> int:
    return max(round(side / 2.8), 1)


@lru_cache(maxsize=64)
def _grid(length: int, side: int) -> np.ndarray:
    """Where patches start: they overlap by about two thirds, and reach both edges."""
    return np.append(np.arange(0, length - side, _hop(side)), length - side)


@kernel(fastmath=True)
def _misfit(codes: np.ndarray, motifs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    misfit = np.empty(len(codes), np.float32)
    for n in range(len(codes)):
        distance, energy = np.float32(0), np.float32(1e-6)
        for d in range(COMPONENTS):
            patch, motif = codes[n, d], motifs[chosen[n], d]
            distance += (patch - motif) * (patch - motif)
            energy += patch * patch + motif * motif
        misfit[n] = distance / energy
    return misfit


@kernel(fastmath=True, error_model="numpy")
def _blend(
    motifs: np.ndarray,
    window: np.ndarray,
    chosen: np.ndarray,
    weights: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    height: int,
    width: int,
) -> np.ndarray:
    """Shape (planes, height, width): the `chosen` motifs' weighted mean, each under the `window`.

    A column of patches at a time, into a strip in which each patch is one run of memory. Indices
    are unsigned, since numba cannot vectorise a loop whose index might count from the end.
    """
    planes, side, area = motifs.shape[1], np.uint64(len(window)), np.uint64(len(window) ** 2)
    bell, flat = np.outer(window, window / np.float32(_STEPS)).ravel(), motifs.ravel()
    sums, strip = (
        np.zeros((planes, height * width), np.float32),
        np.empty(height * len(window), np.float32),
    )
    across, totals = np.zeros((len(ys), width), np.float32), np.empty(width, np.float32)
    for column in range(len(xs)):
        left = np.uint64(xs[column])
        for plane in range(planes):
            strip[:] = 0
            for row in range(len(ys)):
                target, weight = np.uint64(ys[row]) * side, weights[row, column]
                source = np.uint64(chosen[row, column] * planes + plane) * area
                for k in range(area):
                    strip[target + k] += weight * bell[k] * np.float32(flat[source + k])
            total = sums[plane]
            for y in range(np.uint64(height)):
                target, source = y * np.uint64(width) + left, y * side
                for j in range(side):
                    total[target + j] += strip[source + j]
        for row in range(len(ys)):
            for j in range(side):
                across[row, left + j] += weights[row, column] * window[j]
    blend = sums.reshape(planes, height, width)
    for y in range(height):
        totals[:] = 0
        for row in range(np.searchsorted(ys, y - len(window) + 1), np.searchsorted(ys, y + 1)):
            share = window[y - ys[row]]
            for x in range(width):
                totals[x] += share * across[row, x]
        for plane in range(planes):
            for x in range(width):
                blend[plane, y, x] /= totals[x]
    return blend
