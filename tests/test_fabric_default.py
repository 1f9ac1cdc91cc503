from functools import cache

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

from pickglass.models.fabric.default.lattice import find_lattice
from pickglass.models.rates import Confusion
from pickglass.schemas import Box, InputError, ScanError
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import DEFECTS, PERIODS, ROUGH, simulate_fabric
from tests.helpers import findings, fit_arrays, real_scans

patterns = pytest.mark.parametrize("pattern", PERIODS)


@cache
def model(pattern):
    return fit_arrays(simulate_fabric(500, pattern).pixels).detector


def tinted(grey):
    return (grey[..., None] * [0.7, 0.9, 1.1]).clip(0, 255).astype("u1")


@pytest.mark.parametrize("angle", [0, 17, 45])
@pytest.mark.parametrize(
    ("pattern", "lengths"), [("box", [24, 26]), ("dot", [19.1, 19.1]), ("stripe", [18])]
)
def test_lattice_at_any_angle(pattern, lengths, angle):
    cloth = simulate_fabric(1, pattern, shape=(480, 480)).pixels
    turned = cv2.warpAffine(cloth, cv2.getRotationMatrix2D((240, 240), angle, 1), (480, 480))[
        80:400, 80:400
    ]
    assert sorted(np.hypot(*vector) for vector in find_lattice(turned).vectors) == pytest.approx(
        lengths, abs=0.7
    )


def test_lattice_of_a_large_repeat_and_of_none():
    large = cv2.resize(simulate_fabric(1).pixels, None, fx=8, fy=8)
    assert find_lattice(large).period == pytest.approx(26 * 8, rel=0.03)
    felt = cv2.GaussianBlur(
        np.random.default_rng(0).integers(0, 256, (2, 256, 256), "u1").reshape(512, 256), (0, 0), 1
    )
    assert not find_lattice(felt[:256]).vectors
    detector = fit_arrays(felt[:256]).detector
    assert not findings(detector, felt[256:])
    assert findings(detector, cv2.circle(felt[256:].copy(), (99, 99), 6, 20, -1))


@patterns
def test_outlines_every_kind_of_defect(pattern):
    samples = [simulate_fabric((7, n), pattern, defect, 0.7) for n, defect in enumerate(DEFECTS)]
    scores = [
        Confusion.of(each.mask, paint(findings(model(pattern), each.pixels), (256, 256)))
        for each in samples
    ]
    assert all(score.tp for score in scores)
    assert sum(scores, Confusion()).f_score(1) > 0.85


@patterns
def test_clean_cloth_passes_under_a_rough_camera(pattern):
    frames = (simulate_fabric((8, n), pattern, camera=ROUGH).pixels for n in range(60))
    assert sum(bool(findings(model(pattern), frame)) for frame in frames) <= 1


@patterns
@pytest.mark.parametrize("corner", [np.s_[:7, :7], np.s_[-7:, 120:127], np.s_[60:120, -3:]])
def test_inspects_up_to_the_edge(pattern, corner):
    frame = simulate_fabric(9, pattern).pixels
    frame[corner] = 15
    assert paint(findings(model(pattern), frame), frame.shape)[corner].any()


@patterns
def test_frames_that_are_wrong_all_over_never_pass(pattern):
    rng = np.random.default_rng(0)
    frames = [simulate_fabric(2, other).pixels for other in PERIODS if other != pattern]
    frames += [np.full((256, 256), level, "u1") for level in (0, 130, 255)]
    frames += [rng.normal(130, 2, (256, 256)).astype("u1"), rng.integers(0, 256, (256, 256), "u1")]
    for frame in frames:
        assert [(each.width, each.height) for each in findings(model(pattern), frame)] == [
            (256, 256)
        ]
    for spoilt in (np.s_[:, :200], np.s_[20:-20, 20:-20]):
        for spoil in (lambda part: part * 0.6, lambda part: part.mean()):
            frame = simulate_fabric(2, pattern).pixels
            frame[spoilt] = spoil(frame[spoilt])
            assert findings(model(pattern), frame)


@pytest.mark.parametrize("pattern", ["box", "plain"])
def test_margins_are_left_out(pattern):
    frame = simulate_fabric(3, pattern, shape=(256, 1400)).pixels
    frame[:, :300] = 255
    frame[:, -200:] = np.random.default_rng(0).normal(60, 3, (256, 1))  # a streaked roller
    frame[:, 300:330] //= 2  # selvedge
    inspection = model(pattern).inspect(frame)
    assert inspection.score < 1
    assert 0.9 * 256 * 870 < inspection.inspected_area < 256 * 870
    frame[100:110, 400:410] = 15
    assert findings(model(pattern), frame)[0].holds(405, 105)


@pytest.mark.parametrize("pattern", ["star", "plain"])
def test_a_stain_of_the_same_brightness(pattern):
    detector = fit_arrays(tinted(simulate_fabric(0, pattern).pixels)).detector
    frame = tinted(simulate_fabric(1, pattern).pixels)
    assert not findings(detector, frame)
    before = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    frame[100:125, 60:85] = frame[100:125, 60:85] * [1.3, 0.88, 1]
    assert np.abs(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) - before.astype(int)).max() <= 2
    assert findings(detector, frame)[0].holds(72, 112)


@pytest.mark.parametrize("defect", ["hole", "thin_bar", "stain"])
@pytest.mark.parametrize("pattern", ["box", "plain"])
def test_a_flawed_reference_still_gives_a_good_model(pattern, defect):
    flawed = simulate_fabric(4, pattern, defect, 0.8)
    fitted = fit_arrays(flawed.pixels)
    assert any(Box(**flaw).holds(*flawed.boxes[0].centre) for flaw in fitted.figures["flaws"][0])
    assert findings(fitted.detector, simulate_fabric(5, pattern, defect, 0.5).pixels)
    assert not findings(fitted.detector, simulate_fabric(6, pattern).pixels)


def test_a_trusted_reference_is_learned_as_it_is():
    odd = simulate_fabric(4, "plain", "knot", 0.3).pixels
    assert findings(model("plain"), odd)
    assert not findings(
        fit_arrays(simulate_fabric(500, "plain").pixels, odd, trusted=(1,)).detector, odd
    )


def test_limits_follow_the_rate_and_tighten_with_references():
    references = [simulate_fabric(n, "plain").pixels for n in range(6)]

    def limit(*frames, **settings):
        return np.mean(list(fit_arrays(*frames, **settings).detector.limits.values()))

    assert limit(*references) < limit(references[0]) < limit(references[0], false_alarms=1e-4)
    assert fit_arrays(references[0]).thresholds.reject > 1.1


@pytest.mark.parametrize(("pattern", "zoom"), [("box", 1), ("box", 3), ("plain", 1)])
def test_tiling_changes_nothing(pattern, zoom):
    def frame(seed, defect):
        grey = simulate_fabric(seed, pattern, defect, shape=(301, 403)).pixels
        return tinted(cv2.resize(grey, None, fx=zoom, fy=zoom))

    detector = fit_arrays(frame(0, None)).detector
    cloth = detector.normalize(frame(1, "netting"))
    whole, tiled = (
        detector.segment(detector.score(cloth, tile)) for tile in ((9999, 9999), (96, 128))
    )
    np.testing.assert_allclose(tiled.score_map, whole.score_map, atol=1e-3)
    assert [each.slices for each in tiled.candidates] == [each.slices for each in whole.candidates]


def test_the_expected_cloth_lacks_the_defect():
    clean, holed = (simulate_fabric(1, "box", defect, 1) for defect in (None, "hole"))
    expected = model("box").inspect(holed.pixels).expected(Box(0, 0, 256, 256)).astype(int)
    assert (
        np.abs(expected - clean.pixels)[holed.mask].mean()
        < np.abs(expected - holed.pixels)[holed.mask].mean() / 2
    )


def test_unusable_input_is_refused():
    with pytest.raises(ScanError, match="too small"):
        model("box").inspect(np.zeros((20, 300), "u1"))
    with pytest.raises(InputError, match="blank"):
        fit_arrays(np.full((256, 256), 90, "u1"))


def test_real_weaves():
    folder, hits, alarms = real_scans("weaves"), [], []
    for row in sorted(
        pq.read_table(folder / "manifest.parquet").to_pylist(),
        key=lambda row: (row["model"], row["split"]),
    ):
        strip = cv2.imread(str(folder / row["image_path"]), 0)
        if row["split"] == "reference":
            detector = fit_arrays(strip).detector
        elif row["label"]:
            mask = paint(
                [each for each in findings(detector, strip) if not each.label], strip.shape
            )
            hits.append((mask & (cv2.imread(str(folder / row["mask_path"]), 0) > 127)).any())
        else:
            alarms.append(bool(findings(detector, strip)))
    assert np.mean(hits) >= 0.85
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("pattern", ["box", "star"])
@pytest.mark.parametrize("shape", [(80, 256), (256, 80), (110, 110)])
def test_a_small_crop_will_do_as_a_reference(pattern, shape):
    detector = fit_arrays(simulate_fabric(500, pattern, shape=shape).pixels).detector
    samples = [simulate_fabric((7, n), pattern, defect, 0.7) for n, defect in enumerate(DEFECTS)]
    scores = [
        Confusion.of(each.mask, paint(findings(detector, each.pixels), (256, 256)))
        for each in samples
    ]
    assert sum(scores, Confusion()).f_score(1) > 0.8
    assert (
        sum(bool(findings(detector, simulate_fabric((8, n), pattern).pixels)) for n in range(20))
        <= 1
    )
