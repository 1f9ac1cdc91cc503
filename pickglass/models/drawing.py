"""Small pictures of arrays, for `explain`, `fit` and the report.

A picture is uint8: (H, W) grey or (H, W, 3) RGB. Drawing on one returns an RGB copy.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from pickglass.schemas import Box, Finding

type Colour = tuple[int, int, int]
RED, AMBER, GREEN, BLUE = (230, 40, 50), (245, 160, 0), (20, 170, 90), (40, 120, 240)

HEAT_TOP = 2.0
"""Heat maps run from 0 to this many times the review threshold, which lies at their middle."""
_HEAT = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_INFERNO)[
    ..., ::-1
].copy()

# Lines get a pixel thicker for each this many pixels of a picture, which is shown reduced.
_BOX_PEN, _FINE_PEN = 1500, 2500
_MOSAIC_COLUMNS, _GUTTER, _CAPTION_HEIGHT = 12, 4, 20  # the last two in pixels
_ZOOM = 4  # of a close-up


def rgb(picture: np.ndarray) -> np.ndarray:
    """An RGB copy of a uint8 picture, to draw on."""
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture.copy()


def stretch(values: np.ndarray) -> np.ndarray:
    """Any array as uint8, from its lowest value to its highest."""
    return cv2.normalize(values.astype(np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def heat(scores: np.ndarray, review: float = 1.0) -> np.ndarray:
    """A float (H, W) score map as an RGB picture, with `review` at the middle of its colours."""
    levels = cv2.convertScaleAbs(scores, alpha=255 / (HEAT_TOP * review))
    return cv2.applyColorMap(levels, _HEAT)


def boxed(picture: np.ndarray, boxes: Iterable[Box], colour: Colour = RED) -> np.ndarray:
    """The picture with a frame a little outside each box."""
    canvas = rgb(picture)
    pen = 1 + max(canvas.shape) // _BOX_PEN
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
        cv2.drawContours(canvas, outlines(finding), -1, colour, 1 + max(canvas.shape) // _FINE_PEN)
    return canvas


def dotted(picture: np.ndarray, points: np.ndarray, colour: Colour = RED) -> np.ndarray:
    """The picture with a ring around each of `points`, (N, 2) x, y."""
    canvas = rgb(picture)
    pen = 1 + max(canvas.shape) // _FINE_PEN
    for x, y in points.astype(int).tolist():
        cv2.circle(canvas, (x, y), 4 * pen, colour, pen, cv2.LINE_AA)
    return canvas


def mosaic(
    tiles: Sequence[np.ndarray], captions: Sequence[str] = (), side: int = 96
) -> np.ndarray | None:
    """Lay out small pictures on one sheet, twelve to a row.

    Args:
        tiles: pictures of any size.
        captions: one for each tile, written beneath it; or none.
        side: what each tile is scaled to, in pixels.

    Returns:
        An RGB picture, or None if there are no tiles.
    """
    if not len(tiles):
        return None
    from skimage.util import montage  # slow to import, and an audit draws no mosaic

    columns = min(len(tiles), _MOSAIC_COLUMNS)
    below = _CAPTION_HEIGHT if captions else _GUTTER
    scaled = [
        cv2.resize(rgb(tile), (side, side), interpolation=cv2.INTER_NEAREST) for tile in tiles
    ]
    cells = np.pad(scaled, [(0, 0), (0, below), (0, _GUTTER), (0, 0)], constant_values=255)
    grid = -(-len(tiles) // columns), columns
    sheet = montage(cells, fill=(255, 255, 255), grid_shape=grid, channel_axis=-1)
    for index, caption in enumerate(captions[: len(tiles)]):
        row, column = divmod(index, columns)
        origin = column * (side + _GUTTER) + 2, row * (side + below) + side + 13
        cv2.putText(sheet, caption, origin, 0, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
    return sheet


def close_up(picture: np.ndarray, at: tuple[int, int], side: int = 96) -> np.ndarray:
    """A square of `side` pixels around an x, y, enlarged, with a ring around that point."""
    window = cv2.getRectSubPix(rgb(picture), (side + 1, side + 1), at)
    window = cv2.resize(window, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_NEAREST)
    return cv2.circle(window, (len(window) // 2,) * 2, 10 * _ZOOM, BLUE, 1, cv2.LINE_AA)
