"""Small pictures of arrays, for `explain`, `fit` and the report."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from pickglass.schemas import Box, Finding

Colour = tuple[int, int, int]
RED, AMBER, GREEN, BLUE = (230, 40, 50), (245, 160, 0), (20, 170, 90), (40, 120, 240)

HEAT_TOP = 2.0
"""Heat maps run from 0 to this many times the review threshold, which lies at their middle."""
_HEAT = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_INFERNO)[
    ..., ::-1
].copy()


def rgb(picture: np.ndarray) -> np.ndarray:
    """An RGB copy of a uint8 picture, to draw on."""
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture.copy()


def stretch(values: np.ndarray) -> np.ndarray:
    """Any array as uint8, from its lowest value to its highest."""
    return cv2.normalize(values.astype(np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def heat(scores: np.ndarray, review: float = 1.0) -> np.ndarray:
    """A score map on the one scale that all heat maps share."""
    levels = cv2.convertScaleAbs(scores, alpha=255 / (HEAT_TOP * review))
    return cv2.applyColorMap(levels, _HEAT)


def boxed(picture: np.ndarray, boxes: Iterable[Box], colour: Colour = RED) -> np.ndarray:
    """The picture with a frame a little outside each box."""
    canvas = rgb(picture)
    pen = 1 + max(canvas.shape) // 1500
    gap = 3 * pen
    for box in boxes:
        far = (box.x + box.width + gap, box.y + box.height + gap)
        cv2.rectangle(canvas, (box.x - gap, box.y - gap), far, colour, pen)
    return canvas


def outlines(finding: Finding) -> list[np.ndarray]:
    """The finding's contours, each (N, 1, 2) x, y in the scan."""
    mask = np.ones((finding.height, finding.width), bool) if finding.mask is None else finding.mask
    return cv2.findContours(
        mask.view(np.uint8),
        cv2.RETR_EXTERNAL,
        cv2.CHAIN_APPROX_SIMPLE,
        offset=(finding.x, finding.y),
    )[0]


def outlined(picture: np.ndarray, findings: Iterable[Finding], colour: Colour = RED) -> np.ndarray:
    """The picture with each finding's outline."""
    canvas = rgb(picture)
    for finding in findings:
        cv2.drawContours(canvas, outlines(finding), -1, colour, 1 + max(canvas.shape) // 2500)
    return canvas


def dotted(picture: np.ndarray, points: np.ndarray, colour: Colour = RED) -> np.ndarray:
    """The picture with a ring around each x, y."""
    canvas = rgb(picture)
    pen = 1 + max(canvas.shape) // 2500
    for x, y in points.astype(int).tolist():
        cv2.circle(canvas, (x, y), 4 * pen, colour, pen, cv2.LINE_AA)
    return canvas


def mosaic(
    tiles: Sequence[np.ndarray], captions: Sequence[str] = (), side: int = 96
) -> np.ndarray | None:
    """Tiles enlarged to `side` pixels, twelve to a row, each with its caption beneath."""
    if not len(tiles):
        return None
    columns = min(len(tiles), 12)
    cell = (side + (20 if captions else 4), side + 4)
    sheet = np.full((-(-len(tiles) // columns) * cell[0], columns * cell[1], 3), 255, np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * cell[0], index % columns * cell[1]
        large = cv2.resize(rgb(tile), (side, side), interpolation=cv2.INTER_NEAREST)
        sheet[top : top + side, left : left + side] = large
        if captions:
            origin = (left + 2, top + side + 13)
            cv2.putText(sheet, captions[index], origin, 0, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
    return sheet


def close_up(picture: np.ndarray, at: tuple[int, int], side: int = 96) -> np.ndarray:
    """The surroundings of an x, y, enlarged, with a ring around it."""
    window = cv2.getRectSubPix(rgb(picture), (side + 1, side + 1), at)
    window = cv2.resize(window, None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
    return cv2.circle(window, (2 * side + 2,) * 2, 40, BLUE, 1, cv2.LINE_AA)
