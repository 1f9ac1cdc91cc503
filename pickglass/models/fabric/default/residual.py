"""How the cloth differs from what is expected of it, kept at half size."""

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame, Window
from pickglass.models.fabric.default.pattern import Pattern
from pickglass.models.fabric.default.pose import Pose
from pickglass.models.fabric.default.shading import STEP
from pickglass.models.fabric.default.tiles import TILE, Tile, Tiles, halved, within
from pickglass.models.kernels import kernel

_PLAIN_RIM = 3  # `Residual.rim` for plain cloth; a pattern's is a third of a motif
_FULL_HUE = 0.6  # hue counts in full from this share of the cloth's highlights,
_CLIPPED, _CLIPPING_RANGE = 260, 20  # and fades to nothing over these levels towards white


@dataclass(frozen=True)
class Residual:
    """A frame less its expected cloth and its lighting, in logs."""

    planes: dict[str, np.ndarray]
    """float32 at half the cloth's size, each weighted by its reliability.

    `grain` is the absolute difference in brightness, `tone` the signed one, and in colour `red` and
    `blue` are the differences in hue.
    """
    visible: np.ndarray | None
    """At half size, 0 where the frame is ignored and 1 elsewhere; None if nothing is."""
    rim: int
    """How many half-size lines along the edges are seen from one side only, and so less surely."""
    misfit: float
    """The usual `Match.misfit` of the worst tile; 0 without motifs."""
    best_misfit: float
    """The same at the lower quartile of the patches, which even a broad defect leaves alone."""
    contrast: float
    """The pattern's contrast, over that of the motifs; 1 without motifs."""
    seam: float
    """The worst `Match.seam`; 1 without motifs."""
    pose: Pose | None
    """How the cloth is turned and stretched; None without motifs."""
    light: np.ndarray
    """What was taken for lighting, in log brightness, at every `shading.STEP` pixels."""
    tiles: Tiles

    def unweighted(self, window: Window) -> list[np.ndarray]:
        """The `planes` within a half-size window, with a pattern's edges counting in full."""
        planes = [plane[window] for plane in self.planes.values()]
        if self.pose:
            height, width = self.tiles.frame.cloth.shape[:2]
            rows, columns = window
            difference = self.tiles.difference(
                np.s_[
                    2 * rows.start : min(2 * rows.stop, height),
                    2 * columns.start : min(2 * columns.stop, width),
                ]
            )
            planes[:2] = _grain(difference), cv2.pyrDown(difference)
        return planes if self.visible is None else [each * self.visible[window] for each in planes]


def residual(
    frame: Frame, pattern: Pattern | None, tile: int = TILE, pose: Pose | None = None
) -> Residual:
    """Subtract the expected cloth and the lighting from a frame.

    Args:
        frame: The cloth.
        pattern: None for plain cloth, whose own regular weave is subtracted.
        tile: About the most pixels to work on at once.
        pose: How the pattern lies. By default it is searched for.
    """
    tiles = Tiles(frame, pattern, tile, pose)
    names = ("grain", "tone", "red", "blue")[: 2 if frame.cloth.ndim == 2 else 4]
    planes = np.empty((len(names), *(-(-side // 2) for side in frame.cloth.shape[:2])), np.float32)
    light = np.empty([-(-side // STEP) for side in frame.cloth.shape[:2]], np.float32)
    matches = []
    for number, (core, window) in enumerate(zip(tiles.cores, tiles.windows, strict=True)):
        weighted = _weighted(tiles[number], frame, window, pattern)
        for plane, part in zip(planes, weighted, strict=True):
            plane[halved(core)] = part[halved(within(core, window))]
        rows, columns = (np.arange(-(-span.start // STEP), -(-span.stop // STEP)) for span in core)
        light[np.ix_(rows, columns)] = tiles[number].lights[0][
            np.ix_(rows * STEP - window[0].start, columns * STEP - window[1].start)
        ]
        if match := tiles[number].rendering.match:
            matches.append(match)
    misfit = max((each.usual for each in matches), default=0.0)
    return Residual(
        dict(zip(names, planes, strict=True)),
        None if frame.ignored is None else np.float32(1) - frame.ignored[::2, ::2],
        pattern.bank.span // 3 if pattern else _PLAIN_RIM,
        misfit,
        max((each.quantile(0.25) for each in matches), default=0.0),
        matches[len(matches) // 2].contrast if matches else 1.0,
        max((each.seam for each in matches), default=1.0),
        tiles[number].rendering.pose,
        light,
        tiles,
    )


def _weighted(
    tile: Tile, frame: Frame, window: Window, pattern: Pattern | None
) -> list[np.ndarray]:
    """A tile's grain, tone and hues, at half size."""
    difference, (tone, *hues) = tile.difference, tile.halves
    if hues:
        reliability = _hue_weights(frame.cloth[window], frame.highlights)
    if pattern:
        difference, weights = pattern.tolerance.discount(
            difference, tile.rendering.expected[0], tile.lights[0], frame.logs[-1]
        )
        tone = cv2.pyrDown(difference)
        if hues:
            reliability *= np.minimum(weights[::2, ::2], 1)
    grain = _grain(difference)
    if pattern and (match := tile.rendering.match):
        grain *= match.misfit_boost(pattern.bank, grain.shape)
    return [grain, tone, *(hue * reliability for hue in hues)]


def _grain(difference: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(difference, (3, 3), 0.7)
    return cv2.pyrDown(np.abs(smooth, out=smooth))


@kernel(fastmath=True)
def _hue_weights(cloth: np.ndarray, highlights: float) -> np.ndarray:
    """A weight from 0 to 1, at half size: low in the dark, and where a channel clips."""
    reliability = np.empty(((len(cloth) + 1) // 2, (cloth.shape[1] + 1) // 2), np.float32)
    scale = np.float32(1 / (_FULL_HUE * highlights))
    for y in range(reliability.shape[0]):
        line = cloth[2 * y]
        for x in range(reliability.shape[1]):
            most = np.float32(max(line[2 * x, 0], line[2 * x, 1], line[2 * x, 2]))
            reliability[y, x] = min(
                most * scale,
                (np.float32(_CLIPPED) - most) / np.float32(_CLIPPING_RANGE),
                np.float32(1),
            )
    return reliability
