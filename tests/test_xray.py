from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pickglass
from pickglass.models import networks
from pickglass.models.xray.default.decide import merge
from pickglass.models.xray.default.network import REACH, CropClassifier
from pickglass.models.xray.default.peaks import find_peaks
from pickglass.models.xray.exposure import Exposure, levels_of
from pickglass.models.xray.filters import blur_3x3, close_9x9
from pickglass.models.xray.places import cut
from pickglass.models.xray.published.filter import OUTCOMES, Filter
from pickglass.models.xray.published.stack import threshold, threshold_stack
from pickglass.models.xray.pyramid import Pyramid
from pickglass.schemas import InputError, ScanError
from pickglass.simulate.xray import simulate_xray
from tests import oracles
from tests.helpers import XRAY_SIZE, findings, save, write_parquet

SHAPE = XRAY_SIZE[::-1]


def assert_same_objects(grey, thresholds, closing):
    stack = threshold_stack(grey, thresholds, closing)
    for objects, expected in zip(
        stack, oracles.threshold_stack(grey, thresholds, closing), strict=True
    ):
        solidity = objects.solidity(np.arange(len(objects.area)))
        np.testing.assert_allclose(
            np.column_stack(
                [objects.area, objects.centroid, objects.major, objects.minor, solidity]
            ),
            expected,
            atol=1e-5,
        )


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 3, 5]), st.sampled_from([1, 16]))
def test_the_stack_gives_scikit_images_objects(seed, closing, depth):
    rng = np.random.default_rng(seed)
    grey = cv2.GaussianBlur(
        rng.integers(0, 256, rng.integers(1, 50, 2), "u1"), (0, 0), rng.uniform(0.3, 1.5)
    )
    assert_same_objects(
        grey if depth == 1 else grey.astype("u2") * depth,
        np.array([0, 100.5, 128, 150, 256]) * depth,
        closing,
    )


def test_the_stack_on_a_garment():
    assert_same_objects(
        simulate_xray(0, 5, (400, 500)).pixels, [threshold(k) for k in range(3, 17)], 3
    )


def test_each_test_of_the_published_filter_drops_its_own_kind():
    scan = np.full((200, 700), 230, "u1")
    scan[20:26, 20:26] = 50  # kept
    scan[20:60, 100:140] = 50  # area
    scan[20:22, 200:225] = 50  # axis ratio
    scan[20:32, 300:302] = scan[30:32, 300:312] = 50  # solidity
    scan[10:36, 390:416], scan[20:26, 400:406] = 58, 50  # growth
    for y, x in ((20, 600), (20, 612), (32, 600), (32, 612)):  # density
        scan[y : y + 6, x : x + 6] = 50
    (layer,) = Filter(5, 5, 1, [[[10, 100], [1, 4], [0.8, 1]]], 30.0, [2.0, 2.0]).layers(scan, 255)
    outcomes = {
        int(x) // 100: OUTCOMES[outcome]
        for (x, _), outcome in zip(layer.objects.centroid, layer.outcome, strict=True)
    }
    assert outcomes == {
        0: "kept",
        1: "area",
        2: "axis ratio",
        3: "solidity",
        4: "growth",
        6: "density",
    }


def test_crops_at_the_border_repeat_it():
    image = np.random.default_rng(0).integers(0, 256, (30, 40), "u1")
    crops = cut(image, np.array([[0, 0], [39, 29], [20, 15]]), 12, np.arange(256, dtype="f4"))
    padded = np.pad(image, 6, "edge")
    np.testing.assert_array_equal(
        crops, [padded[:12, :12], padded[29:41, 39:51], padded[15:27, 20:32]]
    )


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("shape", [(2, 2), (3, 40), (40, 5), (37, 301)])
def test_the_filters_give_opencvs_pixels(dtype, shape):
    image = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    np.testing.assert_array_equal(blur_3x3(image), cv2.GaussianBlur(image, (3, 3), 0), strict=True)
    closed = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((9, 9)))
    np.testing.assert_array_equal(close_9x9(image), closed, strict=True)


def test_merging_batch_norms_changes_no_output():
    with networks.seeded(0):
        classifier, views = CropClassifier(2), torch.randn(6, 2, 32, 32)
    for _ in range(20):  # which gives the batch norms their statistics
        classifier(views)
    fused = networks.without_batch_norm(classifier.eval())
    norms = [
        sum(isinstance(each, torch.nn.BatchNorm2d) for each in network.modules())
        for network in (classifier, fused)
    ]
    assert norms == [8, 0]
    torch.testing.assert_close(fused(views), classifier(views))


def test_peaks_within_a_better_ones_box_join_it():
    points = np.array([[53, 50], [50, 50], [50, 53], [80, 50]])
    logits, reaches = [4, 5, 0, 1], np.array([9.5, 4.5, 20.5, 40.5]) / REACH
    outputs = np.column_stack([logits, *[reaches] * 4]).astype("f4")
    best, boxes = merge(points, outputs, (200, 110))
    assert best.tolist() == [1, 3]
    # Only the peak that scores nearly as well stretches the box.
    assert boxes.tolist() == [[44, 41, 19, 19], [40, 10, 70, 81]]


@pytest.mark.parametrize("background", [220, 120, 50])
def test_peaks_do_not_depend_on_the_garments_thickness(background):
    scan = np.full((100, 100), background, "u1")
    scan[40:43, 60:63] = background * 0.7
    points, _, _ = find_peaks(Pyramid.of(scan, 255), [0.05] * 3)
    assert len(points)
    assert np.abs(points - [61, 41]).max() <= 2


def test_searching_in_bands_changes_nothing(monkeypatch):
    pyramid = Pyramid.of(simulate_xray(3, 5, SHAPE).pixels, 255)
    whole = find_peaks(pyramid, [0.0] * 3)
    monkeypatch.setattr("pickglass.models.xray.default.peaks._BAND", 1)
    np.testing.assert_equal(find_peaks(pyramid, [0.0] * 3), whole)


def recall_and_false_findings(detector):
    hits, false = [], 0
    for sample in (simulate_xray((5, n), 3, SHAPE) for n in range(12)):
        found = findings(detector, sample.pixels)
        hits += [any(box.holds(*each.centre) for each in found) for box in sample.boxes]
        false += sum(not any(box.holds(*each.centre) for box in sample.boxes) for each in found)
    return np.mean(hits), false / 12


def test_a_briefly_trained_default_finds_and_names_objects(xray_model):
    model = pickglass.load_model(xray_model)
    recall, false = recall_and_false_findings(model.detector)
    assert recall > 0.5
    assert false < 1
    assert {each.label for each in findings(model.detector, simulate_xray(5, 9, SHAPE).pixels)} <= {
        "needle",
        "clip",
        "plastic",
        "pebble",
    }
    expectation, remedy = model.card["fit"]["learned"]["What to expect"].split(". ")
    assert int(expectation.split()[5]) == pytest.approx(100 * recall, abs=15)
    assert "--false-findings" in remedy


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
@pytest.mark.parametrize("fixture", ["xray_model", "published_xray_model"])
def test_cuda_gives_the_cpus_verdicts(request, monkeypatch, tmp_path, xray_set, fixture):
    model = request.getfixturevalue(fixture)
    cuda = pickglass.audit(xray_set, model, tmp_path / "cuda").items
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cpu = pickglass.audit(xray_set, model, tmp_path / "cpu").items
    assert cuda["verdict"] == cpu["verdict"]
    np.testing.assert_allclose(cuda["score"], cpu["score"], rtol=1e-3)


def test_the_published_filter_reaches_most_objects(published_xray_model):
    assert pickglass.load_model(published_xray_model).card["fit"]["figures"]["filter_recall"] > 0.85


@pytest.mark.slow
def test_clean_twelve_bit_scans_are_enough(tmp_path):
    for n in range(12):
        save(
            tmp_path / f"scans/{n}.png",
            simulate_xray((6, n), 0, SHAPE).pixels.astype("u2") * 16 + 3,
        )
    detector = pickglass.fit_xray(
        tmp_path / "scans", tmp_path / "model", steps=500, folds=2
    ).detector
    scan = simulate_xray(7, 0, SHAPE).pixels.astype("u2") * 16 + 3
    scan[300:303, 500:530] //= 3
    assert detector.full_scale == 4095
    assert findings(detector, scan)[0].holds(515, 301)
    with pytest.raises(ScanError, match="out of range"):
        detector.inspect(scan * 8)
    with pytest.raises(InputError, match="needs labelled objects"):
        pickglass.fit_xray(tmp_path / "scans", tmp_path / "published", method="published")


@pytest.mark.slow
def test_fitting_is_seeded_whatever_the_workers(tmp_path, xray_training):
    rows = [
        {
            "image_path": row.url,
            "points": [dict(zip("xy", box.centre, strict=True)) for box in row.boxes],
        }
        for row in pickglass.open_manifest(xray_training).rows()
    ]
    manifest = write_parquet(tmp_path / "points.parquet", rows[:6])
    one, two = (
        pickglass.fit_xray(manifest, tmp_path / str(workers), steps=20, folds=2, workers=workers)
        for workers in (1, 2)
    )
    assert one.sha256 == two.sha256
    assert one.card["fit"]["figures"]["objects"] == 30


@pytest.mark.slow
def test_search_keeps_the_design_with_the_best_f2(tmp_path, xray_training):
    rows = [
        {"image_path": row.url, "boxes": [vars(box) for box in row.boxes]}
        for row in pickglass.open_manifest(xray_training).rows()
    ]
    card = pickglass.fit_xray(
        write_parquet(tmp_path / "few.parquet", rows[:6]),
        tmp_path / "model",
        method="published",
        search=1,
        epochs=1,
        steps=8,
    ).card
    table = card["fit"]["figures"]["search"]
    assert len(table) == 2
    assert card["settings"]["design"] == max(table, key=lambda row: row["f2"])["design"]


def test_a_defective_scan_must_say_where(tmp_path):
    manifest = write_parquet(tmp_path / "m.parquet", [{"image_path": "a.png", "label": 1}])
    with pytest.raises(InputError, match="does not say where"):
        pickglass.fit_xray(manifest, tmp_path / "model")


@pytest.mark.parametrize("fixture", ["xray_model", "published_xray_model"])
@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("inverted", lambda scan: 255 - scan),
        ("saturated", lambda scan: cv2.multiply(scan, 1.5)),
        ("saturated", lambda scan: np.full_like(scan, 255)),
        ("empty", np.zeros_like),
        ("empty", lambda scan: np.random.default_rng(0).normal(230, 3, scan.shape).astype("u1")),
        ("out of range", lambda scan: scan // 3 * 2),
        ("too small", lambda scan: scan[:20]),
    ],
)
def test_badly_exposed_scans_are_errors(request, fixture, cause, spoil):
    detector = pickglass.load_model(request.getfixturevalue(fixture)).detector
    with pytest.raises(ScanError, match=cause):
        detector.inspect(spoil(simulate_xray(3, 0, SHAPE).pixels))


def test_too_many_candidates_are_never_a_pass(xray_model):
    detector = pickglass.load_model(xray_model).detector
    swamped = replace(
        detector,
        filter=replace(detector.filter, floors=[0.0] * 3, min_logit=-np.inf),
        review_logit=1e3,
    )
    assert [each.label for each in findings(swamped, simulate_xray(3, 0, SHAPE).pixels)] == [
        "too many candidates"
    ]


def test_the_simulator_is_seeded_and_its_boxes_exact():
    clean, again, dirty = (simulate_xray(9, objects, SHAPE) for objects in (0, 0, 4))
    assert np.array_equal(clean.pixels, again.pixels)
    darker = clean.pixels.astype(int) - dirty.pixels > 0.1 * clean.pixels + 2
    assert all(darker[box.slices].any() for box in dirty.boxes)
    assert all(any(box.holds(x, y) for box in dirty.boxes) for y, x in np.argwhere(darker))


@pytest.mark.parametrize("fixture", ["xray_model", "published_xray_model"])
def test_no_object_is_reported_where_the_mask_is_white(request, fixture):
    detector = pickglass.load_model(request.getfixturevalue(fixture)).detector
    scan = simulate_xray(5, 6, SHAPE).pixels
    first, *others = findings(detector, scan)
    ignore = np.zeros(SHAPE, bool)
    ignore[max(first.y - 20, 0) : first.y + first.height + 20] = True
    scanner = replace(detector.scanner, ignore=ignore)
    masked = type(detector).from_state(*replace(detector, scanner=scanner).state())
    inspection = masked.inspect(scan)
    assert not any(first.holds(*each.centre) for each in inspection.reaching(1))
    assert 0 < len(inspection.reaching(1)) <= len(others)
    assert inspection.inspected_area == (~ignore).sum()
    with pytest.raises(ScanError, match="wrong size"):
        masked.inspect(scan[:500])


def test_a_deep_scanners_range_is_one_for_all_scans():
    def scan(seed, peak):
        pixels = simulate_xray(seed, 0, SHAPE).pixels.astype(float)
        return np.round(pixels * peak / pixels.max()).astype("u2")

    scans = [scan(seed, peak) for seed, peak in enumerate((1015, 1035, 1015))]
    exposure = Exposure.learn([levels_of(each) for each in scans])
    assert exposure.belt[1] < 1.1 * exposure.belt[0]
    assert [exposure.measure(each)[1] for each in scans] == [4095] * 3
