import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize, stats
from sklearn import metrics as sk

from pickglass.models import grading
from pickglass.models.grading import INCH, YARD, Grading, Patch
from pickglass.models.matching import on_objects
from pickglass.models.metrics import Tally, assess, true_objects
from pickglass.models.metrics.paired import tango
from pickglass.models.rates import wilson
from pickglass.schemas import Box, Finding, Inspection, Thresholds
from pickglass.schemas.candidates import pack

seeds = st.integers(0, 2**32 - 1)


def record(label, inspection, boxes=None, mask=None, side=64):
    verdict = Thresholds().verdict(inspection.score) if inspection else "error"
    objects = true_objects(boxes, mask, label)
    truth = assess(inspection, label, objects, mask, side**2)
    candidates = [pack(each) for each in inspection.candidates] if inspection else []
    detail = {
        "truth": truth,
        "review": 1.0,
        "fitted_on": False,
        "candidates": candidates,
        "objects": objects and [vars(box) for box in objects],
        "width": side,
        "height": side,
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


def painted(*boxes, side=256):
    mask = np.zeros((side, side), bool)
    for box in boxes:
        mask[Box(*box).slices] = True
    return mask


def outline(mask, score=2):
    ((y, x),) = ndimage.find_objects(mask.astype(int))
    place = x.start, y.start, x.stop - x.start, y.stop - y.start
    return Finding(*place, area=int(mask.sum()), score=score, mask=mask[y, x])


SPECKS = [(x, y, 6, 6) for x in (40, 125, 200) for y in (40, 125, 200)]
WHOLE = Finding.whole_frame((256, 256), "noisy")


@pytest.mark.parametrize("labels", ["boxes", "mask"])
@pytest.mark.parametrize(
    ("objects", "finding", "expected"),
    [
        ([(20, 20, 8, 8)], outline(painted((20, 20, 8, 8), (90, 70, 2, 2))), (1, 0, 0)),
        ([(10, 99, 1, 1)], outline(painted((0, 98, 256, 3))), (1, 0, 0)),
        ([(9, 0, 3, 90), (9, 150, 3, 90)], outline(painted((4, 0, 14, 256))), (2, 0, 0)),
        (
            [(50, 50, 4, 4)],
            outline(painted((40, 40, 24, 24)) ^ painted((42, 42, 20, 20))),
            (1, 0, 0),
        ),
        ([(80, 20, 4, 4)], outline(painted((20, 20, 3, 80), (20, 97, 80, 3))), (0, 1, 1)),
        ([(22, 22, 1, 1)], Finding(20, 20, 40, 8, area=320, score=2), (1, 0, 0)),
        (SPECKS, outline(painted((0, 30, 256, 110))), (0, 9, 1)),
        (SPECKS, outline(painted((2, 2, 252, 252))), (0, 9, 1)),
        (SPECKS, WHOLE, (0, 9, 1)),
        ([(0, 0, 256, 200)], WHOLE, (1, 0, 0)),
    ],
    ids=[
        *("a speck pulls the centre", "a point on a line", "a broken line", "a ring"),
        *("only the box holds it", "a box holds a point", "a huge band", "nearly all"),
        *("the whole frame", "the whole frame, rightly"),
    ],
)
def test_an_outline_finds_what_it_is_on_and_no_more(labels, objects, finding, expected):
    given = tuple(Box(*box) for box in objects) if labels == "boxes" else painted(*objects)
    inspection = Inspection.of([finding], 1, score_map=np.zeros((256, 256), "f4"))
    found = measure([record(1, inspection, side=256, **{labels: given})])
    assert tuple(found["object"][cell] for cell in ("tp", "fn", "fp")) == expected
    if not expected[0]:
        assert found["image"]["located"] == 0


@given(seeds)
def test_touching_agrees_with_a_distance_transform(seed):
    rng = np.random.default_rng(seed)
    mask, drawn = ndimage.gaussian_filter(rng.normal(size=(2, 64, 64)), (0, 2, 2)) > 0.25
    mask[0, 0] = drawn[63, 63] = True
    blots, count = ndimage.label(drawn)
    found = [outline(blots == n) for n in range(1, count + 1)]
    objects = true_objects(None, mask, 1)
    near = ndimage.distance_transform_cdt(~mask, "chessboard") <= 3
    expected = [
        [
            box.holds(*finding.centre)
            or (near & (blots == n))[
                max(box.y - 3, 0) : box.y + box.height + 3,
                max(box.x - 3, 0) : box.x + box.width + 3,
            ].any()
            for box in objects
        ]
        for n, finding in enumerate(found, 1)
    ]
    assert on_objects(found, objects, mask, 10**6).tolist() == expected


def test_recall_by_size_and_kind():
    boxes = Box(0, 0, 1, 1), Box(20, 0, 7, 2, "hole"), Box(40, 0, 2, 8, "hole"), Box(0, 40, 15, 9)
    found = [Finding(box.x, box.y, 2, 2, area=4, score=2) for box in boxes[:2]]
    found.append(Finding(40, 3, 2, 2, area=4, score=0.9))
    records = [
        record(1, Inspection.of(found, 1), boxes) | {"defect_type": "007"},
        record(1, None, boxes[3:]),
    ]
    objects = measure(records, parts=2)["object"]
    assert [
        [(name, each["tp"], each["objects"]) for name, each in objects[by].items()]
        for by in ("by_size", "by_kind")
    ] == [
        [("a point", 1, 1), ("2 to 7 px", 1, 1), ("8 to 15 px", 0, 3)],
        [("007", 1, 2), ("hole", 1, 2), ("(none)", 0, 1)],
    ]
    assert objects["by_kind"]["hole"]["intervals"]["recall"] == pytest.approx(wilson(1, 2))


def test_precision_is_undefined_where_the_labels_mark_nothing():
    flagged = Inspection.of(
        [outline(painted((9, 9, 4, 4), side=64))],
        1,
        score_map=np.zeros((64, 64), "f4"),
        proposals=np.array([[9, 9, 4, 4]]),
    )
    found = measure([record(0, flagged), record(1, flagged)])
    assert found["image"]["precision"] == 0.5
    for level in ("pixel", "object", "filter", "classifier"):
        assert found[level]["fp"] > 0
        for name in ("precision", "f1", "f2"):
            assert found[level][name] is None
            assert found[level]["undefined"][name]


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 300))
def test_a_paired_interval_ends_where_the_score_test_rejects(gained, lost, same):
    pairs = gained + lost + same
    low, high = tango(gained, lost, pairs)
    assert -1 < low < (gained - lost) / pairs < high < 1
    for rise, sign in ((low, 1), (high, -1)):
        likeliest = optimize.minimize_scalar(
            lambda q, rise=rise: (
                -stats.multinomial.logpmf(
                    [gained, lost, same], pairs, [q + rise, q, 1 - 2 * q - rise]
                )
            ),
            bounds=(max(0, -rise), (1 - rise) / 2),
            options={"xatol": 1e-9},
        ).x
        spread = np.sqrt(pairs * (2 * likeliest + rise * (1 - rise)))
        assert (gained - lost - pairs * rise) / spread == pytest.approx(sign * 1.96, abs=0.001)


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
