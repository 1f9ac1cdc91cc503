"""Learning motifs and limits from references, and finding the references' own flaws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pickglass.models.fabric.default import probes
from pickglass.models.fabric.default.bank import Bank, Match
from pickglass.models.fabric.default.calibration import FALSE_ALARMS, Calibration, calibrate
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.residual import Residual, residual
from pickglass.models.fabric.default.selection import Selected, select_motifs
from pickglass.models.fabric.default.tolerance import Tolerance
from pickglass.models.fabric.regions import regions
from pickglass.schemas import Finding
from pickglass.schemas.candidates import paint

_WORTH = 0.7  # motifs are used if they leave less than this share of the cloth's unevenness
# If more places, or a larger share, stand out, that is how the cloth is.
_MOST_FLAWS, _MOST_FLAWED = 5, 0.2


@dataclass(frozen=True)
class Lesson:
    bank: Bank | None
    dropped: int
    """Motifs left out for having few supporters."""
    residuals: list[Residual]
    calibration: Calibration

    def flaws(self) -> list[list[Finding]]:
        """What stands out of each reference, at half size, by limits that it cannot have raised."""
        weights = {name: min(weight, 1.4) for name, weight in self.calibration.weights.items()}
        limits = replace(self.calibration, weights=weights).limits(FALSE_ALARMS)
        maps = [
            probes.score_map(left, self.calibration.spreads, limits)[0] for left in self.residuals
        ]
        found = [regions((scores >= 0.6).view(np.uint8), scores, 1.0) for scores in maps]
        return [
            flaws
            if len(flaws) <= _MOST_FLAWS
            and sum(flaw.area for flaw in flaws) < _MOST_FLAWED * scores.size
            else []
            for flaws, scores in zip(found, maps, strict=True)
        ]


def learn(frames: Sequence[Frame], flaws: Sequence[list[Finding]], side: int, seed: int) -> Lesson:
    """With motifs `side` pixels wide if they help, and none if `side` is 0."""
    masks = [_mask(frame, found) for frame, found in zip(frames, flaws, strict=True)]
    bank, dropped, residuals = None, 0, [residual(frame, None, None) for frame in frames]
    if side:
        selected = select_motifs(frames, masks, side, np.random.default_rng(seed))
        trial, matches = selected.bank(), [_held_out(selected, frame) for frame in frames]
        left = [residual(frame, trial, match) for frame, match in zip(frames, matches, strict=True)]
        if _unevenness(left) < _WORTH * _unevenness(residuals):
            height, width = frames[0].cloth.shape[:2]
            expected = trial.render(matches[0], np.s_[0:height, 0:width], 1)[0]
            tolerance = Tolerance.learn(
                left[0].planes["grain"][::2, ::2].ravel(), expected[::4, ::4].ravel(), trial.shrink
            )
            bank, dropped = replace(trial, tolerance=tolerance), selected.dropped
            residuals = [
                residual(frame, bank, match) for frame, match in zip(frames, matches, strict=True)
            ]
    return Lesson(bank, dropped, residuals, calibrate(residuals, masks))


def _mask(frame: Frame, flaws: list[Finding]) -> np.ndarray:
    height, width = (-(-side // 2) for side in frame.cloth.shape[:2])
    return cv2.dilate(paint(flaws, (height, width)) * np.uint8(255), np.ones((9, 9)))


def _held_out(selected: Selected, frame: Frame) -> Match:
    """Each half of a reference matched only to the motifs of the other, which never saw it."""
    by_first, by_second = (selected.bank(half).match(frame) for half in (0, 1))
    starts = by_first.ys[:, None] if frame.longer_axis else by_first.xs
    in_first = starts < starts.max() / 2
    motif = np.where(in_first, by_second.motif + len(selected.halves[0]), by_first.motif)
    misfit = np.where(in_first, by_second.misfit, by_first.misfit)
    return replace(by_first, motif=motif, misfit=misfit)


def _unevenness(residuals: list[Residual]) -> float:
    """What is left once the yarn is blurred away."""
    return float(
        np.mean(
            [
                np.abs(cv2.GaussianBlur(plane, (0, 0), 1)).mean()
                for left in residuals
                for name, plane in left.planes.items()
                if name != "grain"
            ]
        )
    )
