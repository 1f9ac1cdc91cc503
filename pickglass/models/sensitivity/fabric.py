"""Holes, lines and stains, planted in a picture of cloth."""

from types import MappingProxyType

import cv2
import numpy as np

from pickglass.models.levels import to_grey
from pickglass.models.sensitivity.trials import Rig, Shape, Trial, rim, shrunk
from pickglass.schemas import Box, Inspection, Pixels

_SHADES = {"dark": 0.25, "medium": 0.55, "faint": 0.8}
_STAINS = {"dark": 0.6, "medium": 0.8, "faint": 0.9}
_BLUR, _STAIN_BLUR = 0.6, 0.06  # pixels; and for a stain, that much more of its diameter
_EDGE = 4  # squares
_DARKEST = 0.1  # of the cloth
_SURROUND = 16  # pixels around a hole, whose mean is the cloth's shade there


class FabricRig(Rig):
    zones = MappingProxyType(
        {
            "cloth": "anywhere on the cloth",
            "darkest part": "the darkest tenth of the cloth",
            "edge": "within 16 px of the edge of what is inspected",
        }
    )
    shapes = MappingProxyType(
        {
            "hole": Shape((2, 3, 4, 5, 6, 8, 12, 16, 24, 32), _SHADES),
            "line": Shape((0.5, 1, 1.5, 2, 3, 5), _SHADES, shortest=50),
            "stain": Shape((4, 8, 12, 16, 24, 32, 48), _STAINS),
        }
    )
    spacing = 72  # a frame sets its own spreads, which closer defects would raise

    def map_zones(self, pixels: Pixels, inspection: Inspection) -> dict[str, np.ndarray]:
        assert inspection.score_map is not None
        scored = (shrunk(inspection.score_map) > 0).view(np.uint8)
        cloth = cv2.morphologyEx(scored, cv2.MORPH_CLOSE, None) > 0
        cloth = cloth if cloth.any() else ~cloth  # a perfect drawing scores 0 all over
        shade = cv2.blur(shrunk(to_grey(pixels)), (3, 3))
        darkest = cloth & (shade <= np.quantile(shade[cloth], _DARKEST))
        return {"cloth": cloth, "darkest part": darkest, "edge": rim(cloth, _EDGE)}

    def plant(self, scan: Pixels, trial: Trial, at: np.ndarray, rng: np.random.Generator) -> Box:
        blur = _BLUR + _STAIN_BLUR * trial.size * (trial.shape == "stain")
        _, cover, box = self.thickness(trial, at, rng.integers(2) * np.pi / 2, scan.shape, blur)
        within = before = np.atleast_3d(scan[box.slices]).astype(np.float32)
        if trial.shape == "hole":  # no weave shows in it
            around = [slice(max(s.start - _SURROUND, 0), s.stop + _SURROUND) for s in box.slices]
            within = np.atleast_3d(scan[tuple(around)]).mean(axis=(0, 1), dtype=np.float32)
        change = within * self.shapes[trial.shape].strengths[trial.strength] - before
        np.atleast_3d(scan)[box.slices] = np.round(before + cover[..., None] * change)
        return box
