"""A picture of the cloth as it should look, to set beside a finding."""

import cv2
import numpy as np

from pickglass.models.fabric.default.bank import Bank, Match
from pickglass.models.fabric.default.frame import DARK, TO_PLANES, Frame
from pickglass.schemas import Box

_FROM_PLANES = np.linalg.inv(TO_PLANES)


def draw_expected(
    frame: Frame, bank: Bank | None, match: Match | None, lights: list[np.ndarray], box: Box
) -> np.ndarray:
    """uint8, the size of `box`, which is in the scan's pixels. What is not cloth is left white."""
    picture = np.full((box.height, box.width, *frame.cloth.shape[2:]), 255, np.uint8)
    x, y = box.x - frame.box.x, box.y - frame.box.y
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + box.width, frame.box.width), min(y + box.height, frame.box.height)
    if right <= left or bottom <= top:
        return picture
    window, size = np.s_[top:bottom, left:right], (right - left, bottom - top)
    planes = (
        bank.render(match, window, len(lights))
        if bank and match
        else _borrow(frame, lights, left, top, size)
    )
    logs = cv2.merge(
        [
            plane + _light(light, left, top, size)
            for plane, light in zip(planes, lights, strict=True)
        ]
    )
    logs = logs if logs.ndim == 2 else cv2.transform(logs, _FROM_PLANES)
    picture[top - y : bottom - y, left - x : right - x] = np.clip(np.exp(logs) - DARK + 0.5, 0, 255)
    return picture


def _light(light: np.ndarray, left: int, top: int, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(
        light[top // 4 : (top + size[1] + 3) // 4, left // 4 : (left + size[0] + 3) // 4], size
    )


def _borrow(
    frame: Frame, lights: list[np.ndarray], left: int, top: int, size: tuple[int, int]
) -> list[np.ndarray]:
    """Plain cloth has no motifs, so the weave beside the box stands in, if there is room."""
    width, height = size
    beside = [
        (left + dx * width, top + dy * height) for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    for x, y in beside:
        if 0 <= x <= frame.box.width - width and 0 <= y <= frame.box.height - height:
            planes = frame.planes(np.s_[y : y + height, x : x + width])
            return [
                plane - _light(light, x, y, size)
                for plane, light in zip(planes, lights, strict=True)
            ]
    return [np.zeros((height, width), np.float32) for _ in lights]
