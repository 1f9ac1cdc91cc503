"""The end of fitting a style: the model audits the scans that it was given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pickglass.models import drawing, evidence, image_statistics
from pickglass.models.detector import Fitted
from pickglass.pipelines.samples import BeamSamples
from pickglass.schemas import Sample, Step
from pickglass.schemas.wording import listed

_MOST_DRAWN = 48
_MOST_DEFECTIVE = 0.2  # the share of production that may be


@dataclass(frozen=True)
class Outcome:
    name: str
    role: str
    """`reference`, `defect` or `production`."""
    reason: str | None
    """Why it did not pass; None if it did."""
    score: float | None = None
    statistics: dict[str, float] | None = None
    picture: np.ndarray | None = None


@dataclass(frozen=True)
class SelfCheck:
    outcomes: list[Outcome]

    @classmethod
    def run(cls, fitted: Fitted, samples: BeamSamples, unlabelled: bool) -> SelfCheck:
        roles = {0: "reference", 1: "defect", None: "production" if unlabelled else "reference"}
        detector, drawn = fitted.detector, list[int]()

        def audit(index: int, sample: Sample) -> Outcome:
            name, role = samples.names[index], roles[samples.labels[index]]
            inspection = detector.inspect(sample.pixels)
            measured = image_statistics.measure(sample.pixels, detector.kind, detector.full_scale)
            if not (findings := inspection.reaching(fitted.thresholds.review)):
                return Outcome(name, role, None, inspection.score, measured)
            picture = None
            if role == "production" and len(drawn) < _MOST_DRAWN:
                drawn.append(index)
                picture = evidence.close_up(sample.pixels, findings[0])
            return Outcome(
                name, role, findings[0].label or "defect", inspection.score, measured, picture
            )

        found = samples.map("Checking the model", audit)
        return cls(
            [
                outcome or Outcome(samples.names[n], roles[samples.labels[n]], samples.errors[n])
                for n, outcome in enumerate(found)
            ]
        )

    def _of(self, role: str) -> list[Outcome]:
        return [each for each in self.outcomes if each.role == role]

    @property
    def set_aside(self) -> list[Outcome]:
        """The frames of production that are flagged or cannot be inspected."""
        return [each for each in self._of("production") if each.reason]

    @property
    def clean_statistics(self) -> list[dict[str, float]]:
        """Of the references and the production that passes; or if there is none, of every scan."""
        passing = [each for each in self._of("production") if not each.reason]
        clean = self._of("reference") + passing or self.outcomes
        return [each.statistics for each in clean if each.statistics]

    @property
    def figures(self) -> dict[str, Any]:
        return {
            "references_flagged": [each.name for each in self._of("reference") if each.reason],
            "defects_passed": [each.name for each in self._of("defect") if not each.reason],
            "set_aside": len(self.set_aside),
        }

    @property
    def steps(self) -> list[Step]:
        steps, sentences = [], []
        if production := self._of("production"):
            aside = self.set_aside
            steps.append(self._set_aside_step(len(production)))
            sentences.append(
                f"The other {len(production) - len(aside):,} frames of production pass."
            )
        if references := self._of("reference"):
            flagged = [each for each in references if each.reason]
            sentences.append(
                f"{len(references) - len(flagged)} of {len(references)} references pass."
            )
            sentences += [f"Flagged: {_named(flagged)}."] * bool(flagged)
        if defects := self._of("defect"):
            passed = [each for each in defects if not each.reason]
            unread = [each for each in defects if each.score is None]
            count = len(defects) - len(passed) - len(unread)
            sentences.append(f"{count:,} of {len(defects):,} scans labelled defective are flagged.")
            if passed:
                sentences.append(
                    f"These pass, since no limit tells them from the clean cloth: {_named(passed)}."
                )
            sentences += [f"Not inspected: {_named(unread)}."] * bool(unread)
        return [*steps, Step("Check", " ".join(sentences))]

    def _set_aside_step(self, total: int) -> Step:
        aside = self.set_aside
        text = f"{len(aside):,} of {total:,} frames"
        text += f", all listed in learned/set-aside.csv: {_named(aside)}." if aside else "."
        if len(aside) > max(_MOST_DEFECTIVE * total, 1):
            text += " That is over a fifth, so check that the frames are all of one style."
        shown = [each for each in aside if each.picture is not None]
        pictures = [each.picture for each in shown if each.picture is not None]
        return Step(
            "Set aside", text, drawing.mosaic(pictures, [each.name[-13:] for each in shown])
        )


def _named(outcomes: list[Outcome]) -> str:
    return listed(
        [f"{each.name} ({each.reason})" if each.reason else each.name for each in outcomes]
    )
