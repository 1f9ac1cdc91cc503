"""How sharp a scan is, from its edges; and how noisy."""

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
_STRONG = 1024  # the strength of a trim's edge. Goods with none, only seams and folds, seem softer
_FAINTEST = 0.06  # of full scale, in Sobel's slope at quarter size


class Focus(NamedTuple):
    """Of the edges that face one way. Each is 0 if there are too few to tell."""

    width: float = 0.0
    """The blur of the sharper ones, as a Gaussian's deviation in pixels."""
    softness: float = 0.0
    """Their detail of 4 to 8 pixels over their finest, in the softest quarter of the product.

    It shows a slighter blur than `width` does, but fresh noise hides it.
    """


def focus(pyramid: Pyramid) -> list[Focus]:
    """Down the scan, and across it."""
    small = cv2.convertScaleAbs(pyramid.images[2], alpha=255 / pyramid.white)
    across, down = cv2.spatialGradient(small)
    # What halving the scan again takes away is fine detail, and the sharpest edges have most.
    detail = cv2.absdiff(small, cv2.blur(small, (3, 3)))
    block = max(int(np.sqrt(small.size / 2000)), 4)
    grey, found = pyramid.images[0], []
    for axis, (places, strengths) in enumerate(
        zip(*_finest(detail, down, across, block), strict=True)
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
        faintness = np.clip(np.log2(_STRONG / strengths[ranked[_FEWEST // 2]]), 0, 1.5)
        found.append(Focus(float(widths[_SHARPEST] / (1 + 0.15 * faintness)), softest))
    return found


def _quarters(places: np.ndarray) -> list[np.ndarray]:
    """The indices of each quarter of the `places`, in their own order."""
    return [np.sort(part) for part in np.array_split(np.argsort(places, kind="stable"), 4)]


def _softness(details: np.ndarray) -> float:
    """From the `_details` of some edges, strongest first."""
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
def _finest(
    detail: np.ndarray, down: np.ndarray, across: np.ndarray, block: int
) -> tuple[np.ndarray, np.ndarray]:
    """In each block, the y, x and strength of the best edge that faces down, and across."""
    height, width = down.shape
    rim, columns = 5, width // block + 1
    places = np.zeros((2, (height // block + 1) * columns, 2), np.int64)
    strengths = np.zeros(places.shape[:2], np.int64)
    for y in range(rim, height - rim):
        for x in range(rim, width - rim):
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


def grain(pyramid: Pyramid, belt: float) -> float:
    """The noise on the product, as a share of the belt's level. Smooth shapes add nothing to it."""
    grey, step = pyramid.images[0], max(len(pyramid.images[0]) // 32, 2)
    upper, lower = (
        grey[start : len(grey) - 1 + start : step].astype(np.float32) for start in (0, 1)
    )
    inside = upper[:, 1:] < 0.9 * belt
    twists = np.abs(np.diff(upper - lower, axis=1))[inside]
    if len(twists) < 50:
        return 0.0
    return float(np.minimum(twists, 3 * twists.mean()).mean() / belt)


def streakiness(pyramid: Pyramid, belt: float) -> float:
    """How many times finer the product's grain is in one direction than in the other.

    A smear shows in this even where thin objects keep a few edges sharp.
    """
    grey, step = pyramid.images[0], max(len(pyramid.images[0]) // 16, 3)
    above, middle, below = (
        grey[start : len(grey) - 2 + start : step].astype(np.float32) for start in range(3)
    )
    inside = middle[:, 1:-1] < 0.9 * belt
    if np.count_nonzero(inside) < 200:
        return 1.0
    bends = np.diff(middle, 2, axis=1), (above + below - 2 * middle)[:, 1:-1]
    sizes = [np.abs(each[inside]) for each in bends]
    least, most = sorted(float(np.minimum(each, 3 * each.mean()).mean()) + 1e-3 for each in sizes)
    return most / least
