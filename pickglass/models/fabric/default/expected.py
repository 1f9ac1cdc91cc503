"""A picture of the cloth as it should look, to set beside a finding."""

import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.residual import Residual
from pickglass.schemas import Box


def draw_expected(frame: Frame, residual: Residual, box: Box) -> np.ndarray:
    """Draw the expected cloth within a `box` of the scan.

    Returns:
        uint8, (box.height, box.width) or with 3 channels. What is not cloth is left white.
    """
    picture = np.full((box.height, box.width, *frame.cloth.shape[2:]), 255, np.uint8)
    x, y = box.x - frame.box.x, box.y - frame.box.y
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + box.width, frame.box.width), min(y + box.height, frame.box.height)
    if right > left and bottom > top:
        planes = residual.tiles.expected(np.s_[top:bottom, left:right])
        picture[top - y : bottom - y, left - x : right - x] = frame.picture(planes)
    return picture
