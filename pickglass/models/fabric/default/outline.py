"""Drawing defects' outlines. The score map says where to look, but is too blurred to trace."""

import cv2
import numpy as np

from pickglass.models.fabric.default.probes import enlarge
from pickglass.models.fabric.regions import regions
from pickglass.schemas import Box, Finding
from pickglass.schemas.inspection import LOWEST_KEPT, TOP_SCORE

LEVEL = 5.0
"""An outline lies where the grain is this many interquartile ranges above its median, or higher."""

_REACH = 0.55  # a candidate takes in the scores around it down to this
_FAINT = 0.6  # the share of LEVEL to which a faint defect's outline may sink
_CREST = 0.7  # what cannot be traced is outlined at this share of its score
_SIGNED = 0.6  # the same for a signed plane, as a share of that: about 3 deviations
_HEIGHT = 0.45  # an outline lies no lower than this share of the misfit's local peak
_HALO = 0.15  # nor than this share of its highest, below which a strong defect has a halo
_ENOUGH = 0.4  # a sharp view is used if it shows this share of what a blurred one does
_GAPS, _RUN = np.ones((5, 5), np.uint8), np.ones((1, 11), np.uint8)


def outline(
    scores: np.ndarray,
    planes: dict[str, np.ndarray],
    patterned: bool,
    cloth: Box,
    level: float = LEVEL,
) -> list[Finding]:
    """The candidates within the `cloth`, from its half-size scores and residual planes."""
    if scores.max() < LOWEST_KEPT["fabric"]:
        return []
    seeds = regions((scores >= _REACH).view(np.uint8), scores, LOWEST_KEPT["fabric"])
    hues = [plane for name, plane in planes.items() if name in ("red", "blue")]
    views = [_misfit([planes["tone"], *hues], blur, _SIGNED * level) for blur in (0.6, 1.8)]
    if patterned:
        views.insert(0, _misfit([planes["grain"]], 0.6, level))
    return [_trace(seed, scores, views, cloth) for seed in seeds]


def _misfit(planes: list[np.ndarray], blur: float, level: float) -> np.ndarray:
    """Each place's distance from the expected cloth, in its furthest plane; 1 at `level`."""
    furthest = np.zeros_like(planes[0])
    for plane in planes:
        size = np.abs(cv2.GaussianBlur(plane, (0, 0), blur))
        step = 1 + int(np.sqrt(size.size) / 48)
        sample = np.sort(size[::step, ::step], axis=None)
        low, median, high = sample[np.array([1, 2, 3]) * (len(sample) // 4)].tolist()
        size -= median
        size /= level * max(high - low, 1e-3)
        np.maximum(furthest, size, out=furthest)
    return furthest


def _trace(seed: Finding, scores: np.ndarray, views: list[np.ndarray], cloth: Box) -> Finding:
    """The one finding within a region of high scores, from the sharpest view that shows it."""
    top, left = max(seed.y - 4, 0), max(seed.x - 4, 0)
    window = np.s_[top : seed.y + seed.height + 4, left : seed.x + seed.width + 4]
    region = np.zeros(scores[window].shape, np.uint8)
    region[seed.y - top :, seed.x - left :][: seed.height, : seed.width] = seed.pixels
    region = cv2.dilate(region, _GAPS)
    heights = [_height(view[window], seed) * region for view in views]
    shown = [np.count_nonzero(height >= 1) for height in heights]
    height = next(
        height
        for height, count in zip(heights, shown, strict=True)
        if count >= _ENOUGH * max(shown)
    )
    crest = scores[window] * region / (_CREST * seed.score)
    if np.count_nonzero(height >= 1) < 0.5 * np.count_nonzero(crest >= 1):  # too faint to trace
        height = np.maximum(height, crest)
    size = (
        min(2 * len(height), cloth.height - 2 * top),
        min(2 * height.shape[1], cloth.width - 2 * left),
    )
    mask = enlarge(height, 2, size) >= 1
    x, y, columns, rows = cv2.boundingRect(mask.view(np.uint8))
    mask = mask[y : y + rows, x : x + columns]
    place = cloth.x + 2 * left + x, cloth.y + 2 * top + y, columns, rows
    return Finding(
        *place, area=int(np.count_nonzero(mask)), score=min(seed.score, TOP_SCORE), mask=mask
    )


def _height(misfit: np.ndarray, seed: Box) -> np.ndarray:
    """The misfit with its gaps closed, scaled so that the outline lies at 1."""
    height = cv2.morphologyEx(misfit, cv2.MORPH_CLOSE, _GAPS)
    if max(seed.width, seed.height) > 2.5 * min(seed.width, seed.height):
        # A fault along the warp or weft vanishes where it crosses the pattern's own colour.
        height = cv2.morphologyEx(
            height, cv2.MORPH_CLOSE, _RUN if seed.width > seed.height else _RUN.T
        )
    peak = float(height.max())
    floor = max(_HALO * peak, min(_HEIGHT * peak, 1), _FAINT)
    return height / np.maximum(_HEIGHT * cv2.dilate(height, _GAPS), floor)
