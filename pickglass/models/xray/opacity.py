"""Areas that cannot be seen into: too opaque, by a threshold for each size of object; or blank.

A zip's slider may be very dark, but nothing so dark in the line's goods is as large as a coin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.xray.lines import BLACK
from pickglass.models.xray.places import box_at
from pickglass.models.xray.pyramid import DARK, Pyramid
from pickglass.schemas import Finding
from pickglass.schemas.inspection import TOP_SCORE

FIRST_OCTAVE = 2
"""The finest that is checked. Three of its pixels, with their blur, span about 16 of the scan."""

_SQUARE = np.ones((3, 3), np.uint8)
_FACTOR, _MORE = 1.25, 0.15  # from the training scans' greatest attenuation to the limit
_FEW = 3.0  # with N training scans, the factor is greater by this over N
_HIGHEST = 0.995  # the quantile taken as the greatest: a few scans may hold unlabelled objects
# A share of thick goods' attenuation is room enough to hide a sheet that stops half the beam. So
# sizes beyond any trim's get at most half of what such a sheet adds.
_MOST_ROOM = float(np.log(2)) / 2
_TRIM_SIZES = 2  # octaves from the first: 16 and 32 pixels
_SCORE_POWER = 4  # the score is the attenuation over its limit, to this power

_BLANK_STEP, _BLANK_SIDE = 4, 5  # pixels between samples; samples a side that must be equal
_NOT_BELT = 0.04  # the share by which a blank area's level must differ from the belt's
_BLANKS_FACTOR, _FEWEST_BLANKS = 2.0, 6.0  # from the most in training to the limit; its floor

# A model of format 1 has only its darkest percentile, which small trims do not show in. So it
# gets a wider margin, and higher limits for the three smallest sizes.
_GUESS_FACTOR, _GUESS_MORE = 1.3, 0.5
_GUESS_FLOORS = 99.0, 3.2, 2.0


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
    """Where a square of 16 pixels is all of one grey that is neither black nor the belt's.

    A dead tile of the detector looks so, and so does a sheet of something on a clipped belt.

    Returns:
        bool (H / 4, W / 4), rounded up.
    """
    sample = np.ascontiguousarray(pyramid.images[0][::_BLANK_STEP, ::_BLANK_STEP])
    square = np.ones((_BLANK_SIDE, _BLANK_SIDE), np.uint8)
    flat = cv2.morphologyEx(sample, cv2.MORPH_GRADIENT, square) == 0
    levels = sample[flat] / belt
    flat[flat] = (levels > 2 * BLACK) & (np.abs(levels - 1) > _NOT_BELT)
    return flat


@dataclass(frozen=True)
class Opacity:
    """How dense an area of each size may be, and how much of a scan may be blank."""

    limits: list[float]
    """By octave from `FIRST_OCTAVE`, the attenuation that is a finding. The last one carries on."""
    blanks: float | None = None
    """How many `blank_places` a scan may have, if that is known."""

    @classmethod
    def learn(cls, scans: Sequence[list[float]], blanks: Sequence[int]) -> Opacity:
        """Set the limits from the training scans, with their labelled objects taken out.

        Args:
            scans: the result of `densest` for each.
            blanks: how many `blank_places` each has.
        """
        octaves = max(map(len, scans))
        table = np.array([scan + [0.0] * (octaves - len(scan)) for scan in scans])
        highest = np.quantile(table, _HIGHEST, axis=0, method="lower")
        highest = highest[: max(np.count_nonzero(highest > 0), 1)]
        room = highest * (_FACTOR - 1) + _MORE
        room[_TRIM_SIZES:] = np.minimum(room[_TRIM_SIZES:], _MOST_ROOM)
        limits = highest * (1 + _FEW / len(scans)) + room
        most_blanks = np.quantile(blanks, 0.99, method="lower")
        return cls(limits.tolist(), max(_BLANKS_FACTOR * most_blanks, _FEWEST_BLANKS))

    @classmethod
    def guess(cls, levels: Sequence[float]) -> Opacity:
        """Limits for a model of format 1, which knows only its `Exposure.levels`."""
        limit = _GUESS_FACTOR * _attenuation(levels[0], levels[-2]) + _GUESS_MORE
        return cls([*(max(limit, floor) for floor in _GUESS_FLOORS), limit])

    def findings(self, pyramid: Pyramid, belt: float) -> list[Finding]:
        """The opaque and the blank areas of a scan whose bare belt is at the grey level `belt`."""
        return self._opaque(pyramid, belt) + self._blank(pyramid, belt)

    def _blank(self, pyramid: Pyramid, belt: float) -> list[Finding]:
        if self.blanks is None or (flat := blank_places(pyramid, belt)).sum() <= self.blanks:
            return []
        stats = cv2.connectedComponentsWithStats(flat.view(np.uint8))[2][1:]
        near, far, half = stats[:, :2], stats[:, :2] + stats[:, 2:4], _BLANK_SIDE // 2
        score = min(float(flat.sum() / self.blanks), TOP_SCORE)
        corners = np.hstack([near - half, far + half]) * _BLANK_STEP
        return [box_at(each, pyramid.shape, "blank area", score) for each in corners]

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
                score = max((_attenuation(darkest, belt) / limit) ** _SCORE_POWER, 1.0)
                scale = 1 << (FIRST_OCTAVE + number)
                found.append(box_at(corners * scale, pyramid.shape, "opaque area", score))
        return found
