"""A cluster's job, run on Beam's in-process engine. `test_flink` runs it on a cluster."""

import shutil
from dataclasses import dataclass, replace

import apache_beam as beam
import pyarrow.parquet as pq
import pytest

import pickglass
from pickglass import InputError, Run, RunError
from pickglass.pipelines import audit
from pickglass.runners import embedded
from pickglass.runners.cluster import Cluster, Job
from pickglass.storage import files, parts
from pickglass.storage.manifests import tables
from pickglass.storage.plan import Plan
from pickglass.transforms import ReadManifest, Stage
from tests.helpers import ROOT, held, items, outcome, repeated, write_csv, write_parquet
from tests.servers import free_ports


@dataclass
class Failed:
    error: Exception
    state = "FAILED"

    def wait_until_finish(self):
        raise RuntimeError(f"{type(self.error).__name__}: {self.error}")


class InProcessCluster(Cluster):
    name = "in process"

    def before_running(self):
        pass

    def submit(self, name, graph, streaming, note):
        graph(pipeline := embedded.embedded_pipeline())
        try:
            self.before_running()
            return Job(pipeline.run())
        except Exception as error:
            return Job(Failed(error))


@pytest.fixture
def cluster(monkeypatch):
    """What `runner="cluster"` then stands for. Its parts are of five rows."""
    engine, choose = InProcessCluster([]), audit.choose_runner
    monkeypatch.setattr(parts, "PART_ROWS", 5)
    monkeypatch.setattr(
        audit,
        "choose_runner",
        lambda name, *rest: engine if name == "cluster" else choose(name, *rest),
    )
    return engine


def test_the_job_makes_the_run_that_the_direct_runner_makes(tmp_path, cluster, mixed, mixed_run):
    run = pickglass.evaluate(*mixed, tmp_path, runner="cluster")
    assert (outcome(run), run.metrics) == (outcome(mixed_run), mixed_run.metrics)
    assert run.summary.keys() == mixed_run.summary.keys()
    for key in ("counts", "inspected", "manifest_sha256", "errors", "models"):
        assert run.summary[key] == mixed_run.summary[key]
    assert run.summary["counters"]["verdict/pass"] == run.summary["counts"]["pass"]
    assert held(run) == held(mixed_run)
    left = [
        path for name in ("plan", "pending", "journal") for path in tmp_path.glob(f"{name}/**/*")
    ]
    assert not any(path.is_file() for path in left)


@pytest.mark.parametrize("turns", [("cluster", "direct"), ("direct", "cluster")])
@pytest.mark.long
def test_either_resumes_the_other_after_the_manifest_has_changed(
    tmp_path, cluster, fabric_set, fabric_model, turns
):
    rows = pq.read_table(repeated(tmp_path / "m.parquet", fabric_set, 16)).to_pylist()
    rows[9]["image_path"] = str(tmp_path / "late.png")
    first, run = write_parquet(tmp_path / "m.parquet", rows[:14]), tmp_path / "run"
    pickglass.audit(first, fabric_model, run, runner=turns[0])
    shutil.copy(rows[0]["image_path"], tmp_path / "late.png")
    rows[3]["image_path"] = rows[12]["image_path"]
    changed = [row | {"lot": "007"} for row in rows[:0:-1]]
    second = write_parquet(tmp_path / "m.parquet", changed)
    again = pickglass.audit(second, fabric_model, run, runner=turns[1])
    assert outcome(again) == outcome(pickglass.audit(second, fabric_model, tmp_path / "fresh"))
    assert [again.summary[key] for key in ("inspected", "kept")] == [4, 11]
    assert again.summary["unlisted"] == {"dropped": 1, "held": 1}
    assert sorted(pq.read_table(run / "retired")["id"].to_pylist()) == ["000000", "000003"]


def test_a_run_of_format_1_resumes_in_a_job(tmp_path, cluster):
    stored = shutil.copytree(ROOT / "tests/format-1", tmp_path / "format-1")
    before = Run.open(stored / "run").metrics
    run = pickglass.evaluate(
        stored / "manifest.csv", stored / "models", stored / "run", runner="cluster"
    )
    assert (run.summary["kept"], run.metrics) == (4, before)


@pytest.mark.long
def test_scans_within_a_manifest_are_read_piece_by_piece(
    tmp_path, cluster, fabric_set, fabric_model, monkeypatch
):
    monkeypatch.setattr(tables, "_PIECE_BYTES", 1)
    scans = sorted(fabric_set.glob("[gd]*/*.png"))
    table = pq.read_table(
        write_parquet(
            tmp_path / "m.parquet", [{"image_bytes": each.read_bytes()} for each in scans]
        )
    )
    pq.write_table(table, tmp_path / "m.parquet", row_group_size=4)
    files.write_bytes(url := "memory://embedded/m.parquet", (tmp_path / "m.parquet").read_bytes())
    assert len(pickglass.open_manifest(url).sheet.pieces) == 4
    run = pickglass.audit(url, fabric_model, tmp_path / "run", runner="cluster")
    direct = pickglass.audit(tmp_path / "m.parquet", fabric_model, tmp_path / "direct")
    assert outcome(run) == outcome(direct)
    assert pickglass.audit(url, fabric_model, run.url, runner="cluster").summary["kept"] == 14


def test_a_signed_url_is_never_stored(tmp_path, cluster, fabric_set, fabric_model):
    url = "memory://signed/a.png?X-Amz-Signature=hunter2"
    files.write_bytes(url, (fabric_set / "good/fabric-00000.png").read_bytes())
    stored = {}

    def look():
        stored.update(
            {path: path.read_bytes() for path in tmp_path.glob("run/**/*") if path.is_file()}
        )

    cluster.before_running = look
    manifest = write_csv(tmp_path / "m.csv", [{"image_path": url}])
    run = pickglass.audit(manifest, fabric_model, tmp_path / "run", runner="cluster")
    look()
    assert run.summary["counts"]["pass"] == 1
    assert tmp_path / "run/plan/rows-0" in stored
    assert not any(b"hunter2" in data for data in stored.values())


def test_a_manifest_that_changes_after_it_was_checked_fails_the_job(
    tmp_path, cluster, fabric_model
):
    files.write_bytes(url := "memory://changing/m.csv", b"image_path\na.png\n")
    cluster.before_running = lambda: files.write_bytes(url, b"image_path\nb.png\nb.png\n")
    with pytest.raises(RunError, match="was changed after it was checked"):
        pickglass.audit(url, fabric_model, tmp_path, runner="cluster")
    assert list(held(tmp_path)) == ["a.png"]


def test_a_job_that_loses_a_row_does_not_complete(
    tmp_path, cluster, fabric_set, fabric_model, monkeypatch
):
    def all_but_one(self, begin):
        return begin | beam.Create(list(self.manifest.rows())[1:])

    monkeypatch.setattr(ReadManifest, "expand", all_but_one)
    with pytest.raises(RunError, match="given 14 rows, and has 13"):
        pickglass.audit(fabric_set, fabric_model, tmp_path, runner="cluster")
    assert len(items(tmp_path).keys() | held(tmp_path).keys()) == 14


@pytest.mark.parametrize("then", ["finish", "audit"])
@pytest.mark.long
def test_rows_stay_held_if_a_detached_job_never_starts_and_their_scans_go(
    tmp_path, cluster, fabric_set, fabric_model, monkeypatch, then
):
    scans = shutil.copytree(fabric_set / "good", tmp_path / "scans")
    run = pickglass.audit(scans, fabric_model, tmp_path / "run")
    for name in ("new.png", "fabric-00000.png"):
        shutil.copy(fabric_set / "defect/fabric-00003.png", scans / name)
    address = {"runner": "flink", "master": f"http://127.0.0.1:{free_ports(1)[0]}", "name": "x"}
    monkeypatch.setattr(cluster, "submit", lambda *given: given[3](address) or Job(None, address))
    pickglass.audit(scans, fabric_model, run.url, runner="cluster", detach=True)
    assert (run.summary, (tmp_path / "run/hold.csv").exists()) == ({}, False)
    (scans / "new.png").unlink()
    if then == "finish":
        with pytest.raises(RunError, match=r"(?s)cannot reach.*delete .*job\.json"):
            pickglass.finish(run.url)
    (tmp_path / "run/plan/job.json").unlink()
    if then == "finish":
        with pytest.raises(RunError, match="is not complete"):
            pickglass.finish(run.url)
    else:
        pickglass.audit(scans, fabric_model, run.url)
    assert held(run).keys() == {"new.png", "fabric-00000.png"}


@dataclass
class BreakTheJob(Stage):
    unless: str

    def apply(self, scan):
        if scan.row.id == "000012" and not files.exists(self.unless):
            raise InputError("the disk is on fire")


def test_a_failed_job_gives_its_cause_and_holds_what_it_never_reached(
    tmp_path, cluster, fabric_set, fabric_model
):
    manifest = repeated(tmp_path / "m.parquet", fabric_set, 20)
    arguments = manifest, fabric_model, tmp_path / "run"
    settings = {"runner": "cluster", "stages": [BreakTheJob(str(tmp_path / "mended"))]}
    with pytest.raises(RunError, match=r"job failed: .*the disk is on fire$"):
        pickglass.audit(*arguments, **settings)
    passed = {name for name, row in items(arguments[2]).items() if row["verdict"] == "pass"}
    assert held(arguments[2]).keys() == {f"{n:06}" for n in range(20)} - passed
    with pytest.raises(RunError, match="is not complete"):
        pickglass.finish(arguments[2])
    (tmp_path / "mended").touch()
    assert pickglass.audit(*arguments, **settings).summary["counts"]["total"] == 20


@pytest.mark.long
def test_a_job_that_fails_is_tried_again_where_its_runner_would_not(
    tmp_path, cluster, fabric_set, fabric_model
):
    turns = iter([lambda: None, (tmp_path / "mended").touch])
    cluster.tries, cluster.before_running = 3, lambda: next(turns)()
    manifest = repeated(tmp_path / "m.parquet", fabric_set, 20)
    settings = {"runner": "cluster", "stages": [BreakTheJob(str(tmp_path / "mended"))]}
    run = pickglass.audit(manifest, fabric_model, tmp_path / "run", **settings)
    assert (run.summary["counts"]["total"], run.summary["counts"]["error"]) == (20, 0)


def test_a_job_writes_nothing_once_the_run_is_taken_from_it(tmp_path, mixed_run):
    run = Run(str(tmp_path))
    Plan(run).write({"name": "old"})
    old, (records,) = replace(run, job="old"), mixed_run.records()
    old.publish(0, records)
    Plan(run).write({"name": "new"})
    with pytest.raises(RunError, match="no longer has"):
        old.publish(1, records)
    assert run.parts() == [0]


def test_only_a_cluster_can_be_detached_from(tmp_path, mixed):
    with pytest.raises(InputError, match="--detach needs a cluster"):
        pickglass.audit(*mixed, tmp_path / "run", detach=True)
