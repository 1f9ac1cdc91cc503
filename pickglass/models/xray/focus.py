"""Measures of a scan's focus, from its sharpest edges, and of its noise."""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.xray.pyramid import Pyramid

_EDGES = 100  # the most that are measured, in each direction
_REACH = 8  # pixels, to either side of an edge
_ALONG = 5  # pixels, either way along it, that are averaged
_FEWEST = 13  # edges; with fewer, nothing is said
_SHARPEST = 3  # many edges are soft by nature, so the focus shows in the sharpest few
_FAINTEST = 0.06  # of full scale, in Sobel's slope at quarter size
_BLOCKS = 2000  # about how many the scan is divided into; each gives one edge a direction at most
_RIM = 5  # pixels at quarter size that are skipped, so that every profile lies within the scan

# Goods with only seams and folds seem softer than those with trims, so their blur is discounted.
_TRIM_STRENGTH = 1024  # the strength of a trim's edge, as `_best_edges` gives it
_DISCOUNT, _MOST_HALVINGS = 0.15, 1.5  # for each halving of the strength below that; and a limit

_PRODUCT = 0.9  # of the belt's level: a darker pixel shows the product
_NOISE_ROWS, _ANISOTROPY_ROWS = 32, 16  # about how many are sampled
_NOISE_FEWEST, _ANISOTROPY_FEWEST = 50, 200  # pixels of product; with fewer, nothing is said
_SPECKLE_LINES, _SPECKLE_SAMPLES = 24, 400  # about how many each way; and pixels along each
_ROUNDING = 0.05  # grey levels, added so that a scan with no speckle at all has a finite measure
_CLIP = 3  # times their mean, at which differences are cut off, so that edges count for little


class Focus(NamedTuple):
    """The sharpness of the edges that face one way. Both fields are 0 if there are too few."""

    width: float = 0.0
    """The blur of the sharper ones, as a Gaussian's deviation in pixels."""
    softness: float = 0.0
    """The ratio of coarse detail (4 to 8 pixels) to the finest, where the product is softest.

    It shows a slighter blur than `width` does, but fresh noise hides it.
    """


def focus(pyramid: Pyramid) -> list[Focus]:
    """Measure the edges that face down the scan, and then those that face across it."""
    small = cv2.convertScaleAbs(pyramid.images[2], alpha=255 / pyramid.white)
    across, down = cv2.spatialGradient(small)
    # What halving the scan again takes away is fine detail, and the sharpest edges have most.
    detail = cv2.absdiff(small, cv2.blur(small, (3, 3)))
    block = max(int(np.sqrt(small.size / _BLOCKS)), 4)
    grey, found = pyramid.images[0], []
    for axis, (places, strengths) in enumerate(
        zip(*_best_edges(detail, down, across, block), strict=True)
    ):
        ranked = np.argsort(-strengths)[: np.count_nonzero(strengths)]
        y, x = places[ranked].T
        if len(y) < _FEWEST:
            found.append(Focus())
            continue
        normals = np.arctan2(down[y, x], across[y, x])
        widths = np.sort(_widths(grey, 4 * x[:_EDGES], 4 * y[:_EDGES], normals))
        details = _details(grey, 4 * x, 4 * y) if axis else _details(grey.T, 4 * y, 4 * x)
        softest = max(_softness(details[part]) for along in (x, y) for part in _quarters(along))
        faintness = np.clip(
            np.log2(_TRIM_STRENGTH / strengths[ranked[_FEWEST // 2]]), 0, _MOST_HALVINGS
        )
        found.append(Focus(float(widths[_SHARPEST] / (1 + _DISCOUNT * faintness)), softest))
    return found


def _quarters(places: np.ndarray) -> list[np.ndarray]:
    """The indices of each quarter of the `places`, in their own order."""
    return [np.sort(part) for part in np.array_split(np.argsort(places, kind="stable"), 4)]


def _softness(details: np.ndarray) -> float:
    """`Focus.softness`, from the `_details` of some edges, strongest first."""
    coarse, fine = details[:_EDGES].sum(axis=0)
    return float(np.sqrt(coarse / (fine + 1e-3)))


@kernel(fastmath=True)
def _details(grey: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Shape (N, 2): the energy of coarse and of fine detail, in the rows through each x, y."""
    found, profile = np.zeros((len(xs), 2)), np.empty(2 * _REACH + 1)
    for n in range(len(xs)):
        for out in range(len(profile)):
            profile[out] = grey[ys[n] - 2 : ys[n] + 3, xs[n] + out - _REACH].sum()
        for at in range(2, len(profile) - 2):
            far, near = profile[at - 2] + profile[at + 2], profile[at - 1] + profile[at + 1]
            found[n, 0] += (far - 2 * profile[at]) ** 2
            found[n, 1] += (far - 4 * near + 6 * profile[at]) ** 2
    return found


@kernel(fastmath=True)
def _best_edges(
    detail: np.ndarray, down: np.ndarray, across: np.ndarray, block: int
) -> tuple[np.ndarray, np.ndarray]:
    """In each block, the strongest edge that faces down, and the strongest that faces across.

    Returns:
        Their y, x, int (2, blocks, 2); and their strengths, int (2, blocks): slope times fine
        detail, or 0 where a block has no edge.
    """
    height, width = down.shape
    columns = width // block + 1
    places = np.zeros((2, (height // block + 1) * columns, 2), np.int64)
    strengths = np.zeros(places.shape[:2], np.int64)
    for y in range(_RIM, height - _RIM):
        for x in range(_RIM, width - _RIM):
            if detail[y, x] < 2:
                continue
            vertical, horizontal = abs(down[y, x]), abs(across[y, x])
            axis, slope = int(horizontal > vertical), max(vertical, horizontal)
            cell = y // block * columns + x // block
            if slope > _FAINTEST * 255 and slope * detail[y, x] > strengths[axis, cell]:
                strengths[axis, cell] = slope * detail[y, x]
                places[axis, cell, 0], places[axis, cell, 1] = y, x
    return places, strengths


@kernel(fastmath=True)
def _widths(grey: np.ndarray, xs: np.ndarray, ys: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Each edge's height over its steepest slope, scaled to a Gaussian's deviation."""
    widths = np.empty(len(xs))
    for n in range(len(xs)):
        cosine, sine = np.cos(normals[n]), np.sin(normals[n])
        profile = np.zeros(2 * _REACH + 1)
        for out in range(-_REACH, _REACH + 1):
            for along in range(-_ALONG, _ALONG + 1):
                x, y = xs[n] + out * cosine - along * sine, ys[n] + out * sine + along * cosine
                profile[out + _REACH] += grey[int(y + 0.5), int(x + 0.5)]
        slope = (profile[2:] - profile[:-2]).max() / 2
        widths[n] = (profile.max() - profile.min()) / (np.sqrt(2 * np.pi) * max(slope, 1e-3))
    return widths


def noise_level(pyramid: Pyramid, belt: float) -> float:
    """The noise on the product, as a share of `belt`, the grey level of the bare belt.

    It is the mean difference across of the differences down, to which smooth shapes add nothing.
    """
    grey, step = pyramid.images[0], max(len(pyramid.images[0]) // _NOISE_ROWS, 2)
    upper, lower = (
        grey[start : len(grey) - 1 + start : step].astype(np.float32) for start in (0, 1)
    )
    inside = upper[:, 1:] < _PRODUCT * belt
    differences = np.diff(upper - lower, axis=1)[inside]
    return float(_clipped_mean(differences) / belt) if len(differences) >= _NOISE_FEWEST else 0.0


def noise_anisotropy(pyramid: Pyramid, belt: float) -> float:
    """How many times rougher the product's noise is in one direction than in the other.

    A smear shows in this even where thin objects keep a few edges sharp. It is 1 or more.
    """
    grey, step = pyramid.images[0], max(len(pyramid.images[0]) // _ANISOTROPY_ROWS, 3)
    above, middle, below = (
        grey[start : len(grey) - 2 + start : step].astype(np.float32) for start in range(3)
    )
    inside = middle[:, 1:-1] < _PRODUCT * belt
    if np.count_nonzero(inside) < _ANISOTROPY_FEWEST:
        return 1.0
    curvatures = np.diff(middle, 2, axis=1), (above + below - 2 * middle)[:, 1:-1]
    least, most = sorted(float(_clipped_mean(each[inside])) + 1e-3 for each in curvatures)
    return most / least


def speckle(pyramid: Pyramid, belt: float) -> float:
    """How far the product's pixels lie from the median of the 7 around them, in grey levels.

    That is what a filter that keeps edges takes away, with any speck or needle. It is the mean
    along rows plus that along columns, or 0 if too little product shows.
    """
    grey, total = pyramid.images[0], _ROUNDING
    for lines in (grey, grey.T):
        down, across = len(lines) // _SPECKLE_LINES, lines.shape[1] // _SPECKLE_SAMPLES
        departure, count = _from_medians(lines[:: max(down, 1)], max(across, 1), _PRODUCT * belt)
        if count < _NOISE_FEWEST:
            return 0.0
        total += departure / count
    return total


@kernel()
def _from_medians(lines: np.ndarray, step: int, product: float) -> tuple[float, int]:
    """The sum of those distances at every `step` pixels where the level is below `product`."""
    total, count, window = 0.0, 0, np.empty(7, np.int32)
    for line in lines:
        for x in range(0, len(line) - 6, step):
            if line[x + 3] >= product:
                continue
            for k in range(7):
                window[k] = line[x + k]
            for turn in range(7):  # sorts it with no branches, by swapping neighbours
                for k in range(turn % 2, 6, 2):
                    pair = window[k], window[k + 1]
                    window[k], window[k + 1] = min(pair), max(pair)
            total, count = total + abs(line[x + 3] - window[3]), count + 1
    return total, count


def _clipped_mean(differences: np.ndarray) -> np.floating:
    sizes = np.abs(differences)
    return np.minimum(sizes, _CLIP * sizes.mean()).mean()
