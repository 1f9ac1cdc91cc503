"""Broad soft stains and bleached areas, which the fit of the lighting would take for its own."""

from functools import lru_cache

import numpy as np

from pickglass.models.ranks import quantile

STEP = 32
"""Pixels between the samples of a frame's lighting."""

_UNSTAINED = 0.9  # the quantile of brightness that is taken for unstained cloth
_FALL_OFF_ERROR = 0.25  # a real lens departs from the fitted fall-off by up to this share of it
_BROAD = 0.97  # darkness is capped at this quantile, so that a mere corner is not a broad stain


def shadows(light: np.ndarray) -> np.ndarray:
    """How much darker each place is than lamps and a lens could make it.

    Those give a slope, and corners darker than the middle.

    Args:
        light: Shape (rows, columns): log brightness at every `STEP` pixels.

    Returns:
        The same shape, in log brightness. Above 0 is darker.
    """
    surface = _lamps_and_lens(light)
    rest = light - surface
    darkness = quantile(rest, _UNSTAINED) - rest - _FALL_OFF_ERROR * (surface.max() - surface)
    return np.minimum(darkness, quantile(darkness, _BROAD))


def glare(light: np.ndarray) -> np.ndarray:
    """As `shadows`, for how much lighter each place is."""
    rest = light - _lamps_and_lens(light)
    return np.minimum(rest, quantile(rest, _BROAD)) - quantile(rest, 0.5)


def _lamps_and_lens(light: np.ndarray) -> np.ndarray:
    terms, solvers = _surfaces(light.shape)
    shares = solvers[0] @ light.ravel()
    if shares[3] > 0:  # no lens is darker in the middle
        shares = np.append(solvers[1] @ light.ravel(), 0)
    return (terms @ shares).reshape(light.shape)


@lru_cache(maxsize=64)
def _surfaces(shape: tuple[int, int]) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The design matrix of a slope and a fall-off; its pseudo-inverse, and the slope's alone."""
    y, x = (np.indices(shape).reshape(2, -1) - np.array(shape)[:, None] / 2 + 0.5) / max(shape)
    terms = np.column_stack([np.ones_like(x), x, y, x * x + y * y])
    return terms, (np.linalg.pinv(terms), np.linalg.pinv(terms[:, :3]))
