"""The default fabric method: subtract the cloth as it should look, and filter what is left."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from pickglass.models import ignore
from pickglass.models.detector import Detector, FabricDetector
from pickglass.models.fabric.default import scoring
from pickglass.models.fabric.default.bank import MotifBank
from pickglass.models.fabric.default.camera import Camera
from pickglass.models.fabric.default.condition import Condition
from pickglass.models.fabric.default.expected import draw_expected
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.kinds import with_kinds
from pickglass.models.fabric.default.marks import Marks
from pickglass.models.fabric.default.outline import outline
from pickglass.models.fabric.default.pattern import Pattern
from pickglass.models.fabric.default.residual import Residual, residual
from pickglass.models.fabric.default.scoring import Responses
from pickglass.models.fabric.default.selvedge import Selvedge, outer_sides
from pickglass.models.fabric.default.style import Appearance, Style
from pickglass.models.fabric.default.tiles import TILE
from pickglass.models.fabric.default.tolerance import Tolerance
from pickglass.models.fabric.regions import MOST_FINDINGS
from pickglass.models.fabric.shade import shade
from pickglass.schemas import Finding, Inspection, Pixels

_MOSTLY_DEFECTIVE = 0.6  # a frame with findings over this share of it is reported as one


@dataclass(frozen=True)
class Scored:
    """A frame after filtering, and before its findings are outlined."""

    frame: Frame
    residual: Residual
    scores: np.ndarray
    """float32, at half the cloth's size. A score of 1 is the review threshold."""
    appearance: Appearance


@dataclass(frozen=True)
class DefaultFabricDetector(FabricDetector):
    """A model of one style. `fit.DefaultFabricRecipe` makes it.

    A scan goes through `normalize` (find the cloth), `score` (subtract the expected cloth, and
    filter the residual) and `segment` (outline the defects, and check the edges and the image).
    """

    method = "default"

    camera: Camera
    pattern: Pattern | None
    """None for plain cloth."""
    spreads: list[float]
    """Each filter's usual absolute response in the references."""
    limits: np.ndarray
    """Shape (filters, 2): the deviations that score 1, for responses below zero and above."""
    style: Style
    marks: Marks = field(default_factory=Marks)
    standard: list[list[float]] | None = None
    """The references' L*, a* and b*: at the left, in the middle and at the right."""
    selvedge: Selvedge = field(default_factory=Selvedge)
    condition: Condition = field(default_factory=Condition)

    @property
    def full_scale(self) -> int:
        return self.camera.white

    @property
    def repeat(self) -> int:
        """A motif's side in the scan's pixels; 0 for plain cloth."""
        return self.pattern.bank.span if self.pattern else 0

    @property
    def printed(self) -> bool:
        """Whether the cloth has a design that is not subtracted."""
        return False

    def specimen(self) -> Pixels:
        mask = self.camera.ignore
        shape = (max(256, 2 * self.repeat),) * 2 if mask is None else mask.shape
        return np.random.default_rng(0).integers(100, 140, shape, np.uint8)

    def normalize(self, pixels: Pixels) -> Frame:
        return self.camera.frame(pixels, self.repeat)

    def score(self, frame: Frame, tile: int = TILE) -> Scored:
        """Score each place of a frame, working in tiles of about `tile` pixels."""
        remainder = residual(frame, self.pattern, tile)
        responses = Responses.of(remainder)
        scores = scoring.score_map(self.deviations(frame, responses), self.limits)
        if remainder.visible is not None:
            scores *= remainder.visible
        return Scored(frame, remainder, scores, Appearance.of(frame, remainder, responses))

    def deviations(self, frame: Frame, responses: Responses) -> Iterator[np.ndarray]:
        """Each filter's response in standard deviations, scaled down at the model's marks."""
        for matched, values in enumerate(responses.deviations(self.spreads)):
            self.marks.suppress(
                frame, matched, values, responses.units[matched], self.limits[matched]
            )
            yield values

    def segment(self, scores: Scored) -> Inspection:
        frame, cloth = scores.frame, scores.frame.box
        found = self._candidates(scores)
        score_map = np.zeros(frame.shape, np.float32)
        scoring.enlarge(scores.scores, 2, (cloth.height, cloth.width), score_map[cloth.slices])
        left, _, right, _ = outer_sides(frame)
        return Inspection(
            found,
            found[0].score if found else float(scores.scores.max()),
            frame.area,
            score_map,
            partial(draw_expected, frame, scores.residual, score_map),
            shade=shade(frame.thirds, self.standard) if self.standard else {},
            sides=(left, right),
        )

    def _candidates(self, scores: Scored) -> list[Finding]:
        """All that was found, worst first, including what falls short of the threshold."""
        frame = scores.frame
        if (pose := scores.residual.pose) and not pose.accepted:
            return [Finding.whole_frame(frame.shape, "another scale")]
        if reason := self.style.mismatch(scores.appearance, self.pattern is not None):
            return [Finding.whole_frame(frame.shape, reason)]
        found = outline(scores.scores, scores.residual, self.repeat, frame, self.printed)
        areas = [each.area for each in found if each.score >= 1]
        if len(areas) > MOST_FINDINGS or sum(areas) > _MOSTLY_DEFECTIVE * frame.area:
            return [Finding.whole_frame(frame.shape, "defective all over")]
        found = with_kinds(found, frame, scores.residual)
        found += [
            each
            for each in self.selvedge.findings(frame)
            if not any(
                other.score >= max(each.score, 1) and other.holds(*each.centre) for other in found
            )
            and (each.mask is None or not ignore.hides(self.camera.ignore, each))
        ]
        found = self.condition.checked(frame, scores.residual, found)
        return sorted(found, key=lambda each: -each.score)

    def objections(self, pixels: Pixels) -> list[Finding]:
        """What speaks against a frame as a whole, whether or not it has defects too.

        An inspection skips some of these checks on a frame that is flagged anyway.
        """
        scores = self.score(self.normalize(pixels))
        frame, remainder = scores.frame, scores.residual
        found = self._candidates(scores) + self.condition.checked(frame, remainder, [])
        found += self.condition.other_weave(frame, remainder)
        return [each for each in found if each.is_whole(frame.shape)]

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = {
            "camera": {name: getattr(self.camera, name) for name in _CAMERA},
            "pattern": None,
            "spreads": self.spreads,
            "limits": self.limits.tolist(),
            "style": asdict(self.style),
            "standard": self.standard,
            "selvedge": asdict(self.selvedge),
        }
        settings["condition"], arrays = self.condition.state()
        arrays |= {"mark_places": self.marks.places, "mark_heights": self.marks.heights}
        if pattern := self.pattern:
            settings["pattern"] = {
                "shrink": pattern.bank.shrink,
                "misfit": pattern.misfit,
                "tolerance": asdict(pattern.tolerance),
            }
            arrays |= {"motifs": pattern.bank.motifs, "basis": pattern.bank.basis}
        return settings, arrays | ignore.pack(self.camera.ignore)

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        if pattern := settings["pattern"]:
            bank = MotifBank(arrays["motifs"], arrays["basis"], pattern["shrink"])
            pattern = Pattern(bank, pattern["misfit"], Tolerance(**pattern["tolerance"]))
        return cls(
            Camera(**settings["camera"], ignore=ignore.unpack(arrays)),
            pattern,
            settings["spreads"],
            np.array(settings["limits"]),
            Style(**{end: Appearance(**values) for end, values in settings["style"].items()}),
            Marks(arrays["mark_places"], arrays["mark_heights"]),
            settings["standard"],
            Selvedge.from_state(settings["selvedge"]),
            Condition.from_state(settings["condition"], arrays),
        )

    @classmethod
    def from_card(cls, card: dict[str, Any], arrays: dict[str, np.ndarray]) -> Detector:
        if card["format"] > 1:
            return super().from_card(card, arrays)
        from pickglass.models.fabric.default.migration import from_format_1

        return from_format_1(card, arrays)


_CAMERA = ("white", "colour", "border", "margins", "selvedge")
