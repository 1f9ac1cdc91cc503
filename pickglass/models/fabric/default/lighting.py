"""Estimating a frame's lighting: its slow changes of brightness, without its defects."""

import cv2
import numpy as np

from pickglass.models.kernels import kernel

# In log brightness: the most that lighting may depart from the lens's smooth surface over a few
# hundred pixels, and over a few dozen. More than that is left in, as a stain would be.
_UNEVEN, _SHADING = 0.08, 0.05
_REWEIGHTINGS = 6  # rounds of iteratively reweighted least squares
_LEAST_SCALE = 0.01  # in log brightness; keeps the weights finite on perfectly even cloth


def lighting(plane: np.ndarray, reach: int, cell: int = 1) -> np.ndarray:
    """Fit the lighting: a smooth surface for the lens, plus limited local shading.

    Args:
        plane: float32 (H, W), in logs.
        reach: In pixels of `plane`. Local shading is a running median over five times this.
        cell: The period of a pattern, in those pixels, which is averaged out first.

    Returns:
        float32 (H, W), to be subtracted from `plane`.
    """
    if cell > 1:
        plane = cv2.blur(cv2.blur(plane, (cell, cell)), (cell, cell))
    size = [max(round(3 * side / reach), 4) for side in plane.shape[::-1]]
    blocks = cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
    light = robust_surface(blocks)
    coarse = cv2.resize(
        blocks - light, [-(-side // 3) for side in size], interpolation=cv2.INTER_AREA
    )
    light += cv2.resize(_running_median(coarse).clip(-_UNEVEN, _UNEVEN), size)
    light += cv2.GaussianBlur(np.clip(blocks - light, -_SHADING, _SHADING), (5, 5), 1.0)
    return _enlarge(light, plane.shape)


def _running_median(values: np.ndarray) -> np.ndarray:
    """The median of each 5x5 neighbourhood, mirrored at the edges."""
    return cv2.medianBlur(cv2.copyMakeBorder(values, 2, 2, 2, 2, cv2.BORDER_REFLECT_101), 5)[
        2:-2, 2:-2
    ].copy()


@kernel(fastmath=True, error_model="numpy")
def robust_surface(blocks: np.ndarray) -> np.ndarray:
    """A quadratic with a fourth power of the radius, fitted so that outliers count for little."""
    height, width = blocks.shape
    terms, values = np.empty((7, blocks.size)), blocks.ravel().astype(np.float64)
    for n in range(blocks.size):
        x, y = (n % width + 0.5) / width - 0.5, (n // width + 0.5) / height - 0.5
        for k, term in enumerate((1.0, x, y, x * x, y * y, x * y, (x * x + y * y) ** 2)):
            terms[k, n] = term
    fitted, weighted = np.full(blocks.size, np.median(values)), np.empty_like(terms)
    for _ in range(_REWEIGHTINGS):
        misfit = np.abs(values - fitted)
        weights = 1 / (1 + (misfit / (2 * np.median(misfit[::3]) + _LEAST_SCALE)) ** 2) ** 2
        for k in range(7):
            np.multiply(terms[k], weights, weighted[k])
        fitted = np.linalg.solve(weighted @ terms.T + 1e-9 * np.eye(7), weighted @ values) @ terms
    return fitted.reshape(blocks.shape).astype(np.float32)


def _enlarge(light: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From blocks to pixels, carrying the slope on to the edges rather than levelling off."""
    padded = 2 * cv2.copyMakeBorder(light, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    padded -= cv2.copyMakeBorder(light, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    down, across = (blocks / pixels for blocks, pixels in zip(light.shape, shape, strict=True))
    mapping = np.array([[across, 0, 0.5 + across / 2], [0, down, 0.5 + down / 2]])
    return cv2.warpAffine(
        padded, mapping, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
