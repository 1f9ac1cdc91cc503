"""Whether a frame as a whole is the cloth that the model knows."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from pickglass.models.fabric.default.frame import COLOUR_FLOOR, Frame
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.fabric.default.scoring import Responses
from pickglass.models.fabric.lines import frozen_share, too_frozen
from pickglass.models.ranks import quantile

_EXPOSURE, _CONTRAST, _TEXTURE = 2.0, 2.0, 2.5  # the factors by which a frame may differ
_STREAKS = 4.5  # the same for its streaks, which clean cloth varies in more
_HUE = 0.25  # the distance by which its two log hues may differ
# A frame has too little cloth if it is under both this share of the scan, and this share of the
# references' own.
_LEAST_CLOTH, _OF_REFERENCES = 0.45, 0.6
_MISFIT_FACTOR, _MISFIT_MARGIN = 1.5, 0.08  # a pattern's misfit may be this far above theirs
_CLEAN_QUANTILE = 0.35  # below the median, so that a defect over half the frame does not move it
# Added to both sides of a ratio, for drawn cloth, which has no noise.
_FLOOR, _GRAIN_FLOOR, _PATTERN_GRAIN_FLOOR = 1e-3, 2e-3, 5e-3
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
    """The typical size of the residual, in log brightness."""
    spot: float
    """The same, with the weave blurred away."""
    streaks: float
    """The same, along the warp or the weft."""
    misfit: float
    """See `Residual.best_misfit`."""
    contrast: float
    """The contrast of its pattern, over that of the motifs."""
    frozen: float = 0.0
    """The share of its lines that repeat the line before."""

    @classmethod
    def of(cls, frame: Frame, residual: Residual, responses: Responses) -> Appearance:
        return cls(
            frame.box.width * frame.box.height / (frame.shape[0] * frame.shape[1]),
            *brightness_and_hues(frame.thirds.mean(axis=0)),
            quantile(responses.grain, _CLEAN_QUANTILE) ** 2,
            quantile(responses.blocks[_SPOT], _CLEAN_QUANTILE),
            max(quantile(responses.blocks[matched], _CLEAN_QUANTILE) for matched in (_WARP, _WEFT)),
            residual.best_misfit,
            residual.contrast,
            frozen_share(frame.cloth),
        )


def brightness_and_hues(colour: np.ndarray) -> tuple[float, float, float]:
    """`Appearance.brightness`, `red` and `blue`, from a mean red, green and blue in 0 to 1."""
    red, green, blue = np.log(colour + COLOUR_FLOOR).tolist()
    return float(colour @ [0.299, 0.587, 0.114]), red - green, blue - (red + green) / 2


@dataclass(frozen=True)
class Style:
    """The range of the references' appearance."""

    least: Appearance
    most: Appearance

    @classmethod
    def of(cls, frames: Sequence[Appearance], trimmed: float = 0.0) -> Style:
        """The range of some frames, without the `trimmed` share at either end of each measure."""
        ends = np.quantile([astuple(each) for each in frames], [trimmed, 1 - trimmed], axis=0)
        return cls(*(Appearance(*end) for end in ends.tolist()))

    def mismatch(self, frame: Appearance, patterned: bool) -> str | None:
        """The reason why a frame is not of this style, or None if it is."""

        def beyond(name: str, floor: float = 0.0) -> float:
            """The frame's value over the nearest in the references' range."""
            value = getattr(frame, name)
            return (value + floor) / (self._nearest(name, value) + floor)

        if frame.share < min(_LEAST_CLOTH, _OF_REFERENCES * self.least.share):
            return "too little cloth"
        if not 1 / _EXPOSURE < (exposure := beyond("brightness", COLOUR_FLOOR)) < _EXPOSURE:
            return "too dark" if exposure < 1 else "too bright"
        red, blue = self._nearest("red", frame.red), self._nearest("blue", frame.blue)
        if np.hypot(frame.red - red, frame.blue - blue) > _HUE:
            return "another colour"
        if patterned:  # judged by its pattern, since the grain comes and goes with the focus
            alike = frame.misfit <= _MISFIT_MARGIN + _MISFIT_FACTOR * self.most.misfit
            alike &= 1 / _CONTRAST < beyond("contrast", _FLOOR) < _CONTRAST
            alike &= beyond("grain", _PATTERN_GRAIN_FLOOR) < 2 * _TEXTURE
        else:
            textures = beyond("grain", _GRAIN_FLOOR), beyond("spot", _FLOOR)
            alike = min(textures) > 1 / _TEXTURE and max(textures) < _TEXTURE
        if not alike:
            return "another style, or blank"
        if too_frozen(frame.frozen, self.most.frozen):
            return "missing or frozen lines"
        return "streaked all over" if beyond("streaks", _FLOOR) > _STREAKS else None

    def _nearest(self, name: str, value: float) -> float:
        return min(max(value, getattr(self.least, name)), getattr(self.most, name))
