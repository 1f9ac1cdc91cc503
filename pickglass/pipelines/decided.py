"""The items that people have confirmed or dismissed, and what a model makes of them."""

import contextlib
import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pickglass.models.detector import Detector
from pickglass.pipelines.samples import BeamSamples
from pickglass.schemas import Box, Finding, Row, Sample, Thresholds, Verdict
from pickglass.schemas.inspection import TOUCH
from pickglass.schemas.progress import Progress
from pickglass.storage.manifests.cells import word


def is_decided(row: Row) -> bool:
    return word(row.columns.get("decision")) in ("confirmed", "dismissed")


def is_undecided(row: Row) -> bool:
    """A row of a review's lists that nobody has decided. It is neither clean nor defective."""
    listed = "review_basis" in row.columns or word(row.columns.get("decision")) == "undecided"
    return listed and not is_decided(row)


def scan_of(row: Row) -> tuple[str, int | None]:
    """What two rows for one scan have in common."""
    where = hashlib.sha256(row.data).hexdigest() if row.data else os.path.normpath(row.url)
    return where, row.page


@dataclass(frozen=True, eq=False)
class Decided:
    """One row of a run's `decisions.csv`."""

    row: Row
    """Labelled 1 if it was confirmed, and 0 if it was dismissed."""
    detector: str | None
    old_verdict: str
    """`flagged` if the row does not say."""
    old_score: float | None

    @classmethod
    def of(cls, row: Row) -> Decided:
        """If an edit has left its label and its decision at odds, it is a defect."""
        confirmed = row.label == 1 or word(row.columns["decision"]) == "confirmed"
        cell, score = row.columns.get, None
        with contextlib.suppress(TypeError, ValueError):
            score = float(str(cell("old_score")).replace(",", "."))
        row = replace(
            row,
            label=int(confirmed),
            # A mask that the night's manifest passed through is not what was decided.
            mask_url=row.mask_url if confirmed and row.boxes is None else None,
        )
        return cls(
            row,
            word(cell("detector")) if cell("detector") else None,
            word(cell("old_verdict") or "flagged"),
            score if score is not None and math.isfinite(score) else None,
        )

    @property
    def confirmed(self) -> bool:
        return self.row.label == 1

    @property
    def was_flagged(self) -> bool:
        return self.old_verdict not in (Verdict.PASS, Verdict.ERROR)


@dataclass(frozen=True)
class Seen:
    """What one model makes of one scan."""

    thresholds: Thresholds
    score: float = 0.0
    candidates: list[Finding] = field(default_factory=list)
    """Worst first, and without their masks."""
    error: str | None = None

    @property
    def verdict(self) -> Verdict:
        return Verdict.ERROR if self.error else self.thresholds.verdict(self.score)

    def on(self, boxes: Sequence[Box] | None) -> list[Finding]:
        """The candidates that touch any of the boxes; with no boxes, the worst."""
        if not boxes:
            return self.candidates[:1]
        return [each for each in self.candidates if any(near(each, box) for box in boxes)]

    def scores_on(self, boxes: Sequence[Box] | None) -> list[float]:
        """The best score on each box; with no boxes, the scan's."""
        if not boxes:
            return [self.score]
        return [max((each.score for each in self.on([box])), default=0.0) for box in boxes]

    def flags(self, boxes: Sequence[Box] | None) -> list[bool]:
        """Whether each of `scores_on` reaches the review threshold."""
        return [score >= self.thresholds.review for score in self.scores_on(boxes)]

    def loses(self, other: Seen, boxes: Sequence[Box] | None, each_box: bool) -> bool:
        """Whether it passes a defect that the `other` model flags.

        Without `each_box` one box will do, since a frame's boxes may include a speck on the lens.
        """
        now, before = self.flags(boxes), other.flags(boxes)
        if other.verdict.flagged and not self.verdict.flagged:
            return True
        if each_box:
            return any(was and not still for was, still in zip(before, now, strict=True))
        return any(before) and not any(now)


def near(one: Box, other: Box, gap: int = TOUCH) -> bool:
    """Whether two boxes overlap, or lie within `gap` pixels of each other."""
    across = max(one.x, other.x) - min(one.x + one.width, other.x + other.width)
    down = max(one.y, other.y) - min(one.y + one.height, other.y + other.height)
    return max(across, down) <= gap


def samples_of(items: Sequence[Decided], workers: int, progress: Progress) -> BeamSamples:
    """Their scans without labels. One that cannot be used stops nothing."""
    rows = [replace(item.row, boxes=None, mask_url=None) for item in items]
    return BeamSamples(rows, workers, progress, optional=lambda _: True)


def inspect_all(
    detector: Detector,
    thresholds: Thresholds,
    items: Sequence[Decided],
    workers: int,
    progress: Progress,
) -> dict[Decided, Seen]:
    """Give each item the score and the verdict that an audit would."""

    def inspect(_: int, sample: Sample) -> Seen:
        inspection = detector.inspect(sample.pixels)
        found = [replace(each, mask=None) for each in inspection.candidates]
        score = inspection.item_score(thresholds)
        return Seen(thresholds, score, found)

    samples = samples_of(items, workers, progress)
    results = samples.map("Inspecting the decided", inspect)
    return {
        item: seen or Seen(thresholds, error=samples.errors[n])
        for n, (item, seen) in enumerate(zip(items, results, strict=True))
    }
