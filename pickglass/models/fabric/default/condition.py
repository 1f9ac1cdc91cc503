"""Whether a frame is good enough to judge: sharp, evenly lit, and of the model's weave."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pickglass.models.fabric.default.boundaries import apart_from, bounded_area, step_maps
from pickglass.models.fabric.default.detail import Detail, block_detail, burnt_share, measure_detail
from pickglass.models.fabric.default.frame import COLOUR_FLOOR, Frame
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.fabric.default.shading import glare, shadows
from pickglass.models.fabric.default.signature import KnownWeaves, similarity
from pickglass.models.fabric.default.texture import Texture
from pickglass.models.fabric.lines import copied_share
from pickglass.models.ranks import quantile
from pickglass.schemas import Finding
from pickglass.schemas.inspection import TOP_SCORE

_TEXTURE = ("fine", "weakest", "floor", "pitch", "contrast", "sharpness", "peaks", "grain_down")
_LIGHT = ("brightness", "darkest", "uneven", "hue", "shadow", "glare", "burnt")
# For each kind of boundary: the label of its finding; what is added to its step before the log; and
# how far that may lie above the references' range, under a steady camera and under any other.
_STEPS = {"tone_step": ("stain", 0.15, 0.23, 0.32), "texture_step": ("unknown", 1.0, 0.24, 0.38)}
MEASURES = (*_TEXTURE, *Detail._fields, *_LIGHT, *_STEPS, "seam", "copied", "size")
"""What is measured of each frame. Models store a range under each of these names."""

_MOVED_BY_DEFECTS = ("pitch", "seam", *Detail._fields, "uneven", "hue", "burnt")
_OF_PLAIN_WEAVES = ("pitch", "grain_down", "least_direction", "clarity", "burnt")
# A scan that was turned by 90 degrees has the opposite grain, and as much, to within this.
_TURNED = 0.35
_GROSS = 1.75  # times a limit; a frame that has findings already is stopped only beyond this
_CONTRAST_FLOOR, _BRIGHTNESS_FLOOR = 0.05, 0.002  # added before a log, for blank and black frames
# A value of production is an outlier if it lies outside the middle 60% of the values by the first
# of these, plus the second times their range.
_OUTLIER_MARGIN, _OUTLIER_RANGES = 0.15, 1.5
_SAMPLING_POWER = -0.75  # variability falls by this power of the number of frames
_FADED = -0.9  # in log contrast; a weave this faint has no reliable pitch or peaks
_CONTRAST_WEIGHT = 0.7  # a change of contrast says less of the weave than one of pitch
_PITCH_SHIFT = 0.15  # a change in log pitch from which a stretch along the roll is looked for
_STRETCHED = 1.5  # the excess that is given to such a stretch
# A broad stain is a shadow this deep in log brightness, and deeper than any in the references by
# this share of that.
_SHADOW, _SHADOW_MARGIN = 0.15, 0.6
# A stain also darkens the frame. Where a third of it is this much darker than any in the
# references, half the usual shadow is enough.
_DARKENED = 0.2
# A bleached area is this much lighter, and lighter than in the references by the second. Strips
# are exempt: the halves of a line camera may differ as much, and their limit on `uneven` is tight.
_GLARE, _GLARE_MARGIN = 0.075, 0.04

# Each rule has a measure; how far it may lie outside the references' range, under a steady camera
# and under any other; and the reason that is reported. A negative limit is below the range.
_RULES = (
    ("brightness", -0.25, -0.43, "too dark"),
    ("burnt", 0.04, 0.04, "too bright"),
    ("fine", -1.0, -1.35, "out of focus"),
    ("weakest", -0.95, -1.2, "out of focus"),
    ("seam", 0.7, 0.7, "missing or frozen lines"),
    ("copied", 0.006, 0.006, "missing or frozen lines"),
    ("floor", 0.8, 1.2, "noisy"),
    ("peaks", -1.2, -1.5, "another weave"),
    ("pitch", -0.25, -0.42, "another scale"),
    ("pitch", 0.25, 0.42, "another scale"),
    ("grain_down", -1.0, -1.25, "stretched or smeared"),
    ("smoothest", -0.8, -1.1, "out of focus"),
    ("smoothest_down", -0.7, -0.9, "out of focus"),
    ("least_structure", -0.75, -0.75, "noisy"),
    ("least_direction", -0.9, -1.1, "noisy"),
    ("clarity", -0.75, -1.45, "out of focus"),
    ("sharpness", -0.7, -0.85, "out of focus"),
    ("uneven", 0.16, 0.45, "unevenly lit"),
    ("hue", 0.1, 0.15, "shaded all over"),
)


@dataclass(frozen=True)
class Measurements:
    """What the checks need to know of one frame."""

    values: dict[str, float]
    """By the names in `MEASURES`. All are natural logs but the shares `copied` and `burnt`."""
    signature: np.ndarray
    """See `Texture.signature`."""
    steps: dict[str, np.ndarray]
    """See `step_maps`."""

    @classmethod
    def of(cls, frame: Frame, residual: Residual) -> Measurements:
        texture, blocks = Texture.of(frame), block_detail(frame.cloth)
        values = {name: getattr(texture, name) for name in _TEXTURE}
        for name in ("fine", "weakest"):  # a pattern that has only lost contrast is not blurred
            values[name] -= min(float(np.log(residual.contrast + _CONTRAST_FLOOR)), 0)
        values |= measure_detail(blocks)._asdict()
        steps = step_maps(residual, blocks)
        values |= {name: float(np.log(steps[name].max() + _STEPS[name][1])) for name in _STEPS}
        thirds = np.log(frame.thirds.mean(axis=1) + _BRIGHTNESS_FLOOR)
        light, hues = residual.light, np.diff(np.log(frame.thirds + COLOUR_FLOOR))
        values |= {
            "brightness": float(thirds.max()),
            "darkest": float(thirds.min()),
            "uneven": float(np.abs(light - quantile(light, 0.5)).max()),
            "hue": float(np.ptp(hues, axis=0).max() / 2),
            "shadow": float(shadows(light).max()),
            "glare": float(glare(light).max()),
            "burnt": burnt_share(blocks),
            "seam": float(np.log(residual.seam)),
            "copied": copied_share(frame.cloth),
            "size": float(np.log(frame.shape[0] * frame.shape[1])),
        }
        return cls(values, texture.signature, steps)


@dataclass(frozen=True)
class Condition:
    """The image quality of a model's references, against which each frame is checked."""

    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and most of each of `MEASURES`. An older model lacks some, or all."""
    variability: float = 1.0
    """How far the limits lie from a steady camera's (0) towards any other's (1).

    It is 0 for strips. Otherwise it falls from 1 as more frames show that they vary little.
    """
    weaves: KnownWeaves = field(default_factory=KnownWeaves)

    @classmethod
    def learn(
        cls,
        frames: Sequence[Measurements],
        is_reference: Sequence[bool],
        sample: Frame,
        patterned: bool,
    ) -> Condition:
        """Learn the ranges from clean frames.

        Args:
            frames: The measurements of each.
            is_reference: For each, whether the user said that it is clean. The outliers of the
                other frames are left out.
            sample: Any one of the frames.
            patterned: Whether the model has motifs, which then identify the cloth.
        """
        table = np.array([[each.values[name] for name in MEASURES] for each in frames])
        low, high = np.quantile(table, [0.2, 0.8], axis=0)
        reach = _OUTLIER_MARGIN + _OUTLIER_RANGES * (high - low)
        usual = ((table >= low - reach) & (table <= high + reach)) | np.array(is_reference)[:, None]
        ends = table.min(0, where=usual, initial=np.inf), table.max(0, where=usual, initial=-np.inf)
        ranges = dict(zip(MEASURES, np.transpose(ends).tolist(), strict=True))
        varied = sum(ranges[name][1] - ranges[name][0] for name in ("pitch", "contrast"))
        variability = 0.0 if sample.is_strip else min(len(frames) ** _SAMPLING_POWER + varied, 1.0)
        if patterned:
            return cls(ranges, variability)
        one, other = (Texture.of(sample, np.s_[half::2]).signature for half in (0, 1))
        self_similarity = float(similarity(one[None], other)[0])
        signatures = [each.signature for each in frames]
        weaves = KnownWeaves.learn(signatures, is_reference, self_similarity, variability)
        return cls(ranges, variability, weaves)

    def checked(self, frame: Frame, residual: Residual, found: list[Finding]) -> list[Finding]:
        """Check one frame.

        Args:
            frame: The cloth.
            residual: The frame less its expected cloth.
            found: Its defects. One that is flagged moves some measures, so the frame is then
                stopped only if it is far past a limit.

        Returns:
            `found`; and with it a finding for the whole frame, labelled with the reason, or a broad
            defect, if there is either.
        """
        if not self.ranges:
            return found
        flagged = any(each.score >= 1 for each in found)
        measured = Measurements.of(frame, residual)
        beyond = self._beyond(measured)
        excess, reason = self._worst_rule(beyond, residual.pose is not None, flagged)
        if excess <= 1 and not flagged:
            excess, reason = self._weave_mismatch(beyond, measured.signature)
        if excess > (_GROSS if flagged else 1):  # just past a limit, it is for review
            return [*found, Finding.whole_frame(frame.shape, reason, min(excess**2, TOP_SCORE))]
        found = found + self._broad_defect(frame, residual.light, found, measured, beyond)
        if excess > 1:  # a defect must not get it through a threshold that would stop it otherwise
            worst, *others = sorted(found, key=lambda each: -each.score)
            return [replace(worst, score=max(worst.score, excess**2)), *others]
        return found

    def _broad_defect(
        self,
        frame: Frame,
        light: np.ndarray,
        found: list[Finding],
        measured: Measurements,
        beyond: dict[str, float],
    ) -> list[Finding]:
        """A defect that is too broad for the filters, found by its boundary or by its shade.

        The filters may have flagged a corner of it, so a boundary counts if it runs on beyond that.
        """
        flagged = [each for each in found if each.score >= 1]
        for name, (label, floor, steady, other) in _STEPS.items():
            if beyond[name] > (limit := self._limit(steady, other)):
                steps = measured.steps[name]
                steps = steps * apart_from(flagged, frame, steps.shape)
                if (excess := (np.log(steps.max() + floor) - self.ranges[name][1]) / limit) > 1:
                    return [bounded_area(frame, steps, label, float(excess))]
        least = _SHADOW / 2 if beyond["darkest"] < -_DARKENED else _SHADOW
        limit = max(self.ranges["shadow"][1] + _SHADOW_MARGIN * least, least)
        if not flagged and (depth := measured.values["shadow"]) > limit:
            return [frame.finding_where(shadows(light), "stain", depth / limit)]
        excess = min(beyond["glare"] / _GLARE_MARGIN, measured.values["glare"] / _GLARE)
        if not (flagged or frame.is_strip) and excess > 1:
            return [frame.finding_where(glare(light), "stain", excess)]
        return []

    def _limit(self, steady: float, other: float) -> float:
        return steady + self.variability * (other - steady)

    def other_weave(self, frame: Frame, residual: Residual) -> list[Finding]:
        """The check of the weave alone, which `checked` makes only if all else is in order."""
        measured = Measurements.of(frame, residual)
        excess, reason = self._weave_mismatch(self._beyond(measured), measured.signature)
        return [Finding.whole_frame(frame.shape, reason, min(excess**2, TOP_SCORE))] * (excess > 1)

    def _beyond(self, measured: Measurements) -> dict[str, float]:
        """How far each measure lies outside its range; 0 if it is inside, or has no range."""
        beyond = dict.fromkeys(MEASURES, 0.0)
        for name, (least, most) in self.ranges.items():
            beyond[name] = measured.values[name] - min(max(measured.values[name], least), most)
        least, most = self.ranges.get("grain_down", (0, 0))
        opposite = least - _TURNED < -measured.values["grain_down"] < most + _TURNED
        if opposite and beyond["floor"] > -_TURNED:
            beyond["grain_down"] = 0.0
        # Fresh noise can replace the detail that blur removed, but not the weave's contrast.
        faded, noisier = min(beyond["contrast"], 0), max(beyond["floor"], 0)
        beyond["clarity"] = faded - noisier if -faded > noisier / 2 else 0.0
        return beyond

    def _worst_rule(
        self, beyond: dict[str, float], patterned: bool, flagged: bool
    ) -> tuple[float, str]:
        """The greatest ratio of a measure to its limit, and that rule's reason."""
        # A pattern's scale and contrast are checked by its motifs.
        skipped = list(_OF_PLAIN_WEAVES) if patterned else ["sharpness"]
        if flagged:
            skipped += _MOVED_BY_DEFECTS
        # A larger frame may be a smaller picture tiled, and drawn cloth repeats exactly.
        if beyond["size"] > 0 or self.ranges.get("copied", [0, 0])[1] > 0:
            skipped.append("copied")
        if beyond["contrast"] < _FADED:  # that is blur, since a change of scale keeps the contrast
            skipped += ["pitch", "peaks"]
        return max(
            (beyond[name] / self._limit(steady, other), reason)
            for name, steady, other, reason in _RULES
            if name not in skipped
        )

    def _weave_mismatch(self, beyond: dict[str, float], signature: np.ndarray) -> tuple[float, str]:
        """A score that is over 1 for another weave, or a stretched one; and the reason."""
        shift = beyond["pitch"]
        change = max(abs(shift), _CONTRAST_WEIGHT * abs(beyond["contrast"]))
        excess = self.weaves.dissimilarity(signature, change)
        if abs(shift) > _PITCH_SHIFT and self.weaves.stretched(signature, shift < 0):
            return max(excess, _STRETCHED), "another scale"
        return excess, "another weave"

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The settings and the arrays to store."""
        settings = {
            "ranges": self.ranges,
            "doubt": self.variability,
            "alike": [self.weaves.least, self.weaves.most],
        }
        return settings, {"weaves": self.weaves.known}

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Condition:
        weaves = KnownWeaves(arrays["weaves"], *settings["alike"])
        return cls(settings["ranges"], settings["doubt"], weaves)
