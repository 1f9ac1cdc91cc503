"""The repeat of a pattern, from its 2-D autocorrelation: upright, rotated, diagonal or striped."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft

from pickglass.models.fabric.default.frame import PEDESTAL

_WINDOW = 640  # pixels a side that are examined at each scale
_WEAKEST = 0.3  # the correlation that a repeat must reach, and rise by from the valley before it
_ECHO = 0.8  # a peak below this share of the best is an echo within the repeat
_SHRINKS, _LEAST_SIDE = (1, 4, 16), 128  # the scales that are tried, if this many pixels are left
_PATTERN_BLUR, _WEAVE_BLUR = 1.5, 0.3  # sigmas; the first hides the weave, and the second keeps it
_SHORTEST_SHRUNK = 10  # pixels; a shorter repeat is measured better at the scale before
_LEAST_SINE = 0.4  # of the angle between two vectors, so that the second points another way


@dataclass(frozen=True)
class Lattice:
    """How a cloth repeats."""

    vectors: tuple[tuple[float, float], ...] = ()
    """The x, y shifts, in pixels, that map the cloth onto itself: two, one for stripes, or none."""
    strength: float = 0.0
    """The correlation at the first."""

    @property
    def period(self) -> float:
        """The longest vector's length in pixels; 0 if there is none."""
        return max((float(np.hypot(*vector)) for vector in self.vectors), default=0.0)

    def __str__(self) -> str:
        if not self.vectors:
            return "no usable period"
        shifts = [
            f"{np.hypot(x, y):.1f} px at {round(np.degrees(np.arctan2(y, x))) % 180} degrees"
            for x, y in self.vectors
        ]
        return ("stripes every " if len(shifts) == 1 else "a repeat of ") + " and ".join(shifts)


def find_lattice(grey: np.ndarray) -> Lattice:
    """Find the lattice of a pattern if there is one, or else of the weave itself.

    Args:
        grey: uint8 (H, W) of cloth.
    """
    lattices = [
        _lattice_at_scale(grey, shrink, _PATTERN_BLUR)
        for shrink in _SHRINKS
        if min(grey.shape) >= _LEAST_SIDE * shrink or shrink == 1
    ]
    if best := max(each.strength for each in lattices):
        return next(each for each in lattices if each.strength >= _ECHO * best)
    return _lattice_at_scale(grey, 1, _WEAVE_BLUR)


def _lattice_at_scale(grey: np.ndarray, shrink: int, blur: float) -> Lattice:
    """The lattice in the middle of the cloth, seen `shrink` times smaller."""
    top, left = (max(side - _WINDOW * shrink, 0) // 2 for side in grey.shape)
    window = grey[top : top + _WINDOW * shrink, left : left + _WINDOW * shrink]
    window = cv2.resize(window, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    correlation = _autocorrelation(
        cv2.GaussianBlur(np.log(window + np.float32(PEDESTAL * window.mean() + 2)), (0, 0), blur)
    )
    reach = len(correlation) // 2
    rays = cv2.warpPolar(
        correlation, (reach, 360), (reach, reach), reach, cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    )[:180]
    vectors, strength = _stripes(rays) or _grid(correlation, rays)
    if shrink > 1 and vectors and np.hypot(*vectors[0]) < _SHORTEST_SHRUNK:
        return Lattice()
    return Lattice(tuple((float(x * shrink), float(y * shrink)) for x, y in vectors), strength)


def _autocorrelation(image: np.ndarray) -> np.ndarray:
    """The autocorrelation without the lighting, to half the shorter side, centred on no shift."""
    coarse = cv2.resize(image, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    image = image - cv2.resize(
        cv2.GaussianBlur(coarse, (0, 0), min(coarse.shape) / 10), image.shape[::-1]
    )
    reach = min(image.shape) // 2
    size = [fft.next_fast_len(side + reach, real=True) for side in image.shape]
    products = fft.irfft2(np.abs(fft.rfft2(image, size)) ** 2, size)
    shifts = np.arange(-reach, reach + 1)
    products = products[np.ix_(shifts, shifts)] / np.outer(
        *(side - np.abs(shifts) for side in image.shape)
    )
    return (products / max(products[reach, reach], 1e-12)).astype(np.float32)


def _stripes(rays: np.ndarray) -> tuple[list[tuple[float, float]], float] | None:
    """The vector and strength of stripes, which stay correlated one way and repeat across it.

    `rays` has shape (180, reach): the autocorrelation at each degree and distance.
    """
    along = int(rays[:, : rays.shape[1] * 2 // 3].mean(axis=1).argmax())
    ray = rays[(along + 90) % 180]
    rise = ray - np.minimum.accumulate(ray)
    peaks = 1 + np.flatnonzero(
        (ray[1:-1] > ray[:-2]) & (ray[1:-1] >= ray[2:]) & (np.minimum(ray, rise)[1:-1] >= _WEAKEST)
    )
    if not len(peaks):
        return None
    first = peaks[ray[peaks] >= _ECHO * ray[peaks].max()][0]
    if rays[along, : first + 1].min() < _ECHO * ray[first]:
        return None
    length, angle = first + _vertex(ray[first - 1 : first + 2]), np.radians((along + 90) % 180)
    return [(length * np.cos(angle), length * np.sin(angle))], float(ray[first])


def _grid(correlation: np.ndarray, rays: np.ndarray) -> tuple[list[tuple[float, float]], float]:
    """The shortest strong peak and the shortest that points another way; and the strength."""
    from skimage.feature import peak_local_max  # slow to import, and an audit has no use for it

    reach = len(correlation) // 2
    # The autocorrelation is symmetric, so its lower half is enough.
    y, x = peak_local_max(correlation[reach - 1 :], threshold_abs=_WEAKEST).T
    shifts = x - reach + 1j * (y - 1)
    shifts = shifts[np.abs(shifts) < reach - 1]
    shifts = shifts[np.lexsort((shifts.real, shifts.imag, np.abs(shifts)))]
    rows, columns = reach + shifts.imag.astype(int), reach + shifts.real.astype(int)
    heights = correlation[rows, columns]
    valleys = np.minimum.accumulate(rays, axis=1)[
        np.round(np.angle(shifts, deg=True)).astype(int) % 180, np.abs(shifts).astype(int)
    ]
    free, vectors, strength = heights - valleys >= _WEAKEST, list[tuple[float, float]](), 0.0
    while free.any() and len(vectors) < 2:
        n = np.flatnonzero(free & (heights >= _ECHO * heights[free].max()))[0]
        around = correlation[rows[n] - 1 : rows[n] + 2, columns[n] - 1 : columns[n] + 2]
        vectors.append(
            (shifts[n].real + _vertex(around[1]), shifts[n].imag + _vertex(around[:, 1]))
        )
        strength = strength or float(heights[n])
        free &= np.abs(np.sin(np.angle(shifts) - np.angle(shifts[n]))) > _LEAST_SINE
    return vectors, strength


def _vertex(three: np.ndarray) -> float:
    """Where, from the middle of three samples, the parabola through them peaks."""
    return float((three[0] - three[2]) / min(2 * (three[0] - 2 * three[1] + three[2]), -1e-9))
