"""What to expect of a fitted model, from the scans that each judge was not trained on."""

from typing import Any

import numpy as np

from pickglass.models.matching import match
from pickglass.models.rates import poisson, wilson
from pickglass.models.xray.default.decide import merge
from pickglass.models.xray.default.mining import PLANTED, Examples, Lode
from pickglass.models.xray.default.thresholds import Scores
from pickglass.schemas import Step


def _best_of_objects(examples: Examples, which: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The highest of `values` on each object that the examples `which` are on."""
    keys = np.stack([examples.scan[which], examples.thing[which]], axis=1)
    objects, owner = np.unique(keys, axis=0, return_inverse=True)
    best = np.full(len(objects), -np.inf)
    np.maximum.at(best, owner.ravel(), values[which])
    return best


def best_screened(examples: Examples, source: int) -> np.ndarray:
    return _best_of_objects(examples, examples.source == source, examples.screened)


def out_of_fold(
    examples: Examples, lodes: list[Lode], outputs: np.ndarray, bar: float, planted: bool
) -> Scores:
    """Score the training scans as an audit would, and match the findings to their labels."""
    passed = examples.screened >= bar
    starts = np.cumsum([0, *(len(lode.examples.source) for lode in lodes)])
    objects, false = [], []
    for start, end, lode in zip(starts, starts[1:], lodes, strict=False):
        which = start + np.flatnonzero(passed[start:end] & (lode.examples.source != PLANTED))
        leaders, boxes = merge(examples.points[which], outputs[which], lode.shape)
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        best, astray = match(centres, outputs[which][leaders, 0], lode.boxes, -np.inf)
        objects.append(best)
        false.append(astray)
    if planted:
        found = _best_of_objects(examples, passed & (examples.source == PLANTED), outputs[:, 0])
        objects += [found, np.full(sum(lode.planted for lode in lodes) - len(found), -np.inf)]
    return Scores(np.concatenate(objects), np.concatenate(false), len(lodes))


def expectations(
    examples: Examples, lodes: list[Lode], scores: Scores, bar: float, review: float, planted: bool
) -> dict[str, Any]:
    missed, false = int((scores.objects < review).sum()), int((scores.false >= review).sum())
    return {
        "scans": len(lodes),
        "objects": len(scores.objects),
        "objects_are_planted": planted,
        "peaks_per_scan": float(np.mean([lode.peaks for lode in lodes])),
        "crops_per_scan": float(
            ((examples.screened >= bar) & (examples.source != PLANTED)).sum() / len(lodes)
        ),
        "filter_recall": float(np.isfinite(scores.objects).mean()),
        "miss_rate": missed / len(scores.objects),
        "miss_rate_interval": wilson(missed, len(scores.objects)),
        "false_findings": false / len(lodes),
        "false_findings_interval": poisson(false, len(lodes)),
    }


def describe(figures: dict[str, Any], miss_rate: float, false_findings: float) -> list[Step]:
    figures = figures | {
        "what": "planted (simulated)" if figures["objects_are_planted"] else "labelled"
    }
    cheap = (
        "{peaks_per_scan:,.0f} peaks a scan, of which the screen "
        "passes {crops_per_scan:.0f} to the CNN. "
        "They reach {filter_recall:.1%} of {objects:,} {what} objects."
    )
    rates = (
        "On scans that each judge had not seen, it misses {miss_rate:.1%} of {what} objects "
        "(95%: {miss_rate_interval[0]:.1%} to "
        "{miss_rate_interval[1]:.1%}) and makes {false_findings:.3f} "
        "false findings a scan ({false_findings_interval[0]:.3f} "
        "to {false_findings_interval[1]:.3f})."
    )
    gave_way = [
        f"The {name} gave way: {figures[key]:{form}} is "
        f"{figures[key] / target:.1f} times the {target:{form}} allowed."
        for name, key, target, form in (
            ("miss rate", "miss_rate", miss_rate, ".1%"),
            ("budget of false small findings", "false_findings", false_findings, ".3f"),
        )
        if figures[key] > target
    ]
    met = (
        f"Both were met: {miss_rate:.1%} missed and {false_findings:g} false small findings a scan."
    )
    return [
        Step("Filter", cheap.format(**figures)),
        Step("Expected rates", rates.format(**figures)),
        Step("Targets", " ".join(gave_way) or met),
    ]
