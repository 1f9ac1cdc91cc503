"""Finding objects too large to be peaks, by the same kind of search on the reduced scan."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from pickglass.models import networks
from pickglass.models.xray.default.network import EDGES, REACH, SIDE, CropClassifier, Ensemble
from pickglass.models.xray.filters import close_9x9
from pickglass.models.xray.places import box_at, to_score
from pickglass.models.xray.pyramid import Pyramid, log_table
from pickglass.schemas import Finding

FIRST_OCTAVE = 3
"""Its closing fills objects up to 72 pixels wide. Each further octave doubles that."""

_NEIGHBOURHOOD = np.ones((5, 5), np.uint8)  # within which a blob is the deepest place
_FAINTEST = 0.16  # the least depth of a blob, in log brightness
_MOST = 256  # blobs in an octave, deepest first
_LEAST_SCORE = 0.25  # weaker blobs are not kept even as candidates

# A classifier is told a blob's octave, counted from a middling one. The steps are large, so that
# it soon learns to tell a coin from a button of half its size. The coarsest octaves count as one.
_MIDDLE_OCTAVE, _COARSEST_OCTAVE, _OCTAVE_STEP = 4, 6, 4


@dataclass(frozen=True)
class Blobs:
    """Broad places that are darker than their surroundings."""

    points: np.ndarray
    """Shape (N, 2): x, y in the scan."""
    octaves: np.ndarray
    """Shape (N,): the octave that each was found in."""

    @classmethod
    def find(cls, pyramid: Pyramid) -> Blobs:
        """The local maxima of the black top-hat of log brightness, from `FIRST_OCTAVE` on."""
        points, octaves = [np.empty((0, 2), int)], [np.empty(0, int)]
        for octave in range(FIRST_OCTAVE, len(pyramid.images) - 1):
            image, logs = pyramid.images[octave], log_table(pyramid.white)
            depth = cv2.GaussianBlur(logs.take(close_9x9(image)) - logs.take(image), (3, 3), 0)
            maxima = (depth > _FAINTEST) & (depth == cv2.dilate(depth, _NEIGHBOURHOOD))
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
        """The classifiers' input, float32 (N, 3, side, side).

        The planes are the blob's log brightness two octaves finer than its own; the same at its
        own; and a constant that says which octave that is.
        """
        views = np.empty((len(self.points), 3, side, side), np.float32)
        from_middle = np.minimum(self.octaves, _COARSEST_OCTAVE) - _MIDDLE_OCTAVE
        views[:, 2] = _OCTAVE_STEP * from_middle[:, None, None]
        for octave in np.unique(self.octaves).tolist():
            own = self.octaves == octave
            for number, shown in enumerate((octave - 2, octave)):
                views[own, number] = pyramid.view(self.points[own], shown, side)
        return views


@dataclass(frozen=True)
class LargeObjects:
    """The classifiers of blobs, and their logit that scores 1."""

    ensemble: Ensemble
    review_logit: float

    def classify(self, blobs: Blobs, views: np.ndarray, shape: tuple[int, ...]) -> list[Finding]:
        """A finding for each blob that scores a quarter of the threshold or more.

        Args:
            blobs: of one scan.
            views: their `Blobs.crops`.
            shape: the scan's, (H, W).

        Returns:
            The findings, of which many may lie on one object.
        """
        outputs = self.ensemble.outputs(views, self.review_logit)
        edges = np.maximum(outputs[:, EDGES] * REACH, 1) * blobs.scales * [-1, -1, 1, 1]
        corners = np.tile(blobs.points, 2) + edges
        scores = to_score(outputs[:, 0], self.review_logit)
        return [
            box_at(corners[n], shape, "large object", float(scores[n]))
            for n in np.flatnonzero(scores >= _LEAST_SCORE)
        ]

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its part of `Detector.state`. The classifiers are stored as "judges"."""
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
