"""Planting made-up contaminants in real scans, by attenuation.

The shapes are deliberately broader than any line's real finds: specks, lumps, shards, rods and bent
wires, from just above the local noise to nearly opaque.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.matching import within
from pickglass.schemas import Box

_SIDE, _FINE = 96, 3  # drawn on a square of this side, this many times too large
_STRETCHES = (0, 0.1), (0, 0.7), (0.7, 2.7)  # the logs of a large object's length over its width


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
    pools = busy, _darkest(grey), product, spots, border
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


def _darkest(grey: np.ndarray) -> np.ndarray:
    """The x, y of the darkest few squares of 8 pixels."""
    small = cv2.resize(grey, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    y, x = np.unravel_index(np.argsort(small, axis=None, kind="stable")[:24], small.shape)
    return np.column_stack([x, y]) * 8 + 4


def project_large(
    small: np.ndarray, belt: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[Plant]]:
    """A copy of a quarter-size scan with a few large objects in it, from a coin to a tray."""
    planted, plants = small.copy(), list[Plant]()
    size = np.array(small.shape[::-1])
    spots = (rng.random((256, 2)) * size).astype(int)
    product = spots[small[spots[:, 1], spots[:, 0]] < 0.9 * belt]
    darkest = np.argwhere(small <= np.quantile(small, 0.001))[:, ::-1]  # such as a zip's slider
    for _ in range(int(np.clip(np.sqrt(small.size) / 60, 2, 10))):
        pool = (product if len(product) else spots, darkest, spots)[
            rng.choice(3, p=[0.6, 0.25, 0.15])
        ]
        radius = 3 * (size.max() / 6) ** (rng.random() ** 1.7)
        offset = np.round(rng.normal(0, 0.35 * radius, 2)).astype(int)
        centre = (pool[rng.integers(len(pool))] + offset).clip(0, size - 1)
        if rng.random() < 0.08:  # at the border
            axis = rng.integers(2)
            centre[axis] = rng.integers(2) * (size[axis] - 1)
        thickness, corner = _large_shape(rng, radius, centre, size)
        body = cv2.pyrDown(thickness) > 0.2
        x, y, width, height = cv2.boundingRect(body.view(np.uint8))
        box = Box(corner[0] + x, corner[1] + y, width, height)
        if not width or any(_overlap(box, plant.box) for plant in plants):
            continue
        depth = np.exp(rng.uniform(np.log(0.22), np.log(4)))
        window = planted[corner[1] :, corner[0] :][: body.shape[0], : body.shape[1]]
        window[:] = np.round(window * cv2.pyrDown(np.exp(thickness * np.float32(-depth))))
        plants.append(Plant(box, body[y : y + height, x : x + width]))
    return planted, plants


def _overlap(one: Box, other: Box) -> bool:
    apart = np.abs(np.subtract(one.centre, other.centre)) * 2
    return bool(apart[0] < one.width + other.width + 4 and apart[1] < one.height + other.height + 4)


def _large_shape(
    rng: np.random.Generator, radius: float, centre: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A random object's thickness at twice the size of the scan; and the x, y of its window."""
    corners = int(rng.choice([3, 4, 4, 4, 5, 7, 12, 32, 32]))
    rough = rng.choice([0, 0.4, 1]) / np.sqrt(corners)
    angles = (np.arange(corners) + 0.5 + rough * rng.uniform(-0.8, 0.8, corners)) / corners
    path = np.exp(2j * np.pi * angles) * (1 + rough * rng.uniform(-0.5, 0.5, corners))
    stretch = np.exp(rng.uniform(*_STRETCHES[rng.integers(len(_STRETCHES))]))
    turn = rng.integers(4) / 4 if rng.random() < 0.3 else rng.random()
    path = (path.real * stretch**0.7 + 1j * path.imag / stretch**0.3) * np.exp(2j * np.pi * turn)
    points = np.column_stack([path.real, path.imag]) * radius + centre
    near = np.floor(points.min(axis=0) - 3).clip(0, size - 1).astype(int)
    far = np.ceil(points.max(axis=0) + 3).clip(near + 1, size).astype(int)
    canvas = np.zeros(2 * (far - near)[::-1], np.uint8)
    cv2.fillPoly(canvas, [np.round(32 * (points - near)).astype(np.int32)], 255, cv2.LINE_AA, 4)
    thickness = canvas / np.float32(255)
    if rng.random() < 0.4 and 0 < canvas.mean() < 250:  # round in depth rather than flat
        inward = cv2.distanceTransform(canvas, cv2.DIST_L2, 3)
        thickness *= np.sqrt(1 - (1 - inward / inward.max()) ** 2)
    return thickness, near


def _plant(
    scan: np.ndarray, white: int, centre: np.ndarray, rng: np.random.Generator
) -> Plant | None:
    left, top = (centre - _SIDE // 2).tolist()
    window = scan[max(top, 0) : top + _SIDE, max(left, 0) : left + _SIDE]
    thickness = _shape(rng)[max(-top, 0) :, max(-left, 0) :][: window.shape[0], : window.shape[1]]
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
    passed = np.exp(-thickness * np.exp(rng.uniform(np.log(faintest), np.log(2.6))))
    # Dimming also dims the noise, more than fewer photons would; put the difference back.
    extra = noise * np.sqrt(passed - passed**2) * rng.standard_normal(passed.shape)
    window[:] = np.clip(np.round(before * passed + extra), 0, white)
    body = cv2.dilate(body.view(np.uint8), np.ones((3, 3)))[y : y + height, x : x + width]
    return Plant(Box(max(left, 0) + x, max(top, 0) + y, width, height), body > 0)


def _shape(rng: np.random.Generator) -> np.ndarray:
    """A random object's thickness, float32 (_SIDE, _SIDE), at most 1."""

    def spread(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    canvas = np.zeros((_SIDE * _FINE,) * 2, np.uint8)
    solid = rng.random() < 0.55
    if solid:
        corners = int(rng.choice([3, 4, 5, 7, 12, 24]))
        angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
        radii = (spread(1.2, 5) if corners > 5 and rng.random() < 0.6 else spread(3, 13)) * (
            1 + rng.normal(0, 1 / corners, corners).clip(-0.4, 0.4)
        )
        path = radii * (np.cos(angles) * spread(1, 1.8) + 1j * np.sin(angles))
    else:
        turns = rng.normal(0, rng.choice([0, 0, 0.01, 0.08, 0.3, 0.6]), 24)
        turns[rng.integers(24, size=rng.choice([0, 0, 0, 1, 2, 3]))] += rng.normal(1.6, 0.4)
        path = np.exp(1j * turns.cumsum()).cumsum() * spread(8, 88) / 24
    path = (path - path[np.abs(path - path.mean()).argmin()] * (not solid)) * np.exp(
        2j * np.pi * rng.random()
    )
    points = np.round((np.stack([path.real, path.imag], axis=1) + _SIDE / 2) * _FINE).astype(
        np.int32
    )
    if solid:
        cv2.fillPoly(canvas, [points], 255)
    else:
        cv2.polylines(canvas, [points], False, 255, round(spread(1, 4.5) * _FINE))
    thickness = canvas / np.float32(255)
    if rng.random() < 0.5:  # round in depth rather than flat
        thickness = np.sqrt(cv2.distanceTransform(canvas, cv2.DIST_L2, 3))
        thickness /= thickness.max()
    return cv2.resize(thickness, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
