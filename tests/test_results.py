"""Thresholds, comparisons and explanations."""

import re

import numpy as np
import pytest
from PIL import Image

import pickglass
from pickglass import InputError
from pickglass.simulate.fabric import simulate_fabric
from pickglass.simulate.xray import simulate_xray
from tests.helpers import XRAY_SIZE, cli, findings, items, outcome, save


@pytest.mark.long
def test_another_threshold_equals_inspecting_again_with_it(tmp_path, fabric_set, fabric_model):
    manifest = fabric_set / "manifest.parquet"
    first = pickglass.evaluate(manifest, fabric_model, tmp_path / "first")
    review = float(np.median([row["score"] for row in items(first).values() if row["label"]]))
    done = cli(
        "threshold",
        first,
        "--review",
        review,
        "-o",
        tmp_path / "tried",
        "--model",
        fabric_model,
        "--save",
        tmp_path / "box",
    )
    assert done.returncode == 0
    tried = pickglass.Run.open(tmp_path / "tried")
    real = pickglass.evaluate(manifest, tmp_path / "box", tmp_path / "real")
    assert (outcome(tried)[1], tried.metrics) == (outcome(real)[1], real.metrics)
    assert pickglass.try_threshold(first.url, review).metrics == real.metrics
    assert not len(pickglass.compare(tried.url, real.url).changes)
    masks = [row["defect_mask_path"] for row in items(real).values() if row["defect_mask_path"]]
    assert [(tmp_path / "tried" / path).read_bytes() for path in masks] == [
        (tmp_path / "real" / path).read_bytes() for path in masks
    ]
    assert pickglass.compare(first.url, real.url).moves.total() == 3
    assert "-> pass" in cli("compare", first, real, "-o", tmp_path / "changes.csv").stdout
    assert len((tmp_path / "changes.csv").read_text().splitlines()) >= 4
    with pytest.raises(InputError, match="no candidates are kept"):
        pickglass.try_threshold(first.url, 0.3)


def test_compare_shows_items_that_one_run_lacks(tmp_path, fabric_set, fabric_model, mixed_run):
    fewer = pickglass.audit(fabric_set / "manifest.parquet", fabric_model, tmp_path)
    moves = pickglass.compare(mixed_run.url, fewer.url).moves
    assert (moves.total(), {after for _, after in moves}) == (13, {"absent"})


@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.long
def test_explaining_fabric(tmp_path, method):
    sample = simulate_fabric(1, defect="hole", strength=1)
    model = pickglass.fit_fabric(
        save(tmp_path / "clean.png", simulate_fabric(0).pixels), tmp_path / "model", method=method
    )[0]
    scan, (x, y) = save(tmp_path / "scan.png", sample.pixels), map(int, sample.boxes[0].centre)
    done = cli("explain", scan, "--model", model.url, "-o", tmp_path / "why", "--at", f"{x},{y}")
    assert f"At {x},{y}: Flagged" in done.stdout
    assert f"scores {findings(model.detector, sample.pixels)[0].score:.2f}" in done.stdout
    assert len([Image.open(path).load() for path in (tmp_path / "why").glob("*.png")]) >= 6
    assert pickglass.explain(scan, model.url, at=((x + 100) % 200 + 20, (y + 100) % 200 + 20))[
        -1
    ].text.startswith("Not flagged")
    assert list((tmp_path / "model/learned").glob("*motifs*.png"))
    with pytest.raises(InputError, match="outside"):
        pickglass.explain(scan, model.url, at=(300, 0))


@pytest.mark.parametrize(
    ("fixture", "dropped"),
    [
        ("xray_model", "No peak|The screen dropped"),
        ("published_xray_model", "No threshold|Dropped"),
    ],
)
def test_explaining_an_xray(tmp_path, request, fixture, dropped):
    model, pixels = request.getfixturevalue(fixture), simulate_xray(2, 6, XRAY_SIZE[::-1]).pixels
    scan = save(tmp_path / "scan.png", pixels)
    worst = pickglass.load_model(model).detector.inspect(pixels).candidates[0]
    steps = pickglass.explain(scan, model, tmp_path / "why", at=tuple(map(int, worst.centre)))
    assert f"{worst.score:.2f}" in steps[-1].text
    assert len(list((tmp_path / "why").glob("*.png"))) == len(steps)
    assert re.match(dropped, pickglass.explain(scan, model, at=(5, 5))[-1].text)
