"""Boundaries: lines across which the cloth's tone or texture changes, and stays changed.

The filters look for what stands out from the cloth around it. Inside a broad bleached patch, a gap
or a piece of other cloth, nothing does. But lamps and lenses change only smoothly, so such a patch
shows by its boundary.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.models.fabric.default.detail import log_detail
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lighting import robust_surface
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.kernels import kernel
from pickglass.models.ranks import quantile
from pickglass.schemas import Finding

_REACH = 3  # blocks, within which a defect makes steps of its own
_BY_CHANCE = 3  # times a frame's median step in texture, which its own unevenness may give


class Comparison(NamedTuple):
    """Two parallel bands of blocks, one on each side of a boundary. Sizes are in blocks."""

    length: int
    width: int
    distance: int
    """From the start of one to the start of the other."""


_TONE = Comparison(4, 2, 3)
_TEXTURE = Comparison(4, 2, 3), Comparison(9, 1, 2)  # for a patch; and for a long narrow gap


def step_maps(residual: Residual, blocks: np.ndarray) -> dict[str, np.ndarray]:
    """Find the boundaries in a frame.

    Args:
        residual: The frame less its expected cloth.
        blocks: Its `block_detail`.

    Returns:
        Two maps of the step at each block. "tone_step" is in log brightness, beyond what a lens
        would give, and "texture_step" is in the log of fine detail.
    """
    tone, light = (
        cv2.resize(each, blocks.shape[:0:-1], interpolation=cv2.INTER_AREA)
        for each in (residual.planes["tone"], residual.light)
    )
    tone = _steps((tone + light - robust_surface(tone + light))[None], _TONE, 0)
    # A pattern's texture changes with its design, and other cloth does not fit its motifs.
    texture = np.zeros_like(tone)
    if not residual.pose:
        detail = log_detail(blocks)
        texture = np.maximum(*(_steps(detail, each, _BY_CHANCE) for each in _TEXTURE))
    return {"tone_step": tone, "texture_step": texture}


def _steps(planes: np.ndarray, bands: Comparison, by_chance: float) -> np.ndarray:
    """The greater of each block's steps down and across, less `by_chance` times the usual step.

    That is the lesser of the two medians, since a band across a small frame raises one of them.
    """
    steps, medians = np.zeros(planes.shape[1:], np.float32), []
    for view, out in ((planes, steps), (planes.transpose(0, 2, 1).copy(), steps.T)):
        length = min(bands.length, out.shape[1])
        if len(out) >= bands.distance + bands.width and length >= 3:
            down = _steps_down(view, length, bands.width, bands.distance)
            place = out[(bands.distance + bands.width) // 2 :, length // 2 :]
            place = place[: len(down), : down.shape[1]]
            np.maximum(place, down, out=place)
            medians.append(quantile(down, 0.5))
    return np.maximum(steps - np.float32(by_chance * min(medians, default=0)), 0)


@kernel(fastmath=True)
def _steps_down(planes: np.ndarray, length: int, width: int, distance: int) -> np.ndarray:
    """For each pair of bands, one above the other: the root mean square of the planes' steps.

    A step is the mean along the bands, less its two extremes, so that one slub makes none.
    """
    count, rows, columns = planes.shape
    steps = np.zeros((rows - distance - width + 1, columns - length + 1), np.float32)
    change = np.empty(columns, np.float32)
    for y in range(len(steps)):
        for plane in planes:
            change[:] = 0
            for row in range(y, y + width):
                for x in range(columns):
                    change[x] += plane[row + distance, x] - plane[row, x]
            for x in range(steps.shape[1]):
                total = least = most = change[x]
                for k in range(1, length):
                    value = change[np.uint64(x + k)]
                    total, least, most = total + value, min(least, value), max(most, value)
                steps[y, x] += (total - least - most) ** 2
    return np.sqrt(steps / np.float32(count)) / np.float32(width * (length - 2))


def apart_from(findings: list[Finding], frame: Frame, grid: tuple[int, ...]) -> np.ndarray:
    """bool, of the `grid`'s shape: the blocks whose steps owe nothing to any of the findings."""
    near, (rows, columns), cloth = np.zeros(grid, np.uint8), grid, frame.box
    for each in findings:
        top, bottom = ((y - cloth.y) * rows // cloth.height for y in (each.y, each.y + each.height))
        left, right = (
            (x - cloth.x) * columns // cloth.width for x in (each.x, each.x + each.width)
        )
        cv2.rectangle(near, (left - _REACH, top - _REACH), (right + _REACH, bottom + _REACH), 1, -1)
    return near == 0


def bounded_area(frame: Frame, steps: np.ndarray, label: str, score: float) -> Finding:
    """Outline the strongest boundary in `steps`, with all that it encloses."""
    _, parts = cv2.connectedComponents(cv2.dilate((steps > steps.max() / 2).view(np.uint8), None))
    boundary = cv2.findNonZero((parts == parts.flat[steps.argmax()]).view(np.uint8))
    inside = cv2.fillConvexPoly(np.zeros_like(steps), cv2.convexHull(boundary), 1)
    return frame.finding_where(inside, label, score)
