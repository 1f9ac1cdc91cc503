"""A picture of the cloth as it should look, to set beside a finding."""

from dataclasses import replace

import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.residual import Residual
from pickglass.schemas import Box

_STEP = 160  # pixels; a defect shows in a plain weave's spectrum for this far around it


def draw_expected(frame: Frame, residual: Residual, scores: np.ndarray, box: Box) -> np.ndarray:
    """Draw the expected cloth within a `box` of the scan, whose score map is `scores`.

    Returns:
        uint8, (box.height, box.width) or with 3 channels. What is not cloth is left white.
    """
    box = box if residual.pose else _clean_beside(box, frame.box, scores)
    picture = np.full((box.height, box.width, *frame.cloth.shape[2:]), 255, np.uint8)
    x, y = box.x - frame.box.x, box.y - frame.box.y
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + box.width, frame.box.width), min(y + box.height, frame.box.height)
    if right > left and bottom > top:
        planes = residual.tiles.expected(np.s_[top:bottom, left:right])
        picture[top - y : bottom - y, left - x : right - x] = frame.picture(planes)
    return picture


def _clean_beside(box: Box, cloth: Box, scores: np.ndarray) -> Box:
    """A plain weave is taken from the frame itself, along with any defect that is regular too.

    So where a box is flagged, the cleanest cloth beside it stands in, if there is any.
    """

    def inside(each: Box) -> bool:
        across = cloth.x <= each.x <= cloth.x + cloth.width - each.width
        return across and cloth.y <= each.y <= cloth.y + cloth.height - each.height

    if not inside(box) or scores[box.slices].max() < 1:
        return box
    across, down = box.width // 2 + _STEP, box.height // 2 + _STEP
    steps = [(x, y) for x in (-across, 0, across) for y in (-down, 0, down)]
    near = filter(inside, (replace(box, x=box.x + x, y=box.y + y) for x, y in steps))
    cleanest = min(near, key=lambda each: scores[each.slices].max())
    return cleanest if scores[cleanest.slices].max() < 1 else box
