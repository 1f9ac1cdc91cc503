import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import pickglass
from pickglass import InputError
from pickglass.models.sensitivity.curves import Curve, Point
from pickglass.models.sensitivity.trials import Trial
from pickglass.models.sensitivity.xray import XrayRig
from pickglass.schemas import Sample
from pickglass.simulate.fabric import simulate_fabric
from pickglass.simulate.spoilers import with_object
from pickglass.simulate.xray import simulate_xray
from tests.helpers import XRAY_SIZE, cli, findings, save

SHAPE = XRAY_SIZE[::-1]


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_bounds_are_exact(planted, share):
    found = round(share * planted)
    point, interval = Point.of(1, found, planted), binomtest(found, planted).proportion_ci(0.9)
    assert (point.low, point.high) == pytest.approx(tuple(interval), abs=1e-6)


@pytest.mark.parametrize(
    ("found", "smallest"),
    [
        ((0, 58, 59, 61), 3),
        ((0, 61, 57, 61), 2),  # an unlucky size that was still found over 90% of the time
        ((61, 61, 61, 40), None),  # a larger object passes
        ((56, 57, 58, 58), None),
    ],
)
def test_the_smallest_size(found, smallest):
    points = [Point.of(size, count, 61) for size, count in enumerate(found, 1)]
    assert Curve("goods", "ball", "dense", points).smallest_px == smallest


def test_each_object_is_planted_once_in_its_zone_and_as_dense_as_is_said(xray_model):
    rig, sample = XrayRig(pickglass.load_model(xray_model).detector, 1), simulate_xray(3, 1, SHAPE)
    trials = [Trial(zone, "ball", "medium", 12) for zone in rig.zones] * 10
    planted, levels = Counter(), {zone: [] for zone in rig.zones}
    for copy, own, boxes in rig.copies(sample, trials, np.random.default_rng(0)):
        planted.update(own)
        assert np.array_equal(copy[sample.boxes[0].slices], sample.pixels[sample.boxes[0].slices])
        for trial, box in zip(own, boxes, strict=True):
            x, y = map(int, box.centre)
            middle = np.s_[y - 1 : y + 2, x - 1 : x + 2]
            assert copy[middle].mean() / sample.pixels[middle].mean() == pytest.approx(
                0.5, abs=0.06
            )
            levels[trial.zone].append(sample.pixels[middle].mean())
            if trial.zone == "border":
                assert min(x, y, SHAPE[1] - x, SHAPE[0] - y) <= 13
    assert planted == Counter(trials)
    assert np.mean(levels["thickest part"]) < np.mean(levels["goods"]) < np.mean(levels["belt"])


def test_the_smallest_ball_agrees_with_balls_planted_another_way(monkeypatch, xray_model):
    ball = replace(XrayRig.shapes["ball"], sizes=(0.25, 1, 2, 4, 8), strengths={"dense": 0.2})
    monkeypatch.setattr(XrayRig, "shapes", {"ball": ball})
    monkeypatch.setattr(XrayRig, "zones", {"goods": "on the goods"})
    scans = [simulate_xray((8, n), 0, SHAPE).pixels for n in range(6)]
    monkeypatch.setattr("pickglass.pipelines.sensitivity._JOBS", 6)
    found = pickglass.sensitivity(scans, xray_model, trials=40)
    detector, rng = pickglass.load_model(xray_model).detector, np.random.default_rng(0)

    def recall(size):
        hits = []
        for scan in scans * 3:
            centre = (np.array(XRAY_SIZE) * rng.uniform(0.3, 0.7, 2)).astype(int)
            spoiled = with_object(scan, "ball", centre, size, 0.2, rng)[0]
            hits.append(any(each.holds(*centre) for each in findings(detector, spoiled)))
        return np.mean(hits)

    assert recall(found.smallest_px + 1) >= 0.8
    assert found.curves[0].points[0].rate < 0.1  # too small to see


@pytest.mark.long
def test_the_command_on_fabric(tmp_path, fabric_model, browser):
    for n in range(3):
        save(tmp_path / f"scans/{n}.png", simulate_fabric(n, shape=(512, 512)).pixels)
    (tmp_path / "scans/<b>.png").write_text("no picture")
    arguments = tmp_path / "scans", "--model", fabric_model, "-o", tmp_path / "out"
    done = cli("sensitivity", *arguments, "--mm-per-pixel=0.5", "--trials=29")
    assert (done.returncode, "does not replace a physical" in done.stdout) == (0, True), done.stderr
    figures = json.loads((tmp_path / "out/sensitivity.json").read_text())
    assert 2 <= figures["smallest_px"] == 2 * figures["smallest_mm"] <= 8
    assert (figures["scans"], list(figures["left_out"])) == (3, ["<b>.png"])
    assert {point["planted"] for each in figures["curves"] for point in each["points"]} == {29, 116}
    page = browser.new_page()
    page.goto((tmp_path / "out/index.html").as_uri())
    assert f"{figures['smallest_mm']:g} mm" in page.inner_text(".answer")
    assert "<b>.png" in page.inner_text("main")
    assert page.locator("polyline").count() == len(figures["curves"]) == 27


def test_a_whole_frame_finding_locates_nothing(fabric_model):
    from pickglass.models.sensitivity.fabric import FabricRig

    rig = FabricRig(pickglass.load_model(fabric_model).detector, 1)
    clean, trials = Sample(simulate_fabric(0).pixels), [Trial("cloth", "hole", "dark", 16)]
    assert list(rig.run(clean, trials, np.random.default_rng(0))) == [(trials[0], True)]
    rig.inspect = lambda planted: rig.detector.inspect(planted // 4)
    assert list(rig.run(clean, trials, np.random.default_rng(0))) == [(trials[0], False)]


def test_bad_input_is_refused_before_anything_is_written(tmp_path, fabric_model):
    with pytest.raises(InputError, match=r"no scan can be used.*another style"):
        pickglass.sensitivity(simulate_fabric(0, "dot").pixels, fabric_model, tmp_path / "out")
    with pytest.raises(InputError, match="29 to 2,000 trials"):
        pickglass.sensitivity(simulate_fabric(0).pixels, fabric_model, tmp_path / "out", trials=5)
    assert not (tmp_path / "out").exists()
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        pickglass.sensitivity(simulate_fabric(0).pixels, fabric_model, tmp_path)
