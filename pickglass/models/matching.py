"""Which findings are on which labelled objects."""

from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.schemas import Box, Finding
from pickglass.schemas.inspection import TOUCH

_LARGE, _MOST = 1 / 20, 1 / 2  # shares of the frame that a finding may cover
_OF_LARGE, _OF_MOST = 1 / 4, 1 / 2  # the share of such a finding that must lie on objects
_NEARBY = np.ones((2 * TOUCH + 1,) * 2, np.uint8)


def within(points: np.ndarray, boxes: Sequence[Box], margin: float = TOUCH) -> np.ndarray:
    """Which points lie in which boxes.

    Args:
        points: (N, 2) x, y. Further columns are not read.
        boxes: M of them.
        margin: pixels by which each box is widened all round.

    Returns:
        bool (N, M).
    """
    corners = np.array([(box.x, box.y, box.width, box.height) for box in boxes]).reshape(-1, 4)
    offsets = points[:, None, :2] - corners[:, :2]
    return ((offsets >= -margin) & (offsets <= corners[:, 2:] + margin)).all(axis=2)


def match(
    centres: np.ndarray, scores: np.ndarray, objects: Sequence[Box], missed: float
) -> tuple[np.ndarray, np.ndarray]:
    """Match places to objects, for fitting. One is on an object if it is `within` the box.

    Args:
        centres: (N, 2), the x, y of each finding.
        scores: (N,).
        objects: M labelled boxes.
        missed: the score of an object that no finding is on. No higher than any of `scores`.

    Returns:
        The best score on each object, (M,); and the scores of the findings that are on none.
    """
    on = within(centres, objects)
    best = np.where(on, scores[:, None], missed).max(axis=0, initial=missed)
    return best, scores[~on.any(axis=1)]


def on_objects(
    findings: Sequence[Finding], objects: Sequence[Box], mask: np.ndarray | None, frame_area: int
) -> np.ndarray:
    """Which findings are on which objects: centred in the box, or with an outline that touches.

    A large finding touches objects by chance, so a fair share of it must lie on them. One that
    covers most of the frame is centred by chance too.

    Args:
        findings: N of them. One with no outline touches the objects whose middles it holds.
        objects: M labelled boxes.
        mask: bool (H, W), the true defect pixels within those boxes; or None for all of them.
        frame_area: the scan's pixels.

    Returns:
        bool (N, M).
    """
    on = within(np.array([each.centre for each in findings]).reshape(-1, 2), objects)
    for row, finding in zip(on, findings, strict=True):
        touched, covered = _touched(finding, objects, mask)
        size = finding.area / frame_area
        if size > _MOST:
            row[:] = touched & (covered >= _OF_MOST * finding.area)
        elif size <= _LARGE or covered >= _OF_LARGE * finding.area:
            row |= touched
    return on


def _touched(
    finding: Finding, objects: Sequence[Box], mask: np.ndarray | None
) -> tuple[np.ndarray, int]:
    """Which objects the finding touches, bool (M,); and how many of its pixels lie on those."""
    touched = np.zeros(len(objects), bool)
    covered = np.zeros((finding.height, finding.width), bool)
    for number, box in enumerate(objects):
        left, top = max(box.x - TOUCH, finding.x), max(box.y - TOUCH, finding.y)
        right = min(box.x + box.width + TOUCH, finding.x + finding.width)
        bottom = min(box.y + box.height + TOUCH, finding.y + finding.height)
        if left >= right or top >= bottom:
            continue
        shared = Box(left, top, right - left, bottom - top)
        inner = Box(left - finding.x, top - finding.y, shared.width, shared.height).slices
        if finding.mask is None:
            pixels = within(np.array([box.centre]), [finding], 0)
        else:
            pixels = finding.mask[inner] & (True if mask is None else _beside(mask, shared))
        touched[number] = pixels.any()
        covered[inner] |= pixels
    return touched, int(np.count_nonzero(covered))


def _beside(mask: np.ndarray, window: Box) -> np.ndarray:
    """Which of a window's pixels are within `TOUCH` of the mask."""
    left, top = max(window.x - TOUCH, 0), max(window.y - TOUCH, 0)
    around = mask[top : window.y + window.height + TOUCH, left : window.x + window.width + TOUCH]
    inner = Box(window.x - left, window.y - top, window.width, window.height)
    return cv2.dilate(around.view(np.uint8), _NEARBY)[inner.slices].view(bool)
