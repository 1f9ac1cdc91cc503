"""The network's opinion of each place in a frame, on the scale of the filters' scores."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.thorough.backbone import PATCH, Backbone

TOLERATED = 0.6
"""The most that the network scores in a reference. Even with the filters' score, that passes."""

_BLUR = 0.7  # patches; a defect seldom lies within one
_LEAST_DISTANCE = 1e-3  # for blank cloth, whose patches are all the same


def resized(frame: Frame, zoom: float) -> np.ndarray:
    """The cloth as the network sees it: float32 (H, W, 1 or 3), in whole patches."""
    size = [PATCH * max(round(side * zoom / PATCH), 2) for side in frame.cloth.shape[1::-1]]
    how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return np.atleast_3d(cv2.resize(frame.cloth, size, interpolation=how)).astype(np.float32)


def near(mask: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """bool, of the `grid`'s shape: the patches that see a mask, as each sees its neighbours too."""
    covered = cv2.resize(mask.astype(np.float32), grid[::-1], interpolation=cv2.INTER_AREA)
    return cv2.dilate(covered, None) > 0


class Measures(NamedTuple):
    """What a `Discriminant` makes of one frame."""

    maps: np.ndarray
    """float32 (2, rows, columns), two measures, each less its median: deviations along the
    direction of defects, and the log of the squared Mahalanobis distance."""
    distance: float
    """The median of that log, which is high all over in another cloth."""


@dataclass(frozen=True)
class Discriminant:
    """A Gaussian model of clean patches, and the direction in which defects leave it."""

    whitening: np.ndarray
    """Shape (features, features). After it, clean patches vary by about 1 in every direction."""
    direction: np.ndarray
    """Shape (features,), of length 1, among whitened features: Fisher's linear discriminant."""

    def measure(self, features: np.ndarray) -> Measures:
        """Measure the patches of one frame, as `Backbone.describe` gave them."""
        white = (features.reshape(-1, len(self.whitening)) @ self.whitening).reshape(features.shape)
        distances = np.square(white).mean(axis=2) + np.float32(_LEAST_DISTANCE)
        maps = [
            cv2.GaussianBlur(m, (0, 0), _BLUR) for m in (white @ self.direction, np.log(distances))
        ]
        medians = np.median(maps, axis=(1, 2), keepdims=True)
        return Measures(maps - medians, medians[1].item())


@dataclass(frozen=True)
class Opinion:
    """All that the thorough method knows beyond the default."""

    backbone: Backbone
    zoom: float
    """The size of the network's image, over that of the scan."""
    discriminant: Discriminant
    limits: np.ndarray
    """Shape (2,): the value of each of `Measures.maps` that scores 1."""
    most_distant: float | None
    """A frame with a greater `Measures.distance` is of another style. None but for a print."""
    marks: np.ndarray = field(default_factory=lambda: np.empty((0, 5), np.float32))
    """Shape (N, 5): a reference's height and width, and the x, y and score of a patch in it that
    scores over `TOLERATED`. As much is tolerated at that place, in scans of that size."""

    def measure(self, frame: Frame) -> Measures:
        return self.discriminant.measure(self.backbone.describe(resized(frame, self.zoom)))

    def scores(self, frame: Frame, measures: Measures) -> np.ndarray:
        """float32 (rows, columns), from 0: each patch's score, given the frame's `measures`."""
        scores = (measures.maps / self.limits[:, None, None]).max(axis=0).clip(0).astype(np.float32)
        _, _, x, y, heights = self.marks[(self.marks[:, :2] == frame.shape).all(axis=1)].T
        box, tolerated = frame.box, np.full_like(scores, TOLERATED)
        rows = ((y - box.y) * len(scores) // box.height).astype(int)
        columns = ((x - box.x) * scores.shape[1] // box.width).astype(int)
        inside = (rows >= 0) & (rows < len(scores)) & (columns >= 0) & (columns < scores.shape[1])
        np.maximum.at(tolerated, (rows[inside], columns[inside]), heights[inside])
        if frame.ignored is not None:
            scores[near(frame.ignored, scores.shape)] = 0
        return scores * TOLERATED / tolerated

    def marks_in(self, frame: Frame, measures: Measures) -> np.ndarray:
        """The rows of `marks` for one reference."""
        scores, box = self.scores(frame, measures), frame.box
        rows, columns = np.nonzero(scores > TOLERATED)
        x = box.x + (columns + 0.5) * box.width / scores.shape[1]
        y = box.y + (rows + 0.5) * box.height / len(scores)
        marks = np.broadcast_arrays(*frame.shape, x, y, scores[rows, columns])
        return np.array(marks, np.float32).T

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = vars(self.discriminant) | {"network_marks": self.marks} | self.backbone.arrays()
        return {
            "zoom": self.zoom,
            "limits": self.limits.tolist(),
            "most_distant": self.most_distant,
        }, arrays

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Opinion:
        return cls(
            Backbone.of(arrays),
            settings["zoom"],
            Discriminant(arrays["whitening"], arrays["direction"]),
            np.array(settings["limits"]),
            settings["most_distant"],
            arrays["network_marks"],
        )
