"""How the cloth differs from what is expected of it, worked out in tiles and kept at half size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import cv2
import numpy as np

from pickglass.models.fabric.default.bank import Bank, Match
from pickglass.models.fabric.default.frame import Frame, Window
from pickglass.models.fabric.default.lighting import lighting
from pickglass.models.fabric.default.weave import regular_weave

TILE = (512, 4096)
_HALO = 16
_KEPT_PLANES = 6  # of tiles, which take 17 MB each
_LIGHT_REACH = 48  # pixels; defects over about twice this wide are seen by their edges


@dataclass(frozen=True)
class Residual:
    planes: dict[str, np.ndarray]
    """At half size: `grain`, the size of the difference before any averaging; `tone`, the signed
    difference; and in colour, `red` and `blue`."""
    light: list[np.ndarray]
    """At a quarter size, for each plane: what lighting adds to the expected cloth."""
    rim: int
    """How many half-size lines along the edges are seen from one side only, and so less surely."""
    misfit: float
    """The usual `Match.misfit`; 0 without motifs."""


def residual(
    frame: Frame, bank: Bank | None, match: Match | None, tile: tuple[int, int] = TILE
) -> Residual:
    """The frame less its lighting, and less the motifs that it matched or, with none, its weave."""
    height, width = frame.cloth.shape[:2]
    count = 1 if frame.cloth.ndim == 2 else 3
    tiles = list(_tiles(height, width, tile))

    def differences(window: Window) -> tuple[list[np.ndarray], np.ndarray]:
        seen = frame.planes(window)
        expected = (
            bank.render(match, window, count) if bank and match else [regular_weave(frame, window)]
        )
        for plane, model in zip(seen, expected, strict=False):
            plane -= model
        return seen, expected[0]

    # Lighting is fitted to the whole frame, so there are two passes. Some tiles serve both.
    kept = [differences(window) for window, _, _ in tiles[: _KEPT_PLANES // count]]
    halves = np.empty((1 + count, -(-height // 2), -(-width // 2)), np.float32)
    for (window, inner, target), known in zip_longest(tiles, kept):
        for half, plane in zip(halves[1:], (known or differences(window))[0], strict=True):
            half[target] = cv2.pyrDown(plane)[inner]
    lights = [lighting(half, _LIGHT_REACH // 2) for half in halves[1:]]
    for half, light in zip(halves[1:], lights, strict=True):
        half -= light
    for (window, inner, target), known in zip_longest(tiles, kept):
        (tone, *_), expected = known or differences(window)
        around = tuple(slice(span.start // 2, -(-span.stop // 2)) for span in window)
        light = cv2.resize(lights[0][around], None, fx=2, fy=2)[: len(tone), : tone.shape[1]]
        tone -= light
        if bank:
            weights = bank.tolerance.discount(
                tone, np.ascontiguousarray(expected), np.ascontiguousarray(light)
            )
            halves[1][target] = cv2.pyrDown(tone)[inner]
            if count > 1:
                halves[2:, *target] *= np.ascontiguousarray(weights[::2, ::2][inner])
        halves[0][target] = cv2.pyrDown(np.abs(cv2.GaussianBlur(tone, (3, 3), 0.7)))[inner]
    planes = dict(zip(("grain", "tone", "red", "blue"), halves, strict=False))
    return Residual(
        planes,
        [light[::2, ::2].copy() for light in lights],
        bank.span // 3 if bank else 3,
        match.usual if match else 0.0,
    )


def _tiles(
    height: int, width: int, tile: tuple[int, int]
) -> Iterator[tuple[Window, Window, Window]]:
    """Each tile with its halo; then, at half size, the tile within that and within the frame."""

    def spans(length: int, step: int) -> Iterator[tuple[slice, slice, slice]]:
        for start in range(0, length, step):
            first, end = max(start - _HALO, 0), min(start + step, length)
            inner = slice((start - first) // 2, -(-(end - first) // 2))
            yield slice(first, min(end + _HALO, length)), inner, slice(start // 2, -(-end // 2))

    for rows in spans(height, tile[0]):
        for columns in spans(width, tile[1]):
            yield (rows[0], columns[0]), (rows[1], columns[1]), (rows[2], columns[2])
