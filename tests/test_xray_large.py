"""Fitted and stored models, of either method, find large objects and check each scan."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pickglass
from pickglass.schemas import ScanError
from pickglass.simulate import spoilers
from tests.garments import (
    cause,
    garment,
    scanner,
    seeds,
)
from tests.helpers import ROOT, findings


@pytest.fixture(scope="module", params=["xray_model", "published_xray_model"])
def detector(request):
    return pickglass.load_model(request.getfixturevalue(request.param)).detector


@given(
    seeds,
    st.sampled_from(spoilers.SHAPES),
    st.tuples(st.integers(0, 999), st.integers(0, 599)),
    st.integers(160, 450),
    st.floats(0, 0.15),
)
def test_a_large_dense_object_anywhere(detector, seed, shape, centre, size, transmission):
    rng = np.random.default_rng(seed)
    scan, box = spoilers.with_object(garment(seed), shape, centre, size, transmission, rng)
    assert cause(scan) or any(
        box.holds(*each.centre) or each.holds(*box.centre) for each in findings(detector, scan)
    )


def test_the_classifiers_find_what_is_large_but_not_opaque(detector):
    detector = replace(
        detector,
        scanner=replace(detector.scanner, opacity=replace(scanner().opacity, limits=[9.0])),
    )
    rng, found = np.random.default_rng(0), 0
    for seed, shape in enumerate(2 * spoilers.SHAPES, 100):
        scan, box = spoilers.with_object(garment(seed), shape, (500, 300), 150, 0.3, rng)
        large = [each for each in findings(detector, scan) if each.label == "large object"]
        found += any(box.holds(*each.centre) for each in large)
    assert found >= 8


def test_either_method_checks_each_scan(detector):
    with pytest.raises(ScanError, match="dead lines: 64 columns from 500"):
        detector.inspect(spoilers.with_dead_lines(garment(100), 1, 500, 64, 0))
    assert detector.unchecked().inspect(detector.specimen()).inspected_area


@pytest.mark.parametrize("method", ["default", "published"])
def test_a_model_of_format_1_gets_the_checks_that_need_no_refit(method):
    folder = ROOT / "tests/format-1"
    detector = pickglass.load_model(folder / f"models/xray-{method}").detector
    scan = cv2.imread(str(folder / "scans/garment.png"), 0)
    row = len(scan) // 2
    spoiled = {
        "dead lines": spoilers.with_dead_lines(scan, 0, row, 8, 0),
        "stalled": spoilers.with_repeated_line(scan, 0, row, 30),
        "cut off": spoilers.cut_short(scan, 0, row),
        "out of focus": spoilers.blurred(scan, 2.5),
    }
    assert [cause(each, detector.scanner) for each in spoiled.values()] == list(spoiled)
    coin = spoilers.with_object(scan, "coin", (150, row), 70, 0.01, np.random.default_rng(0))[0]
    assert "opaque area" in [each.label for each in findings(detector, coin)]
