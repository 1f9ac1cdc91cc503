"""The thorough fabric method: the default's filters, and a pretrained network's opinion."""

from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import numpy as np

from pickglass.models.fabric.default import DefaultFabricDetector, Scored
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.tiles import TILE
from pickglass.models.fabric.thorough.design import Design
from pickglass.models.fabric.thorough.opinion import Opinion
from pickglass.schemas import Finding

_NORM = 4  # either source can flag a place alone, and two that agree need 84% of that each
_MARGIN = 1.04  # two sources have more chances of a false alarm than one


@dataclass(frozen=True)
class Fused(Scored):
    """A scored frame, with each source's own scores in the same shape."""

    by_filters: np.ndarray
    by_network: np.ndarray
    distance: float
    """See `Measures.distance`."""


@dataclass(frozen=True)
class ThoroughFabricDetector(DefaultFabricDetector):
    """A model of one style, with the default's stages and checks, and a network in `score`."""

    method = "thorough"

    opinion: Opinion = field(kw_only=True)
    design: Design | None = field(default=None, kw_only=True)
    """None but for a print that was fitted on several frames."""

    @property
    def printed(self) -> bool:
        return self.opinion.most_distant is not None

    def score(self, frame: Frame, tile: int = TILE) -> Fused:
        scored, measures = super().score(frame, tile), self.opinion.measure(frame)
        network = cv2.resize(self.opinion.scores(frame, measures), scored.scores.shape[::-1])
        if (visible := scored.residual.visible) is not None:
            network *= visible
        fused = cv2.pow(cv2.pow(scored.scores, _NORM) + cv2.pow(network, _NORM), 1 / _NORM)
        fused /= np.float32(_MARGIN)
        if self.design:
            fused = np.maximum(fused, cv2.resize(self.design.scores(frame), fused.shape[::-1]))
        return Fused(
            **vars(scored) | {"scores": fused},
            by_filters=scored.scores,
            by_network=network,
            distance=measures.distance,
        )

    def _candidates(self, scores: Scored) -> list[Finding]:
        assert isinstance(scores, Fused)
        if (most := self.opinion.most_distant) is not None and scores.distance > most:
            return [Finding.whole_frame(scores.frame.shape, "another style, or blank")]
        return super()._candidates(scores)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        (settings, arrays), (own, more) = super().state(), self.opinion.state()
        if self.design:
            more |= {"palette": self.design.palette, "design_limits": self.design.limits}
        return settings | {"network": own}, arrays | more

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        filters = DefaultFabricDetector.from_state(settings, arrays)
        opinion = Opinion.from_state(settings["network"], arrays)
        design = Design(arrays["palette"], arrays["design_limits"]) if "palette" in arrays else None
        return cls(**vars(filters), opinion=opinion, design=design)
