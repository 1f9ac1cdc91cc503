"""A model's camera settings, and cutting the cloth out of a scan with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from pickglass.models.fabric.default.cloth import SELVEDGE, find_cloth
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.ignore import check_size
from pickglass.models.kernels import kernel
from pickglass.models.levels import scale_of, to_bytes, to_grey, white_level
from pickglass.schemas import Box, Pixels, ScanError

SMALLEST = 48
"""The least width and height of a scan that can be inspected, in pixels."""

_MARGIN_SHARE = 0.25  # background is expected along an axis if this share of references shows it
# A selvedge may be this many times as wide as in most references, plus this many pixels.
_SELVEDGE_FACTOR, _SELVEDGE_SLACK = 1.3, 4
_HEADROOM = 1.25  # a deep scan's peak is estimated from a sample, and the true one may be higher
_LEAST_MIRRORED = 16  # pixels; a shorter stretch of cloth is too little to fill a gap from
_LEAST_JUMP = 0.016  # in log brightness; a smaller step between lines is not an artefact


@dataclass(frozen=True)
class Camera:
    """How scans of one style are turned into frames."""

    white: int
    """The value that means full scale."""
    colour: bool
    """Whether hue is inspected as well as brightness."""
    border: list[int]
    """How many lines at the left, top, right and bottom the camera spoils."""
    margins: list[bool]
    """Whether the references show background beside the cloth, and above or below it."""
    ignore: np.ndarray | None = None
    """bool, the size of a scan: what the user has ruled out."""
    selvedge: int = SELVEDGE
    """The most pixels beside the background that may be taken for the selvedge."""

    @classmethod
    def learn(cls, scans: Sequence[Pixels], ignore: np.ndarray | None, repeat: int) -> Camera:
        """Learn the settings from references.

        Args:
            scans: uint8 or uint16, each (H, W) or (H, W, 3).
            ignore: bool (H, W), true where nothing is inspected; or None.
            repeat: A motif's side in pixels; 0 for plain cloth.
        """
        borders = np.sort([_spoiled_lines(to_bytes(scan)) for scan in scans], axis=0)
        camera = cls(
            white=max(map(white_level, scans)),
            colour=2 * sum(scan.ndim == 3 for scan in scans) > len(scans),
            border=borders[len(scans) // 2].tolist(),
            margins=[True, True],
            ignore=ignore,
        )
        views = _sides([camera._view(scan.shape) for scan in scans])
        edges, cloths = (
            _sides([each.frame(scan, repeat).box for scan in scans])
            for each in (replace(camera, selvedge=0), camera)
        )
        margins = (cloths != views).reshape(-1, 2, 2).any(axis=1).mean(axis=0) >= _MARGIN_SHARE
        if margins.any():  # or else a line along the cloth could pass for a wider selvedge
            widest = np.quantile(np.abs(cloths - edges).max(axis=1), 0.75)
            camera = replace(camera, selvedge=int(_SELVEDGE_FACTOR * widest) + _SELVEDGE_SLACK)
        return replace(camera, margins=margins.tolist())

    @cached_property
    def _wanted(self) -> Box | None:
        """The box around all that is not ignored."""
        if self.ignore is None:
            return None
        return Box(*cv2.boundingRect((~self.ignore).view(np.uint8)))

    def _view(self, shape: tuple[int, ...]) -> Box:
        """The part of a scan that is worth looking for cloth in."""
        left, top, right, bottom = self.border
        right, bottom = shape[1] - right, shape[0] - bottom
        if box := self._wanted:
            left, top = max(left, box.x), max(top, box.y)
            right, bottom = min(right, box.x + box.width), min(bottom, box.y + box.height)
        return Box(left, top, right - left, bottom - top)

    def frame(self, pixels: Pixels, repeat: int = 0) -> Frame:
        """Find the cloth in a scan.

        Args:
            pixels: uint8 or uint16, (H, W) or (H, W, 3).
            repeat: A motif's side in pixels; 0 for plain cloth.

        Raises:
            ScanError: If the scan is too small, or is not the size of the mask to ignore.
        """
        check_size(self.ignore, pixels.shape)
        view, least = self._view(pixels.shape), max(SMALLEST, repeat)
        if min(view.width, view.height) < least:
            raise ScanError(
                f"too small: {max(view.width, 0)}x{max(view.height, 0)} is in view, and this "
                f"cloth needs {least} pixels a side"
            )
        scan, unit = self._bytes(pixels[view.slices])
        if not self.colour:
            scan = to_grey(scan)
        elif scan.ndim == 2:
            scan = cv2.cvtColor(scan, cv2.COLOR_GRAY2RGB)
        if self.ignore is not None:
            scan = _filled(scan, self.ignore[view.slices])
        inner, edges = find_cloth(scan, repeat, self.margins, self.selvedge)
        box = replace(inner, x=inner.x + view.x, y=inner.y + view.y)
        ignored = None
        if self.ignore is not None and self.ignore[box.slices].any():
            ignored = self.ignore[box.slices]
        return Frame(scan[inner.slices], box, pixels.shape[:2], ignored, unit, view, edges)

    def _bytes(self, pixels: Pixels) -> tuple[np.ndarray, float]:
        """The scan as uint8, and its `Frame.unit`.

        A 16-bit scan is scaled by its own peak, so that a dim one keeps its detail.
        """
        if pixels.dtype == np.uint8:
            return pixels, 1.0
        white = scale_of(pixels, self.white)
        # References that just fit a smaller range than their camera's leave room for twice that.
        top = min(max(_HEADROOM * float(pixels[::7, ::7].max()), 255), 2 * white)
        if top > white and pixels.max() <= white:
            top = white
        return cv2.convertScaleAbs(pixels, alpha=255 / top), top / white


def _sides(boxes: list[Box]) -> np.ndarray:
    """Shape (boxes, 4): the left, top, right and bottom of each."""
    return np.array([(box.x, box.y, box.x + box.width, box.y + box.height) for box in boxes])


def _filled(scan: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """Replace what is ignored with cloth from nearby, so that it affects no measure.

    Each run of ignored pixels along a row mirrors the cloth before it, or else that above it.
    """
    filled, left = scan.copy(), ignored.copy()
    for image, gaps in ((filled, left), (filled.swapaxes(0, 1), left.T)):
        _mirror(np.atleast_3d(image), gaps)
    return filled


@kernel()
def _mirror(image: np.ndarray, gaps: np.ndarray) -> None:
    """Fill the `gaps` in each row from the longer stretch of cloth beside each, and clear them."""
    height, width = gaps.shape
    for y in range(height):
        start = 0
        while start < width:
            if not gaps[y, start]:
                start += 1
                continue
            end = start
            while end < width and gaps[y, end]:
                end += 1
            after = end
            while after < width and not gaps[y, after]:
                after += 1
            room = max(start, after - end)
            if room < _LEAST_MIRRORED:
                break
            for n in range(end - start):
                depth = min(n % (2 * room), 2 * room - 1 - n % (2 * room))
                if start == room:
                    image[y, start + n] = image[y, start - 1 - depth]
                else:
                    image[y, end - 1 - n] = image[y, end + depth]
            gaps[y, start:end] = False


def _spoiled_lines(scan: np.ndarray, widest: int = 12) -> list[int]:
    """How many lines at the left, top, right and bottom are artefacts, unlike any line of cloth."""
    height, width = scan.shape[:2]
    if min(height, width) < SMALLEST:
        return [0, 0, 0, 0]
    frame = Frame(scan, Box(0, 0, width, height), (height, width))
    across = np.mean(frame.planes(np.s_[:: 1 + height // 1024, :]), axis=1)
    down = np.mean(frame.planes(np.s_[:, :: 1 + width // 1024]), axis=2)
    border = []
    for profiles in (across, down, across[:, ::-1], down[:, ::-1]):
        jumps = np.abs(np.diff(profiles))
        odd = (
            jumps[:, :widest]
            > 2 * jumps[:, widest:-widest].max(axis=1, keepdims=True) + _LEAST_JUMP
        ).any(axis=0)
        border.append(int(np.flatnonzero(odd).max(initial=-3)) + 3)
    return border
