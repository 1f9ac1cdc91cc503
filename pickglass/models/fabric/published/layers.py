"""The paper's layers: motifs, their anomaly threshold, and the image that they hand on."""

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.fabric.published.distance import LEVELS, nearest_distances, quantise
from pickglass.models.fabric.published.preprocess import standardise
from pickglass.schemas import ScanError


@dataclass(frozen=True)
class Layer:
    """One layer's motifs. Its images are float32 (H, W), of mean 0 and deviation 1."""

    motifs: np.ndarray
    """uint8 (M, side, side); see `distance.quantise`."""
    supporters: np.ndarray
    """int (M,): how many patches were averaged into each motif."""
    threshold: float
    """The largest distance on the reference."""

    @property
    def side(self) -> int:
        return self.motifs.shape[1]

    def distances(self, image: np.ndarray) -> np.ndarray:
        """float32 (H, W), from 0 to 1: each patch's distance from its nearest motif."""
        if min(image.shape) < self.side:
            raise ScanError(
                "too small: a layer sees "
                f"{image.shape[1]}x{image.shape[0]}, less than its {self.side} px patch"
            )
        return nearest_distances(quantise(image), self.motifs)

    def respond(self, image: np.ndarray, stride: int) -> np.ndarray:
        """The next layer's input: the strongest correlation with any motif, downsampled."""
        strongest = np.full(image.shape, -np.inf, np.float32)
        for motif in self.motifs:
            weights = (motif - np.float32(128)) / np.float32(LEVELS)
            np.maximum(
                strongest,
                cv2.filter2D(image, -1, weights, borderType=cv2.BORDER_REFLECT),
                out=strongest,
            )
        return standardise(strongest[::stride, ::stride])

    def probability(self, distances: np.ndarray) -> np.ndarray:
        """Each anomalous patch's distance, spread over its pixels by a Gaussian (equation 9)."""
        anomalous = np.where(distances > self.threshold, distances, np.float32(0))
        return cv2.GaussianBlur(
            anomalous, (self.side, self.side), self.side / 6, borderType=cv2.BORDER_CONSTANT
        )
