"""Planting made-up contaminants in real scans: from just above the noise to nearly opaque.

In X-ray screening this is known as threat image projection.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.fields import log_uniform
from pickglass.models.matching import within
from pickglass.models.xray.attenuation import attenuated, noise_of
from pickglass.models.xray.default.shapes import (
    BODY,
    SMALL_SIDE,
    large_shape,
    small_shape,
    soften,
)
from pickglass.models.xray.places import cut
from pickglass.schemas import Box

_DARKEST_SQUARES = 24  # how many count as the darkest places

# Small objects. Lengths are in pixels.
# Busy, darkest, on the product, anywhere, at the border, and on an edge of the goods.
_PLACE_SHARES = 0.22, 0.09, 0.35, 0.04, 0.05, 0.25
_STEEPEST = 0.15  # the share of the places on the product that count as edges
_ON_PRODUCT = 0.93  # of the brightest level sampled: a darker place shows the product
_INSET, _JITTER = 6, 9  # of a place at the border; and of an object from its place
_APART = 40  # from an object's centre to any other's box, so that each has its own crop
_ATTENUATIONS = 0.09, 2.6  # of its thickest part
# A needle that lies along a seam or a wall looks like one more edge of the goods. This share of the
# objects at edges and busy places are such needles, of at least this attenuation.
_ALONG_EDGE, _FAINTEST_ALONG = 0.3, 0.4
_EDGE_VIEW = 21  # the side of the square in which an edge's direction is measured
# To be seen, its contrast must be this many times the noise: the first, plus the second over the
# root of its area.
_VISIBLE, _VISIBLE_IF_TINY = 2.5, 9

# Large objects. Lengths are in pixels of the half-size scan.
_LARGE_PLACE_SHARES = 0.6, 0.25, 0.15  # on the product, darkest, anywhere
_LARGE_ON_PRODUCT = 0.9  # of the belt's level
_LARGE_AT_BORDER = 0.12  # the share that are then moved there
_LARGE_SPACING, _LARGE_TRIES = 100, (2, 10)  # one try for this much of the scan's side; its range
_SMALLEST_RADIUS, _RADIUS_SKEW = 4, 1.7  # a skew above 1 favours the smaller, which are harder
_LARGE_JITTER = 0.35  # the deviation of an object from its place, in radii
_LARGE_ATTENUATIONS = 0.25, 4
_LARGE_BODY = 0.2  # of its thickness: its box holds all that has more


@dataclass(frozen=True)
class Plant:
    """An object that was planted."""

    box: Box
    body: np.ndarray
    """bool, the size of the box: where a peak counts as being on the object."""


def project(
    grey: np.ndarray,
    white: int,
    count: int,
    busy: np.ndarray,
    avoid: list[Box],
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Plant]]:
    """Plant small objects in a copy of a scan.

    A third are put at busy or dark places, a quarter on the edges of the goods, some at the
    frame's border, and most others anywhere on the product.

    Args:
        grey: uint8 or uint16 (H, W).
        white: its full scale, in grey levels.
        count: how many to plant, if there is room.
        busy: int (N, 2), the x, y of places such as buttons and zips.
        avoid: boxes to keep clear of.
        rng: chooses the objects and their places.

    Returns:
        The copy, and what was planted.
    """
    planted, plants = grey.copy(), list[Plant]()
    size = np.array(grey.shape[::-1])
    spots = (rng.random((4 * count + 64, 2)) * size).astype(int)
    border = np.where(
        np.eye(2)[rng.integers(2, size=len(spots))], np.round(spots / size), spots / size
    )
    border = (border * (size - 2 * _INSET - 1)).astype(int) + _INSET
    edges = _steepest(grey, (rng.random((len(spots) * 8, 2)) * size).astype(int))
    pools = busy, _darkest(grey, 8), _on_product(grey, spots), spots, border, edges
    for _ in range(3 * count):
        pool = pools[rng.choice(len(pools), p=_PLACE_SHARES)]
        if len(plants) == count or not len(pool):
            continue
        jitter = 1 if pool is edges else _JITTER
        centre = pool[rng.integers(len(pool))] + rng.integers(-jitter, jitter + 1, 2)
        if within(centre[None], avoid + [plant.box for plant in plants], _APART).any():
            continue
        aligned = (pool is edges or pool is busy) and rng.random() < _ALONG_EDGE
        along = _direction(grey, centre) if aligned else None
        if plant := _plant(planted, white, centre, along, rng):
            plants.append(plant)
    return planted, plants


def _on_product(grey: np.ndarray, spots: np.ndarray) -> np.ndarray:
    levels = grey[spots[:, 1], spots[:, 0]]
    return spots[levels <= _ON_PRODUCT * levels.max()]


def _steepest(grey: np.ndarray, spots: np.ndarray) -> np.ndarray:
    """Those of some x, y on the product at which the brightness changes most, for its level."""
    spots = _on_product(grey, spots)
    changes = _log_views(grey, spots, 5).std(axis=(1, 2))
    return spots[np.argsort(-changes)[: int(_STEEPEST * len(spots))]]


def _direction(grey: np.ndarray, centre: np.ndarray) -> float:
    """The angle at which the edges around an x, y mostly run, in radians from x towards y."""
    down, across = np.gradient(_log_views(grey, centre[None], _EDGE_VIEW)[0])
    # Squaring doubles an angle, so that the two sides of a ridge agree.
    return float(np.angle(np.sum((down - 1j * across) ** 2)) / 2)


def _log_views(grey: np.ndarray, spots: np.ndarray, side: int) -> np.ndarray:
    return cut(grey, spots, side, np.log1p(np.arange(np.iinfo(grey.dtype).max + 1, dtype="f4")))


def _darkest(grey: np.ndarray, side: int) -> np.ndarray:
    """The x, y of the darkest few squares of this many pixels a side."""
    small = cv2.resize(grey, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)
    y, x = np.unravel_index(
        np.argsort(small, axis=None, kind="stable")[:_DARKEST_SQUARES], small.shape
    )
    return np.column_stack([x, y]) * side + side // 2


def project_large(
    small: np.ndarray, belt: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[Plant]]:
    """Plant a few large objects, from a stud to a tray, in a copy of a half-size scan.

    Args:
        small: uint8 or uint16 (H, W), octave 1 of the scan.
        belt: the grey level of its bare belt.
        rng: chooses the objects and their places.

    Returns:
        The copy, and what was planted, in its pixels.
    """
    planted, plants = small.copy(), list[Plant]()
    size = np.array(small.shape[::-1])
    spots = (rng.random((256, 2)) * size).astype(int)
    product = spots[small[spots[:, 1], spots[:, 0]] < _LARGE_ON_PRODUCT * belt]
    pools = product if len(product) else spots, _darkest(small, 4), spots
    for _ in range(int(np.clip(np.sqrt(small.size) / _LARGE_SPACING, *_LARGE_TRIES))):
        pool = pools[rng.choice(len(pools), p=_LARGE_PLACE_SHARES)]
        widest = size.max() / 2 / _SMALLEST_RADIUS
        radius = _SMALLEST_RADIUS * widest ** (rng.random() ** _RADIUS_SKEW)
        offset = np.round(rng.normal(0, _LARGE_JITTER * radius, 2)).astype(int)
        centre = (pool[rng.integers(len(pool))] + offset).clip(0, size - 1)
        if rng.random() < _LARGE_AT_BORDER:
            axis = rng.integers(2)
            centre[axis] = rng.integers(2) * (size[axis] - 1)
        thickness, corner = large_shape(rng, radius, centre, size)
        body = thickness > _LARGE_BODY
        x, y, width, height = cv2.boundingRect(body.view(np.uint8))
        box = Box(corner[0] + x, corner[1] + y, width, height)
        if not width or any(_overlap(box, plant.box) for plant in plants):
            continue
        depth = log_uniform(rng, *_LARGE_ATTENUATIONS)
        window = planted[corner[1] :, corner[0] :][: body.shape[0], : body.shape[1]]
        window[:] = np.round(window * np.exp(thickness * np.float32(-depth)))
        plants.append(Plant(box, body[y : y + height, x : x + width]))
    return planted, plants


def _overlap(one: Box, other: Box) -> bool:
    apart = np.abs(np.subtract(one.centre, other.centre)) * 2
    return bool(apart[0] < one.width + other.width + 4 and apart[1] < one.height + other.height + 4)


def _plant(
    scan: np.ndarray, white: int, centre: np.ndarray, along: float | None, rng: np.random.Generator
) -> Plant | None:
    """Plant one `small_shape` at an x, y, in place. None if it would not show there."""
    left, top = (centre - SMALL_SIDE // 2).tolist()
    window = scan[max(top, 0) : top + SMALL_SIDE, max(left, 0) : left + SMALL_SIDE]
    thickness = small_shape(rng, along)[max(-top, 0) :, max(-left, 0) :][
        : window.shape[0], : window.shape[1]
    ]
    thickness = soften(thickness, rng)
    if thickness.max() < 0.1:  # it fell outside the frame
        return None
    thickness /= thickness.max()
    body = thickness > BODY
    x, y, width, height = cv2.boundingRect(body.view(np.uint8))
    level, noise = float(window[body].mean()), noise_of(window, white)
    needed = _VISIBLE + _VISIBLE_IF_TINY / np.sqrt(body.sum())
    faintest = max(
        _ATTENUATIONS[0] if along is None else _FAINTEST_ALONG, needed * noise / max(level, 1)
    )
    if faintest > 1:  # no photons get through here
        return None
    passed = np.exp(-thickness * log_uniform(rng, faintest, _ATTENUATIONS[1]))
    window[:] = attenuated(window, passed, noise, white, rng)
    body = cv2.dilate(body.view(np.uint8), np.ones((3, 3)))[y : y + height, x : x + width]
    return Plant(Box(max(left, 0) + x, max(top, 0) + y, width, height), body > 0)
