"""A frame set against its expected cloth, a tile at a time, so that memory stays bounded."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame, Window
from pickglass.models.fabric.default.lighting import lighting
from pickglass.models.fabric.default.pattern import Pattern, Rendering
from pickglass.models.fabric.default.pose import Pose
from pickglass.models.fabric.default.weave import regular_weave

TILE = 1_100_000
"""About the most pixels in a tile. Each has its own lighting, pose, contrast and focus."""
_KEPT = 12  # a frame of up to this many tiles keeps them; a larger one works them out again
_LIGHT_REACH = 48  # pixels; defects over about twice this wide are seen by their edges
_HALO = 32  # pixels by which a tile reaches into its neighbours, or a motif if that is more


@dataclass(frozen=True)
class Tile:
    """One window of a frame, less its expected cloth. All planes are float32, in logs."""

    rendering: Rendering
    difference: np.ndarray
    """The tone, less the expected cloth and the lighting."""
    halves: list[np.ndarray]
    """The same for each plane, at half size."""
    lights: list[np.ndarray]
    """What lighting adds to each plane: to the tone at full size, and to the hues at half."""


class Tiles:
    """Overlapping windows that cover the cloth. Each is worked out when it is asked for."""

    def __init__(
        self, frame: Frame, pattern: Pattern | None, pixels: int = TILE, pose: Pose | None = None
    ) -> None:
        """Divide a frame into tiles.

        Args:
            frame: The cloth.
            pattern: None for plain cloth.
            pixels: About the most pixels in a tile.
            pose: How the pattern lies. By default it is searched for in each tile.
        """
        self.frame, self._pattern, self._pose = frame, pattern, pose
        halo = max(_HALO, pattern.bank.span // 2 * 2 if pattern else 0)
        height, width = frame.cloth.shape[:2]
        side = max(pixels**0.5, 4 * halo)
        tall = max(side, pixels / width)
        wide = max(side, pixels / min(height, tall))
        self.cores = [(y, x) for y in _split(height, tall) for x in _split(width, wide)]
        """The core of each tile. The cores cover the cloth, and do not overlap."""
        self.windows = [
            (_widened(rows, halo, height), _widened(columns, halo, width))
            for rows, columns in self.cores
        ]
        self._kept: dict[int, Tile] = {}

    def number_at(self, x: float, y: float) -> int:
        """The number of the tile whose core holds this point of the cloth."""
        return next(n for n, (ys, xs) in enumerate(self.cores) if y <= ys.stop and x <= xs.stop)

    def __getitem__(self, number: int) -> Tile:
        kept = number in self._kept
        tile = self._kept.pop(number) if kept else self._tile(self.windows[number])
        self._kept[number] = tile
        if len(self._kept) > (_KEPT if len(self.windows) <= _KEPT else 2):
            del self._kept[next(iter(self._kept))]
        return tile

    def _tile(self, window: Window) -> Tile:
        if self._pattern:
            rendering = self._pattern.render(self.frame, window, self._pose)
        else:
            seen = self.frame.planes(window)
            rendering = Rendering(seen, [regular_weave(seen[0])])
        for plane, expected in zip(rendering.seen, rendering.expected, strict=False):
            plane -= expected
        halves = [cv2.pyrDown(plane) for plane in rendering.seen]
        lights = [lighting(half, _LIGHT_REACH // 2) for half in halves]
        for half, light in zip(halves, lights, strict=True):
            half -= light
        difference = rendering.seen[0]
        lights[0] = cv2.resize(lights[0], difference.shape[::-1])
        difference -= lights[0]
        return Tile(rendering, difference, halves, lights)

    def difference(self, window: Window) -> np.ndarray:
        """`Tile.difference` within any window of the cloth."""
        whole = np.empty([span.stop - span.start for span in window], np.float32)
        for tile, source, target in self._parts(window):
            whole[target] = tile.difference[source]
        return whole

    def expected(self, window: Window) -> list[np.ndarray]:
        """The planes of the expected cloth within any window, under the frame's lighting."""
        planes = [
            np.empty([span.stop - span.start for span in window], np.float32)
            for _ in range(1 if self.frame.cloth.ndim == 2 else 3)
        ]
        for tile, source, target in self._parts(window):
            planes[0][target] = tile.lights[0][source]
            for plane, light in zip(planes[1:], tile.lights[1:], strict=True):
                plane[target] = cv2.resize(light[halved(source)], plane[target].shape[::-1])
            for plane, expected in zip(planes, tile.rendering.expected, strict=False):
                plane[target] += expected[source]
        return planes

    def _parts(self, window: Window) -> Iterator[tuple[Tile, Window, Window]]:
        """Each tile whose core meets `window`; and the overlap, in the tile and in `window`."""
        for number, core in enumerate(self.cores):
            rows, columns = (
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(core, window, strict=True)
            )
            if rows.start < rows.stop and columns.start < columns.stop:
                part = rows, columns
                yield self[number], within(part, self.windows[number]), within(part, window)


def within(part: Window, whole: Window) -> Window:
    """`part`, counted from the corner of `whole`."""
    (rows, columns), top, left = part, whole[0].start, whole[1].start
    return np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]


def halved(window: Window) -> Window:
    """The same window at half size, rounded outwards."""
    rows, columns = (slice(span.start // 2, -(-span.stop // 2)) for span in window)
    return rows, columns


def _split(length: int, longest: float) -> list[slice]:
    """Equal parts, each of which starts at an even number."""
    step = 2 * math.ceil(length / math.ceil(length / longest) / 2)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _widened(span: slice, halo: int, length: int) -> slice:
    return slice(max(span.start - halo, 0), min(span.stop + halo, length))
