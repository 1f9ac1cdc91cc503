import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

from pickglass.models.fabric.default.lattice import find_lattice
from pickglass.models.rates import Confusion
from pickglass.schemas import Box, ScanError
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import (
    DEFECTS,
    HANDHELD,
    PERIODS,
    ROUGH,
    Camera,
    photograph,
    plant_defect,
    simulate_fabric,
)
from pickglass.storage.images import decode
from tests.helpers import findings, fit_arrays, real_scans
from tests.helpers import style_model as model

patterns = pytest.mark.parametrize("pattern", PERIODS)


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
    for each in samples:  # with no stray specks to pull a finding off its defect
        (finding,) = findings(model(pattern), each.pixels)
        assert each.boxes[0].holds(*finding.centre)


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


@pytest.mark.parametrize("pattern", ["star", "plain"])
def test_a_stain_of_the_same_brightness(pattern):
    detector = fit_arrays(tinted(simulate_fabric(0, pattern).pixels)).detector
    frame = tinted(simulate_fabric(1, pattern).pixels)
    assert not findings(detector, frame)
    before = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    frame[100:125, 60:85] = frame[100:125, 60:85] * [1.3, 0.88, 1]
    assert np.abs(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) - before.astype(int)).max() <= 2
    assert findings(detector, frame)[0].holds(72, 112)


def test_limits_follow_the_rate_and_tighten_with_references():
    references = [simulate_fabric(n, "plain").pixels for n in range(6)]

    def limit(*frames, **settings):
        return fit_arrays(*frames, **settings).detector.limits.mean()

    assert limit(*references) < limit(references[0]) < limit(references[0], false_alarms=1e-4)
    assert fit_arrays(references[0]).thresholds.reject > 1.1


@pytest.mark.parametrize(("pattern", "zoom"), [("box", 1), ("box", 3), ("plain", 1)])
@pytest.mark.long
def test_tiles_find_what_the_whole_frame_does(pattern, zoom):
    def frame(seed, defect):
        grey = simulate_fabric(seed, pattern, defect, 1, shape=(601, 703)).pixels
        return tinted(cv2.resize(grey, None, fx=zoom, fy=zoom))

    detector = fit_arrays(frame(0, None)).detector
    cloth = detector.normalize(frame(1, "thick_bar"))
    scored = [detector.score(cloth, tile) for tile in (10**8, 300**2)]
    assert [len(each.residual.tiles.windows) > 1 for each in scored] == [False, True]
    whole, tiled = (paint(detector.segment(each).reaching(1), cloth.shape) for each in scored)
    assert Confusion.of(whole > 0, tiled).f_score(1) > 0.9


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
    with pytest.raises(ScanError, match="blank"):
        fit_arrays(np.full((256, 256), 90, "u1"))


@pytest.mark.long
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
                [each for each in findings(detector, strip) if each.mask is not None], strip.shape
            )
            hits.append((mask & (cv2.imread(str(folder / row["mask_path"]), 0) > 127)).any())
        else:
            alarms.append(bool(findings(detector, strip)))
    assert np.mean(hits) >= 0.85
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("pattern", ["box", "star"])
@pytest.mark.parametrize("shape", [(80, 256), (256, 80), (110, 110)])
@pytest.mark.long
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


@pytest.mark.parametrize("pattern", ["box", "star", "dot", "stripe"])
def test_cloth_at_any_angle_scale_contrast_and_focus(pattern):
    frames = (simulate_fabric((9, n), pattern, camera=HANDHELD).pixels for n in range(30))
    assert sum(bool(findings(model(pattern), frame)) for frame in frames) <= 1
    samples = [
        simulate_fabric((10, n), pattern, defect, 1, camera=HANDHELD)
        for n, defect in enumerate(DEFECTS)
    ]
    found = [paint(findings(model(pattern), each.pixels), (256, 256)) for each in samples]
    scores = [Confusion.of(each.mask, mask) for each, mask in zip(samples, found, strict=True)]
    assert all(score.tp for score in scores)
    assert sum(scores, Confusion()).f_score(1) > 0.8


def test_references_may_lie_at_different_angles():
    turning = Camera(skew=180)
    detector = fit_arrays(
        *(simulate_fabric(n, "star", camera=turning).pixels for n in range(4))
    ).detector
    assert detector.pattern.misfit < 1.5 * model("star").pattern.misfit
    assert not findings(detector, simulate_fabric(9, "star", camera=turning).pixels)


@pytest.mark.parametrize("zoom", [0.5, 0.7, 1.5, 2])
def test_a_pattern_at_another_scale_is_rejected(zoom):
    frame = cv2.resize(simulate_fabric(1, "star", shape=(512, 512)).pixels, None, fx=zoom, fy=zoom)
    assert findings(model("star"), frame[:256, :256])[0].label.startswith("another s")


@pytest.mark.parametrize("pattern", ["box", "star", "dot"])
def test_a_patch_out_of_register(pattern):
    frame = simulate_fabric(1, pattern).pixels
    frame[80:160, 80:160] = frame[87:167, 88:168].copy()
    assert findings(model(pattern), frame)


def test_a_bar_over_a_third_of_the_frame_is_outlined():
    frame = simulate_fabric(1, "star").pixels
    frame[:, 80:170] = np.random.default_rng(0).normal(70, 4, (256, 90))
    (finding,) = findings(model("star"), frame)
    assert finding.area == pytest.approx(90 * 256, rel=0.1)


def test_defects_apart_are_findings_apart():
    frame = simulate_fabric(1, "plain").pixels
    for x in range(30, 240, 45):
        frame[120:128, x : x + 8] = 10
    assert len(findings(model("plain"), frame)) == 5


def test_hue_is_not_trusted_in_the_blacks():
    def scan(seed):
        rng = np.random.default_rng(seed)
        grey = np.maximum(2.6 * simulate_fabric(seed, "star").pixels - 250.0, 0)
        blacks = cv2.resize(
            rng.uniform(3, 7, (16, 16, 3)), (256, 256), interpolation=cv2.INTER_NEAREST
        )
        return (grey[..., None] + blacks).clip(0, 255).astype("u1")

    detector = fit_arrays(scan(0)).detector
    assert detector.camera.colour
    assert not any(findings(detector, scan(seed)) for seed in range(1, 9))


def test_hue_that_tone_does_not_predict_is_learned():
    def scan(seed):
        grey = simulate_fabric(seed, "dot").pixels
        return np.dstack([grey, np.roll(grey, 7, axis=1), np.roll(grey, 7, axis=0)])[8:, 8:]

    detector, frame = fit_arrays(scan(0)).detector, scan(1)
    assert not findings(detector, frame)
    frame[100:140, 100:140] = frame[100:140, 100:140, ::-1]
    assert findings(detector, frame)[0].holds(120, 120)


@pytest.mark.parametrize("pattern", ["box", "star", "stripe"])
@pytest.mark.parametrize("seed", range(3))
def test_a_bar_of_the_cloths_own_yarn_is_outlined_whole(pattern, seed):
    rng = np.random.default_rng(seed)
    planted = plant_defect(
        simulate_fabric(seed, pattern).pixels, "thick_bar", rng, 1, own_yarn=True
    )
    found = findings(model(pattern), photograph(planted.pixels, Camera(), rng))
    assert len(found) == 1
    assert Confusion.of(planted.mask, paint(found, (256, 256))).f_score(1) > 0.8
    areas = cv2.connectedComponentsWithStats(found[0].mask.view("u1"))[2][1:, cv2.CC_STAT_AREA]
    assert areas.min() > 200  # no specks


@pytest.mark.parametrize(
    ("defect", "kind"),
    [
        ("hole", "hole"),
        ("stain", "stain"),
        ("knot", "knot"),
        ("broken_end", "warp line"),
        ("thin_bar", "weft bar"),
        ("thick_bar", "weft bar"),
    ],
)
def test_findings_are_named(defect, kind):
    named = [
        findings(model(pattern), simulate_fabric((11, n), pattern, defect, 1).pixels)[0].label
        for pattern in PERIODS
        for n in range(2)
    ]
    assert named.count(kind) >= 8


def test_a_deep_cameras_range_is_one_for_all_references():
    def scan(seed, peak):
        frame = simulate_fabric(seed, "box").pixels.astype(float)
        return np.round(frame * peak / frame.max()).astype("u2")

    for peaks in ((1015, 1035, 1015), (1015,)):
        detector = fit_arrays(*(scan(*each) for each in enumerate(peaks))).detector
        assert not any(findings(detector, scan(peak, peak)) for peak in (990, 1015, 1035, 1200))
        assert findings(detector, scan(7, 4000))[0].label == "too bright"


def test_shade_is_in_cielab_units():
    from skimage.color import deltaE_cie76, rgb2lab

    def lab(frame):
        return rgb2lab(frame.mean(axis=(0, 1)) / 255)

    even = Camera(exposure=0, vignette=0)
    reference = tinted(simulate_fabric(0, "plain", camera=even).pixels)
    detector = fit_arrays(reference).detector
    dyed = (reference * [0.9, 0.92, 0.97]).astype("u1")
    shade = detector.inspect(dyed).shade
    assert shade["shade_delta_l"] == pytest.approx(lab(dyed)[0] - lab(reference)[0], abs=0.2)
    assert shade["shade_delta_e"] == pytest.approx(deltaE_cie76(lab(dyed), lab(reference)), abs=0.2)
    assert shade["shade_side_to_side"] == pytest.approx(0, abs=0.2)
    sloped = (reference * np.linspace(1, 0.9, 256)[:, None]).astype("u1")
    shade = detector.inspect(sloped).shade
    across = lab(sloped[:, 170:])[0] - lab(sloped[:, :85])[0]
    assert shade["shade_side_to_side"] == pytest.approx(across, abs=0.3)
    assert shade["shade_side_to_centre"] == pytest.approx(0, abs=0.3)


def test_real_gingham_at_another_contrast():
    photo = cv2.imread(str(real_scans("patterns") / "gingham_check_diff_2k.jpg"), 0)
    cloth = cv2.resize(photo, (256, 256), interpolation=cv2.INTER_AREA).astype(float)
    low, high = np.quantile(cloth, [0.1, 0.9])

    def scan(seed, dark, light):
        levels = dark + (np.roll(cloth, 37 * seed, (0, 1)) - low) * (light - dark) / (high - low)
        return np.random.default_rng(seed).normal(levels, 1.5).clip(0, 255).astype("u1")

    detector = fit_arrays(scan(0, 40, 200)).detector
    assert not any(findings(detector, scan(seed, 43, 180)) for seed in range(1, 11))


@pytest.mark.parametrize("folder", ["gingham_green", "stripe_navy", "plaid"])
def test_real_photos_of_one_cloth_pass_its_first(folder):
    paths = sorted((real_scans("patterns") / folder).glob("*_000*.png"))  # the rest are draped
    first, *others = (decode(path.read_bytes()) for path in paths)
    detector = fit_arrays(first).detector
    assert not any(findings(detector, photo) for photo in others)


def test_real_mesh_is_inspected_at_any_angle():
    folder = real_scans("cloth") / "mesh"
    detector = fit_arrays(decode(next(folder.glob("good/*")).read_bytes())).detector
    for path in folder.glob("defect/*"):
        found = findings(detector, decode(path.read_bytes()))
        assert 0 < sum(each.area for each in found) < 0.05 * 1024**2


def test_the_expected_cloth_does_not_show_a_defect_that_repeats():
    pixels = simulate_fabric(3, "plain", shape=(256, 768)).pixels
    pixels[:, 360:408:8] //= 3
    expected = model("plain").inspect(pixels).expected(Box(320, 64, 128, 128))
    columns = expected.mean(axis=0)
    assert columns[40:88:8].mean() > 0.95 * columns.mean()
