"""One strip of pictures for an item, drawn while its pixels are at hand."""

from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.models import drawing
from pickglass.models.levels import to_bytes
from pickglass.schemas import Box, Finding, Inspection, Pixels

TILE = 160
"""The side of each picture in a strip, in pixels."""
NEAR = 0.85
"""A scan that passes still has pictures of the candidates that reach this share of the threshold.

They are shown if the threshold is lowered afterwards.
"""

_MOST_FINDINGS, _MOST_MISSES = 4, 2  # that get a tile of their own
_MOST_EXPECTED = 5_000_000  # pixels; a tile shows nothing of more, and drawing them takes memory
_WIDEST_OVERVIEW = 3  # tiles
_SMALLEST_WINDOW, _ROOM = 64, 1.3  # a tile shows this many pixels, or this many times its box
_BRIGHTENED, _MOST_GAIN = 240, 4  # the level of an X-ray crop's lightest pixel, if the gain allows
_BACKGROUND = 244, 245, 247


def evidence(
    pixels: Pixels, inspection: Inspection, review: float, missed: list[Box]
) -> tuple[np.ndarray, list[str]] | None:
    """Draw an overview of the scan, and close-ups of its worst findings and of missed objects.

    Args:
        pixels: the scan.
        inspection: what the detector made of it.
        review: the threshold that a finding must reach.
        missed: the labelled objects that no finding is on.

    Returns:
        The strip, uint8 (TILE, tiles * TILE, 3), and the name of each tile; a wide overview takes
        up several. None if there is nothing to show.
    """
    shown = inspection.reaching(review) or inspection.reaching(NEAR * review)
    if not shown and not missed:
        return None
    scan = to_bytes(pixels)
    overview = _overview(scan, shown, missed)
    pictures, names = [overview], ["scan"] * (overview.shape[1] // TILE)
    for number, finding in enumerate(shown[:_MOST_FINDINGS]):
        window = _around(finding, scan.shape)
        crop = _fit(scan[window.slices])
        tiles = {
            "finding": _outlined(
                crop if inspection.score_map is not None else _contrast(crop), finding, window
            )
        }
        if number == 0 and inspection.expected and window.width * window.height <= _MOST_EXPECTED:
            tiles["expected"] = _fit(inspection.expected(window))
        if number == 0 and inspection.score_map is not None:
            tiles["heat"] = drawing.heat(_fit(inspection.score_map[window.slices]), review)
        pictures += tiles.values()
        names += tiles
    for box in missed[:_MOST_MISSES]:
        window = _around(box, scan.shape)
        pictures.append(_framed(_fit(scan[window.slices]), [box], window, drawing.BLUE))
        names.append("missed")
    strip = cv2.hconcat([_padded(picture) for picture in pictures])
    for seam in range(overview.shape[1], strip.shape[1], TILE):
        strip[:, seam - 2 : seam + 2] = 255
    return strip, names


def close_up(pixels: Pixels, finding: Finding) -> np.ndarray:
    """One square RGB tile of a finding, outlined."""
    window = _around(finding, pixels.shape)
    return _padded(_outlined(_fit(to_bytes(pixels)[window.slices]), finding, window))


def _around(box: Box, shape: tuple[int, ...]) -> Box:
    """A square with room around the box, as far as the scan allows."""
    side = max(_SMALLEST_WINDOW, round(_ROOM * max(box.width, box.height)))
    width, height = min(side, shape[1]), min(side, shape[0])
    x, y = box.centre
    return Box(
        min(max(int(x - width / 2), 0), shape[1] - width),
        min(max(int(y - height / 2), 0), shape[0] - height),
        width,
        height,
    )


def _fit(picture: np.ndarray, tiles: int = 1) -> np.ndarray:
    """Scaled to fit `tiles` tiles. Skipping pixels first is far quicker than averaging them all."""
    height, width = picture.shape[:2]
    scale = min(TILE / height, tiles * TILE / width)
    size = np.maximum([round(width * scale), round(height * scale)], 1)
    if scale < 0.5:
        return cv2.resize(cv2.resize(picture, 2 * size), size, interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, size)


def _contrast(crop: np.ndarray) -> np.ndarray:
    """An X-ray's crop brightened for the eye, so that its lightest part is nearly white."""
    return cv2.convertScaleAbs(crop, alpha=min(_BRIGHTENED / max(int(crop.max()), 1), _MOST_GAIN))


def _overview(scan: np.ndarray, findings: list[Finding], missed: list[Box]) -> np.ndarray:
    height, width = scan.shape[:2]
    tiles, whole = min(max(round(width / height), 1), _WIDEST_OVERVIEW), Box(0, 0, width, height)
    picture = _framed(
        _framed(_fit(scan, tiles), missed, whole, drawing.BLUE), findings, whole, drawing.RED
    )
    return _padded(picture, tiles)


def _framed(
    tile: np.ndarray, boxes: Sequence[Box], window: Box, colour: drawing.Colour
) -> np.ndarray:
    scale = tile.shape[1] / window.width
    scaled = [
        Box(
            *(
                round(scale * value)
                for value in (box.x - window.x, box.y - window.y, box.width, box.height)
            )
        )
        for box in boxes
    ]
    return drawing.boxed(tile, scaled, colour)


def _outlined(tile: np.ndarray, finding: Finding, window: Box) -> np.ndarray:
    if finding.mask is None:
        return _framed(tile, [finding], window, drawing.RED)
    scale = tile.shape[1] / window.width
    mask = np.zeros((window.height, window.width), np.uint8)
    mask[finding.y - window.y :, finding.x - window.x :][: finding.height, : finding.width] = (
        finding.mask
    )
    mask = cv2.resize(
        cv2.dilate(mask, np.ones((2 * int(1 / scale) + 3,) * 2, np.uint8)), tile.shape[1::-1]
    )
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(drawing.rgb(tile), contours, -1, drawing.RED, 1)


def _padded(picture: np.ndarray, tiles: int = 1) -> np.ndarray:
    down, across = TILE - len(picture), max(tiles * TILE - picture.shape[1], 0)
    margins = down // 2, down - down // 2, across // 2, across - across // 2
    return cv2.copyMakeBorder(
        drawing.rgb(picture), *margins, cv2.BORDER_CONSTANT, value=_BACKGROUND
    )
