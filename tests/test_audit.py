import hashlib
import json
import os
import shutil
import sys

import apache_beam as beam
import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pickglass
from pickglass import InputError, Run
from pickglass.pipelines.fit import _rows
from pickglass.runners.embedded import embedded_pipeline
from pickglass.schemas import Row
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage.locks import exclusive
from pickglass.transforms import Decide, DetectDefects, LoadScans
from tests.helpers import cli, items, outcome, save, write_csv, write_parquet


def test_a_mixed_run_keeps_the_contract(mixed, mixed_run):
    rows, found = items(mixed_run), pq.read_table(f"{mixed_run}/findings").to_pylist()
    assert list(rows) == pq.read_table(mixed[0])["id"].to_pylist()
    assert {row["id"] for row in found} == {
        name for name, row in rows.items() if row["verdict"] in ("review", "reject")
    }
    assert rows.pop("lost")["error"].startswith("missing file")
    for name, row in rows.items():
        assert (
            row["scan_sha256"]
            == hashlib.sha256((mixed[0].parent / row["image_path"]).read_bytes()).hexdigest()
        )
        assert row["model_sha256"] == mixed_run.summary["models"][row["model"]]["sha256"]
        assert bool(row["defect_mask_path"]) == (row["model"] == "box" and row["verdict"] != "pass")
        if row["defect_mask_path"]:
            mask = np.array(Image.open(f"{mixed_run}/{row['defect_mask_path']}"))
            assert (mask.shape, set(mask.ravel())) == ((256, 256), {0, 255})
            assert np.count_nonzero(mask) == sum(
                each["area"] for each in found if each["id"] == name
            )
    metrics, summary = mixed_run.metrics, mixed_run.summary
    assert (
        sum(metrics["image"][cell] for cell in ("tp", "fp", "fn", "tn"))
        == summary["counts"]["total"]
        == 27
    )
    assert metrics["slices"]["model"]["box"]["pixel"]["f1"] > 0.8
    assert (
        metrics["filter"]["object_recall"]
        >= metrics["slices"]["model"]["line"]["object"]["recall"]
        > 0
    )
    assert summary["counters"]["verdict/error"] == 1
    assert summary["timings"]["stage_seconds"]["ClassifyCrops"] > 0


def test_results_depend_on_neither_workers_nor_order(tmp_path, mixed, mixed_run):
    backwards = write_parquet(
        mixed[0].with_name("backwards.parquet"), pq.read_table(mixed[0]).to_pylist()[::-1]
    )
    again = pickglass.evaluate(backwards, mixed[1], tmp_path, workers=1)
    (rows, found), (expected_rows, expected_found) = outcome(again), outcome(mixed_run)
    assert [row | {"manifest_row": 0} for row in rows] == [
        row | {"manifest_row": 0} for row in expected_rows
    ]
    assert (found, again.metrics) == (expected_found, mixed_run.metrics)


@pytest.mark.long
def test_bad_files_cost_only_themselves_and_odd_names_nothing(tmp_path, fabric_model):
    pixels = simulate_fabric(1, defect="hole").pixels
    good = {"a [1] #2 100%?.PNG": "PNG", "é.bmp": "BMP", "really-a-tiff.jpg": "TIFF"}
    for name, kind in good.items():
        save(tmp_path / name, pixels, format=kind)
    save(tmp_path / "small.png", pixels[:8, :8])
    (tmp_path / "cut.png").write_bytes((tmp_path / "a [1] #2 100%?.PNG").read_bytes()[:999])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("hello")
    bad = {
        "small.png": "too small",
        "cut.png": "truncated",
        "empty.png": "empty",
        "text.png": "not an image",
        "gone.png": "missing",
    }
    rows = [
        {"id": f"../../{name}", "image_path": name, "verdict": "mine"} for name in [*good, *bad]
    ]
    done = cli(
        "audit",
        write_csv(tmp_path / "m.csv", rows),
        "--model",
        fabric_model,
        "-o",
        tmp_path / "deep/run",
    )
    assert done.returncode == 3
    found = {row["image_path"]: row for row in items(tmp_path / "deep/run").values()}
    assert all(
        found[name]["verdict"] == "error" and cause in found[name]["error"]
        for name, cause in bad.items()
    )
    assert len({(found[name]["verdict"], found[name]["score"]) for name in good}) == 1
    assert found["é.bmp"]["manifest_verdict"] == "mine"
    assert os.listdir(tmp_path / "deep") == ["run"]
    assert len(os.listdir(tmp_path / "deep/run/masks")) == 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [{"id": "a", "image_path": name, "model": "box"} for name in "xy"],
            "row 3: duplicate id 'a', also in row 2",
        ),
        ([{"image_path": "x", "model": "silk"}], "row 2 .x.: unknown model 'silk'.*box, line"),
        ([{"image_path": "x"}], "no model is named"),
    ],
)
def test_bad_manifests_stop_before_anything_is_written(tmp_path, mixed, rows, message):
    with pytest.raises(InputError, match=message):
        pickglass.audit(write_csv(tmp_path / "m.csv", rows), mixed[1], tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_one_model_is_not_stretched_over_a_manifest_for_several(tmp_path, mixed, fabric_model):
    with pytest.raises(InputError, match="folder of models"):
        pickglass.audit(mixed[0], fabric_model, tmp_path)


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [
        (["--fail-on-findings", "--runner=DirectRunner", "--job_name=night"], 4, "7 passed"),
        (["--wokers", "2"], 2, "unknown option --wokers"),
        (["--job_nmae=x"], 2, "did you mean --job_name"),
        (["--runner", "dask"], 2, "refused"),
    ],
)
@pytest.mark.long
def test_exit_statuses(tmp_path, fabric_set, fabric_model, extra, status, message):
    done = cli("audit", fabric_set, "--model", fabric_model, "-o", tmp_path, *extra)
    assert (done.returncode, message in done.stdout + done.stderr) == (status, True)


def test_a_rerun_inspects_only_what_is_new_changed_or_failed(tmp_path, fabric_model):
    scans = tmp_path / "scans"
    for name, defect in {"same": None, "touched": None, "mended": "hole", "dropped": None}.items():
        save(scans / f"{name}.bmp", simulate_fabric(1, defect=defect).pixels)
    (scans / "failed.bmp").touch()
    assert pickglass.audit(scans, fabric_model, tmp_path / "run").summary["inspected"] == 5
    before = (scans / "mended.bmp").stat()
    for name in ("mended", "failed", "new"):
        save(scans / f"{name}.bmp", simulate_fabric(2).pixels)
    os.utime(scans / "mended.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))  # and same size
    (scans / "touched.bmp").touch()
    (scans / "dropped.bmp").unlink()
    run = pickglass.audit(scans, fabric_model, tmp_path / "run")
    assert (
        run.summary["inspected"],
        run.summary["kept"],
        run.summary["counts"]["pass"],
        len(items(run)),
    ) == (3, 2, 5, 5)
    assert not os.listdir(tmp_path / "run/masks")
    assert pq.read_table(tmp_path / "run/retired")["id"].to_pylist() == [
        "dropped.bmp",
        "mended.bmp",
    ]


@pytest.mark.long
def test_a_run_is_never_mixed_into_or_overwritten(tmp_path, fabric_set, fabric_model):
    run = pickglass.audit(fabric_set, fabric_model, tmp_path / "run")
    before = outcome(run), run.summary
    other = pickglass.fit_fabric(fabric_set / "good/fabric-00000.png", tmp_path / "box")[0]
    with pytest.raises(InputError, match="different model"):
        pickglass.audit(fabric_set, other.url, run.url)
    with pytest.raises(InputError, match="not in this manifest"):
        pickglass.audit(fabric_set / "good", fabric_model, run.url)
    with exclusive(run.url):
        done = cli("audit", fabric_set, "--model", fabric_model, "-o", run.url)
    assert (done.returncode, "another process" in done.stderr) == (2, True)
    assert (outcome(run), run.summary) == before
    with pytest.raises(InputError, match="would be overwritten"):
        pickglass.audit(fabric_set, fabric_model, fabric_set)
    (tmp_path / "mine/plan").mkdir(parents=True)
    with pytest.raises(InputError, match="its plan would be overwritten"):
        pickglass.audit(fabric_set, fabric_model, tmp_path / "mine")
    with pytest.raises(InputError, match="already exists"):
        pickglass.fit_fabric(fabric_set / "good", other.url)
    assert (
        pickglass.fit_fabric(fabric_set / "good", other.url, overwrite=True)[0].sha256
        != other.sha256
    )


@pytest.mark.parametrize(
    ("pattern", "spoil", "message"),
    [
        ("weights*", lambda data: data[:-9], "does not match its hash"),
        ("model.json", lambda data: data[:99], "damaged"),
        ("model.json", lambda data: data.replace(b'"review": 1.0', b'"review": 9.0'), "checksum"),
        ("model.json", lambda data: data.replace(b'"format": 2', b'"format": 3'), "newer"),
    ],
)
def test_damaged_and_newer_models_are_refused(
    tmp_path, fabric_set, fabric_model, pattern, spoil, message
):
    path = next(shutil.copytree(fabric_model, tmp_path / "model").glob(pattern))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        pickglass.audit(fabric_set, tmp_path / "model", tmp_path / "run")


@pytest.mark.long
def test_bad_masks_and_leaks_are_reported(tmp_path, shared, fabric_set, fabric_model):
    defective = fabric_set / "defect/fabric-00001.png"
    masks = {"empty": np.zeros((256, 256), "u1"), "size": np.ones((9, 9), "u1")}
    rows = [
        {
            "id": name,
            "image_path": defective,
            "label": 1,
            "mask_path": save(tmp_path / f"{name}.png", mask),
        }
        for name, mask in masks.items()
    ]
    rows.append(
        {"id": "seen", "image_path": shutil.copy(shared / "reference.png", tmp_path), "label": 0}
    )
    done = cli(
        "evaluate",
        write_csv(tmp_path / "m.csv", rows),
        "--model",
        fabric_model,
        "-o",
        tmp_path / "run",
    )
    assert all(
        text in done.stdout
        for text in ("it is empty, on a defective row", "its size is 9x9", "fitted on 1 of these")
    )
    metrics = Run.open(tmp_path / "run").metrics
    assert (
        metrics["label_problems"],
        metrics["fitted_on"],
        metrics["image"]["tp"],
        metrics["pixel"]["scans"],
    ) == (2, 1, 2, 1)


def test_a_failed_control_comes_first_with_the_items_in_doubt(tmp_path, fabric_set, fabric_model):
    clean, piece = fabric_set / "good/fabric-00000.png", fabric_set / "defect/fabric-00003.png"
    night = [
        ("a", clean, ""),
        ("c1", piece, "defective"),
        ("b", clean, ""),
        ("c2", clean, "defective"),
        ("c", clean, ""),
        ("c3", clean, "clean"),
        ("d", clean, ""),
        ("c4", piece, "defective"),
        ("e", clean, ""),
    ]
    manifest = write_csv(
        tmp_path / "m.csv",
        [dict(zip(("id", "image_path", "control"), row, strict=True)) for row in night],
    )
    done = cli("audit", manifest, "--model", fabric_model, "-o", tmp_path / "run")
    understood, first = done.stdout.splitlines()[:2]
    assert understood.startswith("Input: 9 scans")
    assert (done.returncode, first) == (5, "ALARM: Control c2 failed: a known test piece passed.")
    assert Run.open(tmp_path / "run").summary["controls"]["items_in_doubt"] == ["b", "c", "d"]
    assert "5 items and 4 controls: 9 inspected" in done.stdout
    assert "5 passed (3 of them in doubt, and held), 0 need review, 0 rejected" in done.stdout
    held = (tmp_path / "run/hold.csv").read_text().splitlines()[1:]
    assert [(line[1], "in doubt" in line) for line in held] == [(name, True) for name in "bcd"]
    assert [row.id for row in _rows(manifest, None, None, None, False, print)] == ["e"]  # to fit on


def test_drift(tmp_path, fabric_model):
    rng = np.random.default_rng(0)
    changes = {
        "none": lambda frame: frame,
        "brightness": lambda frame: frame * 0.75,
        "focus": lambda frame: cv2.GaussianBlur(frame, (0, 0), 1.5),
        "noise": lambda frame: frame + rng.normal(0, 12, frame.shape),
        "scale": lambda frame: cv2.resize(frame, None, fx=1.15, fy=1.15),
    }
    rows = []
    for name, change in changes.items():
        shutil.copytree(fabric_model, tmp_path / "models" / name)
        card = json.loads((fabric_model / "model.json").read_text())
        pickglass.storage.models.write_model(
            str(tmp_path / "models" / name),
            card | {"note": name},
            next(fabric_model.glob("weights*")).read_bytes(),
        )
        rows += [
            {
                "image_path": save(
                    tmp_path / f"{name}{n}.png",
                    change(simulate_fabric(n).pixels).clip(0, 255).astype("u1"),
                ),
                "model": name,
            }
            for n in range(10)
        ]
    run = pickglass.audit(
        write_csv(tmp_path / "m.csv", rows), tmp_path / "models", tmp_path / "run"
    )
    drifts = {(drift["model"], drift["vital"]) for drift in run.summary["drift"]}
    assert {(name, name) for name in changes if name != "none"} <= drifts
    assert "none" not in dict(drifts)


def test_one_reference_may_serve_two_styles(tmp_path):
    rows = [{"id": name, "image_path": "clean.png", "model": name} for name in "ab"]
    save(tmp_path / "clean.png", simulate_fabric(0, "plain").pixels)
    models = pickglass.fit_fabric(write_csv(tmp_path / "m.csv", rows), tmp_path / "models")
    assert [model.name for model in models] == ["a", "b"]


def test_a_fabric_audit_works_where_torch_cannot_load(tmp_path, fabric_set, fabric_model):
    (tmp_path / "torch.py").write_text("raise ImportError('torch is broken')")
    search = os.pathsep.join([str(tmp_path), *sys.path])
    arguments = "audit", fabric_set, "--model", fabric_model, "-o", tmp_path / "run"
    assert cli(*arguments, env=os.environ | {"PYTHONPATH": search}).returncode == 0
    assert Run.open(tmp_path / "run").summary["counts"]["pass"] == 7


def test_the_stages_count_in_beams_own_metrics(fabric_set, fabric_model):
    scans = list(fabric_set.glob("good/*.png"))
    pipeline = embedded_pipeline()
    rows = pipeline | beam.Create([Row(str(scan), str(scan), str(scan)) for scan in scans])
    rows | LoadScans(fabric_model) | DetectDefects() | Decide()
    counters = pipeline.run().metrics().query()["counters"]
    found = {each.key.metric.name: each.result for each in counters}
    assert found["bytes_read"] == sum(scan.stat().st_size for scan in scans)
    assert (found["verdict/pass"], found["microseconds/ScoreMotifs"] > 0) == (len(scans), True)
