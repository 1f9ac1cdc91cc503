"""A scan that is not whole and sharp is an error."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from pickglass.models.fields import smooth_field
from pickglass.models.xray.focus import speckle
from pickglass.models.xray.places import conclude
from pickglass.models.xray.pyramid import Pyramid
from pickglass.schemas import Finding, ScanError
from pickglass.simulate import spoilers
from pickglass.simulate.xray import simulate_xray
from tests.garments import (
    SHAPE,
    any_cause,
    axes,
    carton,
    carton_scanner,
    cause,
    garment,
    learn,
    scanner,
    seeds,
)
from tests.helpers import real_scans

shares = st.floats(0.35, 0.6)  # of the way along the scan, which is always on the garment


def test_sound_scans_are_not_stopped():
    checked = [scanner().check(garment(seed)) for seed in range(100, 140)]
    assert not any(each.opaque or each.seam_error for each in checked)


@given(seeds, axes, shares, st.integers(1, 90), st.sampled_from([0, 8, 60, 255]))
def test_dead_lines(seed, axis, share, count, level):
    scan = spoilers.with_dead_lines(garment(seed), axis, int(share * SHAPE[axis]), count, level)
    assert cause(scan) == "dead lines"


@given(seeds, axes, shares)
def test_a_scan_that_goes_black_is_not_called_inverted(seed, axis, share):
    scan = spoilers.with_dead_lines(garment(seed), axis, int(share * SHAPE[axis]), 999, 0)
    assert cause(scan) == "dead lines"


@given(seeds, axes, shares, st.integers(10, 999))
def test_a_repeated_line(seed, axis, share, count):
    scan = spoilers.with_repeated_line(garment(seed), axis, int(share * SHAPE[axis]), count)
    assert cause(scan) == "stalled"


def test_a_block_of_rows_that_comes_again():
    scan = garment(100).copy()
    scan[300:332] = np.tile(scan[284:300], (2, 1))
    assert cause(scan) == "stalled"


@pytest.mark.parametrize("half", [15, 24, 40])
def test_a_dead_tile_of_the_detector(half):
    scan = garment(100).copy()
    scan[300 - half : 300 + half, 500 - half : 500 + half] = 150
    (found,) = scanner().check(scan).opaque
    assert (found.label, found.centre) == ("blank area", pytest.approx((500, 300), abs=8))


@given(seeds, axes, st.integers(150, 300))
def test_a_white_tile_leaves_a_seam(seed, axis, side):
    scan = garment(seed).copy()
    scan[300 - side // 2 :, 500 - side // 2 :][:side, :side] = (238, 255)[axis]
    assert cause(scan) or "the picture jumps" in scanner().check(scan).seam_error


def test_a_seam_is_an_error_unless_a_large_object_is_flagged():
    found, none = [Finding(0, 0, 9, 9, area=81, score=1.0)], np.empty((0, 4))
    assert conclude([], found, none, SHAPE, None, "it jumps").reaching(100)  # at any threshold
    with pytest.raises(ScanError, match="it jumps"):
        conclude(found, [replace(found[0], score=0.9)], none, SHAPE, None, "it jumps")


def test_a_sheet_on_a_clipped_belt_is_a_finding_and_no_stall():
    def clipped(seed):
        return np.pad(np.minimum(garment(seed), 225), ((0, 0), (0, 300)), constant_values=225)

    scan = cv2.circle(clipped(100), (1150, 300), 130, 110, -1)
    assert any(f.holds(1150, 300) for f in learn(map(clipped, range(12))).check(scan).opaque)


def test_a_faint_scan_and_one_under_a_sheet():
    assert cause((235 - (235.0 - garment(100)) * 0.2).astype("u1")) == "faint"
    assert cause(cv2.multiply(garment(100), 0.3)) == "out of range"
    assert cause(255 - garment(100)) == "inverted"


def test_a_product_that_runs_under_an_ignored_border_is_cut_off():
    ignore = np.zeros(SHAPE, bool)
    ignore[:, :14] = True
    masked, scan = replace(scanner(), ignore=ignore), garment(100)
    assert cause(scan, masked) is None
    assert cause(np.hstack([scan[:, 400:], np.tile(scan[:, -1:], 400)]), masked) == "cut off"


def test_goods_with_straight_hems_are_cut_off_only_if_short():
    def towel(seed, length):
        levels = np.full((256, 256), 230.0)
        levels[40 : 40 + length, 50:200] = 160
        return np.random.default_rng(seed).normal(levels, 2).astype("u1")

    known = learn(towel(seed, 160 + seed) for seed in range(12))
    assert cause(towel(20, 165), known) is None
    assert cause(towel(20, 165).T.copy(), known) is None
    assert cause(towel(20, 80), known) == "cut off"


def test_a_stalled_belt_with_fresh_noise():
    stalled = spoilers.with_repeated_line(cv2.blur(garment(100), (1, 5)), 0, 220, 160)
    assert cause(spoilers.noisy(stalled, 2.6, np.random.default_rng(0))) == "stalled"


@given(seeds, st.integers(40, 90))
def test_a_small_dead_tile(seed, side):
    scan = garment(seed).copy()
    y, x = np.unravel_index(cv2.blur(scan, (121, 121)).argmin(), scan.shape)
    scan[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = 255
    assert any_cause(scan)


def test_a_belt_that_has_just_reached_white_is_not_saturated():
    scan = garment(100)
    assert cause(cv2.multiply(scan, 255 / np.quantile(scan, 0.8))) is None
    assert cause(cv2.multiply(scan, 1.4)) == "saturated"


@pytest.mark.parametrize(("gain", "error"), [(1, None), (1.1, None), (1.6, "saturated")])
def test_overexposure_on_a_line_whose_belt_is_mostly_white(gain, error):
    def exposed(seed, more=1.0):
        return cv2.multiply(carton(seed), more * 255 / 240)  # which leaves a fifth of the belt grey

    assert cause(exposed(100, gain), learn(map(exposed, range(12)))) == error


@given(seeds, axes, shares, st.integers(20, 60), st.floats(2.5, 8))
def test_a_band_that_a_surge_has_burnt_out(seed, axis, share, reach, gain):
    scan = spoilers.with_surge(garment(seed), axis, share * SHAPE[axis], reach, gain)
    assert cause(scan) in ("dead lines", "saturated")


@given(seeds, st.sampled_from([3, 5, 7]))
def test_a_filter_that_keeps_edges_and_removes_specks(seed, side):
    assert any_cause(cv2.medianBlur(garment(seed), side)) in ("smoothed", "out of focus")


def test_speckle_is_the_distance_from_a_running_median():
    scan = np.random.default_rng(0).integers(0, 200, (30, 40), np.uint8)
    along = [np.abs(scan - ndimage.median_filter(scan * 1.0, 7, axes=[axis])) for axis in (0, 1)]
    expected = along[0][3:-3].mean() + along[1][:, 3:-3].mean()
    assert speckle(Pyramid.of(scan, 255), 255) == pytest.approx(expected, abs=0.06)


def test_sound_cartons_are_not_stopped():
    checked = [carton_scanner().check(carton(seed)) for seed in range(100, 112)]
    assert not any(each.opaque or each.seam_error for each in checked)


@given(seeds, axes, st.integers(20, 60))
def test_a_short_stall_with_fresh_noise(seed, axis, count):
    stalled = spoilers.with_repeated_line(carton(seed), axis, 130, count)
    stalled = spoilers.noisy(stalled, 1, np.random.default_rng(0))
    scan = spoilers.with_band_of(carton(seed), stalled, axis, 130, count)
    assert any_cause(scan, carton_scanner()) in ("stalled", "dead lines")


@given(seeds, axes, shares, st.integers(20, 60), st.booleans())
def test_a_band_that_is_filled_in_or_blurred(seed, axis, share, count, filled):
    scan, band = garment(seed), (axis, int(share * SHAPE[axis]), count)
    if filled:
        scan = spoilers.with_filled_lines(scan, *band)
    else:
        scan = spoilers.with_band_of(scan, spoilers.blurred(scan, 4), *band)
    assert any_cause(scan) in ("dead lines", "stalled", "out of focus")


@given(seeds, axes, st.integers(6, 40))
def test_a_ghost(seed, axis, shift):
    scan = spoilers.ghosted(carton(seed), axis, shift)
    assert any_cause(scan, carton_scanner()) in ("ghosted", "out of focus")


def even_box(seed):
    """Goods that are the same all over, under a detector that blurs their noise."""
    scan = np.full((1000, 1000), 240.0)
    scan[40:-40, 40:-40] = np.random.default_rng(seed).normal(100, 8, (920, 920))
    return spoilers.blurred(scan.astype("u1"), 0.8)


@cache
def even_scanner():
    return learn(map(even_box, range(12)))


@given(seeds, axes, st.integers(100, 400), st.integers(4, 20))
def test_lines_lost_between_goods_that_look_alike(seed, axis, start, count):
    assert not any_cause(even_box(seed), even_scanner())
    scan = np.delete(even_box(seed), np.s_[start : start + count], axis)
    assert any_cause(scan, even_scanner()) == "dead lines"


@given(seeds, axes, st.integers(100, 400))
def test_lines_lost_between_goods_that_differ_a_little(seed, axis, start):
    """Each pixel has its own noise, so there is no grain to break."""

    def box(seed):
        rng, scan = np.random.default_rng(seed), np.full((700, 700), 240.0)
        scan[40:-40, 40:-40] = 160 + 5 * smooth_field(rng, (620, 620), 12)
        return rng.normal(scan, 0.7).astype("u1")

    known = learn(map(box, range(1000, 1004)))
    assert not any_cause(box(seed), known)
    assert any_cause(np.delete(box(seed), np.s_[start : start + 60], axis), known) == "dead lines"


@given(seeds, axes)
def test_goods_that_keep_clear_of_the_frame_may_not_lose_a_thin_end(seed, axis):
    assert cause(spoilers.cut_short(carton(seed), axis, 264), carton_scanner()) == "cut off"


@given(seeds)
def test_a_sheet_that_halves_the_beam_over_thick_goods(seed):
    scan, _ = spoilers.with_object(
        carton(seed), "coin", (160, 160), 140, 0.5, np.random.default_rng(0)
    )
    opacity = carton_scanner().opacity
    # Only the sizes beyond any trim's are left to find it.
    broad = replace(opacity, limits=[9.0, 9.0, *opacity.limits[2:]])
    assert any(each.holds(160, 160) for each in broad.findings(Pyramid.of(scan, 255), 240))


@given(seeds)
def test_a_veil_over_thick_goods(seed):
    assert (
        cause(cv2.addWeighted(carton(seed), 0.6, carton(seed), 0, 96), carton_scanner()) == "faint"
    )


@given(seeds, axes, shares, st.booleans())
def test_a_product_that_is_cut_off(seed, axis, share, belt_follows):
    scan = spoilers.cut_short(garment(seed), axis, length := int(share * SHAPE[axis]))
    if belt_follows:
        belt = np.random.default_rng(0).normal(np.median(garment(seed)[:20, :20]), 3, SHAPE)
        scan = np.concatenate([scan, belt.take(range(length, SHAPE[axis]), axis)], axis)
    assert cause(scan.astype("u1")) == "cut off"


@given(seeds, st.floats(1.7, 5), st.sampled_from([0, 2.6]))
def test_lost_focus(seed, sigma, noise):
    scan = spoilers.noisy(spoilers.blurred(garment(seed), sigma), noise, np.random.default_rng(0))
    assert cause(scan) == "out of focus"


@given(seeds, st.floats(1, 2))
def test_a_slight_blur_that_takes_the_noise_with_it(seed, sigma):
    assert cause(spoilers.blurred(garment(seed), sigma)) == "out of focus"


@given(seeds, axes, st.integers(8, 25))
def test_smear(seed, axis, length):
    assert cause(spoilers.smeared(garment(seed), axis, length)) in ("out of focus", "stalled")


@given(seeds, axes, st.integers(5, 25))
def test_smear_where_needles_keep_sharp_edges(seed, axis, length):
    scan = spoilers.smeared(simulate_xray(seed, 8, SHAPE).pixels, axis, length)
    assert cause(scan) in ("out of focus", "stalled")


@given(seeds, st.floats(8, 20))
def test_noise(seed, deviation):
    assert cause(spoilers.noisy(garment(seed), deviation, np.random.default_rng(0))) == "noisy"


def test_black_rows_after_the_product_are_padding():
    assert not scanner().check(np.pad(garment(100), ((0, 80), (0, 0)))).opaque
    assert cause(np.pad(garment(100)[:400], ((0, 50), (0, 0)))) == "cut off"


def test_what_every_training_scan_has_or_is_ignored_is_no_fault():
    def seamed(seed):
        return spoilers.with_dead_lines(garment(seed), 0, 300, 2, 0)

    ignore = np.zeros(SHAPE, bool)
    ignore[296:306] = True
    for known in (learn(map(seamed, range(12))), replace(scanner(), ignore=ignore)):
        assert not known.check(seamed(100)).opaque
        assert cause(spoilers.with_dead_lines(seamed(100), 0, 400, 9, 0), known) == "dead lines"


def test_real_scans_of_other_days_are_not_stopped():
    folder = real_scans("xray-boxes")
    train, test = (
        [cv2.imread(str(path), 0) for path in sorted(folder.glob(f"{split}/*.jpg"))]
        for split in ("train", "test")
    )
    known = learn(train[::2])
    assert [cause(scan, known) for scan in test] == [None] * 48
    for top in (255, 250):
        assert sum(cause(cv2.multiply(scan, 2).clip(0, top), known) is None for scan in test) <= 1
    for scan in test:
        assert cause(spoilers.blurred(scan, 1), known) == "out of focus"
        half = np.hstack([scan[:, :320], spoilers.blurred(scan, 2)[:, 320:]])
        assert cause(half, known) == "out of focus"
