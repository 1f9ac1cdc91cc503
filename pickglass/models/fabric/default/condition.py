"""Whether a frame is good enough to judge: sharp, evenly lit, and of the model's weave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pickglass.models.fabric.default.detail import Detail, measure_detail
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.fabric.default.shading import broad_stain, shadows
from pickglass.models.fabric.default.texture import Texture, Weaves, similarity
from pickglass.models.fabric.lines import copied_share
from pickglass.models.ranks import quantile
from pickglass.schemas import Finding
from pickglass.schemas.inspection import TOP_SCORE

_TEXTURE = ("fine", "weakest", "floor", "pitch", "contrast", "sharpness", "peaks")
_LIGHT = ("brightness", "darkest", "uneven", "hue", "shadow")
MEASURES = (*_TEXTURE, *Detail._fields, *_LIGHT, "seam", "copied", "size")
_STRIP = 4  # a frame this many times longer than wide is a line camera's, whose set-up is fixed
_SWAYED = ("pitch", "seam", *Detail._fields, "uneven", "hue")  # by a defect
_GROSS = 1.75  # times a limit; no defect sways a measure this far
_SHADOW = 0.15  # the least that is a broad stain, in log brightness
# A stain also darkens the frame. Where a third of it is this much darker than any in the
# references, half the usual shadow is enough.
_DARKENED = 0.15
_PITCH_SHIFT = 0.15  # a change in log pitch from which a stretch along the roll is looked for
_STRETCHED = 1.5  # the excess that is given to such a stretch

# A measure may not lie this far past the references' range, in logs: under a steady camera, and
# under any other. Below the range is negative.
_RULES = (
    ("brightness", -0.25, -0.43, "too dark"),
    ("fine", -1.0, -1.35, "out of focus"),
    ("weakest", -0.95, -1.2, "out of focus"),
    ("seam", 0.7, 0.7, "missing or frozen lines"),
    ("copied", 0.006, 0.006, "missing or frozen lines"),
    ("floor", 0.8, 1.2, "noisy"),
    ("peaks", -1.2, -1.5, "another weave"),
    ("pitch", -0.25, -0.42, "another scale"),
    ("pitch", 0.25, 0.42, "another scale"),
    ("smoothest", -0.8, -1.1, "out of focus"),
    ("smoothest_down", -0.7, -0.9, "out of focus"),
    ("least_structure", -0.9, -1.25, "noisy"),
    ("clarity", -0.75, -1.45, "out of focus"),
    ("sharpness", -0.7, -0.85, "out of focus"),
    ("uneven", 0.16, 0.45, "unevenly lit"),
    ("hue", 0.1, 0.15, "shaded all over"),
)


@dataclass(frozen=True)
class Look:
    """What is measured of one frame."""

    values: dict[str, float]
    """By the names in `MEASURES`."""
    signature: np.ndarray
    shadows: np.ndarray

    @classmethod
    def of(cls, frame: Frame, residual: Residual) -> Look:
        texture, dark = Texture.of(frame), shadows(residual.light)
        values = {name: getattr(texture, name) for name in _TEXTURE}
        for name in ("fine", "weakest"):  # a pattern's focus is told apart from its contrast
            values[name] -= min(float(np.log(residual.contrast + 0.05)), 0)
        thirds = np.log(frame.thirds.mean(axis=1) + 0.002)
        values |= measure_detail(frame.cloth)._asdict()
        light, hues = residual.light, np.diff(np.log(frame.thirds + 0.03))
        values |= {
            "seam": float(np.log(residual.seam)),
            "brightness": float(thirds.max()),
            "darkest": float(thirds.min()),
            "copied": copied_share(frame.cloth),
            "size": float(np.log(frame.shape[0] * frame.shape[1])),
            "uneven": float(np.abs(light - quantile(light, 0.5)).max()),
            "hue": float(np.ptp(hues, axis=0).max() / 2),
            "shadow": float(dark.max()),
        }
        return cls(values, texture.signature, dark)


@dataclass(frozen=True)
class Condition:
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and most of each of `MEASURES` in the references. A model of format 1 has none."""
    doubt: float = 1.0
    """0 for a steady camera. Otherwise 1, falling as more frames show that they vary little."""
    weaves: Weaves = field(default_factory=Weaves)

    @classmethod
    def learn(
        cls, looks: Sequence[Look], believed: Sequence[bool], sample: Frame, patterned: bool
    ) -> Condition:
        """From references, and from production, whose extremes are not `believed`."""
        table = np.array([[look.values[name] for name in MEASURES] for look in looks])
        low, high = np.quantile(table, [0.2, 0.8], axis=0)
        reach = 0.15 + 1.5 * (high - low)
        usual = ((table >= low - reach) & (table <= high + reach)) | np.array(believed)[:, None]
        ends = table.min(0, where=usual, initial=np.inf), table.max(0, where=usual, initial=-np.inf)
        ranges = dict(zip(MEASURES, np.transpose(ends).tolist(), strict=True))
        varied = sum(ranges[name][1] - ranges[name][0] for name in ("pitch", "contrast"))
        steady = max(sample.shape) >= _STRIP * min(sample.shape)
        doubt = 0.0 if steady else min(len(looks) ** -0.75 + varied, 1.0)
        if patterned:  # the motifs tell its weave
            return cls(ranges, doubt)
        one, other = (Texture.of(sample, np.s_[half::2]).signature for half in (0, 1))
        own = float(similarity(one[None], other)[0])
        return cls(
            ranges, doubt, Weaves.learn([each.signature for each in looks], believed, own, doubt)
        )

    def findings(self, frame: Frame, residual: Residual, flagged: bool) -> list[Finding]:
        """A frame that is `flagged` already may look odd for its defect, so it is judged mildly."""
        if not self.ranges:
            return []
        look, patterned = Look.of(frame, residual), residual.pose is not None
        beyond = dict.fromkeys(MEASURES, 0.0)  # an older model lacks the ranges of some
        for name, (least, most) in self.ranges.items():
            beyond[name] = look.values[name] - min(max(look.values[name], least), most)
        # Fresh noise can replace the detail that blur removed, but not the weave's contrast.
        faded, noisier = min(beyond["contrast"], 0), max(beyond["floor"], 0)
        beyond["clarity"] = faded - noisier if -faded > noisier / 2 else 0.0
        # A pattern's scale and contrast are told by its motifs.
        skipped = [*_SWAYED * flagged, *(("pitch", "clarity") if patterned else ("sharpness",))]
        # A larger frame may be a smaller picture tiled, and drawn cloth repeats exactly.
        if beyond["size"] > 0 or self.ranges.get("copied", [0, 0])[1] > 0:
            skipped.append("copied")
        # Blur that fades the weave sways these too. A change of scale keeps the contrast.
        if beyond["contrast"] < -0.9:
            skipped += ["pitch", "peaks"]
        excess, reason = max(
            (beyond[name] / (steady + self.doubt * (other - steady)), reason)
            for name, steady, other, reason in _RULES
            if name not in skipped
        )
        if excess <= 1 and not flagged:
            change = max(abs(beyond["pitch"]), 0.7 * abs(beyond["contrast"]))
            excess, reason = self.weaves.unlikeness(look.signature, change), "another weave"
            shift = beyond["pitch"]
            if abs(shift) > _PITCH_SHIFT and self.weaves.stretched(look.signature, shift < 0):
                excess, reason = max(excess, _STRETCHED), "another scale"
        if excess > (_GROSS if flagged else 1):  # just past a limit, it is for review
            return [Finding.whole_frame(frame.shape, reason, min(excess**2, TOP_SCORE))]
        least = _SHADOW / 2 if beyond["darkest"] < -_DARKENED else _SHADOW
        limit = max(self.ranges["shadow"][1] + 0.6 * least, least)
        stained = look.values["shadow"] > limit and not flagged
        return [broad_stain(frame, look.shadows, limit)] if stained else []

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        weaves = self.weaves
        settings = {
            "ranges": self.ranges,
            "doubt": self.doubt,
            "alike": [weaves.least, weaves.most],
        }
        return settings, {"weaves": weaves.known}

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Condition:
        return cls(
            settings["ranges"], settings["doubt"], Weaves(arrays["weaves"], *settings["alike"])
        )
