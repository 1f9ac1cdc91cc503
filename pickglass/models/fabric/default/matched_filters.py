"""Filters matched to spots, blotches and lines, and the kinds of defect that each one looks for."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pickglass.models.kernels import kernel

_REACH = 7  # samples, either way along a line at any angle
_DIRECTIONS = np.array([[np.sin(angle), np.cos(angle)] for angle in np.arange(8) * np.pi / 8])
_LINES = np.round(_DIRECTIONS[:, None] * np.arange(-_REACH, _REACH + 1)[:, None]).astype(int)
# The mean absolute value of a response to Gaussian noise, in deviations: for the best of several
# directions; for a filter whose `cell` is so broad that a block holds one value; and otherwise.
_ANY_ANGLE_SIZE, _BROAD_SIZE, _NARROW_SIZE = 1.7, 0.7, 0.77
_BROAD_CELL = 300
# Floors on a filter's spread, for references without noise. Hue must change by about 3%.
_LEAST_SPREADS = {"tone": 3e-4, "grain": 2e-3, "red": 4e-3, "blue": 4e-3}
_PYRAMID_VARIANCE = 0.3  # the blur that halving the image has given it already, in its own pixels
_WIDEST_GAUSSIAN = 3  # sigma; a wider blur is done by a box, for speed
_BOX_PER_SIGMA = 1.73  # half the width of a box with a deviation of 1: the root of 3


@dataclass(frozen=True)
class MatchedFilter:
    """A blur of one plane of the residual, less a wider blur. Sizes are pixels of the scan."""

    name: str
    plane: str
    """Which of `Residual.planes` it reads."""
    octave: int
    """It works at the scan's size over 2 to this power."""
    size: tuple[float, float]
    """The Gaussian's deviation across and down."""
    surround: tuple[float, float] | None = None
    """The same for the wider blur, if there is one."""
    any_angle: bool = False
    """Whether it is then averaged along a line, in whichever direction gives most."""

    @property
    def cell(self) -> float:
        """The area, in pixels, over which its response is about one independent value."""
        return 2 * np.pi * self.size[0] * self.size[1]

    @property
    def mean_size(self) -> float:
        """Its usual absolute value over a block of Gaussian noise, in deviations."""
        if self.any_angle:
            return _ANY_ANGLE_SIZE
        return _BROAD_SIZE if self.cell > _BROAD_CELL else _NARROW_SIZE

    @property
    def least_spread(self) -> float:
        """The floor on its spread, in the units of its plane."""
        return _LEAST_SPREADS[self.plane]

    @cached_property
    def _blurs(self) -> tuple[_Blur, _Blur | None]:
        scale = 1 << self.octave
        own = _Blur.of(
            [max((side / scale) ** 2 - _PYRAMID_VARIANCE, 0) ** 0.5 for side in self.size]
        )
        return own, _Blur.of([side / scale for side in self.surround]) if self.surround else None

    def respond(self, image: np.ndarray) -> np.ndarray:
        """Filter a float32 (h, w) `image`, which is its plane at its octave, to the same shape."""
        own, surround = self._blurs
        response = own(image)
        if surround:
            response = cv2.subtract(response, surround(response))
        return _strongest_line(response, _LINES) if self.any_angle else response


@dataclass(frozen=True)
class _Blur:
    """Gaussian; or along an axis where that would be slow, a box of the same deviation."""

    box: list[int]
    taps: list[np.ndarray]

    @classmethod
    def of(cls, sigmas: list[float]) -> _Blur:
        box = [
            2 * round(sigma * _BOX_PER_SIGMA - 0.5) + 1 if sigma > _WIDEST_GAUSSIAN else 1
            for sigma in sigmas
        ]
        sizes = [
            1 if sigma > _WIDEST_GAUSSIAN else 2 * int(2.5 * sigma + 0.5) + 1 for sigma in sigmas
        ]
        taps = [
            cv2.getGaussianKernel(*each, cv2.CV_32F) for each in zip(sizes, sigmas, strict=True)
        ]
        return cls(box if max(box) > 1 else [], taps if max(sizes) > 1 else [])

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Beyond the frame, the cloth is taken to be perfect."""
        if self.box:
            image = cv2.blur(image, self.box, borderType=cv2.BORDER_CONSTANT)
        if self.taps:
            image = cv2.sepFilter2D(image, -1, *self.taps, borderType=cv2.BORDER_CONSTANT)
        return image


@kernel(fastmath=True, error_model="numpy")
def _strongest_line(image: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The largest mean along any of `lines`, each a list of y, x offsets.

    Directions are evened out first, since a cloth is streakier along its own threads.
    """
    height, width = image.shape
    stride = width + _REACH  # rows lie end to end, with zeros between, so each sum is one loop
    padded = np.zeros((height + 2 * _REACH + 2) * stride, np.float32)
    origin, count = (_REACH + 1) * stride, height * stride
    for y in range(height):
        padded[origin + y * stride :][:width] = image[y]
    sums, best = np.empty(count, np.float32), np.zeros(count, np.float32)
    usual = np.float32(0)
    for line in lines:
        sums[:] = 0
        for dy, dx in line:
            shifted = padded[origin + dy * stride + dx :]
            for k in range(count):
                sums[k] += shifted[k]
        size = np.float32(1e-9)
        for k in range(count):
            size += abs(sums[k])
        usual += size / np.float32(lines.size // 2)
        scale = np.float32(1) / size
        for k in range(count):
            value = scale * sums[k]
            best[k] = value if abs(value) > abs(best[k]) else best[k]
    return best.reshape(height, stride)[:, :width] * usual


FILTERS = (
    MatchedFilter("rough spot", "grain", 1, (3.4, 3.4)),
    MatchedFilter("rough warp", "grain", 2, (2.5, 14), (10, 0)),
    MatchedFilter("rough weft", "grain", 2, (14, 2.5), (0, 10)),
    MatchedFilter("rough patch", "grain", 2, (7, 7)),
    MatchedFilter("rough line", "grain", 2, (2.2, 2.2), (10, 10), any_angle=True),
    MatchedFilter("spot", "tone", 1, (1.9, 1.9), (7, 7)),
    MatchedFilter("warp line", "tone", 1, (1.3, 14), (7, 0)),
    MatchedFilter("weft line", "tone", 1, (14, 1.3), (0, 7)),
    MatchedFilter("blob", "tone", 2, (3.6, 3.6), (14, 14)),
    MatchedFilter("line", "tone", 2, (2.2, 2.2), (8, 8), any_angle=True),
    MatchedFilter("blotch", "tone", 3, (8, 8)),
    MatchedFilter("warp bar", "tone", 3, (6, 32)),
    MatchedFilter("weft bar", "tone", 3, (32, 6)),
    MatchedFilter("patch", "tone", 3, (18, 18)),
    *(
        MatchedFilter(f"{hue} {name}", hue, octave, (size, size))
        for hue in ("red", "blue")
        for name, octave, size in (("spot", 1, 2), ("blotch", 3, 6))
    ),
)
"""In the order of a residual's planes, and of their octaves. Grey cloth uses the first 14.

Models store a row for each, in this order: a change here is a new model format.
"""
