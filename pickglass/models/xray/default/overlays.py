"""Planting contaminants in clean crops, while a classifier trains.

A scan has only one or two zip sliders, so few objects can be planted on them in the scans. Here
each clean crop that looks like an object is shown again and again, with and without a real one.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.xray.default.mining import MARGIN
from pickglass.models.xray.default.network import SIDE
from pickglass.models.xray.default.shapes import large_shape, log_uniform, small_shape
from pickglass.models.xray.pyramid import DARK

_STORED = SIDE + MARGIN
_CANVAS = 4 * _STORED  # the wide view's side, in pixels of the close one
_DENSITIES = 0.55, 3.0  # the attenuation of an object's thickest part
_VISIBLE = 0.15  # in log brightness; an object changes too little where nothing gets through


@dataclass(frozen=True)
class Overlays:
    passed: np.ndarray
    """Shape (N, 2, side, side): the share of the beam that passes, in the close and wide views."""
    edges: np.ndarray
    """Shape (N, 4): from the views' centre to the object's left, top, right and bottom."""

    @classmethod
    def draw(cls, count: int, large: bool, rng: np.random.Generator) -> Overlays:
        """`count` objects, of the sizes that the classifiers of `large` or of small ones meet."""
        passed, edges = zip(*(_overlay(large, rng) for _ in range(count)), strict=True)
        # The classifiers of large objects measure their boxes in pairs of pixels.
        return cls(np.array(passed), np.array(edges, np.float32) / (2 if large else 1))

    def lay(
        self, views: np.ndarray, edges: np.ndarray, where: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Plant in the crops at the indices `where`, in place. Returns those that now show one."""
        chosen = rng.integers(len(self.passed), size=len(where))
        before = views[where, :2]
        after = np.log((np.exp(before) - DARK).clip(0) * self.passed[chosen] + DARK)
        shows = (before - after)[:, 0, _STORED // 2, _STORED // 2] > _VISIBLE
        views[where[shows], :2], edges[where[shows]] = after[shows], self.edges[chosen[shows]]
        return where[shows]


def _overlay(large: bool, rng: np.random.Generator) -> tuple[np.ndarray, list[float]]:
    """One object, seen from a random point in its thicker part."""
    if large or rng.random() < 0.5:
        radius = log_uniform(rng, 4, 30) if large else log_uniform(rng, 2.5, 18)
        thickness = large_shape(rng, radius, np.full(2, _CANVAS), np.full(2, 2 * _CANVAS))[0]
    else:
        thickness = cv2.GaussianBlur(small_shape(rng), (0, 0), rng.uniform(0.4, 1.1))
    thickness /= thickness.max()
    # A large object's blob lies well inside it, while a small one's peak may be near its edge.
    inner = cv2.blur(thickness, (9, 9), borderType=cv2.BORDER_CONSTANT) if large else thickness
    y, x = rng.permutation(np.argwhere(inner >= 0.8 * inner.max()))[0]
    move = np.array([[1, 0, _CANVAS // 2 - x], [0, 1, _CANVAS // 2 - y]], np.float32)
    moved = cv2.warpAffine(thickness, move, (_CANVAS, _CANVAS))
    passed = np.exp(moved * np.float32(-log_uniform(rng, *_DENSITIES)))
    close = slice(_CANVAS // 2 - _STORED // 2, _CANVAS // 2 + _STORED // 2)
    left, top, width, height = cv2.boundingRect((thickness > 0.3).view(np.uint8))
    edges = [x + 0.5 - left, y + 0.5 - top, left + width - x - 0.5, top + height - y - 0.5]
    return np.stack([passed[close, close], cv2.pyrDown(cv2.pyrDown(passed))]), edges
