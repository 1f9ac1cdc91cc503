"""Filters matched to spots, blotches and lines along warp and weft, and their score."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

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

    def respond(self, image: np.ndarray) -> np.ndarray:
        """`image` is its plane at its octave.

        Beyond the frame, the cloth is taken to be perfect.
        """
        scale = 1 << self.octave
        blurred = _blur(image, [max((side / scale) ** 2 - 0.3, 0) ** 0.5 for side in self.size])
        if self.surround:
            blurred = blurred - _blur(blurred, [side / scale for side in self.surround])
        return blurred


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


def _blur(image: np.ndarray, sigmas: list[float]) -> np.ndarray:
    """Gaussian; or where that would be slow, a box of the same deviation."""
    if max(sigmas) > 3:
        size = [2 * round(sigma * 1.73 - 0.5) + 1 if sigma > 3 else 1 for sigma in sigmas]
        image = cv2.blur(image, size, borderType=cv2.BORDER_CONSTANT)
    sigmas = [sigma if sigma <= 3 else 0 for sigma in sigmas]
    if max(sigmas) == 0:
        return image
    size = [2 * int(2.5 * sigma + 0.5) + 1 for sigma in sigmas]
    return cv2.GaussianBlur(
        image, size, sigmas[0] or 1, sigmaY=sigmas[1] or 1, borderType=cv2.BORDER_CONSTANT
    )


def typical(values: np.ndarray, octave: int) -> np.ndarray:
    """Block by block, the median of the means of the blocks around."""
    block = _BLOCK >> octave
    counts = [max(side // block, 1) for side in values.shape]
    top, left = (
        max(side - count * block, 0) // 2 for side, count in zip(values.shape, counts, strict=True)
    )
    whole = values[top : top + counts[0] * block, left : left + counts[1] * block]
    means = cv2.resize(whole, counts[::-1], interpolation=cv2.INTER_AREA)
    return running_median(means)


def _faded(image: np.ndarray, rim: int) -> np.ndarray:
    """The outermost `rim` lines count for less, since only one side of them can be seen."""
    image, ramp = image.copy(), _ramp(rim)
    for view in (image, image[::-1], image.T, image.T[::-1]):
        view[:rim] *= ramp
    return image


@cache
def _ramp(rim: int) -> np.ndarray:
    return np.linspace(0.45, 1, rim, endpoint=False, dtype=np.float32)[:, None]


def responses(residual: Residual) -> Iterator[tuple[Probe, np.ndarray, np.ndarray]]:
    """Each probe that applies, the size of its response, and the `typical` size of that."""
    for name, image in residual.planes.items():
        if name == "grain":  # as a share of the grain nearby, and by its root, to be less skewed
            image = cv2.sqrt(image)
            image = image / cv2.resize(typical(image, 1) + 1e-4, image.shape[::-1]) - 1
        image, octave = _faded(image, residual.rim), 1
        for probe in sorted(
            (probe for probe in PROBES if probe.plane == name), key=lambda probe: probe.octave
        ):
            while octave < probe.octave:
                image = cv2.pyrDown(cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_CONSTANT))[
                    1:-1, 1:-1
                ]
                octave = octave + 1
            size = np.abs(probe.respond(image))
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
