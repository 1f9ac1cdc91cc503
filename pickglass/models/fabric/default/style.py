"""Whether a frame as a whole is the cloth that the model knows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.probes import middle, typical
from pickglass.models.fabric.default.residual import Residual


@dataclass(frozen=True)
class Style:
    """A frame in a few numbers."""

    share: float
    """How much of it is cloth."""
    light: list[float]
    """Its log brightness and hues."""
    grain: float
    """The usual size of what the motifs do not explain."""
    spot: float
    """The same, with the weave blurred away."""
    misfit: float
    """How unlike the motifs its patches usually are."""

    @classmethod
    def of(cls, frame: Frame, residual: Residual, spreads: dict[str, float]) -> Style:
        light = [middle(light[::8, ::8].copy()) for light in residual.light]
        return cls(
            frame.share,
            light,
            middle(typical(residual.planes["grain"], 1)),
            spreads["spot"],
            residual.misfit,
        )

    def objection(self, frame: Style, patterned: bool) -> str | None:
        """Why `frame` cannot be this style, if it cannot."""
        exposure, *hues = np.subtract(frame.light, self.light)
        grain = (frame.grain + 2e-3) / (self.grain + 2e-3)
        spot = (frame.spot + 1e-3) / (self.spot + 1e-3)
        if frame.share < min(0.45, 0.6 * self.share):
            return "too little cloth"
        if not np.log(0.5) < exposure < np.log(2):
            return "too dark" if exposure < 0 else "too bright"
        if np.linalg.norm(hues) > 0.25:
            return "another colour"
        too_smooth = not patterned and min(grain, spot) < 1 / 2.5
        if too_smooth or max(grain, spot) > 2.5 or frame.misfit > 0.15 + 2 * self.misfit:
            return "another style, or blank"
        return None
