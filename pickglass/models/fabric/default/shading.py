"""Broad soft stains, which the fit of the lighting would otherwise take for its own."""

from functools import lru_cache

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.ranks import quantile
from pickglass.schemas import Finding

STEP = 32
"""Pixels between the samples of a frame's lighting."""


def shadows(light: np.ndarray) -> np.ndarray:
    """How much darker each sample of the log `light` is than lamps and a lens could make it.

    Those give a slope, and corners darker than the middle.
    """
    terms, solvers = _surfaces(light.shape)
    shares = solvers[0] @ light.ravel()
    if shares[3] > 0:  # no lens is darker in the middle
        shares = np.append(solvers[1] @ light.ravel(), 0)
    surface = (terms @ shares).reshape(light.shape)
    left = light - surface
    # A strong fall-off has its own shape, which departs from the fit most where it is darkest.
    darkness = quantile(left, 0.9) - left - 0.25 * (surface.max() - surface)
    return np.minimum(darkness, quantile(darkness, 0.97))  # a mere corner is not broad


@lru_cache(maxsize=64)
def _surfaces(shape: tuple[int, int]) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The terms of a slope and a fall-off; and what fits them all, and the slope alone."""
    y, x = (np.indices(shape).reshape(2, -1) - np.array(shape)[:, None] / 2 + 0.5) / max(shape)
    terms = np.column_stack([np.ones_like(x), x, y, x * x + y * y])
    return terms, (np.linalg.pinv(terms), np.linalg.pinv(terms[:, :3]))


def broad_stain(frame: Frame, darkness: np.ndarray, limit: float) -> Finding:
    """The deeper half of the `shadows`."""
    box, deepest = frame.box, float(darkness.max())
    mask = cv2.resize(darkness.astype(np.float32), (box.width, box.height)) > deepest / 2
    if frame.ignored is not None and (mask & ~frame.ignored).any():
        mask &= ~frame.ignored
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    mask = mask[y : y + height, x : x + width].copy()
    area, score = int(np.count_nonzero(mask)), deepest / limit
    return Finding(box.x + x, box.y + y, width, height, "stain", area=area, score=score, mask=mask)
