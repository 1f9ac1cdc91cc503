"""Giving the expected cloth a frame's own tone curve, contrast and focus.

Each is a term of one robust regression, and there are too few terms to draw a defect.
"""

from functools import lru_cache

import cv2
import numpy as np

from pickglass.models.fabric.default.pose import scattered
from pickglass.models.kernels import kernel

_PATCHES, _POINTS = 64, 24  # the regression looks at this many points in each of these patches
_TERMS = 10
_UNEVEN = 0.35  # contrast may vary over the frame by this share, either way
_WIDE_BLUR = 7  # pixels a side of the box that stands for lost focus
_REWEIGHTINGS = 4  # rounds of iteratively reweighted least squares
_OUTLIER = 2.5  # a patch with this many times the median misfit has a quarter of the weight
_RIDGE = 1e-3  # holds at zero the terms that this cloth says nothing of


def adapt(seen: list[np.ndarray], expected: list[np.ndarray], side: int) -> list[np.ndarray]:
    """Give the expected cloth the frame's tone curve, contrast and focus, but not its lighting.

    Args:
        seen: The frame's planes, each float32 (H, W).
        expected: The blended motifs, of that size. They may have only the first plane.
        side: A motif's side in those pixels. Within one, the lighting is taken to be even.

    Returns:
        A float32 (H, W) plane for each of `seen`.
    """
    tone, points = expected[0], _sample(*seen[0].shape, side)
    soft = cv2.blur(tone, (_WIDE_BLUR, _WIDE_BLUR), borderType=cv2.BORDER_REPLICATE)
    coefficients = _regress(_terms(tone, soft, points), _at(seen[0], points) - _at(tone, points))
    adapted = [_apply(tone, soft, coefficients)]
    for number, hue in enumerate(seen[1:], 1):
        # Motifs have no hues of their own where hue follows from tone, as in a cloth of two yarns.
        planes = [tone, expected[number] if len(expected) > 1 else tone * tone]
        terms = np.stack([_at(plane, points) for plane in planes])
        first, second = _regress(terms, _at(hue, points)).tolist()
        adapted.append(cv2.addWeighted(planes[0], first, planes[1], second, 0))
    return adapted


@lru_cache(maxsize=16)
def _sample(height: int, width: int, side: int) -> np.ndarray:
    """Shape (2, patches * points): the y and x of points clear of the edges, patch by patch."""
    rng, size = np.random.default_rng(0), np.array([height, width])[:, None, None] - 2
    reach = np.minimum(side, size)
    spread = scattered(_PATCHES).T[..., None]
    places = spread * (size - reach) + rng.random((2, _PATCHES, _POINTS)) * reach
    return 1 + places.astype(int).reshape(2, -1)


def _at(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    return plane.take(points[0] * plane.shape[1] + points[1])


@kernel(fastmath=True)
def _terms(tone: np.ndarray, soft: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Shape (terms, points): three for tone, three for focus, and four for uneven contrast."""
    height, width = tone.shape
    terms = np.empty((_TERMS, points.shape[1]), np.float32)
    for n in range(points.shape[1]):
        y, x = points[0, n], points[1, n]
        e, u, v = tone[y, x], 2 * x / width - 1, 2 * y / height - 1
        terms[0, n], terms[1, n], terms[2, n] = e, e * e, e * e * e
        terms[3, n] = tone[y, x - 1] + tone[y, x + 1] - 2 * e
        terms[4, n] = tone[y - 1, x] + tone[y + 1, x] - 2 * e
        terms[5, n] = soft[y, x] - e
        terms[6, n], terms[7, n] = e * u, e * (u * u - 1 / 3)
        terms[8, n], terms[9, n] = e * v, e * (v * v - 1 / 3)
    return terms


@kernel(fastmath=True, error_model="numpy")
def _regress(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Robust coefficients of `terms` for `target`, with each patch's own mean left out."""
    count = len(terms)
    rows = np.vstack((terms, target.reshape(1, -1))).reshape(count + 1, _PATCHES, _POINTS)
    products = np.empty((_PATCHES, count + 1, count + 1))
    for patch in range(_PATCHES):
        for i in range(count + 1):
            row = rows[i, patch]
            mean = row.sum() / np.float32(_POINTS)
            for point in range(_POINTS):
                row[point] -= mean
            for j in range(i + 1):
                other, total = rows[j, patch], np.float32(0)
                for point in range(_POINTS):
                    total += row[point] * other[point]
                products[patch, i, j] = products[patch, j, i] = total
    flat, coefficients = products.reshape(_PATCHES, -1), np.zeros(count + 1)
    coefficients[count] = -1
    for _ in range(_REWEIGHTINGS):
        misfit = flat @ np.outer(coefficients, coefficients).ravel()
        weights = 1 / (1 + (misfit / (_OUTLIER * np.median(misfit) + 1e-6)) ** 2) ** 2
        normal = (weights @ flat).reshape(count + 1, count + 1)
        system = normal[:count, :count] + (_RIDGE * normal[0, 0] / count + 1e-9) * np.eye(count)
        coefficients[:count] = np.linalg.solve(system, normal[count, :count].copy())
    return coefficients[:count].astype(np.float32)


@kernel(fastmath=True)
def _apply(tone: np.ndarray, soft: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """`tone`, plus each of the `_terms` times its coefficient, at every pixel."""
    height, width = tone.shape
    gain, square, cube = np.float32(1) + coefficients[0], coefficients[1], coefficients[2]
    across, down, wide = coefficients[3], coefficients[4], coefficients[5]
    u, v = np.arange(width) * 2 / width - 1, np.arange(height) * 2 / height - 1
    by_column = (coefficients[6] * u + coefficients[7] * (u * u - 1 / 3)).astype(np.float32)
    by_row = (coefficients[8] * v + coefficients[9] * (v * v - 1 / 3)).astype(np.float32)
    most, own = np.float32(_UNEVEN) * abs(gain), gain - np.float32(2) * (across + down) - wide
    adapted, beside = np.empty_like(tone), np.empty(width, np.float32)
    for y in range(height):
        above, here, below = tone[max(y - 1, 0)], tone[y], tone[min(y + 1, height - 1)]
        beside[0], beside[-1] = here[0] + here[1], here[-1] + here[-2]
        for x in range(width - 2):
            beside[x + 1] = here[x] + here[x + 2]
        line, blurred, tilt = adapted[y], soft[y], by_row[y]
        for x in range(width):
            e, local = here[x], min(max(by_column[x] + tilt, -most), most)
            line[x] = e * (own + local + e * (square + e * cube))
            line[x] += across * beside[x] + down * (above[x] + below[x]) + wide * blurred[x]
    return adapted
