"""Garment X-rays: attenuation, foreign objects, and the scanner that sees them."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.special import ndtri

from pickglass.models.fields import fixed, wander
from pickglass.models.kernels import kernel
from pickglass.schemas import Box, Sample
from pickglass.simulate.garments import Garment

SHAPE = (1664, 4080)
"""(H, W), in pixels."""
KINDS = ("needle", "clip", "plastic", "pebble")

_SIDE, _FINE = 96, 4  # an object is drawn on a square of this side, this many times too large
_HIDDEN = 0.2  # the share of metal objects put behind a button or zip
_KIND_SHARES = 0.35, 0.15, 0.2, 0.3
_BELT_LEVELS = 226, 238  # the range of the bare belt's grey level
_CELL_GAIN, _FLICKER = 0.003, 0.002  # deviations, as shares of the level: by row, and by column
_PHOTON_NOISE, _READ_NOISE = 0.035, 0.6  # variance: for each grey level, and at any


@dataclass(frozen=True)
class Day:
    """How the scanner and the goods differ from the usual."""

    noise: float = 1.0
    """A factor on the deviation of the noise."""
    blur: float = 0.0
    """The deviation of an added blur, in pixels."""
    exposure: float = 1.0
    """A factor on the grey levels."""
    trims: float = 1.0
    """A factor on the size of buttons, and on their density and that of zips."""


USUAL = Day()


def simulate_xray(
    seed: int | tuple[int, ...], objects: int = 0, shape: tuple[int, int] = SHAPE, day: Day = USUAL
) -> Sample:
    """Simulate the X-ray of one garment.

    Args:
        seed: the same seed gives the same garment and noise, however many objects it holds.
        objects: how many contaminants to put in it, of random `KINDS`.
        shape: (H, W), in pixels.
        day: how it differs from the usual.

    Returns:
        The uint8 (H, W) scan, with a labelled box for each contaminant.
    """
    garment_rng, object_rng, scanner_rng = np.random.default_rng(seed).spawn(3)
    garment = Garment(garment_rng, shape, day.trims)
    boxes = tuple(_contaminate(garment, object_rng) for _ in range(objects))
    return Sample(_scan(garment.attenuation, day, scanner_rng), boxes)


def _contaminate(garment: Garment, rng: np.random.Generator) -> Box:
    kind = str(rng.choice(KINDS, p=_KIND_SHARES))
    cover, depth = _draw(kind, rng)
    place = garment.centre + garment.reach * rng.uniform(-0.8, 0.8, 2)
    if kind in ("needle", "clip") and garment.trims and rng.random() < _HIDDEN:
        place = garment.trims[rng.integers(len(garment.trims))] + rng.normal(0, 6, 2)
    corner = np.clip(place - _SIDE / 2, 0, garment.size - _SIDE).astype(int)
    garment.add(cv2.GaussianBlur(cover, (0, 0), 0.6) * np.float32(depth), corner)
    x, y, width, height = cv2.boundingRect((cover > 0.25).view(np.uint8))
    return Box(int(corner[0] + x), int(corner[1] + y), width, height, kind)


def _draw(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """How much of each pixel the object covers, and its attenuation where it covers all."""
    canvas = np.zeros((_SIDE * _FINE,) * 2, np.uint8)
    heading = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])

    def place(points: np.ndarray) -> list[np.ndarray]:
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        return [fixed(((points - middle) @ turn + _SIDE / 2) * _FINE)]

    def stroke(points: np.ndarray, width: float) -> None:
        cv2.polylines(canvas, place(points), False, 255, round(width * _FINE), cv2.LINE_8, 4)

    def lump(radius: float, corners: int, roughness: float) -> None:
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
        radii = radius * rng.uniform(1 - roughness, 1 + roughness, corners)
        outline = np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii[:, None]
        cv2.fillPoly(canvas, place(outline * [1.15, 0.87]), 255, cv2.LINE_8, 4)

    if kind == "needle":
        stroke(wander(rng, np.zeros(2), 0, rng.uniform(10, 70), 0.03), rng.uniform(1.5, 3))
        depth = rng.uniform(0.6, 1.6)
    elif kind == "clip":
        length, gap = rng.uniform(14, 45), rng.uniform(6, 12)
        bends = np.array(
            [[length, 0], [0, 0], [0, gap], [0.8 * length, gap], [0.8 * length, gap / 2]]
        )
        stroke(bends[: rng.integers(4, 6)], rng.uniform(1.5, 2.5))
        depth = rng.uniform(0.5, 1.2)
    elif kind == "pebble":
        lump(np.exp(rng.uniform(np.log(1.3), np.log(7))), 9, 0.2)  # from 5 pixels of area
        depth = rng.uniform(0.25, 0.7)
    elif rng.random() < 0.5:  # a length of knotted string
        stroke(wander(rng, np.zeros(2), 0, rng.uniform(40, 90), 4.0), rng.uniform(1.8, 3))
        depth = rng.uniform(0.16, 0.3)
    else:  # a shard
        lump(rng.uniform(5, 12), int(rng.integers(3, 6)), 0.35)
        depth = rng.uniform(0.16, 0.35)
    cover = cv2.resize(canvas, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return cover / np.float32(255), depth


def _scan(attenuation: np.ndarray, day: Day, rng: np.random.Generator) -> np.ndarray:
    """A line scanner: each row is one detector cell, and the source flickers along the belt."""
    height, width = attenuation.shape
    cells = np.asarray(rng.uniform(*_BELT_LEVELS) * rng.normal(1, _CELL_GAIN, height), np.float32)
    flicker = np.asarray(rng.normal(1, _FLICKER, width), np.float32)
    draws = rng.bit_generator.random_raw(attenuation.size // 4 + 1).view(np.uint16)
    light = np.exp(np.negative(attenuation, out=attenuation), out=attenuation)
    light = cv2.GaussianBlur(light, (0, 0), day.blur) if day.blur else light
    normal = _normal_quantiles() * np.float32(day.noise)
    return _count_photons(light, cells * np.float32(day.exposure), flicker, draws, normal)


@cache
def _normal_quantiles() -> np.ndarray:
    """Looking noise up is several times faster than drawing it; it ends at 4.3 deviations."""
    return ndtri((np.arange(65536) + 0.5) / 65536).astype(np.float32)


@kernel(fastmath=True)
def _count_photons(
    light: np.ndarray, cells: np.ndarray, flicker: np.ndarray, draws: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    height, width = light.shape
    scan = np.empty((height, width), np.uint8)
    noise = np.empty(width, np.float32)
    for y in range(height):
        row_draws = draws[y * width : (y + 1) * width]
        for x in range(width):
            noise[x] = normal[row_draws[x]]
        for x in range(width):
            level = light[y, x] * cells[y] * flicker[x]
            level += noise[x] * np.sqrt(np.float32(_PHOTON_NOISE) * level + np.float32(_READ_NOISE))
            scan[y, x] = np.uint8(min(max(level + np.float32(0.5), np.float32(0)), np.float32(255)))
    return scan
