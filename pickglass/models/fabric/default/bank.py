"""The bank of motifs, and the cloth as it should look, blended from them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import cv2
import numpy as np

from pickglass.models.kernels import kernel

COMPONENTS = 23
"""Patches are compared in this many principal components."""

_STEPS = 4096  # 16-bit steps to a unit of log brightness, which gives a range of 8 either way
_CHUNK = 128  # patches matched together
_CONTRAST = (0.4, 2.5)  # a frame's contrast is brought to the motifs' within these factors
_HOPS_PER_SIDE = 2.8  # patches overlap by about two thirds
_OUTLIER = 3  # a patch with this many times the median misfit has a sixteenth of the weight
_MISFIT_FLOOR = 0.01  # added to a misfit before a ratio, since drawn cloth fits perfectly
_BOOST_FROM, _BOOST_POWER = 2, 0.7  # grain is raised past this many times the misfit nearby
_SEAM_REACH = 6  # rows of patches; this far from a seam, none overlaps it


@dataclass(frozen=True)
class Match:
    """The nearest motif to each patch on a grid over the shrunk cloth."""

    xs: np.ndarray
    """Shape (columns,): where each patch starts, in the shrunk cloth's pixels."""
    ys: np.ndarray
    """Shape (rows,)."""
    motif: np.ndarray
    """int (rows, columns): the number of each patch's motif."""
    misfit: np.ndarray
    """Each patch's squared distance from its motif, as a share of their energies."""
    contrast: float
    """The cloth's contrast, over that of the motifs."""

    @cached_property
    def _ranked(self) -> np.ndarray:
        return np.sort(self.misfit, axis=None)

    def quantile(self, share: float) -> float:
        """The misfit that this share of the patches is below."""
        return float(self._ranked[int(share * self.misfit.size)])

    @property
    def usual(self) -> float:
        """The median misfit."""
        return self.quantile(0.5)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each patch's weight in the blend. It is low for a poor match, as on a defect."""
        return 1 / np.square(np.square(1 + self.misfit / np.float32(_OUTLIER * self.usual + 1e-3)))

    @property
    def seam(self) -> float:
        """How many times worse than those around it the worst row or column of patches fits.

        Where lines were lost, the pattern skips, though each side of the seam fits well.
        """
        return max(_seam(self.misfit), _seam(self.misfit.T.copy()))

    def misfit_boost(self, bank: MotifBank, shape: tuple[int, ...]) -> np.ndarray:
        """A factor for the grain, of half-size `shape`: above 1 where patches fit unusually badly.

        A pattern that is out of register leaves little residual, since each side has its motifs.
        """
        # Where the cloth is merely stretched, the patches all around fit badly too.
        usual = np.maximum(cv2.medianBlur(self.misfit, 5), self.usual)
        ratio = np.maximum(self.misfit / (_BOOST_FROM * usual + _MISFIT_FLOOR), 1) ** _BOOST_POWER
        step, first = _hop(bank.side) * bank.shrink / 2, bank.span / 4
        places = np.array([[step, 0, first], [0, step, first]])
        return cv2.warpAffine(ratio, places, shape[::-1], borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class MotifBank:
    """A pattern's motifs, and the principal components in which patches are matched to them."""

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
        """Project patches onto the basis.

        Args:
            patches: float32 (N, side * side) for each matched plane.

        Returns:
            Their codes, float32 (N, COMPONENTS + 1). The last column is 0.
        """
        return reduce(np.add, map(np.matmul, patches, self._bases, strict=True))

    def nearest(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Match patches to motifs, after bringing their contrast to the motifs'.

        Args:
            codes: From `encode`.

        Returns:
            Each patch's motif, int (N,); its misfit, float32 (N,); and the patches' contrast over
            that of the motifs.
        """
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
        """Match a grid of patches, in float32 (H, W) `planes` that are shrunk as the motifs are."""
        ys, xs = (_grid(length, self.side) for length in planes[0].shape)
        grid = np.empty((len(ys), len(xs), 2), int)
        grid[..., 0], grid[..., 1] = xs, ys[:, None]
        corners = grid.reshape(-1, 2)
        codes = [
            self.encode(
                [
                    _gather(each, corners[n : n + _CHUNK], self.side)
                    for each in planes[: self.matched]
                ]
            )
            for n in range(0, len(corners), _CHUNK)
        ]
        motif, misfit, contrast = self.nearest(np.concatenate(codes))
        return Match(xs, ys, motif.reshape(len(ys), -1), misfit.reshape(len(ys), -1), contrast)

    def render(self, match: Match) -> list[np.ndarray]:
        """The matched motifs blended into the expected cloth, float32 (H, W) for each plane."""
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
    usual = np.array([np.sort(row)[len(row) // 3] + _MISFIT_FLOOR for row in misfit])
    worst = 1.0
    for row in range(_SEAM_REACH, rows - _SEAM_REACH):
        above, below = row - _SEAM_REACH, row + _SEAM_REACH
        around = max(min(usual[above], usual[above + 1]), min(usual[below - 1], usual[below]))
        worst = max(worst, usual[row] / around)
    return worst


def _hop(side: int) -> int:
    return max(round(side / _HOPS_PER_SIDE), 1)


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


@kernel()
def _gather(image: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    """Shape (N, side * side): the square patches whose top left x, y are `corners`."""
    patches = np.empty((len(corners), side * side), image.dtype)
    for n in range(len(corners)):
        x, y = corners[n, 0], corners[n, 1]
        for i in range(side):
            source, target = image[y + i, x : x + side], patches[n, i * side : (i + 1) * side]
            for j in range(side):
                target[j] = source[j]
    return patches
