"""Whether a frame as a whole is the cloth that the model knows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.fabric.default.scoring import Responses
from pickglass.models.fabric.lines import frozen_share, too_frozen
from pickglass.models.ranks import quantile

_EXPOSURE, _CONTRAST, _TEXTURE = 2.0, 2.0, 2.5  # the factors by which a frame may differ
_HUE, _STREAKS = 0.25, 4.5
_SPOT, _WARP, _WEFT = map(
    [matched.name for matched in FILTERS].index, ("spot", "warp line", "weft line")
)


@dataclass(frozen=True)
class Appearance:
    """A frame in a few numbers. A defect that covers half of it changes them little."""

    share: float
    """How much of the scan is cloth."""
    brightness: float
    """The mean, with the camera's full scale at 1."""
    red: float
    """The log of red over green."""
    blue: float
    """The log of blue over both."""
    grain: float
    """The usual size of what the expected cloth does not explain."""
    spot: float
    """The same, with the weave blurred away."""
    streaks: float
    """The same, along the warp or the weft."""
    misfit: float
    """How unlike the motifs its better patches are, whatever their contrast."""
    contrast: float
    """Its pattern's, over that of the motifs."""
    frozen: float = 0.0
    """The share of its lines that repeat the line before."""

    @classmethod
    def of(cls, frame: Frame, residual: Residual, responses: Responses) -> Appearance:
        return cls(
            frame.box.width * frame.box.height / (frame.shape[0] * frame.shape[1]),
            *light(frame.thirds.mean(axis=0)),
            quantile(responses.grain, 0.35) ** 2,
            quantile(responses.blocks[_SPOT], 0.35),
            max(quantile(responses.blocks[matched], 0.35) for matched in (_WARP, _WEFT)),
            residual.sound_misfit,
            residual.contrast,
            frozen_share(frame.cloth),
        )


def light(colour: np.ndarray) -> tuple[float, float, float]:
    """The brightness and two hues of a mean red, green and blue."""
    red, green, blue = np.log(colour + 0.03).tolist()
    return float(colour @ [0.299, 0.587, 0.114]), red - green, blue - (red + green) / 2


@dataclass(frozen=True)
class Style:
    """The range of the references' appearance."""

    least: Appearance
    most: Appearance

    @classmethod
    def of(cls, frames: Sequence[Appearance], trimmed: float = 0.0) -> Style:
        """Leaving out the `trimmed` share of the frames at either end of each range."""
        ends = np.quantile([astuple(each) for each in frames], [trimmed, 1 - trimmed], axis=0)
        return cls(*(Appearance(*end) for end in ends.tolist()))

    def objection(self, frame: Appearance, patterned: bool) -> str | None:
        """Why `frame` cannot be this style, if it cannot."""

        def beyond(name: str, floor: float = 0.0) -> float:
            """The frame's value over the nearest in the references' range."""
            value = getattr(frame, name)
            return (value + floor) / (self._nearest(name, value) + floor)

        if frame.share < min(0.45, 0.6 * self.least.share):
            return "too little cloth"
        if not 1 / _EXPOSURE < (exposure := beyond("brightness", 0.03)) < _EXPOSURE:
            return "too dark" if exposure < 1 else "too bright"
        red, blue = self._nearest("red", frame.red), self._nearest("blue", frame.blue)
        if np.hypot(frame.red - red, frame.blue - blue) > _HUE:
            return "another colour"
        if patterned:  # judged by its pattern, since the grain comes and goes with the focus
            alike = frame.misfit <= 0.08 + 1.5 * self.most.misfit
            alike &= 1 / _CONTRAST < beyond("contrast", 1e-3) < _CONTRAST
            alike &= beyond("grain", 5e-3) < 2 * _TEXTURE
        else:
            textures = beyond("grain", 2e-3), beyond("spot", 1e-3)
            alike = min(textures) > 1 / _TEXTURE and max(textures) < _TEXTURE
        if not alike:
            return "another style, or blank"
        if too_frozen(frame.frozen, self.most.frozen):
            return "missing or frozen lines"
        return "streaked all over" if beyond("streaks", 1e-3) > _STREAKS else None

    def _nearest(self, name: str, value: float) -> float:
        return min(max(value, getattr(self.least, name)), getattr(self.most, name))
