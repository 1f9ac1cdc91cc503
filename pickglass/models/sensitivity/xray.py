"""Balls and needles, planted in an X-ray by attenuation."""

from functools import cached_property
from types import MappingProxyType

import cv2
import numpy as np

from pickglass.models.detector import XrayDetector
from pickglass.models.levels import full_scale, to_grey
from pickglass.models.sensitivity.trials import Rig, Shape, Trial, rim, shrunk
from pickglass.models.xray.attenuation import attenuated, noise_of
from pickglass.models.xray.exposure import belt_of
from pickglass.models.xray.filters import close_9x9
from pickglass.models.xray.scanner import visible
from pickglass.schemas import Box, Inspection, Pixels

_DENSITIES = {"dense": 0.2, "medium": 0.5, "light": 0.75}
_BLUR = 0.6  # pixels; the scanner's is taken to be this
_ON_GOODS = 0.93  # of the belt's level; a broad place that is darker shows goods
_THICKEST = 0.05  # of the goods
_TRIM = 0.75  # of the level around it; a narrow place that is darker is a trim
_BORDER = 3  # squares
_NOISE_REACH = 8  # pixels around an object, in which the noise is measured


class XrayRig(Rig):
    zones = MappingProxyType(
        {
            "goods": "anywhere on the goods",
            "thickest part": "the darkest twentieth of the goods",
            "beside trims": "on or within 8 px of a zip, a button or another dense detail",
            "belt": "the bare belt",
            "border": "within 12 px of the frame's edge",
        }
    )
    shapes = MappingProxyType(
        {
            "ball": Shape((1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 12, 16, 24), _DENSITIES),
            "needle": Shape((0.5, 0.75, 1, 1.5, 2, 3), _DENSITIES, shortest=20),
        }
    )
    spacing = 32
    detector: XrayDetector

    @cached_property
    def _unchecked(self) -> XrayDetector:
        return self.detector.unchecked()

    def inspect(self, planted: Pixels) -> Inspection:
        """Without the checks of lines and focus, which many objects at once could trip."""
        return self._unchecked.inspect(planted)

    def map_zones(self, pixels: Pixels, inspection: Inspection) -> dict[str, np.ndarray]:
        grey, ignore = to_grey(pixels), self.detector.scanner.ignore
        belt = belt_of(grey)
        shown = visible(grey, belt, ignore)
        seen = shrunk(shown != grey if ignore is None else (shown != grey) | ignore) == 0
        small = np.round(shrunk(shown)).astype(grey.dtype)
        broad = close_9x9(small)
        goods = seen & (broad < _ON_GOODS * belt)
        trims = cv2.dilate((small < _TRIM * broad).view(np.uint8), None, iterations=2) > 0
        border = rim(seen, _BORDER)
        return {
            "goods": goods,
            "thickest part": goods & (broad <= np.quantile(broad[goods | ~goods.any()], _THICKEST)),
            "beside trims": seen & trims,
            "belt": seen & (small >= _ON_GOODS * belt) & ~goods & ~trims & ~border,
            "border": border,
        }

    def plant(self, scan: Pixels, trial: Trial, at: np.ndarray, rng: np.random.Generator) -> Box:
        depth, _, box = self.thickness(trial, at, rng.uniform(0, np.pi), scan.shape, _BLUR)
        passed = self.shapes[trial.shape].strengths[trial.strength] ** depth
        around = [slice(max(s.start - _NOISE_REACH, 0), s.stop + _NOISE_REACH) for s in box.slices]
        nearby = to_grey(scan[tuple(around)])
        white = full_scale(nearby, self.detector.full_scale)
        window = attenuated(to_grey(scan[box.slices]), passed, noise_of(nearby, white), white, rng)
        scan[box.slices] = window if scan.ndim == 2 else window[..., None]
        return box
