import ctypes
import os
import random
import resource
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

import fsspec
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import pickglass
from pickglass import Run, RunError
from pickglass.schemas import Row
from pickglass.storage import scans
from pickglass.storage.resume import Resume
from pickglass.storage.run_index import RunIndex
from pickglass.storage.run_writer import RunWriter
from pickglass.transforms import Stage
from tests.helpers import cli, items, outcome, repeated, start, wait_for, write_parquet

ROWS = 2200  # more than one part


@pytest.fixture(scope="module")
def night(tmp_path_factory, fabric_set, fabric_model):
    """The arguments of a long audit, and its undisturbed result."""
    folder = tmp_path_factory.mktemp("night")
    manifest = repeated(folder / "m.parquet", fabric_set, ROWS)
    return ("audit", manifest, "--model", fabric_model, "--workers=2", "-o"), outcome(
        pickglass.audit(manifest, fabric_model, folder / "run")
    )


def read_while_running(run, seconds):
    """Whenever they are read, the items hold each id once."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if (run / "items/part-000000.parquet").exists():
            ids = pq.read_table(run / "items")["id"].to_pylist()
            assert len(ids) == len(set(ids))
            pq.read_table(run / "findings")
        time.sleep(0.05)


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path, night):
    """Some land as it starts, and the others once it has stored more than it had."""
    (command, expected), rng, kept = night, random.Random(0), [0]

    def stored():
        return len(items(tmp_path)) if (tmp_path / "items/part-000000.parquet").exists() else 0

    for turn in range(8):
        with start(*command, tmp_path, start_new_session=True) as process:
            if working := turn % 3 == 1:
                wait_for(lambda: stored() > kept[-1] or process.poll() is not None)
            read_while_running(tmp_path, rng.uniform(0, 0.3 if working else 1.5))
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        kept.append(stored())
        assert kept[-1] == ROWS or not (tmp_path / "run.json").exists()
    assert kept == sorted(kept)
    assert any(0 < count < ROWS for count in kept)
    assert cli(*command, tmp_path).returncode == 0
    assert outcome(Run.open(tmp_path)) == expected
    assert all(
        (tmp_path / row["defect_mask_path"]).exists()
        for row in expected[0]
        if row["defect_mask_path"]
    )


@pytest.mark.long
def test_workers_listen_on_nothing_and_end_with_their_supervisor(tmp_path, night):
    with start(*night[0], tmp_path) as process:
        wait_for(lambda: (tmp_path / "masks").exists())
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        assert not [connection for each in family for connection in each.net_connections()]
        process.kill()
    wait_for(lambda: all(not each.is_running() or each.status() == "zombie" for each in family))


@pytest.mark.long
def test_an_interrupted_run_keeps_its_work_and_is_not_complete(tmp_path, night):
    with start(*night[0], tmp_path) as process:
        wait_for(lambda: (tmp_path / "masks").exists())
        process.terminate()
        assert "interrupted" in process.communicate()[0]
    assert (process.returncode, (tmp_path / "run.json").exists()) == (1, False)
    assert 0 < len(items(tmp_path)) < ROWS
    assert cli("report", tmp_path).returncode == 0
    assert "The run is not complete" in (tmp_path / "report.html").read_text()


@pytest.mark.long
def test_a_disk_that_fills_up(tmp_path, night):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = cli(*night[0], tmp_path, preexec_fn=no_room)
    assert (done.returncode, "File too large" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )
    assert cli(*night[0], tmp_path).returncode == 0
    assert outcome(Run.open(tmp_path)) == night[1]


@dataclass
class Misbehave(Stage):
    def apply(self, scan):
        if scan.row.id == "000003":
            ctypes.string_at(0)
        if scan.row.id == "000007":
            ctypes.PyDLL(None).sleep(600)  # with the interpreter lock held
        if scan.row.id == "000011":
            raise ZeroDivisionError("oops")


@pytest.mark.long
def test_a_crash_or_hang_in_native_code_costs_one_item(tmp_path, fabric_set, fabric_model, night):
    run = pickglass.audit(
        repeated(tmp_path / "m.parquet", fabric_set, 20),
        fabric_model,
        tmp_path / "run",
        stages=[Misbehave()],
        workers=2,
        timeout=5,
    )
    rows = {row["id"]: row for row in outcome(run)[0]}
    errors = {name: rows.pop(name)["error"] for name in ("000003", "000007", "000011")}
    assert [
        "SIGSEGV" in errors["000003"],
        "timed out" in errors["000007"],
        "oops" in errors["000011"],
    ] == [True] * 3
    assert list(rows.values()) == [row for row in night[1][0][:20] if row["id"] not in errors]


def test_it_stops_early_when_nearly_everything_fails(tmp_path, fabric_model):
    manifest = write_parquet(
        tmp_path / "m.parquet", [{"image_path": f"unmounted/{n}.png"} for n in range(5000)]
    )
    with pytest.raises(RunError, match=r"stopped early.*missing file"):
        pickglass.audit(manifest, fabric_model, tmp_path / "run")
    assert len(items(tmp_path / "run")) < 1000


def test_passing_storage_errors_are_retried():
    class Flaky(MemoryFileSystem):
        protocol, failures = "flaky", 2

        def cat_file(self, path, **options):
            Flaky.failures -= 1
            if Flaky.failures >= 0:
                raise ConnectionResetError
            return super().cat_file(path, **options)

    fsspec.register_implementation("flaky", Flaky)
    Flaky().pipe_file("flaky://scan", b"pixels")
    assert scans.fetch("flaky://scan").data == b"pixels"


def planned(run, rows):
    index = RunIndex()
    for row in rows:
        index.add(row)
    (writer := RunWriter(run, index)).plan(Resume(run, pa.schema([])))
    return writer


def test_committing_twice_is_harmless_and_a_lost_item_is_noticed(tmp_path):
    run = Run(str(tmp_path))
    writer = planned(run, [Row(name, name, name) for name in "ab"])
    assert (items(run), len(pq.read_table(tmp_path / "findings"))) == ({}, 0)
    for name in "aa":
        run.commit([{"id": name, "verdict": "pass", "detail": {"candidates": []}}])
    writer.compact()
    assert [row.id for row in writer.index.pending()] == ["b"]
    with pytest.raises(RunError, match="do not match the manifest"):
        writer.close()


@pytest.mark.parametrize(("models", "changes"), [(2, range(1800, 2001)), (50, range(50, 250))])
def test_rows_go_by_model_only_when_there_are_many(tmp_path, models, changes):
    rows = [Row(str(n), "a.png", "a.png", str(n % models)) for n in range(2000)]
    index = planned(Run(str(tmp_path)), rows).index
    pending = list(index.pending())
    assert sorted(int(row.id) for row in pending) == list(range(2000))
    assert len(list(groupby(row.model for row in pending))) in changes


def test_a_bad_stretch_at_the_start_is_not_a_bad_night(tmp_path, fabric_set, fabric_model):
    good = str(fabric_set / "good/fabric-00000.png")
    rows = [{"id": str(n), "image_path": "gone.png" if n < 300 else good} for n in range(500)]
    run = pickglass.audit(
        write_parquet(tmp_path / "m.parquet", rows), fabric_model, tmp_path / "run"
    )
    assert (run.summary["counts"]["error"], run.summary["counts"]["pass"]) == (300, 200)
