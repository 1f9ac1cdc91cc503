import os

import numpy as np
import pytest
from PIL.PngImagePlugin import PngInfo

import pickglass
from pickglass.models.stuck import pixel_hash
from pickglass.pipelines.stuck import mark_stuck
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import cli, items, outcome, retouched, save, write_csv
from tests.records import frame, stored_run


def test_any_change_of_the_pixels_changes_their_hash():
    pixels = np.random.default_rng(0).integers(0, 256, (99, 130), np.uint8)
    others = [pixels[::-1], np.roll(pixels, 4096), pixels.reshape(130, 99), pixels.view("u2")]
    others += [retouched(pixels, number) for number in range(pixels.size)]
    assert len({pixel_hash(each) for each in (pixels, pixels.copy(), *others)}) == 1 + len(others)


def test_repeats_are_of_one_roll_and_model_and_controls_are_never_stuck(tmp_path):
    def row(number, pixels, **columns):
        record = frame(number, **columns)
        record["detail"]["pixel_hash"] = pixels
        return record

    rows = [
        row(0, "a"),
        row(1, "b", control="clean"),
        row(2, "a"),
        row(3, "a", model="other"),
        row(4, "a", roll="S"),
        row(5, "c"),
        row(6, "a"),
        row(6, "a", page=2),
        row(8, "d", control="clean"),
        row(9, "d"),
        row(10, "d", control="clean"),
    ]
    run = stored_run(tmp_path, rows)
    mark_stuck(run)
    assert {name: row["error"] for name, row in items(run).items() if row["error"]} == {
        "2": "stuck camera: it is identical to 0",
        "6": "stuck camera: it is identical to 0",
        "7": "stuck camera: it is identical to 0",
        "9": "stuck camera: it is identical to 8",
    }


def test_a_camera_that_cycles_its_old_buffers(tmp_path):
    rows = [frame(number) for number in range(7)]
    for row, pixels in zip(rows, "abcabca", strict=True):
        row["detail"]["pixel_hash"] = pixels
    mark_stuck(run := stored_run(tmp_path, rows))
    assert [name for name, row in items(run).items() if row["error"]] == ["3", "4", "5", "6"]


@pytest.mark.long
def test_a_stuck_camera_on_a_roll_and_copies_off_one(tmp_path, fabric_model):
    clean, holed = simulate_fabric(1).pixels, simulate_fabric(2, defect="hole").pixels
    for name, pixels in {"a": clean, "b": clean, "c": holed, "d": holed}.items():
        (stamp := PngInfo()).add_text("Creation Time", name)
        save(tmp_path / f"{name}.png", pixels, pnginfo=stamp)
    night = [
        ("b", "b.png", "R", 3, 0),
        ("c", "c.png", "R", 4, 1),
        ("a", "a.png", "R", 1, 0),
        ("d", "d.png", "R", 5, 1),
        ("a again", "./a.png", "R", 2, 0),
        ("loose", "a.png", "", "", 0),
        ("copy", "b.png", "", "", 0),
    ]
    names = ("id", "image_path", "roll", "frame", "label")
    rows = [dict(zip(names, row, strict=True), mm_per_pixel=9) for row in night]
    manifest, run = write_csv(tmp_path / "m.csv", rows), pickglass.Run(str(tmp_path / "run"))
    done = cli("evaluate", manifest, "--model", fabric_model, "-o", run, "--workers=2")
    assert done.returncode == 3
    assert {name: row["error"] or row["verdict"] for name, row in items(run).items()} == {
        **dict.fromkeys(("a", "a again", "loose", "copy"), "pass"),
        "b": "stuck camera: it is identical to a",
        "c": "reject",
        "d": "stuck camera: it is identical to c",
    }
    for text in (
        "2 could not be inspected: 2 stuck camera",
        "Roll R is incomplete, with 60.0% of 11.5 m seen: 2 frames not inspected",
        "a stuck camera: copy is identical to loose",
        "Rolls: 0 accepted, 0 rejected, 1 incomplete",
    ):
        assert text in done.stdout
    assert (tmp_path / "run/hold.csv").read_text().count("stuck camera") == 2
    assert (len(os.listdir(tmp_path / "run/masks")), {*run.findings["id"].to_pylist()}) == (
        1,
        {"c"},
    )
    assert [run.metrics["image"][cell] for cell in ("tp", "fn", "fp", "tn")] == [1, 1, 1, 4]
    before = outcome(run), run.metrics
    pickglass.evaluate(manifest, fabric_model, run.url, workers=1)
    assert (outcome(run), run.metrics) == before
    save(tmp_path / "a.png", simulate_fabric(3).pixels)  # which shows none of the cloth of b
    save(tmp_path / "d.png", simulate_fabric(4).pixels)
    pickglass.evaluate(manifest, fabric_model, run.url, workers=1)
    assert [name for name, row in items(run).items() if row["error"]] == ["b"]
