"""Where a pattern may differ from its motifs without being defective."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pickglass.models.kernels import kernel

_SHIFT = 0.12  # a misfit as of a shift by this many of a motif's pixels is a usual one
_LEVELS, _PER_UNIT = 64, 12.0  # the table of shades, over log brightness about the mean
SHADES = (np.arange(_LEVELS) + 0.5 - _LEVELS / 2) / _PER_UNIT
"""The log brightness at each entry of `Tolerance.shades`."""


@dataclass(frozen=True)
class Tolerance:
    slack: float = 0.0
    """How much a misfit is discounted for each unit of the pattern's steepness."""
    shades: tuple[float, ...] = (1.0,) * _LEVELS
    """A weight for each shade of the pattern, lower where its yarn is rougher."""

    @classmethod
    def learn(cls, grain: np.ndarray, expected: np.ndarray, shrink: int) -> Tolerance:
        """From clean cloth's misfit and its expected log brightness, at the same places."""
        usual = max(float(np.median(grain)), 2e-3)
        shade = np.clip(expected * _PER_UNIT + _LEVELS / 2, 0, _LEVELS - 1).astype(int)
        # The lower quartile tells the yarn, where the mean would tell the pattern's edges too.
        near = (grain[np.abs(shade - level) <= 1] for level in range(_LEVELS))
        rough = {
            level: np.quantile(values, 0.25)
            for level, values in enumerate(near)
            if len(values) > len(grain) / 30
        }
        table = np.interp(range(_LEVELS), list(rough), list(rough.values()))
        weights = (np.quantile(grain, 0.25) + 1e-3) / (table + 1e-3)
        return cls(_SHIFT * shrink / usual, tuple(weights.clip(0.3, 2).tolist()))

    @cached_property
    def _table(self) -> np.ndarray:
        return np.array(self.shades, np.float32)

    def discount(
        self, tone: np.ndarray, expected: np.ndarray, light: np.ndarray, white: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The misfit `tone` weighted, with what `white` clips forgiven; and the weights."""
        return _discount(
            tone,
            np.ascontiguousarray(expected),
            light,
            np.float32(self.slack**2),
            self._table,
            white,
        )


@kernel(error_model="numpy")
def _discount(
    tone: np.ndarray,
    expected: np.ndarray,
    light: np.ndarray,
    slack: float,
    shades: np.ndarray,
    white: float,
) -> tuple[np.ndarray, np.ndarray]:
    height, width = tone.shape
    trust, steep = np.empty((height, width), np.float32), np.empty(width, np.float32)
    weighted = np.empty_like(trust)
    for y in range(height):
        above, here, below = expected[max(y - 1, 0)], expected[y], expected[min(y + 1, height - 1)]
        weights, misfits, lights, line = trust[y], tone[y], light[y], weighted[y]
        steep[0], steep[-1] = 2 * (here[1] - here[0]), 2 * (here[-1] - here[-2])
        for x in range(width - 2):
            steep[x + 1] = here[x + 2] - here[x]
        for x in range(width):
            shade = min(
                max(here[x] * np.float32(_PER_UNIT) + np.float32(_LEVELS / 2), np.float32(0)),
                np.float32(_LEVELS - 1),
            )
            weights[x] = shades[np.uint32(shade)]
        for x in range(width):
            down = below[x] - above[x]
            weights[x] /= np.sqrt(np.float32(1) + slack * (steep[x] * steep[x] + down * down))
            line[x] = (misfits[x] + max(here[x] + lights[x] - white, np.float32(0))) * weights[x]
    return weighted, trust
