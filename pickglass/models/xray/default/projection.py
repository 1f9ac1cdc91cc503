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

    A third are put near the x, y in `busy`, such as buttons and zips, and most others on the
    product.
    """
    planted, plants = grey.copy(), list[Plant]()
    size = np.array(grey.shape[::-1])
    spots = (rng.random((4 * count + 64, 2)) * size).astype(int)
    levels = grey[spots[:, 1], spots[:, 0]]
    product = spots[levels <= 0.93 * levels.max()]
    for _ in range(3 * count):
        pool = (busy, product, spots)[rng.choice(3, p=[0.33, 0.6, 0.07])]
        if len(plants) == count or not len(pool):
            continue
        centre = pool[rng.integers(len(pool))] + rng.integers(-9, 10, 2)
        if within(centre[None], avoid + [plant.box for plant in plants], 40).any():
            continue
        if plant := _plant(planted, white, centre, rng):
            plants.append(plant)
    return planted, plants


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
    passed = np.exp(-thickness * np.exp(rng.uniform(np.log(faintest), np.log(2.0))))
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
