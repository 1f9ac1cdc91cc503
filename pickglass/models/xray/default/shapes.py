"""The shapes of made-up contaminants, as their thickness from 0 to 1.

They are deliberately broader than any line's real finds: specks, lumps, shards, rods, rings and
bent wires; and discs, plates and blades.
"""

import cv2
import numpy as np

from pickglass.models.fields import fixed, log_uniform

SMALL_SIDE = 96
"""A small object is drawn on a square of this many pixels."""

BODY = 0.3
"""A small object's box holds all that has more than this share of its greatest thickness."""

# Lengths are in pixels. A pair is a range, and a longer list is drawn from evenly.
_FINE = 3  # a small object is first drawn this many times too large
_BLURS = 0.4, 1.1  # the deviation of the scanner's blur
_SOLID, _ROUNDED = 0.7, 0.5  # the shares that are not wires; and that are round in depth, not flat
_CORNERS = 3, 4, 5, 7, 12, 12, 24, 24  # from shards to beads
_SPECKS = 0.75  # the share of those with over five corners that are specks
_SPECK_RADII, _LUMP_RADII = (1, 4.5), (3, 17)
_WIRE_LENGTHS, _WIRE_WIDTHS, _WIRE_LINKS = (8, 88), (1, 4.5), 24
_CURLS = 0, 0, 0.01, 0.08, 0.3, 0.6  # the deviation of the turn at each link, in radians
_RINGS = 0.06  # the share of wires that curl right round
_KINKS = 0, 0, 0, 1, 2, 3  # how many bends of about a right angle a wire has
_NEEDLE_LENGTHS, _NEEDLE_WIDTHS = (12, 180), (1.3, 6)  # the longer ones run off the square
_NEEDLE_TURN = 0.03  # the deviation of a needle from the edge that it lies along, in radians

_LARGE_CORNERS = 3, 4, 4, 4, 5, 7, 12, 32, 32  # from blades and plates to discs
_STRETCHES = (0, 0.1), (0, 0.7), (0.7, 2.7)  # the logs of a large object's length over its width
_SQUARE_ON, _LARGE_ROUNDED = 0.3, 0.4  # the shares that lie along the frame; and round in depth
_LARGE_BLURS = 0.3, 0.9


def soften(thickness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A small object's thickness, blurred by as much as a scanner might."""
    return cv2.GaussianBlur(thickness, (0, 0), rng.uniform(*_BLURS))


def small_shape(rng: np.random.Generator, along: float | None = None) -> np.ndarray:
    """A random object's thickness, float32 (SMALL_SIDE, SMALL_SIDE), at most 1.

    With `along`, it is a needle that lies at about that angle, in radians from x towards y.
    """
    canvas = np.zeros((SMALL_SIDE * _FINE,) * 2, np.uint8)
    if along is not None:
        ends = (np.arange(2) - rng.uniform(0.1, 0.9)) * log_uniform(rng, *_NEEDLE_LENGTHS)
        _draw(canvas, ends, rng.normal(along, _NEEDLE_TURN), log_uniform(rng, *_NEEDLE_WIDTHS))
    elif rng.random() < _SOLID:
        _draw(canvas, _polygon(rng), 2 * np.pi * rng.random())
    else:
        _draw(canvas, _wire(rng), 2 * np.pi * rng.random(), log_uniform(rng, *_WIRE_WIDTHS))
    thickness = canvas / np.float32(255)
    if rng.random() < _ROUNDED:
        thickness = np.sqrt(cv2.distanceTransform(canvas, cv2.DIST_L2, 3))
        thickness /= thickness.max()
    return cv2.resize(thickness, (SMALL_SIDE, SMALL_SIDE), interpolation=cv2.INTER_AREA)


def _draw(canvas: np.ndarray, path: np.ndarray, turn: float, width: float | None = None) -> None:
    """Draw a path of x + iy about the canvas's middle: as a line of some `width`, or filled."""
    path = path * np.exp(1j * turn)
    points = np.round((np.column_stack([path.real, path.imag]) + SMALL_SIDE / 2) * _FINE)
    if width is None:
        cv2.fillPoly(canvas, [points.astype(np.int32)], 255)
    else:
        cv2.polylines(canvas, [points.astype(np.int32)], False, 255, round(width * _FINE))


def _polygon(rng: np.random.Generator) -> np.ndarray:
    """The corners of a speck, lump or shard, as x + iy."""
    corners = int(rng.choice(_CORNERS))
    angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
    speck = corners > 5 and rng.random() < _SPECKS
    radius = log_uniform(rng, *(_SPECK_RADII if speck else _LUMP_RADII))
    radii = radius * (1 + rng.normal(0, 1 / corners, corners).clip(-0.4, 0.4))
    return radii * (np.cos(angles) * log_uniform(rng, 1, 1.8) + 1j * np.sin(angles))


def _wire(rng: np.random.Generator) -> np.ndarray:
    """Points along a rod or a bent wire, as x + iy. One near its middle is at 0."""
    turns = rng.normal(0, rng.choice(_CURLS), _WIRE_LINKS)
    if rng.random() < _RINGS:
        turns = np.full(_WIRE_LINKS, 2 * np.pi / (_WIRE_LINKS - 1))
    turns[rng.integers(_WIRE_LINKS, size=rng.choice(_KINKS))] += rng.normal(1.6, 0.4)
    path = np.exp(1j * turns.cumsum()).cumsum() * log_uniform(rng, *_WIRE_LENGTHS) / _WIRE_LINKS
    return path - path[np.abs(path - path.mean()).argmin()]


def large_shape(
    rng: np.random.Generator, radius: float, centre: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A random disc, lump, plate or blade, as far as it lies within a scan.

    Args:
        rng: chooses the shape.
        radius: in pixels, before it is stretched.
        centre: its x, y in the scan.
        size: the scan's width and height.

    Returns:
        Its thickness from 0 to 1, float32, in a window around it; and the x, y of that window's
        top left corner.
    """
    corners = int(rng.choice(_LARGE_CORNERS))
    rough = rng.choice([0, 0.4, 1]) / np.sqrt(corners)
    angles = (np.arange(corners) + 0.5 + rough * rng.uniform(-0.8, 0.8, corners)) / corners
    path = np.exp(2j * np.pi * angles) * (1 + rough * rng.uniform(-0.5, 0.5, corners))
    stretch = np.exp(rng.uniform(*_STRETCHES[rng.integers(len(_STRETCHES))]))
    turn = rng.integers(4) / 4 if rng.random() < _SQUARE_ON else rng.random()
    path = (path.real * stretch**0.7 + 1j * path.imag / stretch**0.3) * np.exp(2j * np.pi * turn)
    points = np.column_stack([path.real, path.imag]) * radius + centre
    near = np.floor(points.min(axis=0) - 4).clip(0, size - 1).astype(int)
    far = np.ceil(points.max(axis=0) + 4).clip(near + 1, size).astype(int)
    canvas = np.zeros((far - near)[::-1], np.uint8)
    cv2.fillPoly(canvas, [fixed(points - near)], 255, cv2.LINE_AA, 4)
    thickness = canvas / np.float32(255)
    if rng.random() < _LARGE_ROUNDED and canvas.min() == 0 and canvas.max() > 127:
        inward = cv2.distanceTransform((canvas > 127).view(np.uint8), cv2.DIST_L2, 5)
        thickness *= np.sqrt(1 - (1 - inward / inward.max()) ** 2)
    return cv2.GaussianBlur(thickness, (5, 5), rng.uniform(*_LARGE_BLURS)), near
