"""A scan as the default method sees it: the cloth alone, in logs, so that exposure only adds."""

from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np

from pickglass.models.fabric.default.cloth import find_cloth
from pickglass.models.kernels import kernel
from pickglass.models.levels import to_bytes, to_grey
from pickglass.schemas import Box, Pixels, ScanError

Window: TypeAlias = tuple[slice, slice]

SMALLEST = 48
DARK = 8.0
"""Added before the log, lest noise in the blacks outweigh everything else."""
LOGS = np.log(np.arange(256, dtype=np.float32) + DARK)

# From log red, green and blue to brightness, red against green, and blue against both.
TO_PLANES = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [-0.5, -0.5, 1]], np.float32)


@dataclass(frozen=True)
class Frame:
    cloth: np.ndarray
    """uint8, grey or RGB."""
    box: Box
    """Where the cloth lies in the scan."""
    shape: tuple[int, ...]
    """The scan's height and width."""

    @property
    def share(self) -> float:
        """How much of the scan is cloth."""
        return self.box.width * self.box.height / (self.shape[0] * self.shape[1])

    @property
    def longer_axis(self) -> int:
        """0 for x and 1 for y. A reference is halved across it."""
        return int(self.box.height > self.box.width)

    def planes(
        self, window: Window = np.s_[:, :], shrink: int = 1, most: int = 3
    ) -> list[np.ndarray]:
        """float32 log brightness of part of the cloth; and, in colour, two planes of hue.

        Only the first `most` are worked out.
        """
        part = self.cloth[window]
        if shrink > 1:
            height, width = (-side % shrink for side in part.shape[:2])
            part = cv2.copyMakeBorder(part, 0, height, 0, width, cv2.BORDER_REPLICATE)
            part = cv2.resize(
                part, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA
            )
        return _planes(part, most)


def _planes(image: np.ndarray, most: int = 3) -> list[np.ndarray]:
    if image.ndim == 2:
        return [cv2.LUT(image, LOGS)]
    return list(_mix(np.ascontiguousarray(image), LOGS, TO_PLANES[:most]))


@kernel(fastmath=True)
def _mix(image: np.ndarray, logs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A plane for each row of `shares`, from the logs of red, green and blue."""
    height, width, _ = image.shape
    planes, line = (
        np.empty((len(shares), height, width), np.float32),
        np.empty((3, width), np.float32),
    )
    for y in range(height):
        for x in range(width):
            for channel in range(3):
                line[channel, x] = logs[image[y, x, channel]]
        for n in range(len(shares)):
            red, green, blue = shares[n, 0], shares[n, 1], shares[n, 2]
            for x in range(width):
                planes[n, y, x] = red * line[0, x] + green * line[1, x] + blue * line[2, x]
    return planes


def to_frame(pixels: Pixels, white: int, colour: bool, border: list[int], repeat: int) -> Frame:
    """Find the cloth inside the camera's own `border` (left, top, right, bottom)."""
    height, width = pixels.shape[:2]
    left, top, right, bottom = border
    if min(height - top - bottom, width - left - right) < max(SMALLEST, repeat):
        raise ScanError(
            f"too small: {width}x{height}, and this cloth needs "
            f"{max(SMALLEST, repeat) + left + right} pixels a side"
        )
    scan = to_bytes(pixels, white)[top : height - bottom, left : width - right]
    grey = to_grey(scan)
    box = find_cloth(grey, repeat)
    cloth = (scan if colour else grey)[box.slices]
    return Frame(cloth, Box(box.x + left, box.y + top, box.width, box.height), (height, width))


def camera_border(scan: np.ndarray, widest: int = 12) -> list[int]:
    """How many lines at the left, top, right and bottom are artefacts, unlike any line of cloth."""
    if min(scan.shape[:2]) < SMALLEST:
        return [0, 0, 0, 0]
    across = np.mean(_planes(scan[:: 1 + len(scan) // 1024]), axis=1)
    down = np.mean(_planes(scan[:, :: 1 + scan.shape[1] // 1024]), axis=2)
    border = []
    for profiles in (across, down, across[:, ::-1], down[:, ::-1]):
        jumps = np.abs(np.diff(profiles))
        odd = (
            jumps[:, :widest] > 2 * jumps[:, widest:-widest].max(axis=1, keepdims=True) + 0.02
        ).any(axis=0)
        border.append(int(np.flatnonzero(odd).max(initial=-3)) + 3)
    return border
