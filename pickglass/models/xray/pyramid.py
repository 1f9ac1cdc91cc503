"""A scan at every size: whole, halved, quartered, and so on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pickglass.models.xray.places import cut, cut_into

DARK = 0.02
"""This share of full scale is added before a log, since little is known of the blackest pixels."""


@dataclass(frozen=True)
class Pyramid:
    """A Gaussian pyramid."""

    images: list[np.ndarray]
    """By octave, in the scan's dtype. Pixel i of one lies at 2i of the one before."""
    white: int
    """The scan's full scale, in grey levels."""

    @classmethod
    def of(cls, grey: np.ndarray, white: int) -> Pyramid:
        """Halve a uint8 or uint16 (H, W) scan until its shorter side is 2 pixels at most."""
        images = [np.ascontiguousarray(grey)]
        while min(images[-1].shape) > 2:
            images.append(cv2.pyrDown(images[-1]))
        return cls(images, white)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images[0].shape

    def view(self, points: np.ndarray, octave: int, side: int) -> np.ndarray:
        """Crops of log brightness, in which an object adds the same on any background.

        Args:
            points: int (N, 2), the x, y of each crop's centre in the whole scan.
            octave: the image that they are cut from.
            side: of a crop, in pixels of that image.

        Returns:
            float32 (N, side, side).
        """
        return cut(self.images[octave], _nearest(points, octave), side, log_table(self.white))

    def flat_views(self, points: np.ndarray, sides: Sequence[int]) -> np.ndarray:
        """float32 (N, features): each point's `view` at octave 0, 1 and so on, end to end."""
        views = np.empty((len(points), sum(side**2 for side in sides)), np.float32)
        start, table = 0, log_table(self.white)
        for octave, side in enumerate(sides):
            cut_into(views, start, self.images[octave], _nearest(points, octave), side, table)
            start += side**2
        return views


def _nearest(points: np.ndarray, octave: int) -> np.ndarray:
    """The pixel of an octave that is nearest to each x, y of the scan."""
    return (points + (1 << octave) // 2) >> octave


@cache
def log_table(white: int) -> np.ndarray:
    """float32 (white + 1,): the log brightness of each grey level."""
    return np.log(np.arange(white + 1, dtype=np.float32) / white + np.float32(DARK))
