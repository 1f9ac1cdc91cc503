"""Planting made-up contaminants in real scans: from just above the noise to nearly opaque."""

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.matching import within
from pickglass.models.xray.default.shapes import SMALL_SIDE, large_shape, log_uniform, small_shape
from pickglass.schemas import Box


@dataclass(frozen=True)
class Plant:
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
    """A copy of the scan with up to `count` objects in it, clear of `avoid` and of each other.

    A third are put near the x, y in `busy`, such as buttons and zips, or in the darkest places.
    Some are put at the frame's border, and most others on the product.
    """
    planted, plants = grey.copy(), list[Plant]()
    size = np.array(grey.shape[::-1])
    spots = (rng.random((4 * count + 64, 2)) * size).astype(int)
    levels = grey[spots[:, 1], spots[:, 0]]
    product = spots[levels <= 0.93 * levels.max()]
    border = np.where(
        np.eye(2)[rng.integers(2, size=len(spots))], np.round(spots / size), spots / size
    )
    border = (border * (size - 13)).astype(int) + 6
    pools = busy, _darkest(grey, 8), product, spots, border
    for _ in range(3 * count):
        pool = pools[rng.choice(5, p=[0.27, 0.1, 0.54, 0.04, 0.05])]
        if len(plants) == count or not len(pool):
            continue
        centre = pool[rng.integers(len(pool))] + rng.integers(-9, 10, 2)
        if within(centre[None], avoid + [plant.box for plant in plants], 40).any():
            continue
        if plant := _plant(planted, white, centre, rng):
            plants.append(plant)
    return planted, plants


def _darkest(grey: np.ndarray, side: int) -> np.ndarray:
    """The x, y of the darkest few squares of this many pixels a side."""
    small = cv2.resize(grey, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)
    y, x = np.unravel_index(np.argsort(small, axis=None, kind="stable")[:24], small.shape)
    return np.column_stack([x, y]) * side + side // 2


def project_large(
    small: np.ndarray, belt: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[Plant]]:
    """A copy of a half-size scan with a few large objects in it, from a stud to a tray."""
    planted, plants = small.copy(), list[Plant]()
    size = np.array(small.shape[::-1])
    spots = (rng.random((256, 2)) * size).astype(int)
    product = spots[small[spots[:, 1], spots[:, 0]] < 0.9 * belt]
    darkest = _darkest(small, 4)  # such as a zip's slider
    for _ in range(int(np.clip(np.sqrt(small.size) / 100, 2, 10))):
        pool = (product if len(product) else spots, darkest, spots)[
            rng.choice(3, p=[0.6, 0.25, 0.15])
        ]
        radius = 4 * (size.max() / 8) ** (rng.random() ** 1.7)
        offset = np.round(rng.normal(0, 0.35 * radius, 2)).astype(int)
        centre = (pool[rng.integers(len(pool))] + offset).clip(0, size - 1)
        if rng.random() < 0.12:  # at the border
            axis = rng.integers(2)
            centre[axis] = rng.integers(2) * (size[axis] - 1)
        thickness, corner = large_shape(rng, radius, centre, size)
        body = thickness > 0.2
        x, y, width, height = cv2.boundingRect(body.view(np.uint8))
        box = Box(corner[0] + x, corner[1] + y, width, height)
        if not width or any(_overlap(box, plant.box) for plant in plants):
            continue
        depth = log_uniform(rng, 0.25, 4)
        window = planted[corner[1] :, corner[0] :][: body.shape[0], : body.shape[1]]
        window[:] = np.round(window * np.exp(thickness * np.float32(-depth)))
        plants.append(Plant(box, body[y : y + height, x : x + width]))
    return planted, plants


def _overlap(one: Box, other: Box) -> bool:
    apart = np.abs(np.subtract(one.centre, other.centre)) * 2
    return bool(apart[0] < one.width + other.width + 4 and apart[1] < one.height + other.height + 4)


def _plant(
    scan: np.ndarray, white: int, centre: np.ndarray, rng: np.random.Generator
) -> Plant | None:
    left, top = (centre - SMALL_SIDE // 2).tolist()
    window = scan[max(top, 0) : top + SMALL_SIDE, max(left, 0) : left + SMALL_SIDE]
    thickness = small_shape(rng)[max(-top, 0) :, max(-left, 0) :][
        : window.shape[0], : window.shape[1]
    ]
    thickness = cv2.GaussianBlur(thickness, (0, 0), rng.uniform(0.4, 1.1))
    if thickness.max() < 0.1:  # it fell outside the frame
        return None
    thickness /= thickness.max()
    body = thickness > 0.3
    x, y, width, height = cv2.boundingRect(body.view(np.uint8))
    before = window.astype(np.float32)
    level = float(before[body].mean())
    noise = max(
        float(np.median(np.abs(np.diff(np.diff(before, axis=0), axis=1)))) / 1.35, white / 400
    )
    faintest = max(0.09, (2.5 + 9 / np.sqrt(body.sum())) * noise / max(level, 1))
    if faintest > 1:  # no photons get through here
        return None
    passed = np.exp(-thickness * log_uniform(rng, faintest, 2.6))
    # Dimming also dims the noise, more than fewer photons would; put the difference back.
    extra = noise * np.sqrt(passed - passed**2) * rng.standard_normal(passed.shape)
    window[:] = np.clip(np.round(before * passed + extra), 0, white)
    body = cv2.dilate(body.view(np.uint8), np.ones((3, 3)))[y : y + height, x : x + width]
    return Plant(Box(max(left, 0) + x, max(top, 0) + y, width, height), body > 0)
