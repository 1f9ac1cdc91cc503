"""Filters matched to spots, blotches and lines along warp and weft, and their score."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pickglass.models.fabric.default.lighting import running_median
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.kernels import kernel

_BLOCK = 48  # pixels of the scan; a response's spread is the median over five by five of these
# The spread that is assumed, as a share of the reference's, whatever the frame's own.
_SPREADS = (0.7, 2.0)


@dataclass(frozen=True)
class Probe:
    """A blur of one plane of the residual, less a wider blur. Sizes are pixels of the scan."""

    name: str
    plane: str
    octave: int
    """It works at the scan's size over 2 to this power."""
    size: tuple[float, float]
    """The Gaussian's deviation across and down."""
    surround: tuple[float, float] | None = None

    @property
    def cell(self) -> float:
        """The area over which its response is about one independent value."""
        return 2 * np.pi * self.size[0] * self.size[1]

    @cached_property
    def _blurs(self) -> tuple[_Blur, _Blur | None]:
        scale = 1 << self.octave
        own = _Blur.of([max((side / scale) ** 2 - 0.3, 0) ** 0.5 for side in self.size])
        return own, _Blur.of([side / scale for side in self.surround]) if self.surround else None

    def respond(self, image: np.ndarray) -> np.ndarray:
        """The size of its response to `image`, which is its plane at its octave."""
        own, surround = self._blurs
        blurred = own(image)
        return cv2.absdiff(blurred, surround(blurred), dst=blurred) if surround else np.abs(blurred)


@dataclass(frozen=True)
class _Blur:
    """Gaussian; or along an axis where that would be slow, a box of the same deviation."""

    box: list[int]
    taps: list[np.ndarray]

    @classmethod
    def of(cls, sigmas: list[float]) -> _Blur:
        box = [2 * round(sigma * 1.73 - 0.5) + 1 if sigma > 3 else 1 for sigma in sigmas]
        sizes = [1 if sigma > 3 else 2 * int(2.5 * sigma + 0.5) + 1 for sigma in sigmas]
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


PROBES = (
    Probe("spot", "tone", 1, (1.9, 1.9), (7, 7)),
    Probe("warp line", "tone", 1, (1.3, 14), (7, 0)),
    Probe("weft line", "tone", 1, (14, 1.3), (0, 7)),
    Probe("blob", "tone", 2, (3.6, 3.6), (14, 14)),
    Probe("blotch", "tone", 3, (8, 8)),
    Probe("warp bar", "tone", 3, (6, 32)),
    Probe("weft bar", "tone", 3, (32, 6)),
    Probe("rough spot", "grain", 1, (3.4, 3.4)),
    Probe("rough warp", "grain", 2, (2.5, 14), (10, 0)),
    Probe("rough weft", "grain", 2, (14, 2.5), (0, 10)),
    Probe("rough patch", "grain", 2, (7, 7)),
    *(
        Probe(f"{hue} {name}", hue, octave, (size, size))
        for hue in ("red", "blue")
        for name, octave, size in (("spot", 1, 2), ("blotch", 3, 6))
    ),
)
"""Each plane's are in the order of their octaves."""


def typical(values: np.ndarray, octave: int) -> np.ndarray:
    """Block by block, the median of the means of the blocks around."""
    return running_median(_block_means(values, _BLOCK >> octave))


@kernel(fastmath=True)
def _block_means(values: np.ndarray, block: int) -> np.ndarray:
    """Of as many whole blocks as fit, about the middle."""
    height, width = values.shape
    tall, wide = min(block, height), min(block, width)
    top, left = height % tall // 2, width % wide // 2
    means = np.empty((height // tall, width // wide), np.float32)
    for row in range(len(means)):
        sums = np.zeros(width, np.float32)
        for y in range(top + row * tall, top + (row + 1) * tall):
            for x in range(width):
                sums[x] += values[y, x]
        for column in range(means.shape[1]):
            means[row, column] = sums[left + column * wide :][:wide].sum() / (tall * wide)
    return means


@kernel()
def _faded(image: np.ndarray, rim: int) -> np.ndarray:
    """The outermost `rim` lines count for less, since only one side of them can be seen."""
    height, width = image.shape
    down, across = np.ones(height, np.float32), np.ones(width, np.float32)
    for ramp in (down, across):
        for line in range(min(rim, len(ramp))):
            ramp[line] *= 0.45 + 0.55 * line / rim
            ramp[-1 - line] *= 0.45 + 0.55 * line / rim
    faded = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            faded[y, x] = image[y, x] * down[y] * across[x]
    return faded


def responses(residual: Residual) -> Iterator[tuple[Probe, np.ndarray, np.ndarray]]:
    """Each probe that applies, the size of its response, and the `typical` size of that."""
    for name, image in residual.planes.items():
        if name == "grain":  # as a share of the grain nearby, and by its root, to be less skewed
            image = cv2.sqrt(image)
            image = image / cv2.resize(typical(image, 1) + 1e-4, image.shape[::-1]) - 1
        image, octave = _faded(image, residual.rim), 1
        for probe in (probe for probe in PROBES if probe.plane == name):
            while octave < probe.octave:
                padded = cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_CONSTANT)
                image, octave = cv2.pyrDown(padded)[1:-1, 1:-1], octave + 1
            size = probe.respond(image)
            yield probe, size, typical(size, octave)


def standardised(
    size: np.ndarray, spread: np.ndarray, usual: float, limit: float = 1.0
) -> np.ndarray:
    """A response in deviations, over `limit`.

    The frame is its own reference, within bounds: a frame that is bad all over must still show.
    """
    scale = _scale(spread, _SPREADS[0] * usual, _SPREADS[1] * usual, 1.2533 * limit)
    return cv2.multiply(size, cv2.resize(scale, size.shape[::-1]), dst=size)


@kernel()
def _scale(spread: np.ndarray, low: float, high: float, factor: float) -> np.ndarray:
    if spread.size <= 64:  # too few blocks to trust any one of them
        spread = (spread + np.float32(middle(spread))) / np.float32(2)
    return (1 / (factor * np.minimum(np.maximum(spread, low), high))).astype(np.float32)


@kernel()
def middle(values: np.ndarray) -> float:
    """The median, quickly, of a small array."""
    return float(np.sort(values.ravel())[values.size // 2])


def enlarge(
    image: np.ndarray, factor: int, shape: tuple[int, ...], out: np.ndarray | None = None
) -> np.ndarray:
    """Undo `pyrDown`s: sample i comes back to `factor * i`."""
    mapping = np.array([[factor, 0, 0], [0, factor, 0]], np.float32)
    return cv2.warpAffine(image, mapping, shape[::-1], out, borderMode=cv2.BORDER_REPLICATE)


def score_map(
    residual: Residual, spreads: dict[str, float], limits: dict[str, float]
) -> tuple[np.ndarray, dict[str, float]]:
    """At half size, the highest of the responses over their limits; and the frame's own spreads."""
    best: dict[int, np.ndarray] = {}
    found = {}
    for probe, size, spread in responses(residual):
        found[probe.name] = middle(spread)
        scores = standardised(size, spread, spreads[probe.name], limits[probe.name])
        best[probe.octave] = cv2.max(scores, best.get(probe.octave, scores), dst=scores)
    for octave in (2, 1):
        cv2.max(best[octave], enlarge(best[octave + 1], 2, best[octave].shape), dst=best[octave])
    return best[1], found
