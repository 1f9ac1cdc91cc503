"""Whether the filters suit a style: how much of its cloth the expected cloth leaves unexplained."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pickglass.models.fabric.default import DefaultFabricDetector
from pickglass.models.fabric.default.calibration import FALSE_ALARMS, prior_limits
from pickglass.models.fabric.default.marks import Marks
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.schemas import Pixels, Step

_BLOTCH, _PATCH, *_HUES = map(
    [matched.name for matched in FILTERS].index, ("blotch", "patch", "red blotch", "blue blotch")
)
_COARSE = 0.17  # in log brightness: if a blotch must be this dark, plain defects go unseen
# Each of these is the sign of a design.
_PATCHY, _COLOURED = 0.2, 0.5  # the same for a broad patch, and for a blotch of another hue
_MISFIT = 0.2  # of its motifs
# The share of most clean frames that is so many times past the limits of cloth in general. In a
# lone frame, more than that may be one flaw.
_FLAGGED, _FLAGGED_IN_ONE, _GROSS = 0.015, 0.4, 1.5
_UNSTEADY = 1.3  # the factor by which the area that is taken for cloth varies between frames
_MOST_FRAMES = 5


def _faintest(model: DefaultFabricDetector, matched: int) -> float:
    """How dark a place must be for one filter to flag it, in log brightness."""
    return float(model.limits[matched, 0] * model.spreads[matched] / FILTERS[matched].mean_size)


def _is_coarse(model: DefaultFabricDetector) -> bool:
    """Whether defects that a person would see at once are lost in the cloth's own unevenness."""
    return _faintest(model, _BLOTCH) > _COARSE


def is_printed(model: DefaultFabricDetector, scans: Sequence[Pixels]) -> bool:
    """Whether the cloth has a design that does not repeat within these, mostly clean, scans."""
    frames = [model.normalize(scan) for scan in scans[:_MOST_FRAMES]]
    usual = prior_limits(len(model.limits), FALSE_ALARMS) * (
        model.pattern.allowance if model.pattern else 1
    )
    strict = replace(model, marks=Marks(), limits=_GROSS * usual)
    gross = [(strict.score(frame).scores > 1).mean() for frame in frames]
    shares = [frame.area / np.prod(frame.shape) for frame in frames]
    unsteady = max(shares) > _UNSTEADY * min(shares) and not frames[0].is_strip
    return bool(
        _faintest(model, _PATCH) > _PATCHY
        or (model.camera.colour and max(_faintest(model, hue) for hue in _HUES) > _COLOURED)
        or (model.pattern and model.pattern.misfit > _MISFIT)
        or (unsteady and (_is_coarse(model) or max(gross) > _FLAGGED_IN_ONE))
        or np.median(gross) > (_FLAGGED if len(frames) > 2 else _FLAGGED_IN_ONE)
    )


def advice(model: DefaultFabricDetector, scans: Sequence[Pixels]) -> list[Step]:
    """A step that points to the thorough method, if this one is a poor match."""
    if is_printed(model, scans):
        cause = (
            "This looks like a print, or a repeat larger than the frame. The default method will "
            "miss defects in it, and may flag parts of the design."
        )
    elif _is_coarse(model):
        darker = 1 - np.exp(-_faintest(model, _BLOTCH))
        cause = (
            "This cloth is coarse or slubbed. The default method will miss some cuts in it, and "
            f"stains that are less than about {darker:.0%} darker than the cloth."
        )
    else:
        return []
    return [Step("Poor match", f"{cause} Fit it with --method thorough.")]
