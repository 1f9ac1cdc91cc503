"""The sections of `metrics.json`: by image, by pixel, by object, and for the filter alone.

A figure that is undefined is None, with its reason under `undefined`.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from pickglass.models.metrics import histograms
from pickglass.models.metrics.histograms import CLEAN, DEFECT, OVERLAP
from pickglass.models.rates import Confusion, poisson, wilson

_CURVE_POINTS = 200  # the most that are kept of a curve, which is only drawn
_SIDES = (2, 8, 16, 32, 64, 128, 512)  # pixels; where each class of size after the first begins
SIZES = (
    "a point",
    *(f"{low} to {high - 1} px" for low, high in pairwise(_SIDES)),
    f"{_SIDES[-1]} px or more",
    "unknown",
)
"""The classes of objects by their longest side. Format 1 did not keep it, hence the last."""
_MOST_KINDS = 50  # that get figures of their own


class Figures:
    """Collects one section's values, their 95% intervals, and why any is undefined."""

    def __init__(self, **counts: int) -> None:
        self.values: dict[str, Any] = dict(counts)
        self.intervals: dict[str, list[float]] = {}
        self.undefined: dict[str, str] = {}

    def put(self, name: str, value: Any, reason: str) -> None:
        """Set a value. If it is None, `reason` is noted."""
        self.values[name] = value
        if value is None:
            self.undefined[name] = reason

    def rate(self, name: str, count: int, total: int, reason: str, interval: Any = wilson) -> None:
        """Set `count` / `total` with its `interval`; or None with `reason`, if `total` is 0."""
        self.put(name, count / total if total else None, reason)
        if total:
            self.intervals[name] = list(interval(count, total))

    def need_defects(self) -> Figures:
        """With no defect marked in the labels, no finding could have been counted as right."""
        if self.values["recall"] is None:
            for name in ("precision", "f1", "f2"):
                if self.values[name] is not None:
                    self.put(name, None, self.undefined["recall"])
                    self.intervals.pop(name, None)
        return self

    def done(self) -> dict[str, Any]:
        """The section, as JSON values."""
        return self.values | {"intervals": self.intervals, "undefined": self.undefined}


def rates(confusion: Confusion, units: str) -> Figures:
    """The papers' rates and F-scores. `units` names what was counted, such as "items"."""
    figures = Figures(**asdict(confusion))
    no_defects, no_clean = f"no {units} are labelled defective", f"no {units} are labelled clean"
    reasons = {
        "recall": no_defects,
        "fnr": no_defects,
        "tnr": no_clean,
        "fpr": no_clean,
        "precision": f"no {units} were flagged",
        "accuracy": f"no {units} are labelled",
    }
    for name, (count, total) in confusion.proportions().items():
        figures.rate(name, count, total, reasons[name])
    for beta in (1, 2):
        figures.put(f"f{beta}", confusion.f_score(beta), f"{no_defects}, and none were flagged")
    return figures


def image(
    confusion: Confusion, scores: Counter[tuple[int, int]], counts: Counter[str], curves: bool
) -> dict[str, Any]:
    """The figures by whole scan.

    Args:
        confusion: of the scans' verdicts.
        scores: `Tally.scores`.
        counts: `Tally.counts`.
        curves: whether to include the ROC and precision-recall curves.
    """
    figures = rates(confusion, "items")
    figures.values["errors"] = counts["labelled_errors"]
    figures.rate(
        "located", counts["located"], counts["locatable"], "no defective item has a mask or boxes"
    )
    bins = sorted({index for index, _ in scores})
    clean, defect = (np.array([scores[index, label] for index in bins], float) for label in (0, 1))
    _ranking(figures, clean, defect, bins, histograms.ITEM_BITS, "items", curves)
    return figures.done()


def pixel(
    confusion: Confusion, histogram: np.ndarray | None, scans: int, curves: bool
) -> dict[str, Any]:
    """The figures by pixel.

    Args:
        confusion: of the pixels of all findings.
        histogram: (3, PIXEL_BINS), summed over the scans; None if there is none.
        scans: how many were compared with a true mask.
        curves: whether to include the ROC and precision-recall curves.
    """
    figures = rates(confusion, "pixels").need_defects()
    figures.values["scans"] = scans
    figures.intervals.clear()  # neighbouring pixels are not independent trials
    histogram = np.zeros((3, 1)) if histogram is None else histogram
    clean, defect = histogram[CLEAN], histogram[DEFECT]
    _ranking(figures, clean, defect, range(len(clean)), histograms.PIXEL_BITS, "pixels", curves)
    defined = figures.values["auroc"] is not None
    figures.put(
        "aupro",
        round(histograms.aupro(clean, histogram[OVERLAP]), 9) if defined else None,
        figures.undefined.get("auroc", ""),
    )
    if not scans:
        figures.undefined = dict.fromkeys(
            figures.undefined, "no scan has both a true mask and a detector that outlines defects"
        )
    return figures.done()


def objects(counts: Counter[str]) -> dict[str, Any]:
    """The figures by labelled object, from `Tally.counts`."""
    found, false, total, scans = (
        counts[name] for name in ("found", "false", "objects", "object_scans")
    )
    figures = Figures(scans=scans, objects=total, tp=found, fn=total - found, fp=false)
    figures.rate("recall", found, total, "no objects are labelled")
    figures.rate(
        "precision", found, found + false, "there are no findings on scans with known objects"
    )
    figures.rate(
        "false_findings_per_scan",
        false,
        scans,
        "no scan is labelled clean or has boxes or a mask",
        poisson,
    )
    for beta in (1, 2):
        figures.put(
            f"f{beta}",
            Confusion(found, false, total - found).f_score(beta),
            "no objects are labelled, and none were found",
        )
    return figures.need_defects().done()


def size_of(box: dict[str, Any] | None) -> str:
    """Which of `SIZES` a labelled box is."""
    return SIZES[bisect(_SIDES, max(box["width"], box["height"])) if box else -1]


def breakdown(outcomes: Counter[tuple[str, str, bool]]) -> dict[str, Any]:
    """Recall `by_size` and `by_kind`, from `Tally.objects`. Empty if no object's box is known."""
    sizes, kinds = Counter[str](), Counter[str]()
    for (size, kind, _), count in outcomes.items():
        sizes[size] += count
        kinds[kind] += count
    if set(sizes) <= {SIZES[-1]}:
        return {}
    commonest = sorted(kinds, key=lambda kind: (-kinds[kind], kind))[:_MOST_KINDS]
    by_size, by_kind = Counter[tuple[str, bool]](), Counter[tuple[str, bool]]()
    for (size, kind, found), count in outcomes.items():
        by_size[size, found] += count
        by_kind[kind if kind in commonest else "(others)", found] += count
    return {
        "by_size": _recalls(by_size, SIZES),
        "by_kind": _recalls(by_kind, [*commonest, "(others)"]),
    }


def _recalls(outcomes: Counter[tuple[str, bool]], names: Sequence[str]) -> dict[str, Any]:
    recalls = {}
    for name in names:
        found, missed = outcomes[name, True], outcomes[name, False]
        if found or missed:
            figures = Figures(objects=found + missed, tp=found, fn=missed)
            figures.rate("recall", found, found + missed, "")
            recalls[name] = figures.done()
    return recalls


def filter_alone(confusion: Confusion, counts: Counter[str]) -> dict[str, Any]:
    """The figures that the filter would have if every candidate that it passed were a finding."""
    figures = rates(confusion, "items").need_defects()
    figures.rate(
        "object_recall", counts["proposed"], counts["filtered_objects"], "no objects are labelled"
    )
    figures.values["candidates_per_scan"] = counts["proposals"] / counts["filtered_scans"]
    return figures.done()


def _ranking(
    figures: Figures,
    clean: np.ndarray,
    defect: np.ndarray,
    bins: Sequence[int],
    bits: int,
    units: str,
    curves: bool,
) -> None:
    """The figures that take no threshold."""
    if not clean.sum() or not defect.sum():
        for name in ("auroc", "average_precision", "best_threshold"):
            figures.put(name, None, f"it needs both clean and defective {units}")
        return
    f1, index = histograms.best_f1(clean, defect)
    figures.values |= {
        "auroc": histograms.auroc(clean, defect),
        "average_precision": histograms.average_precision(
            clean, defect, tied=bits == histograms.ITEM_BITS
        ),
        "best_threshold": {
            "f1": f1,
            "threshold": histograms.lowest_score(bins[index], bits),
            "note": "picked afterwards on these labels, so optimistic",
        },
    }
    if curves:
        precision, recall = histograms.precision_recall(clean, defect)
        figures.values["curves"] = {
            "roc": _thinned(*histograms.roc(clean, defect)),
            "precision_recall": _thinned(recall[recall > 0], precision[recall > 0]),
        }


def _thinned(x: np.ndarray, y: np.ndarray) -> list[list[float]]:
    """A curve's points, about evenly spaced along it."""
    along = np.concatenate([[0], np.hypot(np.diff(x), np.diff(y)).cumsum()])
    keep = np.unique(along.searchsorted(np.linspace(0, along[-1], _CURVE_POINTS)))
    return np.column_stack([x[keep], y[keep]]).round(4).tolist()
