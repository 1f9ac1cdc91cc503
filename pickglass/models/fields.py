"""Random numbers, smooth fields and curves: the raw material of made-up scans and defects."""

import cv2
import numpy as np


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number from `low` to `high`, as likely to be in any one octave as in another."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_field(rng: np.random.Generator, shape: tuple[int, int], grain: float) -> np.ndarray:
    """float32 noise of this (H, W) and about unit variance, with features `grain` pixels wide."""
    height, width = shape
    coarse = rng.standard_normal((int(height / grain) + 3, int(width / grain) + 3), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def wander(
    rng: np.random.Generator, start: np.ndarray, heading: float, length: float, bend: float
) -> np.ndarray:
    """A random smooth curve.

    Args:
        rng: chooses the turns.
        start: its first x, y.
        heading: its direction there, roughly, in radians.
        length: in pixels.
        bend: about how far its heading drifts on the way, in radians.

    Returns:
        float (N, 2) x, y.
    """
    count = int(np.clip(length / 12, 8, 120))
    turns = np.interp(np.linspace(0, 5, count), np.arange(6), rng.normal(0, bend, 6).cumsum() / 2)
    steps = np.stack([np.cos(heading + turns), np.sin(heading + turns)], axis=1) * length / count
    return start + np.vstack([[0, 0], steps.cumsum(axis=0)])


def fixed(points: np.ndarray) -> np.ndarray:
    """Points in the sixteenths of a pixel that OpenCV draws with under `shift=4`."""
    return np.round(np.asarray(points) * 16).astype(np.int32)
