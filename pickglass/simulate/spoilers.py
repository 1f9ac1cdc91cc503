"""Spoiling a good scan, real or simulated: foreign objects, and faults of the scanner or camera.

Each function returns a new uint8 scan. `axis` is 0 for rows and 1 for columns.
"""

import cv2
import numpy as np

from pickglass.schemas import Box

SHAPES = ("stone", "ball", "coin", "plate", "blade")


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.clip(np.round(values), 0, 255).astype(np.uint8)


def with_object(
    scan: np.ndarray,
    shape: str,
    centre: tuple[int, int],
    size: float,
    transmission: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Box]:
    """Put a foreign object into an X-ray.

    Args:
        scan: uint8 (H, W).
        shape: one of `SHAPES`.
        centre: its x, y.
        size: its length, in pixels.
        transmission: the share of the beam that passes through its thickest part.
        rng: turns it, and roughens a stone.

    Returns:
        The new scan, and the box of as much of the object as lies in it.
    """
    y, x = np.ogrid[: scan.shape[0], : scan.shape[1]]
    rows, columns = (slice(max(int(at - size), 0), int(at + size) + 1) for at in centre[::-1])
    offset = (x[:, columns] - centre[0] + 1j * (y[rows] - centre[1])) / (size / 2)
    offset *= np.exp(2j * np.pi * rng.random() * (rng.random() < 0.6))
    radius = np.abs(offset)
    if shape == "stone":
        for lobes in (2, 3, 5):
            radius *= 1 + rng.normal(0, 0.2 / lobes) * np.cos(lobes * np.angle(offset) + lobes)
    elif shape in ("plate", "blade"):
        radius = np.maximum(abs(offset.real), abs(offset.imag) * (1.5 if shape == "plate" else 4.5))
    thickness = np.sqrt(np.maximum(1 - radius**2, 0)) if shape == "ball" else 1.0 * (radius <= 1)
    spoiled = scan.copy()
    passed = transmission ** cv2.GaussianBlur(thickness, (0, 0), 0.6)
    spoiled[rows, columns] = _bytes(scan[rows, columns] * passed)
    left, top, width, height = cv2.boundingRect((radius <= 1).view(np.uint8))
    return spoiled, Box(columns.start + left, rows.start + top, width, height)


def with_dead_lines(scan: np.ndarray, axis: int, start: int, count: int, level: int) -> np.ndarray:
    """Set `count` lines, from `start` on, to one grey `level`."""
    spoiled = scan.copy()
    spoiled.swapaxes(0, axis)[start : start + count] = level
    return spoiled


def with_repeated_line(scan: np.ndarray, axis: int, start: int, count: int) -> np.ndarray:
    """Repeat the line `start` over `count` lines, as a stalled belt or a frozen sensor does."""
    spoiled = scan.copy()
    lines = spoiled.swapaxes(0, axis)
    lines[start : start + count] = lines[start]
    return spoiled


def with_filled_lines(scan: np.ndarray, axis: int, start: int, count: int) -> np.ndarray:
    """Replace `count` lines by interpolation, as a scanner does to hide that they are dead."""
    spoiled = scan.copy()
    lines = spoiled.swapaxes(0, axis)
    ends = lines[[start - 1, start + count]].astype(np.float32)
    lines[start : start + count] = _bytes(np.linspace(ends[0], ends[1], count + 2)[1:-1])
    return spoiled


def with_band_of(
    scan: np.ndarray, other: np.ndarray, axis: int, start: int, count: int
) -> np.ndarray:
    """Take `count` lines from `other`, such as a blurred or a noisy copy of the scan."""
    spoiled, band = scan.copy(), slice(start, start + count)
    spoiled.swapaxes(0, axis)[band] = other.swapaxes(0, axis)[band]
    return spoiled


def ghosted(scan: np.ndarray, axis: int, shift: int) -> np.ndarray:
    """Two exposures, `shift` lines apart, laid over one another."""
    return cv2.addWeighted(scan, 0.5, np.roll(scan, shift, axis), 0.5, 0)


def with_surge(scan: np.ndarray, axis: int, line: int, reach: float, gain: float) -> np.ndarray:
    """A surge of the tube: the brightness swells to `gain` times at `line`, over `reach` lines."""
    swell = 1 + (gain - 1) * np.exp(-(((np.arange(scan.shape[axis]) - line) / reach) ** 2))
    return _bytes(scan * np.expand_dims(swell, 1 - axis))


def cut_short(scan: np.ndarray, axis: int, length: int) -> np.ndarray:
    """Keep only the first `length` lines."""
    return scan.take(np.arange(length), axis)


def blurred(scan: np.ndarray, sigma: float) -> np.ndarray:
    """Lost focus: a Gaussian blur with a deviation of `sigma` pixels."""
    return cv2.GaussianBlur(scan, (0, 0), sigma)


def smeared(scan: np.ndarray, axis: int, length: int) -> np.ndarray:
    """Motion blur: over `length` rows or columns."""
    return cv2.blur(scan, (1, length) if axis == 0 else (length, 1))


def noisy(scan: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian noise, with a `deviation` in grey levels."""
    return _bytes(scan + rng.standard_normal(scan.shape, np.float32) * deviation)


def rescaled(scan: np.ndarray, factor: float) -> np.ndarray:
    """The same size of frame, with all in it `factor` times as large. Gaps are mirrored."""
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    scaled = cv2.resize(scan, None, fx=factor, fy=factor, interpolation=method)
    spare = [new - old for new, old in zip(scaled.shape, scan.shape, strict=True)]
    scaled = np.pad(scaled, [(0, max(-each, 0)) for each in spare], "symmetric")
    top, left = (max(each, 0) // 2 for each in spare[:2])
    return np.ascontiguousarray(scaled[top : top + scan.shape[0], left : left + scan.shape[1]])


def with_soft_stain(
    scan: np.ndarray, centre: tuple[int, int], width: float, darkening: float
) -> np.ndarray:
    """Add a round stain that fades as a bell curve does.

    Args:
        scan: uint8 (H, W) or (H, W, 3).
        centre: its x, y.
        width: its diameter in pixels, out to where it is half as dark.
        darkening: the share of the light that it takes at its centre.
    """
    y, x = np.ogrid[: scan.shape[0], : scan.shape[1]]
    bell = 0.5 ** (((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (width / 2) ** 2)
    return _bytes(np.atleast_3d(scan) * (1 - darkening * bell)[..., None]).reshape(scan.shape)
