"""The default's parts on a print, whose frames each show another part of the design.

What the default takes for background, a defect or a fault of the lamps may there be the design.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pickglass.models.fabric.default import DefaultFabricDetector
from pickglass.models.fabric.default.camera import Camera
from pickglass.models.fabric.default.frame import STRIP
from pickglass.models.fabric.default.marks import Marks
from pickglass.models.fabric.default.residual import residual
from pickglass.models.fabric.default.scoring import Responses
from pickglass.models.fabric.default.signature import KnownWeaves
from pickglass.models.fabric.default.style import Appearance, Style
from pickglass.schemas import Pixels

_STEADY = 0.04  # the share by which true cloth's breadth may differ between frames
_HEADROOM, _UNSEEN = 1.8, 1.0  # above the design's response; and more, over the number of frames
_CLEAN_SHARE = 0.8  # of production
# The design moves these measures of a frame as much as a fault would, so they may go this much
# further, in logs, either way.
_WIDER = {
    "shadow": 9.0,
    "burnt": 9.0,
    "tone_step": 9.0,
    "texture_step": 9.0,
    "uneven": 9.0,
    "hue": 9.0,
    "least_direction": 9.0,
    "darkest": 9.0,
    "brightness": 0.3,
    "pitch": 0.3,
    "peaks": 0.7,
    "smoothest": 0.5,
    "smoothest_down": 0.5,
    "least_structure": 0.7,
}
_BUSIER = 2  # a frame with more of the design, or less, may differ in texture this much further


def print_camera(camera: Camera, scans: Sequence[Pixels]) -> Camera:
    """The camera, with background looked for only along the axes where the scans agree on it."""
    sizes = np.array([camera.frame(scan).cloth.shape[1::-1] for scan in scans])
    low, high = np.quantile(sizes, [0.1, 0.9], axis=0)
    steady = (high - low <= _STEADY * high) & (len(scans) > 2)
    height, width = scans[0].shape[:2]
    along_strip = np.array([width >= STRIP * height, height >= STRIP * width])
    return replace(camera, margins=(camera.margins & (steady | along_strip)).tolist())


def allowing_for_design(
    model: DefaultFabricDetector, scans: Sequence[Pixels], is_reference: Sequence[bool]
) -> DefaultFabricDetector:
    """The model, with each filter's limits above what the design does to it in these scans."""
    unmarked, highest = replace(model, marks=Marks()), []
    for frame in map(model.normalize, scans):
        deviations = unmarked.deviations(frame, Responses.of(residual(frame, None)))
        highest.append([(-each.min(), each.max()) for each in deviations])
    references = [each for each, trusted in zip(highest, is_reference, strict=False) if trusted]
    design = np.max([np.quantile(highest, _CLEAN_SHARE, axis=0), *references], axis=0)
    ranges = {
        name: [least - _WIDER.get(name, 0), most + _WIDER.get(name, 0)]
        for name, (least, most) in model.condition.ranges.items()
    }
    return replace(
        unmarked,  # what stood out in the references was the design
        limits=np.maximum(model.limits, (_HEADROOM + _UNSEEN / len(scans)) * design),
        style=Style(_busier(model.style.least, 1 / _BUSIER), _busier(model.style.most, _BUSIER)),
        condition=replace(model.condition, ranges=ranges, variability=1.0, weaves=KnownWeaves()),
    )


def _busier(frame: Appearance, factor: float) -> Appearance:
    names = "grain", "spot", "streaks"
    return replace(frame, **{name: factor * getattr(frame, name) for name in names})
