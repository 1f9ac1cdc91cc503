"""Where a pattern may differ from its motifs without being defective."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pickglass.models.kernels import kernel

_SHIFT = 0.12  # a misfit as of a shift by this many of a motif's pixels is a usual one
_LEVELS, _PER_UNIT = 64, 12.0  # the table of shades, over log brightness about the mean
WEIGHT_RANGE = (0.3, 2)
"""A shade's weight is held within these, so that none is ignored and none dominates."""
_LEAST_GRAIN, _GRAIN_FLOOR = 2e-3, 1e-3  # keep ratios finite for drawn cloth, which has no noise
_RARE_SHADE = 30  # a shade with under one in this many pixels takes its neighbours' weight
SHADES = (np.arange(_LEVELS) + 0.5 - _LEVELS / 2) / _PER_UNIT
"""The log brightness at each entry of `Tolerance.shades`."""


@dataclass(frozen=True)
class Tolerance:
    """Weights for a pattern's residual: lower on its edges, and in its rougher yarns."""

    slack: float = 0.0
    """How much a misfit is discounted for each unit of the pattern's steepness."""
    shades: tuple[float, ...] = (1.0,) * _LEVELS
    """A weight for each shade of the pattern, lower where its yarn is rougher."""

    @classmethod
    def learn(cls, grain: np.ndarray, expected: np.ndarray, shrink: int) -> Tolerance:
        """Learn the weights from clean cloth.

        Args:
            grain: Shape (N,): the size of its residual at some places.
            expected: Shape (N,): its expected log brightness at those places.
            shrink: How many times smaller than the scan the motifs are.
        """
        usual = max(float(np.median(grain)), _LEAST_GRAIN)
        shade = np.clip(expected * _PER_UNIT + _LEVELS / 2, 0, _LEVELS - 1).astype(int)
        # The lower quartile tells the yarn, where the mean would tell the pattern's edges too.
        near = (grain[np.abs(shade - level) <= 1] for level in range(_LEVELS))
        rough = {
            level: np.quantile(values, 0.25)
            for level, values in enumerate(near)
            if len(values) > len(grain) / _RARE_SHADE
        }
        table = np.interp(range(_LEVELS), list(rough), list(rough.values()))
        weights = (np.quantile(grain, 0.25) + _GRAIN_FLOOR) / (table + _GRAIN_FLOOR)
        return cls(_SHIFT * shrink / usual, tuple(weights.clip(*WEIGHT_RANGE).tolist()))

    @cached_property
    def _table(self) -> np.ndarray:
        return np.array(self.shades, np.float32)

    def discount(
        self, tone: np.ndarray, expected: np.ndarray, light: np.ndarray, white: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weight a residual. All arrays are float32 (H, W), in log brightness.

        Args:
            tone: The frame, less the expected cloth and the lighting.
            expected: The expected cloth.
            light: The lighting.
            white: Where the camera clips. What it cannot show is not counted as missing.

        Returns:
            The weighted residual, and the weights.
        """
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
    all_weights, steep = np.empty((height, width), np.float32), np.empty(width, np.float32)
    weighted = np.empty_like(all_weights)
    for y in range(height):
        above, here, below = expected[max(y - 1, 0)], expected[y], expected[min(y + 1, height - 1)]
        weights, misfits, lights, line = all_weights[y], tone[y], light[y], weighted[y]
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
    return weighted, all_weights
