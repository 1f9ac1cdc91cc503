"""Where the cloth is in a frame: background, masks, and the cloth's own edges and width."""

from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pickglass
from pickglass.schemas import ScanError
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import BACKGROUNDS, PERIODS, background, simulate_fabric
from pickglass.simulate.spoilers import with_soft_stain
from tests.helpers import findings, fit_arrays, real_scans
from tests.helpers import style_model as model

patterns = pytest.mark.parametrize("pattern", PERIODS)
SHAPE = (256, 800)
ROWS, COLUMNS = np.indices(SHAPE)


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


@pytest.mark.parametrize("kind", BACKGROUNDS)
@pytest.mark.parametrize("pattern", ["box", "plain"])
def test_the_cloth_is_found_beside_any_background(pattern, kind):
    def scan(seed, left, right):
        frame = background(kind, (256, 700), np.random.default_rng(seed))
        frame[:, left:right] = simulate_fabric(seed, pattern, shape=(256, right - left)).pixels
        return frame

    detector, frame = fit_arrays(scan(0, 120, 620)).detector, scan(1, 60, 560)
    inspection = detector.inspect(frame)
    assert inspection.score < 1
    assert 0.9 * 500 * 256 < inspection.inspected_area < 500 * 256
    frame[100:110, 100:110] = 15
    assert findings(detector, frame)[0].holds(105, 105)
    frame = scan(1, 60, 560)
    frame[:, 110:114] //= 2  # which is no selvedge, since the reference has none
    assert findings(detector, frame)[0].holds(112, 128)


@patterns
@pytest.mark.long
def test_a_pattern_is_not_taken_for_background(pattern):
    for seed in range(500, 508):
        assert (
            fit_arrays(simulate_fabric(seed, pattern).pixels).detector.camera.margins == [False] * 2
        )


@patterns
def test_a_blank_band_is_a_finding_where_the_references_show_none(pattern):
    frame = simulate_fabric(3, pattern).pixels
    frame[:, :30] = 5
    assert paint(findings(model(pattern), frame), frame.shape)[:, :30].mean() > 0.8


@pytest.mark.parametrize("pattern", ["box", "plain"])
def test_what_is_ignored_sways_nothing(pattern):
    ignore = np.zeros((256, 256), bool)
    ignore[60:150, 90:170] = ignore[:, :20] = True

    def scan(seed):
        frame = simulate_fabric(seed, pattern).pixels
        frame[ignore] = np.random.default_rng(seed).choice([0, 255], ignore.sum())
        return frame

    detector = fit_arrays(scan(0), ignore=ignore).detector
    assert not any(findings(detector, scan(seed)) for seed in range(1, 9))
    frame = scan(9)
    frame[100:110, 165:182] = 15
    inspection = detector.inspect(frame)
    mask = paint(inspection.reaching(1), frame.shape)
    assert mask[100:110, 172:182].mean() > 0.7
    assert not mask[ignore].any()
    assert inspection.inspected_area == (~ignore).sum()
    with pytest.raises(ScanError, match="wrong size"):
        detector.inspect(frame[:200])


def web(seed, behind, left=100, right=700, slant=0.0, gone=False):
    """Plain cloth between wavy edges, each with a darker selvedge of 40 pixels."""
    cloth = simulate_fabric(seed, "plain", shape=SHAPE).pixels
    across = COLUMNS - 3 * np.sin(ROWS / 50 + seed) - slant * (ROWS - 128)
    depth = np.minimum(across - left, right - across)
    cloth = np.where(depth < 40, 0.85 * cloth, cloth).astype("u1")
    return np.where(
        (depth < 0) | gone, background(behind, SHAPE, np.random.default_rng(seed)), cloth
    )


@cache
def web_model(behind, turns):
    return fit_arrays(np.rot90(web(0, behind), turns).copy()).detector


def found_on_web(frame, behind, turns):
    """The findings and their mask, with the frame turned so that its left lies on any side."""
    turned = np.rot90(frame, turns).copy()
    found = findings(web_model(behind, turns), turned)
    return found, np.rot90(paint(found, turned.shape), -turns)


seeds, turns = st.integers(1, 999), st.sampled_from([0, 1, 2, 3])
behinds = st.sampled_from(["white", "black", "roller"])


@given(seeds, behinds, turns, st.integers(-60, 60), st.floats(-0.03, 0.03))
def test_cloth_may_wander_and_slant(seed, behind, turns, shift, slant):
    assert not found_on_web(web(seed, behind, 100 + shift, 700 + shift, slant), behind, turns)[0]


@given(seeds, behinds, turns, st.integers(35, 120), st.integers(20, 236))
def test_a_tear_in_the_edge_is_found(seed, behind, turns, depth, row):
    tear = depth - 1.5 * np.abs(ROWS - row) > COLUMNS - 100
    assert found_on_web(web(seed, behind, gone=tear), behind, turns)[1][tear].any()


@given(seeds, behinds, turns, st.integers(60, 130), st.integers(90, 166))
def test_a_soft_stain_on_the_selvedge_is_found(seed, behind, turns, width, row):
    sound = web(seed, behind)
    stained = np.where(COLUMNS > 103, with_soft_stain(sound, (125, row), width, 0.4), sound)
    assert found_on_web(stained, behind, turns)[1][row - 10 : row + 10, 115:150].any()


def test_a_small_tear_that_shows_a_roller_of_the_cloths_own_shade():
    rows = pickglass.open_manifest(real_scans("cloth") / "manifest.parquet").rows()
    paths = [row.url for row in rows if (row.model, row.label) == ("aitex-06", 0)]
    reference, *frames = (cv2.imread(path, 0) for path in paths[:5])
    detector = fit_arrays(reference).detector
    for frame in frames:
        assert not findings(detector, frame)
        edge = int(np.median(detector.normalize(frame).edges[0].path))
        for row in range(108, 148):  # the roller, from a little further out
            end = edge + int(30 - 1.5 * abs(row - 128))
            frame[row, edge - 30 : end] = frame[row, edge - 90 : end - 60]
        assert [each.label for each in findings(detector, frame)] == ["damaged edge"]


@given(seeds, st.sampled_from(["white", "black"]), turns, st.integers(20, 230))
def test_a_slit_in_the_selvedge_is_found(seed, behind, turns, row):
    slit = (np.abs(ROWS - row) <= 3) & (COLUMNS < 138)
    assert found_on_web(web(seed, behind, gone=slit), behind, turns)[1][slit].any()


@given(seeds, behinds, turns, st.integers(30, 150), st.integers(100, 226))
def test_a_long_tear_is_found(seed, behind, turns, depth, length):
    tear = (100 + depth > COLUMNS) & (length > ROWS)
    assert found_on_web(web(seed, behind, gone=tear), behind, turns)[0]


@given(seeds, behinds, turns)
def test_a_selvedge_that_is_torn_off_all_along_is_found(seed, behind, turns):
    found, _ = found_on_web(web(seed, behind, 55, gone=COLUMNS < 100), behind, turns)
    assert {each.label for each in found} == {"damaged edge"}


@given(seeds, behinds, turns, st.integers(28, 80), st.booleans())
def test_a_defect_in_or_beside_the_selvedge_is_found(seed, behind, turns, depth, hole):
    frame = web(seed, behind)
    spoiled = np.hypot(COLUMNS - 100 - depth, (ROWS - 128) * hole) < (15 if hole else 2.5)
    frame[spoiled] //= 3
    assert found_on_web(frame, behind, turns)[1][spoiled].any()


@given(seeds, behinds, turns, st.integers(40, 240))
def test_missing_width_is_found_where_it_is_missing(seed, behind, turns, lacking):
    found, mask = found_on_web(web(seed, behind, 100 + lacking), behind, turns)
    assert found
    if lacking <= 200 and not mask.all():  # with far too little cloth, it has other names
        assert [each.label for each in found] == ["missing width"]
        assert np.flatnonzero(mask[128])[[0, -1]] == pytest.approx([100, 100 + lacking], abs=12)


@given(seeds, st.sampled_from(["white", "black"]), st.integers(45, 60))
@pytest.mark.long
def test_a_smudge_along_the_edge_is_not_taken_for_background(seed, behind, width):
    def cut(seed):
        cloth = simulate_fabric(seed, "plain", shape=SHAPE).pixels
        return np.where(COLUMNS < 100, background(behind, SHAPE, np.random.default_rng(0)), cloth)

    frame = cut(seed)
    frame[:, 100 : 100 + width] = cv2.blur(frame[:, 100 : 100 + width], (15, 15))
    assert findings(fit_arrays(cut(0)).detector, frame)


@given(seeds, st.sampled_from(["white", "black"]), turns, st.integers(12, 18))
def test_a_slit_all_along_the_outer_selvedge_is_found(seed, behind, turns, depth):
    slit = np.abs(COLUMNS - 3 * np.sin(ROWS / 50 + seed) - 103 - depth) < 3
    assert found_on_web(web(seed, behind, gone=slit), behind, turns)[0]


def test_a_real_slit_that_shows_a_roller_of_the_cloths_own_shade():
    paths = sorted(real_scans("weaves").glob("04/good/*"))[:3]
    reference, *frames = (cv2.imread(str(path), 0) for path in paths)
    detector = fit_arrays(reference).detector
    for frame in frames:
        assert not findings(detector, frame)
        frame[:, 564:580] = frame[:, 100:116]
        assert any(each.holds(572, 128) for each in findings(detector, frame))


@pytest.mark.parametrize(
    ("rim", "cut", "label"), [(0, 45, "missing width"), (6, 15, "damaged edge")]
)
def test_cloth_cut_from_an_edge_without_a_selvedge(rim, cut, label):
    def scan(seed, edge, rim):
        frame = simulate_fabric(seed, "plain", shape=SHAPE).pixels // 2
        frame[:, :edge], frame[:, edge : edge + rim] = 10, 255
        return frame

    detector = fit_arrays(scan(0, 100, rim)).detector
    assert not findings(detector, scan(1, 115, rim))
    assert [each.label for each in findings(detector, scan(1, 100 + cut, 0))] == [label]


def test_an_edge_that_the_references_never_show_is_missing_width():
    reference, frame = (simulate_fabric(n, "plain", shape=(256, 2048)).pixels for n in (0, 1))
    frame[:, -120:] = 255
    (finding,) = findings(fit_arrays(reference).detector, frame)
    assert (finding.label, finding.x) == ("missing width", pytest.approx(1928, abs=6))
