"""One strip of pictures for an item, drawn while its pixels are at hand."""

from collections.abc import Sequence
from typing import NamedTuple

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
_LARGEST_WINDOW, _BREADTHS = 400, 4  # past this, a tile shows this many breadths of a thin defect
_BRIGHTENED, _MOST_GAIN = 240, 4  # the level of an X-ray crop's lightest pixel, if the gain allows
_BACKGROUND = 244, 245, 247
_SEAM = 2  # white pixels on either side, where two pictures meet


class Strip(NamedTuple):
    """Square tiles in a row."""

    picture: np.ndarray
    """uint8 (TILE, tiles * TILE, 3)."""
    names: list[str]
    """Of each tile: `scan`, of which a wide scan has several, `finding`, `expected`, `heat` or
    `missed`."""

    def tiles(self, name: str) -> list[np.ndarray]:
        """Those of one name."""
        tiles = np.hsplit(self.picture, len(self.names))
        return [tile for tile, each in zip(tiles, self.names, strict=True) if each == name]

    def without(self, name: str) -> Strip:
        kept = np.repeat([each != name for each in self.names], TILE)
        return Strip(self.picture[:, kept], [each for each in self.names if each != name])


def evidence(
    pixels: Pixels,
    inspection: Inspection,
    review: float,
    missed: list[Box],
    segmented: bool,
) -> Strip | None:
    """Draw an overview of the scan, and close-ups of its worst findings and of missed objects.

    Args:
        pixels: the scan.
        inspection: what the detector made of it.
        review: the threshold that a finding must reach.
        missed: the labelled objects that no finding is on.
        segmented: whether the detector outlines defects. If not, close-ups are brightened.

    Returns:
        None if there is nothing to show.
    """
    shown = pictured(inspection, review)
    if not shown and not missed:
        return None
    scan = to_bytes(pixels)
    whole = overview(scan, shown, missed)
    pictures, names = [whole], ["scan"] * (whole.shape[1] // TILE)
    for number, finding in enumerate(shown[:_MOST_FINDINGS]):
        window = _around(finding, scan.shape)
        tiles = {"finding": _marked(scan, finding, window, not segmented)}
        if number == 0 and inspection.expected and window.width * window.height <= _MOST_EXPECTED:
            tiles["expected"] = _fit(inspection.expected(window))
        if number == 0 and inspection.score_map is not None:
            tiles["heat"] = drawing.heat(_fit(inspection.score_map[window.slices]), review)
        pictures += tiles.values()
        names += tiles
    for box in missed[:_MOST_MISSES]:
        pictures.append(_marked(scan, box, _around(box, scan.shape), not segmented))
        names.append("missed")
    strip = cv2.hconcat([_padded(picture) for picture in pictures])
    for seam in range(whole.shape[1], strip.shape[1], TILE):
        strip[:, seam - _SEAM : seam + _SEAM] = 255
    return Strip(strip, names)


def pictured(inspection: Inspection, review: float) -> list[Finding]:
    """The candidates that a strip shows: the findings, or else those that came `NEAR`."""
    return inspection.reaching(review) or inspection.reaching(NEAR * review)


def close_up(pixels: Pixels, box: Box, brighten: bool = False) -> np.ndarray:
    """One square RGB tile: a `Finding` outlined in red, or any other box framed in blue."""
    return _padded(_marked(to_bytes(pixels), box, _around(box, pixels.shape), brighten))


def overview(pixels: Pixels, findings: list[Finding], missed: list[Box]) -> np.ndarray:
    """The whole scan in one to three RGB tiles, with findings in red and misses in blue."""
    height, width = pixels.shape[:2]
    tiles, whole = min(max(round(width / height), 1), _WIDEST_OVERVIEW), Box(0, 0, width, height)
    picture = _framed(_fit(to_bytes(pixels), tiles), missed, whole, drawing.BLUE)
    return _padded(_framed(picture, findings, whole, drawing.RED), tiles)


def spot(box: Box) -> tuple[int, int]:
    """An x, y that stands for a box: its middle; or of an outline, a pixel where it is densest."""
    if not isinstance(box, Finding) or box.mask is None or not box.mask.any():
        return box.x + box.width // 2, box.y + box.height // 2
    tall = box.height > box.width
    mask = box.mask.T if tall else box.mask
    along = _densest(np.count_nonzero(mask, axis=0))
    across = _densest(mask[:, along].astype(int))
    return (box.x + across, box.y + along) if tall else (box.x + along, box.y + across)


def _densest(counts: np.ndarray) -> int:
    """The index, of a count above 0, with the most around it. Of equals, the middle one."""
    reach = _SMALLEST_WINDOW // 2
    around = np.convolve(counts, reach + 1 - abs(np.arange(-reach, reach + 1)))[reach:-reach]
    around *= counts > 0
    best = np.flatnonzero(around == around.max())
    return int(best[len(best) // 2])


def _around(box: Box, shape: tuple[int, ...]) -> Box:
    """A square with room around the box, as far as the scan allows.

    Shrunk to a tile, a long thin defect would vanish, so the square then holds a piece of it.
    """
    length, centre = max(box.width, box.height), box.centre
    side = min(max(_SMALLEST_WINDOW, round(_ROOM * length)), max(shape[:2]))
    area = box.area if isinstance(box, Finding) else box.width * box.height
    piece = min(max(_BREADTHS * area // max(length, 1), TILE), 2 * min(shape[:2]))
    if side > min(_LARGEST_WINDOW, 2 * min(shape[:2])) and piece < side:
        side, centre = piece, spot(box)
    width, height = min(side, shape[1]), min(side, shape[0])
    return Box(
        min(max(int(centre[0] - width / 2), 0), shape[1] - width),
        min(max(int(centre[1] - height / 2), 0), shape[0] - height),
        width,
        height,
    )


def _marked(scan: np.ndarray, box: Box, window: Box, brighten: bool) -> np.ndarray:
    crop = _fit(scan[window.slices])
    crop = _contrast(crop) if brighten else crop
    if isinstance(box, Finding):
        return _outlined(crop, box, window)
    return _framed(crop, [box], window, drawing.BLUE)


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
    x, y = finding.x - window.x, finding.y - window.y
    piece = finding.mask[max(-y, 0) : window.height - y, max(-x, 0) : window.width - x]
    mask[max(y, 0) :, max(x, 0) :][: len(piece), : piece.shape[1]] = piece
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
