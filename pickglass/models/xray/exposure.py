"""Whether a scan was exposed as the line's scans are.

Grey level is physical and never stretched.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pickglass.models.levels import full_scale, to_grey, white_level
from pickglass.schemas import InputError, Pixels, ScanError

SMALLEST = 64
_RANKS = (np.arange(100) + 0.5) / 100


def levels_of(pixels: Pixels) -> tuple[int, np.ndarray]:
    """The scan's apparent full scale, and its percentiles as shares of that."""
    white = white_level(pixels)
    return white, _percentiles(to_grey(pixels)) / white


def check_extent(grey: np.ndarray) -> None:
    if min(grey.shape) < SMALLEST:
        raise ScanError(
            f"too small: {grey.shape[1]}x{grey.shape[0]}, and X-rays need {SMALLEST} pixels a side"
        )


def belt_of(grey: np.ndarray) -> float:
    """The grey level of the bare belt."""
    return max(float(_percentiles(grey)[-2]), 1.0)


def _percentiles(grey: np.ndarray) -> np.ndarray:
    step = max(1, int(np.sqrt(grey.size / 20_000)))
    sample = np.sort(grey[::step, ::step], axis=None, kind="stable")
    return sample[(_RANKS * sample.size).astype(int)].astype(float)


def _depth(levels: np.ndarray) -> float:
    """How much darker than the belt the darkest parts are."""
    return float(1 - levels[:2].mean() / max(levels[90], 1e-6))


def _stretched(levels: np.ndarray) -> np.ndarray:
    return (levels - levels[0]) / (np.ptp(levels) + 1e-6)


def _nearer_inverted(levels: np.ndarray, usual: np.ndarray) -> bool:
    return bool(np.abs(1 - levels[::-1] - usual).mean() < 0.5 * np.abs(levels - usual).mean())


@dataclass(frozen=True)
class Exposure:
    """What the training scans looked like."""

    white: int
    levels: list[float]
    """Their median percentiles."""
    belt: list[float]
    """The lowest and highest level of the bare belt."""
    depth: float
    """The least `_depth` of any."""
    clipped: float
    """The largest share of any that was pure white."""

    @classmethod
    def learn(cls, scans: Sequence[tuple[int, np.ndarray]]) -> Exposure:
        """From `levels_of` each training scan."""
        white = max(own for own, _ in scans)
        # A dim scan of a deep scanner seems to have fewer bits than the others.
        levels = np.array([scan * (own / white if own > 255 else 1) for own, scan in scans])
        typical = np.median(levels, axis=0)
        if _depth(typical) < 0.02:
            raise InputError(
                "the training scans show nothing darker than their "
                "background: they are empty or inverted"
            )
        return cls(
            white=white,
            levels=typical.tolist(),
            belt=[float(levels[:, -2].min()), float(levels[:, -2].max())],
            depth=min(_depth(scan) for scan in levels),
            clipped=float((levels >= 1).mean(axis=1).max()),
        )

    def measure(self, pixels: Pixels) -> tuple[np.ndarray, int, np.ndarray]:
        """The grey scan, its full scale, and its percentiles as shares of that."""
        grey = to_grey(pixels)
        check_extent(grey)
        white = full_scale(grey, self.white)
        return grey, white, _percentiles(grey) / white

    def check(self, levels: np.ndarray) -> None:
        """Raise a `ScanError` that says what is wrong with a scan's percentiles, if anything is."""
        clipped, belt = (levels >= 1).mean(), levels[-2]
        if clipped > self.clipped + 0.5 * (1 - self.clipped) or clipped > 2 * self.clipped + 0.15:
            raise ScanError(
                f"saturated: {clipped:.0%} is pure white, against "
                f"{self.clipped:.0%} at most in training"
            )
        if _depth(levels) < max(0.25 * self.depth, 0.01) or belt == 0:
            raise ScanError("empty: nothing in the scan is darker than its background")
        usual = np.array(self.levels)
        if _nearer_inverted(levels, usual) and _nearer_inverted(*map(_stretched, (levels, usual))):
            raise ScanError("inverted: dense parts are bright, and the model expects them dark")
        if _depth(levels) < 0.5 * self.depth:
            raise ScanError(
                f"faint: its darkest part is {_depth(levels):.0%} darker than the belt, "
                f"against {self.depth:.0%} at least in training"
            )
        if not 0.7 * self.belt[0] <= belt <= 1.3 * self.belt[1]:
            raise ScanError(
                f"out of range: the belt is at {belt:.0%} of full scale, "
                f"against {self.belt[0]:.0%} to {self.belt[1]:.0%} in training"
            )
