"""Limits for the probes from clean cloth alone, for a stated rate of false alarms per area."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pickglass.models.fabric.default.probes import PROBES, Probe, middle, responses, standardised
from pickglass.models.fabric.default.residual import Residual

FALSE_ALARMS = 0.02
_FLOORS = {"tone": 3e-4, "grain": 2e-3, "red": 1.5e-3, "blue": 1.5e-3}  # for noiseless references
_TAIL_CELLS = 12  # the tail is read where this many independent values lie beyond it
# Real cloth has rare slubs and specks that one reference will not show.
_LEAST_WEIGHTS = {"tone": 1.15, "grain": 1.35, "red": 1.3, "blue": 1.3}


@dataclass(frozen=True)
class Calibration:
    spreads: dict[str, float]
    """Each probe's usual mean response."""
    weights: dict[str, float]
    """How many times further out than a Gaussian's its tail is taken to lie."""

    def limits(self, false_alarms: float) -> dict[str, float]:
        """The deviations at which all probes together raise `false_alarms` a megapixel."""
        probes = [probe for probe in PROBES if probe.name in self.weights]
        return {
            probe.name: self.weights[probe.name]
            * _gaussian_limit(probe, false_alarms / len(probes))
            for probe in probes
        }


def _gaussian_limit(probe: Probe, false_alarms: float) -> float:
    return -float(ndtri(false_alarms * probe.cell / 1e6 / 2))


def calibrate(residuals: Sequence[Residual], masks: Sequence[np.ndarray]) -> Calibration:
    """From the residuals of clean cloth, each with a half-size mask of flaws to leave out."""
    spreads, weights = {}, {}
    for measured in zip(*map(responses, residuals), strict=True):
        probe = measured[0][0]
        spreads[probe.name] = max(
            float(np.mean([middle(spread) for _, _, spread in measured])), _FLOORS[probe.plane]
        )
        step, values = 1 << (probe.octave - 1), []
        for (_, size, spread), flaws in zip(measured, masks, strict=True):
            deviations = standardised(size, spread, spreads[probe.name])
            values.append(deviations[flaws[::step, ::step] == 0])
        pooled = np.concatenate(values)
        cells = pooled.size * 4**probe.octave / probe.cell
        share = min(_TAIL_CELLS / cells, 0.1)
        heaviness = float(np.quantile(pooled, 1 - share)) / -float(ndtri(share / 2))
        # A heavy tail grows heavier further out, and a short reference may have hidden one.
        weights[probe.name] = max(max(heaviness, 1) ** 1.5, _LEAST_WEIGHTS[probe.plane]) * (
            1 + 4 / cells**0.5
        )
        # Whatever the tail's shape, the reference itself is clean.
        worst = 1.1 * float(pooled.max()) / _gaussian_limit(probe, FALSE_ALARMS / len(PROBES))
        weights[probe.name] = max(weights[probe.name], worst)
    return Calibration(spreads, weights)
