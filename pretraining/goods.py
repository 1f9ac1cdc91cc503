"""The attenuation of made-up packed goods: rolls, loaves, slabs and grains, in boxes and bags.

They are nobody's product. They give a network edges, corners, overlaps and dark places of all
kinds, none of which is a foreign object. Lengths are in pixels.
"""

import cv2
import numpy as np

from pickglass.models.fields import fixed, log_uniform, smooth_field, wander

SIDE = 512
_DENSEST = 0.033  # attenuation for each pixel of radius; a denser grain would be a stone


def goods(rng: np.random.Generator) -> np.ndarray:
    """float32 (SIDE, SIDE). The share of the beam that passes is exp(-attenuation)."""
    half = SIDE * rng.uniform(0.2, 0.42, 2)
    contents = sum(_layer(rng, half) for _ in range(rng.integers(1, 6)))
    contents *= 1 + rng.uniform(0, 0.06) * smooth_field(rng, (SIDE, SIDE), log_uniform(rng, 4, 30))
    thickest = max(np.quantile(contents[::4, ::4], 0.98), 1)
    contents *= min(log_uniform(rng, 0.6, 3.5) / thickest, _DENSEST)
    packed = contents + _packaging(rng, half)
    turn = rng.normal(0, 3) if rng.random() < 0.7 else rng.uniform(0, 360)
    mapping = cv2.getRotationMatrix2D((0, 0), turn + 90 * rng.integers(4), 1)
    mapping[:, :2] *= np.exp(rng.uniform(-0.6, 0.15, (2, 1)))  # belts vary in speed
    mapping[:, 2] = SIDE * rng.uniform(0.25, 0.75, 2) - mapping[:, :2] @ [SIDE / 2, SIDE / 2]
    return cv2.warpAffine(packed.astype(np.float32), mapping, (SIDE, SIDE)) + _belt(rng)


def _layer(rng: np.random.Generator, half: np.ndarray) -> np.ndarray:
    """The thickness of like items, in a row or scattered, in a pack of this half size."""
    layer = np.zeros((SIDE, SIDE), np.float32)
    radius, in_a_row = log_uniform(rng, 9, 45), rng.random() < 0.6
    length = half[0] * rng.uniform(0.5, 0.85) if in_a_row else radius * log_uniform(rng, 1, 4)
    count = int(half[1] / radius) if in_a_row else rng.integers(3, 25)
    squareness, roundness = rng.choice([2, 4, 12, 30]), rng.choice([0.15, 0.3, 0.5, 0.5])
    bumps = smooth_field(rng, (SIDE, SIDE), log_uniform(rng, 5, 25)) * rng.uniform(0, 0.12)
    hollow = rng.uniform(0.4, 0.8) * (rng.random() < 0.3)
    for number in range(count):
        if in_a_row:
            down = half[1] * ((2 * number + 1) / count - 1) + rng.normal(0, radius / 4)
            centre, turn = [rng.uniform(-1, 1) * (half[0] - length), down], rng.normal(0, 0.05)
        else:
            centre, turn = half * rng.uniform(-0.8, 0.8, 2), rng.uniform(0, np.pi)
        x, y = np.add(centre, SIDE / 2).tolist()
        cos, sin = float(np.cos(turn)), float(np.sin(turn))
        reach = 1.3 * (length * np.abs([sin, cos]) + radius * np.abs([cos, sin]))
        window = tuple(
            slice(max(int(at - far), 0), min(int(at + far) + 1, SIDE))
            for at, far in zip((y, x), reach, strict=True)
        )
        rows, columns = (each.astype(np.float32) for each in np.ogrid[window])
        along = np.abs((columns - x) * cos + (rows - y) * sin) / float(length)
        across = ((rows - y) * cos - (columns - x) * sin) / radius * (1 + bumps[window])
        inside = 1 - along.clip(0.1, 1.1) ** float(squareness)
        layer[window] += (inside - across**2).clip(0) ** float(roundness)
        if hollow:
            layer[window] -= 0.7 * (hollow**2 * inside - across**2).clip(0) ** 0.5
    return radius * layer.clip(0)


def _packaging(rng: np.random.Generator, half: np.ndarray) -> np.ndarray:
    """Sheets of card or film, which are dark lines where they are seen edge on; and wrinkles."""
    total = np.zeros((SIDE, SIDE), np.float32)
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    for sheet in range(rng.choice([0, 2, 3, 4, 6])):
        corners = square * (half + rng.uniform(0, 25, 2)) + rng.normal(0, 3, (4, 2))
        if sheet > 1:  # a flap or a fold
            corners = corners[rng.integers(4)] * rng.uniform(0.8, 1) + rng.normal(0, 25, (3, 2))
        corners, drawn = corners + SIDE / 2, np.zeros((SIDE, SIDE), np.uint8)
        cv2.fillPoly(drawn, [fixed(corners)], int(rng.integers(5, 40)), cv2.LINE_AA, 4)
        total += drawn
        for ends in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            depth = int(log_uniform(rng, 15, 255 if sheet < 2 else 60))
            total += _line(np.array(ends), depth, int(rng.integers(1, 6)))
    total *= 1 + 0.25 * smooth_field(rng, (SIDE, SIDE), 50)
    for _ in range(rng.choice([0, 5, 20])):
        start = SIDE / 2 + half * rng.uniform(-1, 1, 2)
        path = wander(rng, start, rng.uniform(0, 6.3), rng.uniform(30, 200), 0.5)
        total += _line(path, int(rng.integers(3, 18)), int(rng.integers(1, 4)))
    return cv2.GaussianBlur(total, (0, 0), rng.uniform(0.5, 1.3)) / 255


def _line(path: np.ndarray, depth: int, width: int) -> np.ndarray:
    blank = np.zeros((SIDE, SIDE), np.uint8)
    return cv2.polylines(blank, [fixed(path)], False, depth, width, cv2.LINE_AA, 4)


def _belt(rng: np.random.Generator) -> np.ndarray:
    """Its unevenness, and the faint lines of its edges and of weak detector cells."""
    lines = rng.exponential(0.05, (1, SIDE)) * (rng.random((1, SIDE)) < 0.01)
    uneven = rng.uniform(0, 0.02) * smooth_field(rng, (SIDE, SIDE), log_uniform(rng, 8, 100))
    return uneven + (lines if rng.random() < 0.5 else lines.T).astype(np.float32)
