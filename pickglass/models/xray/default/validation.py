"""What to expect of a fitted model, from the scans that each classifier was not trained on."""

from typing import Any

import numpy as np

from pickglass.models.matching import match
from pickglass.models.rates import poisson, wilson
from pickglass.models.xray.default.decide import merge
from pickglass.models.xray.default.mining import PLANTED, Examples, MinedCrops
from pickglass.models.xray.default.thresholds import Scores
from pickglass.schemas import Step


def _best_of_objects(examples: Examples, which: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The highest of `values` on each object that the examples `which` are on."""
    keys = np.stack([examples.scan[which], examples.object_index[which]], axis=1)
    objects, owner = np.unique(keys, axis=0, return_inverse=True)
    best = np.full(len(objects), -np.inf)
    np.maximum.at(best, owner.ravel(), values[which])
    return best


def best_prefiltered(examples: Examples, source: int) -> np.ndarray:
    """The prefilter's highest logit on each object of a `source`, `LABELLED` or `PLANTED`."""
    return _best_of_objects(examples, examples.source == source, examples.prefiltered)


def out_of_fold(
    examples: Examples,
    mined: list[MinedCrops],
    outputs: np.ndarray,
    min_logit: float,
    planted: bool,
) -> Scores:
    """Score the training scans as an audit would, and match the findings to their labels.

    Args:
        examples: those of all of `mined`, joined in order.
        mined: what each scan gave.
        outputs: (examples, outputs), each from the classifier that was not trained on its scan.
        min_logit: the prefilter's threshold.
        planted: whether planted objects count, as well as labelled ones.
    """
    passed = examples.prefiltered >= min_logit
    starts = np.cumsum([0, *(len(scan.examples.source) for scan in mined)])
    objects, false = [], []
    for start, end, scan in zip(starts, starts[1:], mined, strict=False):
        which = start + np.flatnonzero(passed[start:end] & (scan.examples.source != PLANTED))
        leaders, boxes = merge(examples.points[which], outputs[which], scan.shape)
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        best, unmatched = match(centres, outputs[which][leaders, 0], scan.boxes, -np.inf)
        objects.append(best)
        false.append(unmatched)
    if planted:
        found = _best_of_objects(examples, passed & (examples.source == PLANTED), outputs[:, 0])
        objects += [found, np.full(sum(scan.planted for scan in mined) - len(found), -np.inf)]
    return Scores(np.concatenate(objects), np.concatenate(false), len(mined))


def expectations(
    examples: Examples,
    mined: list[MinedCrops],
    scores: Scores,
    min_logit: float,
    review: float,
    planted: bool,
) -> dict[str, Any]:
    """The figures of the model's card: its rates at the logit `review`, with 95% intervals.

    `scores` is from `out_of_fold`, and the other arguments are as they were given to it.
    """
    missed, false = int((scores.objects < review).sum()), int((scores.false >= review).sum())
    return {
        "scans": len(mined),
        "objects": len(scores.objects),
        "objects_are_planted": planted,
        "peaks_per_scan": float(np.mean([scan.peaks for scan in mined])),
        "crops_per_scan": float(
            ((examples.prefiltered >= min_logit) & (examples.source != PLANTED)).sum() / len(mined)
        ),
        "filter_recall": float(np.isfinite(scores.objects).mean()),
        "miss_rate": missed / len(scores.objects),
        "miss_rate_interval": wilson(missed, len(scores.objects)),
        "false_findings": false / len(mined),
        "false_findings_interval": poisson(false, len(mined)),
    }


def describe(figures: dict[str, Any], miss_rate: float, false_findings: float) -> list[Step]:
    """The `expectations` in words, and whether they meet the two targets."""
    figures = figures | {
        "what": "planted (simulated)" if figures["objects_are_planted"] else "labelled"
    }
    cheap = (
        "{peaks_per_scan:,.0f} peaks a scan, of which the prefilter "
        "passes {crops_per_scan:.0f} to the CNN. "
        "They reach {filter_recall:.1%} of {objects:,} {what} objects."
    )
    rates = (
        "On scans that each classifier had not seen, it misses {miss_rate:.1%} of {what} objects "
        "(95%: {miss_rate_interval[0]:.1%} to "
        "{miss_rate_interval[1]:.1%}) and makes {false_findings:.3f} "
        "false findings a scan ({false_findings_interval[0]:.3f} "
        "to {false_findings_interval[1]:.3f})."
    )
    exceeded = [
        f"The {name} was not met: {figures[key]:{form}} is "
        f"{figures[key] / target:.1f} times the {target:{form}} allowed."
        for name, key, target, form in (
            ("target for misses", "miss_rate", miss_rate, ".1%"),
            ("target for false small findings", "false_findings", false_findings, ".3f"),
        )
        if figures[key] > target
    ]
    met = (
        f"Both were met: {miss_rate:.1%} missed and "
        f"{false_findings:.2g} false small findings a scan."
    )
    return [
        Step("Filter", cheap.format(**figures)),
        Step("Expected rates", rates.format(**figures)),
        Step("Targets", " ".join(exceeded) or met),
        Step("What to expect", _in_plain_words(figures)),
    ]


def _in_plain_words(figures: dict[str, Any]) -> str:
    """Two sentences for a plant engineer: the rates, and what to do about them."""
    planted, false = figures["objects_are_planted"], figures["false_findings"]
    like = (
        "made-up objects, many of them very faint," if planted else "objects like those labelled,"
    )
    if false >= 0.5:
        alarms = f"about {false:.1f} false alarms a scan"
    elif false:
        alarms = f"a false alarm on about 1 scan in {float(f'{1 / false:.2g}'):,.0f}"
    else:
        alarms = f"false alarms on under 1 scan in {1 / figures['false_findings_interval'][1]:,.0f}"
    more = "that hold real, labelled objects" if planted else "from other days"
    return (
        f"Expect it to find about {100 * (1 - figures['miss_rate']) // 1:.0f} of every 100 {like} "
        f"and to raise {alarms}. If that is not enough, fit again with more scans {more}, or with "
        "a higher --false-findings to find more at the price of more false alarms."
    )
