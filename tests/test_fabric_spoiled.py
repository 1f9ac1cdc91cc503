"""Frames that the camera spoiled, or that show other cloth, never pass."""

from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pickglass
from pickglass.models.fabric.default.boundaries import _steps_down
from pickglass.models.fabric.default.condition import Measurements
from pickglass.schemas import ScanError
from pickglass.simulate import spoilers
from pickglass.simulate.fabric import PERIODS, simulate_fabric
from tests.helpers import ROOT, findings, fit_arrays, real_scans, style_model

seeds, patterns, axes = st.integers(0, 499), st.sampled_from(list(PERIODS)), st.sampled_from([0, 1])


def reasons(pattern, frame):
    return [each.label for each in findings(style_model(pattern), frame)]


def cloth(seed, pattern):
    return simulate_fabric(seed, pattern).pixels


@given(seeds, patterns, axes, st.integers(0, 200), st.integers(4, 56))
def test_frozen_lines(seed, pattern, axis, start, count):
    frame = spoilers.with_repeated_line(cloth(seed, pattern), axis, start, count)
    assert reasons(pattern, frame) == ["missing or frozen lines"]


@given(seeds, patterns, st.integers(0, 192), st.integers(3, 64), st.integers(0, 255))
def test_blank_lines_of_any_level(seed, pattern, start, count, level):
    assert reasons(pattern, spoilers.with_dead_lines(cloth(seed, pattern), 0, start, count, level))


@given(
    seeds, st.sampled_from(["box", "star", "dot"]), axes, st.integers(80, 170), st.integers(5, 11)
)
def test_lines_dropped_from_a_pattern(seed, pattern, axis, start, count):
    assert reasons(pattern, np.delete(cloth(seed, pattern), np.s_[start : start + count], axis))


@given(seeds, patterns, st.integers(2, 128))
def test_a_block_of_lines_that_comes_again(seed, pattern, count):
    frame = cloth(seed, pattern)
    frame[128 : 128 + 2 * count] = np.tile(frame[128 - count : 128], (2, 1))[:128]
    assert reasons(pattern, frame)


@given(seeds, axes, st.integers(140, 240))
def test_a_block_of_lines_that_is_copied_from_far_away(seed, axis, start):
    frame = cloth(seed, "plain")
    frame.swapaxes(0, axis)[start:] = frame.swapaxes(0, axis)[: 256 - start]
    assert reasons("plain", frame) == ["missing or frozen lines"]


def test_a_larger_frame_may_be_a_picture_tiled():
    frame = np.tile(cloth(1, "plain"), (2, 2))
    assert "missing or frozen lines" not in reasons("plain", frame)


@given(seeds, st.integers(0, 146), st.integers(0, 146))
def test_a_patch_of_noise_at_the_cloths_brightness(seed, x, y):
    frame = cloth(seed, "plain")
    patch = frame[y : y + 110, x : x + 110]
    even = spoilers.blurred(frame, 8)[y : y + 110, x : x + 110]
    patch[:] = spoilers.noisy(even, patch.std(), np.random.default_rng(seed))
    assert reasons("plain", frame)


@given(seeds, st.integers(0, 156), st.integers(0, 156))
def test_lines_frozen_over_part_of_the_width(seed, x, y):
    frame = cloth(seed, "plain")
    frame[y : y + 100, x : x + 100] = frame[y, x : x + 100]
    assert reasons("plain", frame)


@given(seeds, patterns, st.floats(2.5, 4), st.floats(2, 8))
def test_blur_under_fresh_noise(seed, pattern, sigma, deviation):
    frame = spoilers.blurred(cloth(seed, pattern), sigma)
    assert reasons(pattern, spoilers.noisy(frame, deviation, np.random.default_rng(seed)))


@given(seeds, st.floats(1.7, 2.4))
def test_a_weave_stretched_along_the_roll(seed, factor):
    frame = cv2.resize(cloth(seed, "plain"), None, fx=1, fy=factor, interpolation=cv2.INTER_CUBIC)
    frame = spoilers.noisy(frame[:256], 2, np.random.default_rng(seed))
    assert reasons("plain", frame) == ["another scale"]


@pytest.mark.parametrize("style", ["04", "02"])
def test_real_strips_resampled_along_the_roll(style):
    """The weave of `04` varies this much along the roll, but its grain does not."""
    paths = sorted((real_scans("weaves") / style / "good").iterdir())[:4]
    reference, *others = (cv2.imread(str(path), 0) for path in paths)
    model = fit_arrays(reference).detector
    for frame in others:
        assert not findings(model, frame)
        assert findings(model, cv2.resize(frame, None, fx=1, fy=2)[:256])


def test_a_scan_that_was_turned_is_not_taken_for_a_stretched_one():
    paths = sorted((real_scans("cloth") / "tilda-coarse/good").iterdir())[:3]
    frames = [cv2.imread(str(path), 0) for path in paths]
    model = fit_arrays(*frames).detector
    assert not any(model.objections(np.rot90(frame).copy()) for frame in frames)
    assert all(model.objections(cv2.resize(frame, None, fx=1, fy=2)[:512]) for frame in frames)


@given(seeds, st.integers(60, 196))
def test_a_smudge_on_the_lens(seed, x):
    frame, inside = cloth(seed, "plain"), np.hypot(*np.ogrid[-128:128, -x : 256 - x]) < 60
    assert reasons("plain", np.where(inside, spoilers.blurred(frame, 2.5), frame))


@given(seeds, patterns, st.floats(1.6, 6))
def test_blur(seed, pattern, sigma):
    assert reasons(pattern, spoilers.blurred(cloth(seed, pattern), sigma))


def test_a_weave_that_blur_has_faded_is_not_called_another():
    found = {
        reason
        for seed in range(12)
        for sigma in (0.9, 1.2, 1.5, 2)
        for reason in reasons("plain", spoilers.blurred(cloth(seed, "plain"), sigma))
    }
    assert found == {"out of focus"}


@given(seeds, patterns, axes, st.integers(9, 31))
def test_smear(seed, pattern, axis, length):
    assert reasons(pattern, spoilers.smeared(cloth(seed, pattern), axis, length))


@given(seeds, patterns, st.floats(20, 60), st.booleans())
def test_noise_on_the_cloth_or_in_its_place(seed, pattern, deviation, alone):
    frame, rng = cloth(seed, pattern), np.random.default_rng(seed)
    if alone:
        frame, deviation = np.full_like(frame, frame.mean()), frame.std()
    assert reasons(pattern, spoilers.noisy(frame, deviation, rng))


@given(seeds, patterns, st.sampled_from([0.5, 0.65, 1.5, 2]))
def test_another_scale(seed, pattern, factor):
    large = simulate_fabric(seed, pattern, shape=(512, 512)).pixels
    assert reasons(pattern, spoilers.rescaled(large, factor)[128:384, 128:384].copy())


@given(seeds, patterns, st.integers(60, 200), st.floats(0.35, 0.6), st.integers(70, 186))
def test_a_broad_soft_stain(seed, pattern, width, darkening, x):
    frame = spoilers.with_soft_stain(cloth(seed, pattern), (x, 128), width, darkening)
    assert any(each.holds(x, 128) for each in findings(style_model(pattern), frame))


@given(seeds, patterns, st.integers(200, 300), st.integers(250, 518))
def test_a_broad_soft_bleached_area(seed, pattern, width, x):
    frame = simulate_fabric(seed, pattern, shape=(512, 768)).pixels
    frame = spoilers.with_soft_stain(frame, (x, 256), width, -0.35)
    assert any(each.holds(x, 256) for each in findings(style_model(pattern), frame))


def test_several_references_of_an_area_camera_tell_another_weave():
    def frames(style, count):
        paths = sorted(real_scans("weaves").glob(f"{style}/good/*"))[:count]
        return [cv2.imread(str(path), 0)[:, 2600:3000].copy() for path in paths]

    *references, own = frames("02", 5)
    detector = fit_arrays(*references).detector
    assert not findings(detector, own)
    for (other,) in (frames("00", 1), frames("04", 1)):
        alike = (other - other.mean()) * own.std() / other.std() + own.mean()
        assert [each.label for each in findings(detector, alike.astype("u1"))] == ["another weave"]


def test_frames_that_are_spoiled_teach_nothing_as_production():
    frames = [cloth(seed, "plain") for seed in range(16)]
    frames[3] = spoilers.blurred(frames[3], 1.6)
    frames[8] = spoilers.with_repeated_line(frames[8], 0, 50, 6)
    frames[12] = spoilers.rescaled(frames[12], 1.5)
    detector = fit_arrays(*frames, unlabelled=True).detector
    assert [n for n, frame in enumerate(frames) if findings(detector, frame)] == [3, 8, 12]


def test_a_model_of_format_1_sees_frozen_lines():
    detector = pickglass.load_model(ROOT / "tests/format-1/models/fabric-default").detector
    frame = spoilers.with_repeated_line(cloth(1, "star"), 0, 100, 5)
    assert [each.label for each in findings(detector, frame)] == ["missing or frozen lines"]


def test_a_soft_stain_that_darkens_most_of_a_real_frame():
    rows = pickglass.open_manifest(real_scans("cloth") / "manifest.parquet").rows()
    paths = [row.url for row in rows if (row.model, row.label) == ("tilda-fine", 0)]
    *references, first, second = (cv2.imread(path, 0) for path in paths[:4])
    detector = fit_arrays(*references).detector
    for frame in (first, second):
        stained = spoilers.with_soft_stain(frame, (480, 256), 470, 0.35)
        assert not findings(detector, frame)
        assert any(each.holds(480, 256) for each in findings(detector, stained))


def test_the_published_method_is_not_given_what_equalising_would_hide():
    detector = fit_arrays(cloth(500, "star")[:96, :96], method="published").detector
    with pytest.raises(ScanError, match="too dark"):
        detector.inspect(cloth(1, "star") // 30)
    with pytest.raises(ScanError, match="frozen"):
        detector.inspect(spoilers.with_repeated_line(cloth(1, "star"), 0, 100, 5))


@cache
def strips(style):
    paths = sorted(real_scans("weaves").glob(f"{style}/good/*"))[:2]
    return [cv2.imread(str(path), 0)[:, 1400:] for path in paths]


@pytest.mark.parametrize("style", ["00", "02", "04"])
def test_real_strips_of_another_weave_or_stained_all_over(style):
    reference, own = strips(style)
    detector = fit_arrays(reference).detector
    assert not findings(detector, own)
    assert [each.label for each in findings(detector, cv2.multiply(own, 0.6))] == ["too dark"]
    faded = spoilers.noisy(spoilers.blurred(own, 2.5), 3, np.random.default_rng(0))
    assert findings(detector, faded)
    for other in {"00", "02", "04"} - {style}:
        assert findings(
            detector, cv2.multiply(strips(other)[0], own.mean() / strips(other)[0].mean())
        )


@given(seeds, patterns, st.sampled_from([0.7, 1.3]), st.integers(110, 190))
def test_a_broad_patch_of_another_shade_is_outlined(seed, pattern, gain, radius):
    frame = simulate_fabric(seed, pattern, shape=(512, 768)).pixels
    disc = cv2.circle(np.zeros(frame.shape, np.float32), (400, 256), radius, 1, cv2.FILLED)
    shaded = frame * (1 + (gain - 1) * cv2.GaussianBlur(disc, (0, 0), 12))
    found = findings(style_model(pattern), shaded.clip(0, 255).astype(np.uint8))
    assert any(disc[each.slices].any() for each in found)


@pytest.mark.parametrize("part", [np.s_[360:], np.s_[:, 620:], np.s_[160:340, 300:480]])
def test_a_piece_of_other_cloth_at_the_same_brightness(part):
    def photos(name):
        return [cv2.imread(str(each), 0) for each in sorted((real_scans("cloth") / name).iterdir())]

    reference, frame = photos("tilda-fine/good")[:2]
    other = np.vstack([strip[:, 2000:2768] for strip in photos("aitex-06/good")[:2]])
    detector = fit_arrays(reference).detector
    assert not findings(detector, frame)
    frame[part] = cv2.multiply(other, frame.mean() / other.mean())[part]
    joined = np.zeros(frame.shape, bool)
    joined[part] = True
    assert any(joined[each.slices].any() for each in findings(detector, frame))


def test_a_gap_across_a_strip_is_outlined_beyond_the_nick_in_its_edge():
    photos = sorted((real_scans("cloth") / "aitex-01/good").iterdir())
    reference, frame = (cv2.imread(str(each), 0) for each in photos[:2])
    frame[98:158] = np.random.default_rng(0).normal(np.median(frame[:, 1000:]), 2, (60, 4096))
    assert max(each.width for each in findings(fit_arrays(reference).detector, frame)) > 2500


def test_cloth_that_is_burnt_out_to_white_was_not_seen():
    def pale(seed):
        return cv2.multiply(cloth(seed, "plain"), 205 / cloth(seed, "plain").mean())

    detector = fit_arrays(pale(0)).detector
    glare = spoilers.with_soft_stain(pale(1), (128, 128), 200, -0.7)
    frame = detector.normalize(glare)
    assert not findings(detector, pale(1))
    assert Measurements.of(frame, detector.score(frame).residual).values["burnt"] == pytest.approx(
        (cv2.resize(glare, (10, 10), interpolation=cv2.INTER_AREA) > 253).mean(), abs=0.06
    )
    assert detector.condition.checked(frame, detector.score(frame).residual, [])[0].label == (
        "too bright"
    )


def test_the_moire_of_a_fine_weave_is_no_boundary():
    frames = (simulate_fabric((8, n), "plain").pixels for n in range(150))
    assert not any("unknown" in reasons("plain", frame) for frame in frames)


def test_the_steps_between_bands_are_trimmed_means():
    planes = np.random.default_rng(0).normal(size=(3, 9, 12)).astype(np.float32)
    expected = np.empty((5, 7))
    for y, x in np.ndindex(expected.shape):
        upper, lower = (planes[:, top : top + 2, x : x + 6].mean(axis=1) for top in (y, y + 3))
        expected[y, x] = np.sqrt(np.mean(stats.trim_mean(lower - upper, 0.17, axis=1) ** 2))
    np.testing.assert_allclose(_steps_down(planes, 6, 2, 3), expected, rtol=1e-4)
