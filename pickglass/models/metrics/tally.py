"""Adding records up, in a state of bounded size that merges in any order."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pickglass.models.metrics import figures, histograms
from pickglass.models.rates import Confusion
from pickglass.schemas import Verdict, candidates
from pickglass.schemas.inspection import TOP_SCORE
from pickglass.schemas.tables import Record


@dataclass
class Tally:
    """The running totals from which a run's metrics follow."""

    counts: Counter[str] = field(default_factory=Counter)
    levels: dict[str, Confusion] = field(
        default_factory=lambda: dict.fromkeys(
            ("image", "pixel", "filter", "classifier"), Confusion()
        )
    )
    scores: Counter[tuple[int, int]] = field(default_factory=Counter)
    """Items by bin of score, and label."""
    objects: Counter[tuple[str, str, bool]] = field(default_factory=Counter)
    """Labelled objects by size, kind, and whether they were found."""
    pixels: np.ndarray | None = None
    """(3, PIXEL_BINS): the sum of the scans' pixel histograms."""

    def add(self, record: Record) -> Tally:
        """Count one item's record, in place, and return this tally."""
        detail, verdict = record["detail"], Verdict(record["verdict"])
        truth, failed = detail["truth"], verdict is Verdict.ERROR
        self.counts["items"] += 1
        self.counts["errors"] += failed
        self.counts["fitted_on"] += bool(detail["fitted_on"])
        self.counts["label_problems"] += bool(record["warning"])
        if truth is None:
            return self
        label, review = truth["label"], detail["review"]
        # An item that was not inspected counts as wrong, so that errors cannot flatter a figure.
        flagged, score = (
            (not label, 0.0 if label else TOP_SCORE)
            if failed
            else (verdict.flagged, record["score"])
        )
        self.counts["labelled"] += 1
        self.counts["labelled_errors"] += failed
        self._count("image", label, flagged)
        self.scores[int(histograms.to_bin(np.array([score]), histograms.ITEM_BITS)[0]), label] += 1
        if truth.get("object_scores") is not None:
            self._add_objects(truth, review)
            self._add_sizes_and_kinds(detail, record.get("defect_type"))
        if truth.get("true_area") is not None:
            area = (detail["width"] or 0) * (detail["height"] or 0)
            self._add_pixels(truth, len(candidates.flagged(detail)), area)
        return self

    def _count(self, level: str, label: int, flagged: bool) -> None:
        self.levels[level] += Confusion(
            **{("tp" if label else "fp") if flagged else ("fn" if label else "tn"): 1}
        )

    def _add_objects(self, truth: dict[str, Any], review: float) -> None:
        found, false = (
            sum(score >= review for score in truth[name])
            for name in ("object_scores", "false_scores")
        )
        self.counts.update(
            object_scans=1, objects=len(truth["object_scores"]), found=found, false=false
        )
        self.counts.update(locatable=truth["label"], located=truth["touched_at"] >= review)
        if truth.get("proposals") is not None:
            self._count("filter", truth["label"], truth["proposals"] > 0)
            self.counts.update(
                filtered_scans=1,
                proposals=truth["proposals"],
                filtered_objects=len(truth["object_scores"]),
                proposed=truth["objects_proposed"],
            )
            caught = min(found, truth["objects_proposed"])
            self.levels["classifier"] += Confusion(
                caught,
                false,
                truth["objects_proposed"] - caught,
                max(truth["false_proposals"] - false, 0),
            )

    def _add_sizes_and_kinds(self, detail: dict[str, Any], defect_type: Any) -> None:
        scores = detail["truth"]["object_scores"]
        for box, score in zip(detail.get("objects") or [None] * len(scores), scores, strict=True):
            kind = str((box and box["label"]) or defect_type or "(none)")
            self.objects[figures.size_of(box), kind, score >= detail["review"]] += 1

    def _add_pixels(self, truth: dict[str, Any], findings: int, area: int) -> None:
        tp, fp = sum(truth["true_pixels"][:findings]), sum(truth["false_pixels"][:findings])
        self.levels["pixel"] += Confusion(
            tp, fp, truth["true_area"] - tp, max(area - truth["true_area"] - fp, 0)
        )
        self.counts["pixel_scans"] += 1
        if truth.get("histogram"):
            self._add_histogram(histograms.unpack(truth["histogram"]))

    def _add_histogram(self, histogram: np.ndarray) -> None:
        self.pixels = histogram.astype(float) if self.pixels is None else self.pixels + histogram

    def merge(self, other: Tally) -> Tally:
        """Add another tally's totals, in place, and return this one."""
        self.counts.update(other.counts)
        self.scores.update(other.scores)
        self.objects.update(other.objects)
        self.levels = {
            name: confusion + other.levels[name] for name, confusion in self.levels.items()
        }
        if other.pixels is not None:
            self._add_histogram(other.pixels)
        return self

    def metrics(self, curves: bool = True) -> dict[str, Any]:
        """The content of `metrics.json`, with or without the points of its `curves`."""
        counts = self.counts
        metrics: dict[str, Any] = {
            name: counts[name]
            for name in ("items", "labelled", "errors", "fitted_on", "label_problems")
        }
        metrics["image"] = figures.image(self.levels["image"], self.scores, counts, curves)
        metrics["object"] = figures.objects(counts) | figures.breakdown(self.objects)
        metrics["pixel"] = figures.pixel(
            self.levels["pixel"], self.pixels, counts["pixel_scans"], curves
        )
        if counts["filtered_scans"]:
            metrics["filter"] = figures.filter_alone(self.levels["filter"], counts)
            classifier = figures.rates(self.levels["classifier"], "candidates")
            metrics["classifier"] = classifier.need_defects().done()
        return metrics
