import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from sklearn import metrics as sk

from pickglass.models import grading
from pickglass.models.grading import INCH, YARD, Grading, Patch
from pickglass.models.metrics import Tally, assess, true_objects
from pickglass.models.rates import wilson
from pickglass.schemas import Box, Finding, Inspection, Thresholds
from pickglass.schemas.candidates import pack

seeds = st.integers(0, 2**32 - 1)


def record(label, inspection, boxes=None, mask=None):
    verdict = Thresholds().verdict(inspection.score) if inspection else "error"
    truth = assess(inspection, label, true_objects(boxes, mask, label), mask, 64 * 64)
    candidates = [pack(each) for each in inspection.candidates] if inspection else []
    detail = {
        "truth": truth,
        "review": 1.0,
        "fitted_on": False,
        "candidates": candidates,
        "width": 64,
        "height": 64,
    }
    return {
        "verdict": verdict,
        "score": inspection and inspection.score,
        "warning": None,
        "detail": detail,
    }


def measure(records, parts=1):
    tallies = [Tally() for _ in range(parts)]
    for number, each in enumerate(records):
        tallies[number % parts].add(each)
    for other in tallies[1:]:
        tallies[0].merge(other)
    return json.loads(json.dumps(tallies[0].metrics(), allow_nan=False))


@given(seeds, st.sampled_from([1, 6]))
def test_items_agree_with_scikit_learn(seed, decimals):
    rng = np.random.default_rng(seed)
    labels = np.r_[0, 1, rng.integers(0, 2, rng.integers(5, 200))]
    scores = rng.lognormal(0.5 * labels, 0.5).round(decimals)
    records = [
        record(int(label), Inspection([], score, 1))
        for label, score in zip(labels, scores, strict=True)
    ]
    found = measure(records)["image"]
    assert [found[cell] for cell in ("tn", "fp", "fn", "tp")] == sk.confusion_matrix(
        labels, scores >= 1
    ).ravel().tolist()
    assert found["f2"] == pytest.approx(sk.fbeta_score(labels, scores >= 1, beta=2))
    assert found["auroc"] == pytest.approx(sk.roc_auc_score(labels, scores), abs=0.002)
    assert found["average_precision"] == pytest.approx(
        sk.average_precision_score(labels, scores), abs=0.002
    )
    assert measure(records[::-1], parts=3)["image"] == found


@given(seeds)
def test_pixels_agree_with_scikit_learn_and_a_plain_aupro(seed):
    rng = np.random.default_rng(seed)
    masks = ndimage.gaussian_filter(rng.normal(size=(6, 64, 64)), (0, 3, 3)) > 0.12
    masks[:, 0, 0] = True
    maps = rng.lognormal(rng.uniform(0.2, 1) * masks - 0.7, 0.3).astype("f4")
    inspections = [
        Inspection.of([Finding(0, 0, 64, 64, area=1, score=2, mask=each >= 1)], 1, score_map=each)
        for each in maps
    ]
    found = measure(
        [record(1, each, mask=mask) for each, mask in zip(inspections, masks, strict=True)], parts=2
    )["pixel"]
    assert found["f1"] == pytest.approx(sk.f1_score(masks.ravel(), maps.ravel() >= 1))
    assert found["auroc"] == pytest.approx(sk.roc_auc_score(masks.ravel(), maps.ravel()), abs=0.002)
    assert found["average_precision"] == pytest.approx(
        sk.average_precision_score(masks.ravel(), maps.ravel()), abs=0.002
    )
    labels, count = ndimage.label(masks, [np.zeros((3, 3)), np.ones((3, 3)), np.zeros((3, 3))])
    levels = np.quantile(maps[~masks], 1 - (np.arange(3000) + 0.5) / 10_000)
    overlaps = [
        (maps[labels == region][:, None] >= levels).mean() for region in range(1, count + 1)
    ]
    assert found["aupro"] == pytest.approx(np.mean(overlaps), abs=0.002)


def test_an_object_is_found_by_a_centre_within_three_pixels():
    boxes = (Box(10, 10, 4, 4), Box(40, 40, 4, 4))
    near, far = Finding(16, 11, 2, 2, area=4, score=2), Finding(47, 41, 2, 2, area=4, score=2)
    found = measure(
        [
            record(
                1,
                Inspection.of(
                    [near, near, far],
                    1,
                    proposals=np.array([[11, 11, 1, 1], [41, 41, 1, 1], [60, 0, 1, 1]]),
                ),
                boxes,
            )
        ]
    )
    assert [found["object"][name] for name in ("tp", "fn", "fp", "false_findings_per_scan")] == [
        1,
        1,
        1,
        1,
    ]
    assert (found["filter"]["object_recall"], found["classifier"]["recall"]) == (1, 0.5)


def test_errors_count_as_wrong():
    found = measure(
        [record(1, None, (Box(1, 1, 2, 2),)), record(0, None), record(0, Inspection([], 0.1, 1))]
    )
    assert [found["image"][name] for name in ("tp", "fn", "fp", "tn", "errors")] == [0, 1, 1, 1, 2]
    assert found["object"]["recall"] == 0


def test_undefined_metrics_are_null_with_a_reason():
    found = measure([record(0, Inspection([], 0.1, 1))])
    for level in ("image", "object", "pixel"):
        nulls = {name for name, value in found[level].items() if value is None}
        assert "recall" in nulls
        assert nulls == {name for name, reason in found[level]["undefined"].items() if reason}


@given(st.integers(0, 50), st.integers(1, 500))
def test_intervals_agree_with_scipy(count, rest):
    assert wilson(count, count + rest) == pytest.approx(
        stats.binomtest(count, count + rest).proportion_ci(method="wilson"), abs=1e-6
    )


@pytest.mark.parametrize(
    ("inches", "points"), [(0.1, 1), (3, 1), (3.1, 2), (6, 2), (9, 3), (9.1, 4), (35, 4)]
)
def test_points_by_length(inches, points):
    assert grading.points([Patch(0, inches * INCH, 0, 1)], Grading()) == points
    assert grading.points([Patch(0, 1, 0, inches * INCH)], Grading()) == points


def test_the_four_point_rules():
    assert grading.points([Patch(10 * n, 10 * n + 1, 0, 1) for n in range(9)], Grading()) == 4
    assert grading.points([Patch(0.5 * YARD, 3.5 * YARD, 0, 1)], Grading()) == 16
    assert grading.points([Patch(0, 5, 0, 5, "hole")], Grading(hole_points=4)) == 4
    assert grading.points([Patch(0, 5, 0, 5)], Grading(smallest_mm=6)) == 0
    assert grading.per_100_square_yards(30, 135, 58) == pytest.approx(13.79, abs=0.005)


def test_defects_merge_across_frames():
    pieces = [
        Patch(60, 100, 10, 12),
        Patch(100, 200, 11, 13),
        Patch(200, 230, 12, 14),
        Patch(90, 110, 300, 310),
    ]
    assert grading.merge(pieces, 5) == [Patch(60, 230, 10, 14), Patch(90, 110, 300, 310)]
    assert (
        grading.covered([Patch(0, 100, 0, 9), Patch(80, 200, 0, 9), Patch(500, 550, 0, 9)]) == 250
    )
