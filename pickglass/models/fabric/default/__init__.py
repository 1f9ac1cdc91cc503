"""The default fabric method: subtract the cloth as it should look, and probe what is left."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Self

import cv2
import numpy as np

from pickglass.models.detector import FabricDetector
from pickglass.models.fabric.default import probes
from pickglass.models.fabric.default.bank import Bank, Match
from pickglass.models.fabric.default.expected import draw_expected
from pickglass.models.fabric.default.frame import Frame, to_frame
from pickglass.models.fabric.default.outline import LEVEL, outline
from pickglass.models.fabric.default.residual import TILE, Residual, residual
from pickglass.models.fabric.default.style import Style
from pickglass.models.fabric.default.tolerance import Tolerance
from pickglass.models.fabric.regions import MOST_FINDINGS
from pickglass.schemas import Finding, Inspection, Pixels


@dataclass(frozen=True)
class Scored:
    frame: Frame
    match: Match | None
    residual: Residual
    scores: np.ndarray
    """At half the cloth's size."""
    spreads: dict[str, float]


@dataclass(frozen=True)
class Model(FabricDetector):
    method = "default"

    white: int
    colour: bool
    border: list[int]
    bank: Bank | None
    """None for cloth without a pattern."""
    spreads: dict[str, float]
    limits: dict[str, float]
    style: Style

    def normalize(self, pixels: Pixels) -> Frame:
        if self.colour and pixels.ndim == 2:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        return to_frame(
            pixels, self.white, self.colour, self.border, self.bank.span if self.bank else 0
        )

    def score(self, frame: Frame, tile: tuple[int, int] = TILE) -> Scored:
        match = self.bank.match(frame) if self.bank else None
        left = residual(frame, self.bank, match, tile)
        return Scored(frame, match, left, *probes.score_map(left, self.spreads, self.limits))

    def segment(self, scores: Scored, level: float = LEVEL) -> Inspection:
        frame, cloth = scores.frame, scores.frame.box
        found = self._candidates(scores, level)
        score_map = np.zeros(frame.shape, np.float32)
        probes.enlarge(scores.scores, 2, (cloth.height, cloth.width), score_map[cloth.slices])
        worst = found[0].score if found else float(scores.scores.max())
        expected = partial(draw_expected, frame, self.bank, scores.match, scores.residual.light)
        return Inspection(found, worst, cloth.width * cloth.height, score_map, expected)

    def _candidates(self, scores: Scored, level: float) -> list[Finding]:
        frame, patterned = scores.frame, self.bank is not None
        if reason := self.style.objection(
            Style.of(frame, scores.residual, scores.spreads), patterned
        ):
            return [Finding.whole_frame(frame.shape, reason)]
        found = outline(scores.scores, scores.residual.planes, patterned, frame.box, level)
        areas = [each.area for each in found if each.score >= 1]
        if len(areas) > MOST_FINDINGS or sum(areas) > 0.6 * frame.box.width * frame.box.height:
            return [Finding.whole_frame(frame.shape, "defective all over")]
        return found

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = vars(self) | {"style": asdict(self.style)}
        if not self.bank:
            return settings, {}
        settings["bank"] = {"shrink": self.bank.shrink, "tolerance": asdict(self.bank.tolerance)}
        return settings, {"motifs": self.bank.motifs, "basis": self.bank.basis}

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        if bank := settings["bank"]:
            bank = Bank(
                arrays["motifs"], arrays["basis"], bank["shrink"], Tolerance(**bank["tolerance"])
            )
        parts: dict[str, Any] = {"bank": bank, "style": Style(**settings["style"])}
        return cls(**settings | parts)
