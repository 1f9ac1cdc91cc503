"""Dimming part of a real X-ray, as an object in the beam would."""

import numpy as np

_MEDIAN_OVER_NOISE = 1.35  # of the absolute mixed difference, for Gaussian noise
_CLEANEST = 400  # the highest ratio of full scale to noise that is assumed


def noise_of(window: np.ndarray, white: int) -> float:
    """The deviation of the noise in part of a grey scan, in grey levels."""
    differences = np.abs(np.diff(np.diff(window.astype(np.float32), axis=0), axis=1))
    return max(float(np.median(differences)) / _MEDIAN_OVER_NOISE, white / _CLEANEST)


def attenuated(
    window: np.ndarray, passed: np.ndarray, noise: float, white: int, rng: np.random.Generator
) -> np.ndarray:
    """A `window`'s grey levels, once only the share `passed` of the beam reaches each pixel."""
    # Dimming also dims the noise, more than fewer photons would; put the difference back.
    extra = noise * np.sqrt((passed - passed**2).clip(0)) * rng.standard_normal(passed.shape)
    return np.clip(np.round(window * passed + extra), 0, white)
