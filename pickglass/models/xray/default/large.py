"""Objects too large for the peaks to find: a like search, on the scan made smaller."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from pickglass.models.xray import networks
from pickglass.models.xray.default.network import REACH, SIDE, CropClassifier, Ensemble
from pickglass.models.xray.filters import close_9x9
from pickglass.models.xray.places import box_at, to_score
from pickglass.models.xray.pyramid import Pyramid, log_table
from pickglass.schemas import Finding

FIRST_OCTAVE = 3
"""Its closing fills objects up to 72 pixels wide. Each further octave doubles that."""

_RIVALS = np.ones((5, 5), np.uint8)
_FAINTEST = 0.16  # in log brightness
_MOST = 256  # blobs in an octave, deepest first


@dataclass(frozen=True)
class Blobs:
    """Broad places that are darker than their surroundings."""

    points: np.ndarray
    """Shape (N, 2): x, y in the scan."""
    octaves: np.ndarray

    @classmethod
    def find(cls, pyramid: Pyramid) -> Blobs:
        points, octaves = [np.empty((0, 2), int)], [np.empty(0, int)]
        for octave in range(FIRST_OCTAVE, len(pyramid.images) - 1):
            image, logs = pyramid.images[octave], log_table(pyramid.white)
            depth = cv2.GaussianBlur(logs.take(close_9x9(image)) - logs.take(image), (3, 3), 0)
            maxima = (depth > _FAINTEST) & (depth == cv2.dilate(depth, _RIVALS))
            y, x = np.divmod(np.flatnonzero(maxima), depth.shape[1])
            deepest = np.argsort(-depth[y, x], kind="stable")[:_MOST]
            points.append(np.column_stack([x, y])[deepest] << octave)
            octaves.append(np.full(len(deepest), octave))
        return cls(np.concatenate(points), np.concatenate(octaves))

    @property
    def scales(self) -> np.ndarray:
        """Shape (N, 1): the unit of each blob's box, in pixels of the scan."""
        return 1 << (self.octaves[:, None] - 1)

    def crops(self, pyramid: Pyramid, side: int = SIDE) -> np.ndarray:
        """Shape (N, 3, side, side): each blob close up, its surroundings, and its scale."""
        views = np.empty((len(self.points), 3, side, side), np.float32)
        # Spread widely, so that a coin is soon told from a button of half its size.
        views[:, 2] = 4 * (np.minimum(self.octaves, 6) - 4)[:, None, None]
        for octave in np.unique(self.octaves).tolist():
            own = self.octaves == octave
            for number, shown in enumerate((octave - 2, octave)):
                views[own, number] = pyramid.view(self.points[own], shown, side)
        return views


@dataclass(frozen=True)
class LargeObjects:
    ensemble: Ensemble
    review_logit: float

    def classify(self, blobs: Blobs, views: np.ndarray, shape: tuple[int, ...]) -> list[Finding]:
        """A finding for each blob that scores a quarter of the threshold. Many will overlap."""
        outputs = self.ensemble.outputs(views, self.review_logit)
        edges = np.maximum(outputs[:, 1:5] * REACH, 1) * blobs.scales * [-1, -1, 1, 1]
        corners = np.tile(blobs.points, 2) + edges
        scores = to_score(outputs[:, 0], self.review_logit)
        return [
            box_at(corners[n], shape, "large object", float(scores[n]))
            for n in np.flatnonzero(scores >= 0.25)
        ]

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = {"judges": len(self.ensemble), "logit": self.review_logit}
        return {"large": settings}, networks.weights(self.ensemble, "large.judges.")

    @classmethod
    def from_state(
        cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]
    ) -> LargeObjects | None:
        """None for a model of format 1."""
        if not (large := settings.get("large")):
            return None
        untrained = Ensemble([CropClassifier(large=True) for _ in range(large["judges"])])
        return cls(networks.restore(untrained, arrays, "large.judges."), large["logit"])
