"""A scan at every size: whole, halved, quartered, and so on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pickglass.models.xray.places import cut

DARK = 0.02
"""This share of full scale is added before a log, since little is known of the blackest pixels."""


@dataclass(frozen=True)
class Pyramid:
    images: list[np.ndarray]
    """By octave. Pixel i of one lies at 2i of the one before."""
    white: int

    @classmethod
    def of(cls, grey: np.ndarray, white: int) -> Pyramid:
        images = [np.ascontiguousarray(grey)]
        while min(images[-1].shape) > 2:
            images.append(cv2.pyrDown(images[-1]))
        return cls(images, white)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images[0].shape

    def view(self, points: np.ndarray, octave: int, side: int) -> np.ndarray:
        """Log brightness around each x, y. In logs an object adds the same on any background."""
        nearest = (points + (1 << octave) // 2) >> octave
        return cut(self.images[octave], nearest, side, log_table(self.white))


@cache
def log_table(white: int) -> np.ndarray:
    """The log brightness of each grey level."""
    return np.log(np.arange(white + 1, dtype=np.float32) / white + np.float32(DARK))
