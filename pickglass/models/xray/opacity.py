"""Areas that cannot be seen into: too opaque, by a threshold for each size of object; or blank.

A zip's slider may be very dark, but nothing so dark in the line's goods is as large as a coin.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.xray.lines import BLACK
from pickglass.models.xray.places import box_at
from pickglass.models.xray.pyramid import DARK, Pyramid
from pickglass.schemas import Finding

FIRST_OCTAVE = 2
"""Where three pixels make about 16 of the scan."""

_SQUARE = np.ones((3, 3), np.uint8)
_FACTOR, _MORE = 1.25, 0.15  # from the training scans' greatest attenuation to the limit
_FEW = 3.0  # with N training scans, the factor is greater by this over N


def _solid(image: np.ndarray) -> np.ndarray:
    """The lightest of each three by three pixels. It is dark only within something that large."""
    white = int(np.iinfo(image.dtype).max)
    return cv2.dilate(image, _SQUARE, borderType=cv2.BORDER_CONSTANT, borderValue=white)


def _attenuation(level: float, belt: float) -> float:
    return float(-np.log(min(level / belt, 1) + DARK))


def densest(pyramid: Pyramid, belt: float) -> list[float]:
    """From `FIRST_OCTAVE` on, the greatest attenuation of anything of each octave's size."""
    return [_attenuation(_solid(image).min(), belt) for image in pyramid.images[FIRST_OCTAVE:]]


def blank_places(pyramid: Pyramid, belt: float) -> np.ndarray:
    """bool, at every eighth pixel: where 32 pixels square have one level, and it is a grey.

    A dead tile of the detector looks so, and so does a sheet of something on a clipped belt.
    """
    sample = np.ascontiguousarray(pyramid.images[0][::8, ::8])
    flat = cv2.morphologyEx(sample, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0
    levels = sample[flat] / belt
    flat[flat] = (levels > 2 * BLACK) & (np.abs(levels - 1) > 0.08)
    return flat


@dataclass(frozen=True)
class Opacity:
    limits: list[float]
    """The attenuation that is a finding, as `densest` lists them. The last holds for any more."""
    blanks: float | None = None
    """How many `blank_places` a scan may have, if that is known."""

    @classmethod
    def learn(cls, scans: Sequence[list[float]], blanks: Sequence[int]) -> Opacity:
        """From `densest` and `blank_places` of each training scan, without its labelled objects."""
        octaves = max(map(len, scans))
        table = np.array([scan + [0.0] * (octaves - len(scan)) for scan in scans])
        # One scan in 200 may hold something that nobody labelled.
        highest = np.quantile(table, 0.995, axis=0, method="lower")
        highest = highest[: max(np.count_nonzero(highest > 0), 1)]
        limits = highest * (_FACTOR + _FEW / len(scans)) + _MORE
        return cls(limits.tolist(), max(2.0 * np.quantile(blanks, 0.99, method="lower"), 6.0))

    @classmethod
    def guess(cls, levels: Sequence[float]) -> Opacity:
        """For a model that knows only its usual scan's percentiles, and nothing of its trims."""
        limit = 1.3 * _attenuation(levels[0], levels[-2]) + 0.5
        return cls([99.0, max(limit, 3.2), max(limit, 2.0), limit])

    def findings(self, pyramid: Pyramid, belt: float) -> list[Finding]:
        return self._opaque(pyramid, belt) + self._blank(pyramid, belt)

    def _blank(self, pyramid: Pyramid, belt: float) -> list[Finding]:
        if self.blanks is None or (flat := blank_places(pyramid, belt)).sum() <= self.blanks:
            return []
        stats = cv2.connectedComponentsWithStats(flat.view(np.uint8))[2][1:]
        corners = np.hstack([stats[:, :2] - 2, stats[:, :2] + stats[:, 2:4] + 2]) * 8
        return [box_at(each, pyramid.shape, "blank area", 1.0) for each in corners]

    def _opaque(self, pyramid: Pyramid, belt: float) -> list[Finding]:
        found = []
        for number, image in enumerate(pyramid.images[FIRST_OCTAVE:]):
            limit, solid = self.limits[min(number, len(self.limits) - 1)], _solid(image)
            if _attenuation(solid.min(), belt) < limit:
                continue
            dark = (solid <= belt * (np.exp(-limit) - DARK) + 1e-6).view(np.uint8)
            _, parts, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(dark, _SQUARE))
            for part, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1):
                window = np.s_[y : y + height, x : x + width]
                darkest = solid[window][parts[window] == part].min()
                corners = np.array([x, y, x + width, y + height]) - 0.5
                score = max((_attenuation(darkest, belt) / limit) ** 4, 1.0)
                scale = 1 << (FIRST_OCTAVE + number)
                found.append(box_at(corners * scale, pyramid.shape, "opaque area", score))
        return found
