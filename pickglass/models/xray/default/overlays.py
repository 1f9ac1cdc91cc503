"""Planting contaminants in clean crops, while a classifier trains.

A scan has only one or two zip sliders, so few objects can be planted on them in the scans. Here
each clean crop that looks like an object is shown again and again, with and without a real one.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from pickglass.models.fields import log_uniform
from pickglass.models.networks import tensor
from pickglass.models.xray.default.mining import STORED
from pickglass.models.xray.default.shapes import BODY, large_shape, small_shape, soften
from pickglass.models.xray.pyramid import DARK

_CANVAS = 4 * STORED  # the wide view's side, in pixels of the close one
_DENSITIES = 0.55, 3.0  # the attenuation of an object's thickest part
_VISIBLE = 0.15  # in log brightness; an object changes too little where nothing gets through
_LARGE_RADII, _SMALL_RADII = (4, 30), (2.5, 18)  # of a solid, in pixels of the close view
_INNER = 0.8  # a crop is centred where the object has at least this share of its thickness


@dataclass(frozen=True)
class Overlays:
    """A stock of made-up objects, ready to be laid over crops."""

    passed: torch.Tensor
    """Shape (N, 2, side, side): the share of the beam that passes, in the close and wide views."""
    edges: torch.Tensor
    """Shape (N, 4): from the views' centre to the object's left, top, right and bottom."""

    @classmethod
    def draw(cls, count: int, large: bool, rng: np.random.Generator) -> Overlays:
        """`count` objects, of the sizes that the classifiers of `large` or of small ones meet."""
        passed, edges = zip(*(_overlay(large, rng) for _ in range(count)), strict=True)
        # The classifiers of large objects measure their boxes in pairs of pixels.
        return cls(tensor(np.array(passed)), tensor(np.array(edges)) / (2 if large else 1))

    def lay(
        self, views: torch.Tensor, edges: torch.Tensor, where: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Plant a random object in some of a batch's crops, in place.

        Args:
            views: float32 (N, planes, side, side) of log brightness.
            edges: float32 (N, 4), as in `Examples`. Those of the changed crops are overwritten.
            where: the indices of the crops to plant in.
            rng: chooses the objects.

        Returns:
            The indices of those that were changed. One too dark to show an object is left alone.
        """
        chosen = rng.integers(len(self.passed), size=len(where))
        before = views[where, :2]
        after = ((before.exp() - DARK).relu() * self.passed[chosen] + DARK).log()
        shows = (before - after)[:, 0, STORED // 2, STORED // 2].cpu().numpy() > _VISIBLE
        views[where[shows], :2], edges[where[shows]] = (
            after[shows.tolist()],
            self.edges[chosen[shows]],
        )
        return where[shows]


def _overlay(large: bool, rng: np.random.Generator) -> tuple[np.ndarray, list[float]]:
    """One object, seen from a random point in its thicker part."""
    if large or rng.random() < 0.5:
        radius = log_uniform(rng, *(_LARGE_RADII if large else _SMALL_RADII))
        thickness = large_shape(rng, radius, np.full(2, _CANVAS), np.full(2, 2 * _CANVAS))[0]
    else:
        thickness = soften(small_shape(rng), rng)
    thickness /= thickness.max()
    # A large object's blob lies well inside it, while a small one's peak may be near its edge.
    inner = cv2.blur(thickness, (9, 9), borderType=cv2.BORDER_CONSTANT) if large else thickness
    y, x = rng.permutation(np.argwhere(inner >= _INNER * inner.max()))[0]
    move = np.array([[1, 0, _CANVAS // 2 - x], [0, 1, _CANVAS // 2 - y]], np.float32)
    moved = cv2.warpAffine(thickness, move, (_CANVAS, _CANVAS))
    passed = np.exp(moved * np.float32(-log_uniform(rng, *_DENSITIES)))
    close = slice(_CANVAS // 2 - STORED // 2, _CANVAS // 2 + STORED // 2)
    left, top, width, height = cv2.boundingRect((thickness > BODY).view(np.uint8))
    edges = [x + 0.5 - left, y + 0.5 - top, left + width - x - 0.5, top + height - y - 0.5]
    return np.stack([passed[close, close], cv2.pyrDown(cv2.pyrDown(passed))]), edges
