"""A scan as the default method sees it: the cloth alone, in logs, so that exposure only adds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from pickglass.models.fabric.default.edge import Edge
from pickglass.models.kernels import kernel
from pickglass.models.memo import Memoised
from pickglass.schemas import Box, Finding

type Window = tuple[slice, slice]

PEDESTAL = 0.25
"""This share of the cloth's highlights is added before the log, so that blacks do not dominate."""
COLOUR_FLOOR = 0.03
"""This share of full scale is added to a mean colour before a ratio, since black has no hue."""
STRIP = 4
"""A scan this many times longer than wide is a strip."""

_LEVEL_SAMPLES = 41  # about this many pixels each way are enough to find the highlights
_LEAST_HIGHLIGHTS = 8.0  # grey levels; a black frame is not amplified further

# From log red, green and blue to brightness, red against green, and blue against both.
TO_PLANES = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [-0.5, -0.5, 1]], np.float32)


@dataclass(frozen=True)
class Frame(Memoised):
    """The cloth in one scan. Its planes are log brightness and, in colour, two log hues."""

    cloth: np.ndarray
    """uint8, (H, W) grey or (H, W, 3) RGB."""
    box: Box
    """Where the cloth lies in the scan."""
    shape: tuple[int, ...]
    """The scan's height and width."""
    ignored: np.ndarray | None = None
    """bool, the size of the cloth: the pixels that are never inspected."""
    unit: float = 1.0
    """What 255 in `cloth` stands for, as a share of the camera's full scale."""
    view: Box | None = None
    """The part of the scan in which cloth was looked for."""
    edges: Sequence[Edge] = ()
    """The cloth's own edges, where they are in view."""

    @property
    def area(self) -> int:
        """How many pixels are inspected."""
        ignored = 0 if self.ignored is None else int(np.count_nonzero(self.ignored))
        return self.box.width * self.box.height - ignored

    @property
    def is_strip(self) -> bool:
        """Whether it is a line camera's, whose set-up is fixed."""
        return max(self.shape) >= STRIP * min(self.shape)

    @property
    def longer_axis(self) -> int:
        """0 for x and 1 for y. A reference is halved across it."""
        return int(self.box.height > self.box.width)

    @cached_property
    def highlights(self) -> float:
        """The grey level that a tenth of the cloth is brighter than."""
        down, across = (1 + side // _LEVEL_SAMPLES for side in self.cloth.shape[:2])
        sample = self.cloth[::down, ::across]
        grey = np.sort(sample if sample.ndim == 2 else sample @ TO_PLANES[0], axis=None)
        return max(float(grey[len(grey) * 9 // 10]), _LEAST_HIGHLIGHTS)

    @cached_property
    def thirds(self) -> np.ndarray:
        """Shape (3, 3): the mean red, green and blue of the left, middle and right of the cloth.

        The camera's full scale is at 1.
        """
        edges = [self.box.width * third // 3 for third in range(4)]
        means = np.array([cv2.mean(self.cloth[:, left:right]) for left, right in pairwise(edges)])
        return means[:, [0, 0, 0] if self.cloth.ndim == 2 else [0, 1, 2]] * self.unit / 255

    @cached_property
    def logs(self) -> np.ndarray:
        """Shape (256,): the value in `planes` of each grey level. The highlights are at 0."""
        levels = np.arange(256, dtype=np.float32) / np.float32(self.highlights)
        return np.log((levels + PEDESTAL) / (1 + PEDESTAL))

    def planes(
        self, window: Window = np.s_[:, :], shrink: int = 1, most: int = 3
    ) -> list[np.ndarray]:
        """Convert part of the cloth to planes.

        Args:
            window: The rows and columns of `cloth`.
            shrink: How many times smaller the planes are.
            most: How many planes to work out, at most.

        Returns:
            float32 (rows, columns) each, rounded up after shrinking: log brightness, and in colour
            red against green, and blue against both.
        """
        part = self.cloth[window]
        if shrink > 1:
            height, width = (-side % shrink for side in part.shape[:2])
            part = cv2.copyMakeBorder(part, 0, height, 0, width, cv2.BORDER_REPLICATE)
            part = cv2.resize(
                part, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA
            )
        if part.ndim == 2:
            return [cv2.LUT(part, self.logs)]
        return list(_mix(np.ascontiguousarray(part), self.logs, TO_PLANES[:most]))

    def finding_where(self, values: np.ndarray, label: str, score: float) -> Finding:
        """Outline where `values`, a coarse grid over the cloth, are above half their highest."""
        box = self.box
        values = cv2.resize(values.astype(np.float32), (box.width, box.height))
        mask = values > values.max() / 2
        if self.ignored is not None and (mask & ~self.ignored).any():
            mask &= ~self.ignored
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        mask = mask[y : y + height, x : x + width].copy()
        area = int(np.count_nonzero(mask))
        return Finding(
            box.x + x, box.y + y, width, height, label, area=area, score=score, mask=mask
        )

    def levels(self, logs: np.ndarray) -> np.ndarray:
        """The grey levels that have these `logs`."""
        return (np.exp(logs) * (1 + PEDESTAL) - PEDESTAL) * self.highlights

    def picture(self, planes: list[np.ndarray]) -> np.ndarray:
        """The inverse of `planes`: uint8, grey or RGB."""
        logs = cv2.merge(planes)
        logs = logs if logs.ndim == 2 else cv2.transform(logs, np.linalg.inv(TO_PLANES))
        return np.clip(self.levels(logs) + 0.5, 0, 255).astype(np.uint8)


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
