"""No result is lost, and no item drops out of sight."""

import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pickglass
from pickglass import InputError, Run
from pickglass.runners import supervisor
from pickglass.schemas import Finding, Row
from pickglass.schemas.tables import uninspected
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage import images
from pickglass.storage.arrivals import Arrivals
from pickglass.storage.run_writer import RunWriter
from pickglass.transforms import Stage
from tests.helpers import (
    cli,
    held,
    items,
    repeated,
    retouched,
    save,
    start,
    wait_for,
    write_csv,
    write_parquet,
)

CLEAN, HOLED = simulate_fabric(1).pixels, simulate_fabric(1, defect="hole").pixels


@pytest.mark.long
def test_verdicts_and_masks_outlast_their_scans(tmp_path, fabric_model):
    rows = [{"image_path": f"scans/{name}.png"} for name in "ab"]
    for row, pixels in zip(rows, (CLEAN, HOLED), strict=True):
        save(tmp_path / row["image_path"], pixels)
    audit = write_csv(tmp_path / "m.csv", rows), fabric_model, tmp_path / "run"
    before = items(pickglass.audit(*audit))
    (tmp_path / "scans").rename(tmp_path / "archive")
    run = pickglass.audit(*audit)
    assert (items(run), run.summary["unlisted"]) == (before, {"gone": 2})
    assert (tmp_path / "run" / before["scans/b.png"]["defect_mask_path"]).exists()


@pytest.mark.long
def test_a_missing_file_at_another_path_inherits_no_pass(tmp_path, fabric_model):
    save(tmp_path / "one/a.png", CLEAN)
    (tmp_path / "two").mkdir()
    for night, verdict in (("one", "pass"), ("two", "error")):
        manifest = write_csv(tmp_path / night / "m.csv", [{"image_path": "a.png"}])
        run = pickglass.audit(manifest, fabric_model, tmp_path / "run")
        assert run.items["verdict"].to_pylist() == [verdict]


def test_a_row_whose_only_cell_is_a_missing_scan_is_not_dropped(tmp_path):
    manifest = write_parquet(tmp_path / "m.parquet", [{"image_bytes": b"x"}, {"image_bytes": None}])
    with pytest.raises(InputError, match="row 2: `image_bytes` is empty"):
        list(pickglass.open_manifest(manifest).rows())


@pytest.mark.long
def test_held_items_stay_held_when_their_files_leave_the_folder(tmp_path, fabric_model):
    scans = tmp_path / "scans"
    for number, name in enumerate(("a", "b", "passed")):
        save(scans / f"{name}.png", retouched(CLEAN, number))
    save(scans / "holed.png", HOLED)
    (scans / "empty.png").touch()
    audit = "--model", fabric_model, "-o", tmp_path / "run"
    assert cli("audit", scans, *audit).returncode == 3
    for name in ("passed", "holed", "empty"):
        (scans / f"{name}.png").unlink()
    assert cli("audit", scans, *audit).returncode == 3
    verdicts = {name: row["verdict"] for name, row in held(tmp_path / "run").items()}
    assert verdicts == {"holed.png": "reject", "empty.png": "error"}

    pickglass.write_manifest(scans, scans / "m.parquet")  # which a person chose to give
    done = cli("audit", scans / "m.parquet", *audit)
    assert (done.returncode, "releases 2 that were held" in done.stdout) == (0, True)
    assert len(list(tmp_path.glob("run/retired/_pictures/*/masks/*.png"))) == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.long
def test_a_broken_run_holds_the_rows_that_it_never_reached(
    tmp_path, fabric_set, fabric_model, ending
):
    manifest, run = repeated(tmp_path / "m.parquet", fabric_set, 6000), tmp_path / "run"
    with start("audit", manifest, "--model", fabric_model, "-o", run) as process:
        wait_for(lambda: (run / "masks").exists() and len(items(run)))
        process.send_signal(ending)
        process.communicate()
    done = items(run)
    assert len(done) < 6000
    unreleased = {f"{n:06}" for n in range(6000)} - {
        name for name, row in done.items() if row["verdict"] == "pass"
    }
    assert unreleased <= held(run).keys()
    assert "The run is not complete" in (run / "report.html").read_text()
    if ending == signal.SIGKILL:  # with a result that was committed and not yet compacted
        last = {
            "id": "005998",
            "verdict": "error",
            "error": "late: x",
            "detail": {"candidates": []},
        }
        Run(str(run)).commit([last])
        done = items(pickglass.write_report(run))
        assert done["005998"]["error"] == "late: x"
        unreleased -= {name for name, row in done.items() if row["verdict"] == "pass"}
    assert held(run).keys() == unreleased
    assert sum(row["reason"].startswith("not reached") for row in held(run).values()) == (
        6000 - len(done)
    )


@pytest.mark.long
def test_a_row_that_was_never_reached_stays_when_its_file_goes(tmp_path, fabric_model):
    for number in range(3):
        save(tmp_path / f"scans/{number}.png", retouched(CLEAN, number))
    audit = tmp_path / "scans", fabric_model, tmp_path / "run"

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pickglass.audit(*audit, stages=[Slow(60, str(tmp_path / "never"))], progress=interrupt)
    (tmp_path / "scans/1.png").unlink()
    (tmp_path / "never").touch()
    run = pickglass.audit(*audit, stages=[Slow(60, str(tmp_path / "never"))])
    assert list(held(run)) == ["1.png"]
    assert not list(tmp_path.glob("run/pending/*"))


def test_goods_in_a_folder_called_masks_are_inspected(tmp_path):
    for name in ("gowns/1.png", "masks/1.png", "gowns/2.png", "gowns/2_mask.png"):
        save(tmp_path / name, CLEAN)
    save(tmp_path / "ground_truth/2.png", np.eye(256, dtype="u1"))
    rows = {row.id: row.mask_url for row in pickglass.open_manifest(tmp_path).rows()}
    assert rows.keys() >= {"gowns/1.png", "masks/1.png"}
    assert "ground_truth/2.png" not in rows


def test_scans_in_a_format_that_is_not_read_are_errors(tmp_path, fabric_model):
    dicom = bytes(128) + b"DICM" + bytes(99)
    for name in ("a.heif", "b.dicom", "IM0001"):
        (tmp_path / name).write_bytes(dicom)
    run = pickglass.audit(tmp_path, fabric_model, tmp_path / "run")
    assert run.items["verdict"].to_pylist() == ["error"] * 3


@dataclass
class Flag(Stage):
    wanted: object

    def apply(self, scan):
        scan.inspection.candidates.append(Finding(0, 0, 1, 1, area=1, score=2.0))


def test_a_run_refuses_its_stages_with_other_settings(tmp_path, fabric_model):
    audit = save(tmp_path / "a.png", CLEAN), fabric_model, tmp_path / "run"

    def settings(level=0, array=0, limit=0):
        return [Flag({"level": level, "mask": np.full(9999, array), "test": lambda x: x > limit})]

    pickglass.audit(*audit, stages=settings())
    assert pickglass.audit(*audit, stages=settings()).summary["kept"] == 1
    for other in (settings(level=1), settings(array=1), settings(limit=1)):
        with pytest.raises(InputError, match="other settings"):
            pickglass.audit(*audit, stages=other)
    with pytest.raises(InputError, match="other settings"):
        pickglass.audit(*audit, before=settings())


@pytest.mark.long
def test_no_model_is_dropped_or_merged(tmp_path, fabric_model):
    for name in "ab":
        shutil.copytree(fabric_model, tmp_path / "models" / name)
    scan = save(tmp_path / "scan.png", CLEAN)
    twice = [f"--model={tmp_path}/models/{name}" for name in "ab"]
    done = cli("audit", scan, *twice, "-o", tmp_path / "run")
    assert (done.returncode, "given twice" in done.stderr) == (2, True)
    rows = [{"id": name, "image_path": scan, "model": name} for name in "ab"]
    run = pickglass.audit(
        write_csv(tmp_path / "m.csv", rows), tmp_path / "models", tmp_path / "run"
    )
    assert list(run.summary["models"]) == run.items["model"].to_pylist() == ["a", "b"]


def test_a_missing_manifest_in_a_folder_with_brackets(tmp_path):
    (tmp_path / "lot [1]").mkdir()
    with pytest.raises(InputError, match=r"typo\.csv"):
        pickglass.open_manifest(tmp_path / "lot [1]/typo.csv")


def test_a_jpeg_with_a_bad_exif_block_is_read_as_it_is_stored(tmp_path):
    path = save(tmp_path / "a.jpg", CLEAN, exif=b"Exif\0\0not a TIFF header", dpi=(72, 72))
    assert np.array_equal(images.decode(path.read_bytes()), Image.open(path))


@dataclass
class Slow(Stage):
    """Over each scan that passes, unless the file `unless` is there."""

    seconds: float
    unless: str = ""

    def apply(self, scan):
        if scan.inspection.score < 1 and not os.path.exists(self.unless):
            time.sleep(self.seconds)


@contextmanager
def watching(tmp_path, model, **options):
    """Yields the folder, and the lines that have been said."""
    (folder := tmp_path / "in").mkdir(exist_ok=True)
    said, stop = [], threading.Event()
    with ThreadPoolExecutor() as pool:
        arguments = folder, model, tmp_path / "run"
        watch = pool.submit(pickglass.watch, *arguments, say=said.append, stop=stop, **options)
        try:
            wait_for(lambda: said or watch.done())
            yield folder, said
        finally:
            stop.set()
        watch.result()


@pytest.mark.long
def test_a_slow_result_never_replaces_a_newer_one(tmp_path, fabric_model):
    with watching(tmp_path, fabric_model, workers=2, stages=[Slow(3)]) as (folder, said):
        save(folder / "a.png", CLEAN)
        time.sleep(1.5)
        save(folder / "a.png", HOLED)
        wait_for(lambda: any(line.startswith("reject") for line in said))
    assert items(tmp_path / "run")["a.png"]["verdict"] == "reject"


@pytest.mark.long
def test_a_reject_stays_held_when_the_camera_uses_its_name_again(tmp_path, fabric_model):
    run, names = tmp_path / "run", {"names": "{roll}_{frame}.png", "mm_per_pixel": 1}

    def overwrite(*scans):
        with watching(tmp_path, fabric_model, workers=1, **names) as (folder, said):
            for scan in scans:
                count = len(said)
                save(folder / "a_1.png", scan)
                wait_for(lambda count=count: len(said) > count)
        return items(run)["a_1.png"]["verdict"], *standing()

    def decide(decision):
        given = write_csv(tmp_path / "given.csv", [{"id": "a_1.png", "decision": decision}])
        given.write_text(given.read_text() + "\n" * len(list(run.glob("retired/*"))))  # a new file
        pickglass.write_report(run, decisions=given)
        return standing()

    def standing():
        return len(held(run)), Run.open(run).summary["rolls"][0]["grade"]

    assert overwrite(HOLED, CLEAN, retouched(CLEAN, 1)) == ("pass", 1, "incomplete")
    assert decide("confirmed") == (1, "incomplete")
    assert "an earlier scan of this name was flagged" in held(run)["a_1.png"]["reason"]
    assert "a_1.png" not in (run / "decisions.csv").read_text()  # a refit would learn from that
    assert decide("dismissed") == (0, "accept")
    assert overwrite(retouched(CLEAN, 2)) == ("pass", 0, "accept")
    assert overwrite(HOLED, retouched(CLEAN, 1)) == ("pass", 1, "incomplete")


@pytest.mark.long
def test_a_scan_that_is_overwritten_before_its_turn_stays_held(tmp_path, fabric_model):
    with watching(tmp_path, fabric_model, workers=1, stages=[Slow(4)]) as (folder, said):
        save(folder / "first.png", CLEAN)
        for scan in (HOLED, retouched(CLEAN, 1)):
            time.sleep(1)
            save(folder / "a.png", scan)
        wait_for(lambda: any(line.startswith("pass   a.png") for line in said))
    assert list(held(tmp_path / "run")) == ["a.png"]
    assert "The hold list has 1 that passed" in (tmp_path / "run/report.html").read_text()


def test_a_name_that_lay_idle_may_be_used_twice_in_a_second(tmp_path, monkeypatch):
    monkeypatch.setattr("pickglass.storage.arrivals._AFTERWARDS", 0)
    arrivals, given = Arrivals(str(tmp_path), Run(str(tmp_path / "run"))), []
    for number in range(4):
        save(tmp_path / "a.png", retouched(CLEAN, number))
        for _ in range(6):
            given += arrivals.poll()
            time.sleep(0.1)
    assert len({row.arrived_as for row, _ in given}) == 4


def test_a_watch_outlasts_a_link_to_itself_and_a_name_that_is_not_unicode(tmp_path, fabric_model):
    with watching(tmp_path, fabric_model, workers=1) as (folder, said):
        (folder / "again").symlink_to(folder)
        save(folder / "gr\udcfcn.png", CLEAN)
        save(folder / "sound.png", retouched(CLEAN, 1))
        wait_for(lambda: len(said) > 2)
    found = {name: row["verdict"] for name, row in items(tmp_path / "run").items()}
    assert found == {"gr\\udcfcn.png": "error", "sound.png": "pass"}


def test_a_cameras_own_model_json_hides_no_scans(tmp_path):
    save(tmp_path / "line/a.png", CLEAN)
    (tmp_path / "line/model.json").write_text('{"camera": "X"}')
    assert [row.id for row in pickglass.open_manifest(tmp_path).rows()] == ["line/a.png"]


def test_results_of_one_name_that_are_compacted_together_are_all_kept(tmp_path):
    run = Run(str(tmp_path))
    for sha, verdict in (("1", "reject"), ("2", "pass"), ("2", "pass")):
        record = uninspected(Row("a", "a", "a"), "a", None)
        run.commit([record | {"scan_sha256": sha, "verdict": verdict}])
    RunWriter(run)
    (record,) = next(run.records()).to_pylist()
    assert record["verdict"] == "pass"
    assert record["detail"]["held_since"]
    assert pq.read_table(tmp_path / "retired")["verdict"].to_pylist() == ["reject"]


def test_every_arrival_gets_a_row_even_if_it_leaves_or_the_watch_stops(tmp_path, fabric_model):
    with watching(tmp_path, fabric_model, workers=1, stages=[Slow(0.3)]) as (folder, said):
        for number in range(60):
            save(folder / f"{number}.png", retouched(CLEAN, number))
        time.sleep(1)
        folder.rename(tmp_path / "away")
        wait_for(lambda: any("has gone" in line for line in said))
        for number in range(60, 120):
            save(folder / f"{number}.png", retouched(CLEAN, number))
    counts = Run.open(tmp_path / "run").summary["counts"]
    assert (counts["total"], len(held(tmp_path / "run"))) == (120, counts["error"])
    assert counts["error"] > 60


@pytest.mark.long
def test_a_killed_watch_still_holds_what_was_waiting(tmp_path, fabric_model):
    folder, run = save(tmp_path / "in/a.png", CLEAN).parent, tmp_path / "run"
    with start("watch", folder, "--model", fabric_model, "-o", run, "--workers=1") as process:
        assert next(line for line in process.stdout if "a.png" in line).startswith("pass")
        psutil.Process(process.pid).children()[0].suspend()
        for number, name in enumerate("abc"):
            save(folder / f"{name}.png", retouched(HOLED, number))
        time.sleep(2.5)
        for each in (*psutil.Process(process.pid).children(), process):
            each.kill()
    shutil.rmtree(folder)
    assert held(pickglass.write_report(run)).keys() == {"a.png", "b.png", "c.png"}


def test_a_file_that_leaves_half_written_is_given_but_one_that_is_renamed_is_not(tmp_path):
    arrivals = Arrivals(str(tmp_path), Run(str(tmp_path / "run")))
    data = images.encode(CLEAN)
    for name in ("draft.png", "leaves.png"):
        (tmp_path / name).write_bytes(data[:999])
    assert not list(arrivals.poll())
    (tmp_path / "draft.png").write_bytes(data)
    (tmp_path / "draft.png").rename(tmp_path / "final.png")
    (tmp_path / "leaves.png").unlink()
    given = []
    wait_for(lambda: given.extend(row.id for row, _ in arrivals.poll()) or "leaves.png" in given)
    assert (given, arrivals.remaining()) == (["final.png", "leaves.png"], [])


def test_a_file_whose_size_was_set_first_waits_until_it_is_written(tmp_path):
    arrivals, data = (
        Arrivals(str(tmp_path), Run(str(tmp_path / "run"))),
        images.encode(CLEAN, ".bmp"),
    )
    (tmp_path / "a.bmp").write_bytes(data[: len(data) * 7 // 10].ljust(len(data), b"\0"))
    for _ in range(5):
        assert not list(arrivals.poll())
        time.sleep(0.1)
    (tmp_path / "a.bmp").write_bytes(data)
    assert wait_for(lambda: [row.id for row, _ in arrivals.poll()], 5) == ["a.bmp"]


@pytest.mark.long
def test_a_worker_that_freezes_while_idle_is_replaced(tmp_path, fabric_model, monkeypatch):
    others = set(psutil.Process().children())
    with watching(tmp_path, fabric_model, workers=1, timeout=15) as (folder, said):
        monkeypatch.setattr(supervisor, "_START_UP", 15)
        (worker,) = set(psutil.Process().children()) - others
        worker.suspend()
        save(folder / "a.png", HOLED)
        wait_for(lambda: any(line.startswith("reject") for line in said))
    assert not worker.is_running()
