"""The fabric method of Koulali and Eskil (arXiv 2312.00224)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np

from pickglass.models.detector import FabricDetector
from pickglass.models.fabric.lines import frozen_share, too_frozen
from pickglass.models.fabric.published.entropy import entropy_mask
from pickglass.models.fabric.published.layers import Layer
from pickglass.models.fabric.published.preprocess import equalise
from pickglass.models.fabric.regions import MOST_FINDINGS, regions
from pickglass.models.levels import to_bytes, to_grey
from pickglass.schemas import Finding, Inspection, Pixels, ScanError

_BLACK = 8  # grey levels of 255; a frame with a lower mean is an error
_SHORT = 0.9999  # the score of what reaches the anomaly threshold without passing it


@dataclass(frozen=True)
class Maps:
    """A frame's scores. Each is float32 (H, W)."""

    distance: np.ndarray
    """The distance to the nearest motif over the anomaly threshold, in the worst layer."""
    probability: np.ndarray
    """The sum of each layer's `Layer.probability`."""


@dataclass(frozen=True)
class PublishedFabricDetector(FabricDetector):
    """A model of one style. `fit.PublishedFabricRecipe` makes it."""

    method = "published"

    white: int
    """The value that means full scale."""
    stride: int
    """The downsampling from one layer to the next."""
    layers: list[Layer]
    frozen: float | None = None
    """The references' greatest `frozen_share`. A model of format 1 does not know it."""

    @property
    def full_scale(self) -> int:
        return self.white

    def normalize(self, pixels: Pixels) -> np.ndarray:
        """The scan in grey and equalised: float32 (H, W), of mean 0 and deviation 1.

        Raises:
            ScanError: If it is blank, nearly black or has frozen lines, which equalising hides.
        """
        grey = to_bytes(to_grey(pixels), self.white)
        frame = equalise(grey)
        if cv2.mean(grey)[0] < _BLACK:
            raise ScanError("too dark: it is nearly black")
        if self.frozen is not None and too_frozen(frozen_share(grey), self.frozen):
            raise ScanError("missing or frozen lines: some repeat the line before")
        return frame

    def score(self, frame: np.ndarray) -> Maps:
        size = frame.shape[::-1]
        distance, probability = np.zeros((2, *frame.shape), np.float32)
        for layer in self.layers:
            distances = layer.distances(frame)
            np.maximum(
                distance, cv2.resize(distances * (_SHORT / layer.threshold), size), out=distance
            )
            probability += cv2.resize(layer.probability(distances), size)
            if layer is not self.layers[-1]:
                frame = layer.respond(frame, self.stride)
        return Maps(distance, probability)

    def segment(self, scores: Maps) -> Inspection:
        shape, side = scores.distance.shape, self.layers[0].side
        found = []
        if scores.probability.any():  # maximum entropy would split even a clean map in two
            mask = cv2.morphologyEx(
                entropy_mask(scores.probability), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
            )
            found = [
                replace(each, score=max(each.score, 1.0))
                for each in regions(mask, scores.distance, 0.0)
            ]
        if len(found) > MOST_FINDINGS:
            found = [Finding.whole_frame(shape, "defective all over")]
        if not found:  # keep the worst patch, for a lower threshold to find
            _, worst, _, (x, y) = cv2.minMaxLoc(scores.distance)
            x, y = max(x - side // 2, 0), max(y - side // 2, 0)
            width, height = min(side, shape[1] - x), min(side, shape[0] - y)
            found = [Finding(x, y, width, height, area=width * height, score=min(worst, _SHORT))]
        return Inspection.of(
            found, (shape[0] - side + 1) * (shape[1] - side + 1), score_map=scores.distance
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {
            f"{name}.{depth}": getattr(layer, name)
            for depth, layer in enumerate(self.layers)
            for name in ("motifs", "supporters")
        }
        return {
            "white": self.white,
            "stride": self.stride,
            "frozen": self.frozen,
            "thresholds": [layer.threshold for layer in self.layers],
        }, arrays

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        layers = [
            Layer(arrays[f"motifs.{depth}"], arrays[f"supporters.{depth}"], threshold)
            for depth, threshold in enumerate(settings["thresholds"])
        ]
        return cls(settings["white"], settings["stride"], layers, settings.get("frozen"))
