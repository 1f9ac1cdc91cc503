"""The shapes of made-up contaminants, as their thickness from 0 to 1.

They are deliberately broader than any line's real finds: specks, lumps, shards, rods and bent
wires; and discs, plates and blades.
"""

import cv2
import numpy as np

SMALL_SIDE = 96
"""A small object is drawn on a square of this many pixels."""

_FINE = 3  # it is first drawn this many times too large
_STRETCHES = (0, 0.1), (0, 0.7), (0.7, 2.7)  # the logs of a large object's length over its width


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def small_shape(rng: np.random.Generator) -> np.ndarray:
    """A random object's thickness, float32 (SMALL_SIDE, SMALL_SIDE), at most 1."""
    canvas = np.zeros((SMALL_SIDE * _FINE,) * 2, np.uint8)
    solid = rng.random() < 0.55
    if solid:
        corners = int(rng.choice([3, 4, 5, 7, 12, 24]))
        angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
        radii = (
            log_uniform(rng, 1.2, 5)
            if corners > 5 and rng.random() < 0.6
            else log_uniform(rng, 3, 17)
        ) * (1 + rng.normal(0, 1 / corners, corners).clip(-0.4, 0.4))
        path = radii * (np.cos(angles) * log_uniform(rng, 1, 1.8) + 1j * np.sin(angles))
    else:
        turns = rng.normal(0, rng.choice([0, 0, 0.01, 0.08, 0.3, 0.6]), 24)
        turns[rng.integers(24, size=rng.choice([0, 0, 0, 1, 2, 3]))] += rng.normal(1.6, 0.4)
        path = np.exp(1j * turns.cumsum()).cumsum() * log_uniform(rng, 8, 88) / 24
    path = (path - path[np.abs(path - path.mean()).argmin()] * (not solid)) * np.exp(
        2j * np.pi * rng.random()
    )
    points = np.round((np.stack([path.real, path.imag], axis=1) + SMALL_SIDE / 2) * _FINE).astype(
        np.int32
    )
    if solid:
        cv2.fillPoly(canvas, [points], 255)
    else:
        cv2.polylines(canvas, [points], False, 255, round(log_uniform(rng, 1, 4.5) * _FINE))
    thickness = canvas / np.float32(255)
    if rng.random() < 0.5:  # round in depth rather than flat
        thickness = np.sqrt(cv2.distanceTransform(canvas, cv2.DIST_L2, 3))
        thickness /= thickness.max()
    return cv2.resize(thickness, (SMALL_SIDE, SMALL_SIDE), interpolation=cv2.INTER_AREA)


def large_shape(
    rng: np.random.Generator, radius: float, centre: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A random solid's thickness, as far as it lies in a scan of `size`; and its window's x, y."""
    corners = int(rng.choice([3, 4, 4, 4, 5, 7, 12, 32, 32]))
    rough = rng.choice([0, 0.4, 1]) / np.sqrt(corners)
    angles = (np.arange(corners) + 0.5 + rough * rng.uniform(-0.8, 0.8, corners)) / corners
    path = np.exp(2j * np.pi * angles) * (1 + rough * rng.uniform(-0.5, 0.5, corners))
    stretch = np.exp(rng.uniform(*_STRETCHES[rng.integers(len(_STRETCHES))]))
    turn = rng.integers(4) / 4 if rng.random() < 0.3 else rng.random()
    path = (path.real * stretch**0.7 + 1j * path.imag / stretch**0.3) * np.exp(2j * np.pi * turn)
    points = np.column_stack([path.real, path.imag]) * radius + centre
    near = np.floor(points.min(axis=0) - 4).clip(0, size - 1).astype(int)
    far = np.ceil(points.max(axis=0) + 4).clip(near + 1, size).astype(int)
    canvas = np.zeros((far - near)[::-1], np.uint8)
    cv2.fillPoly(canvas, [np.round(16 * (points - near)).astype(np.int32)], 255, cv2.LINE_AA, 4)
    thickness = canvas / np.float32(255)
    if rng.random() < 0.4 and canvas.min() == 0 and canvas.max() > 127:  # round in depth, not flat
        inward = cv2.distanceTransform((canvas > 127).view(np.uint8), cv2.DIST_L2, 5)
        thickness *= np.sqrt(1 - (1 - inward / inward.max()) ** 2)
    return cv2.GaussianBlur(thickness, (5, 5), rng.uniform(0.3, 0.9)), near
