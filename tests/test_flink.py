import os

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from PIL import Image

import pickglass
from pickglass import Run
from pickglass.runners.flink import server
from tests.helpers import (
    cli,
    full_paths,
    inspected_by,
    items,
    outcome,
    repeated,
    retouched,
    save,
    start,
    wait_for,
)
from tests.servers import flink_cluster, listening


@pytest.mark.parametrize(
    ("environment", "options", "message"),
    [
        ({"JAVA_HOME": "/nowhere"}, [], "install a JDK"),
        ({"JAVA_HOME": "{}"}, [], "install Maven"),
        ({"JAVA_HOME": "{}"}, ["--flink_job_server_jar=no.jar"], "does not exist"),
    ],
)
def test_a_missing_java_or_jar_says_what_to_do(tmp_path, environment, options, message):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/java").touch(0o755)
    environment = os.environ | {
        "PATH": "",
        "XDG_CACHE_HOME": str(tmp_path),
        "JAVA_HOME": environment["JAVA_HOME"].format(tmp_path),
    }
    done = cli(
        "audit",
        "x",
        "--model",
        "x",
        "-o",
        tmp_path / "run",
        "--runner",
        "flink",
        *options,
        env=environment,
    )
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.flink
def test_embedded_flink_equals_the_direct_runner_and_stays_on_loopback(tmp_path, mixed, mixed_run):
    addresses = set()
    with start(
        "evaluate", mixed[0], "--model", mixed[1], "-o", tmp_path, "--runner", "flink"
    ) as process:
        wait_for(
            lambda: addresses.update(listening(process.pid)) or process.poll() is not None, 400
        )
        assert process.returncode == 3, process.stdout.read()
    run = Run.open(tmp_path)
    assert (outcome(run), run.metrics) == (outcome(mixed_run), mixed_run.metrics)
    assert run.summary["counters"]["verdict/pass"] == run.summary["counts"]["pass"]
    assert run.summary["timings"]["stage_seconds"]["ScoreMotifs"] > 0
    assert addresses == {"127.0.0.1"}


@pytest.mark.flink
def test_a_misspelt_flink_option_is_an_error(tmp_path, mixed):
    done = cli(
        "audit",
        mixed[0],
        "--model",
        mixed[1],
        "-o",
        tmp_path,
        "--runner=FlinkRunner",
        "--max_bundle_size",
        "9",
        "--paralelism=2",
    )
    assert (done.returncode, "did you mean --parallelism" in done.stderr) == (2, True)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with flink_cluster(tmp_path_factory.mktemp("flink")) as running:
        yield running


@pytest.mark.flink
def test_watching_on_a_cluster_counts_each_scan_once_across_a_failure(
    tmp_path, cluster, fabric_set, fabric_model
):
    (folder := tmp_path / "in").mkdir()
    run = Run(str(tmp_path / "run"))

    def arrive(kind, scan, first=0):
        pixels = np.array(Image.open(fabric_set / scan))
        for number in range(first, first + 20):
            save(folder / f"{kind}-{number}.png", retouched(pixels, number))

    def counted():
        return [sum(window[key] for window in run.windows) for key in ("scans", "flagged")]

    def checkpoints(state):
        return cluster.get(f"{cluster.job()}/checkpoints").get("counts", {}).get(state, 0)

    options = "--runner=flink", "--window=2", "--workers=2", *cluster.options
    with start("watch", folder, "--model", fabric_model, "-o", run, *options) as process:
        try:
            arrive("good", "good/fabric-00000.png")
            wait_for(lambda: counted() == [20, 0], 180)
            before = checkpoints("completed")
            wait_for(lambda: checkpoints("completed") > before)
            arrive("bad", "defect/fabric-00003.png")
            wait_for(lambda: len(items(run)) > 20)
            cluster.kill_workers()  # with results committed that no checkpoint has counted
            wait_for(lambda: checkpoints("restored"))
            arrive("late", "good/fabric-00000.png", 20)
            wait_for(lambda: len(items(run)) == 60 and counted() == [60, 20])
        finally:
            process.terminate()
        assert "ALERT" in process.communicate()[0]
    summary = run.summary
    assert (process.returncode, summary["counts"]["pass"], summary["inspected"]) == (0, 40, 60)
    assert summary["counters"]["verdict/pass"] >= 40  # some may have been inspected again
    assert summary["timings"]["stage_seconds"]["ScoreMotifs"] > 0
    wait_for(lambda: not cluster.job())


@pytest.mark.flink
def test_the_portable_runner_on_a_job_server_of_ones_own(tmp_path, cluster, mixed, mixed_run):
    with server.job_server(server.classpath(), f"http://{cluster.master}") as (endpoint, _):
        options = [f"--job_endpoint={endpoint}", *cluster.options]
        run = pickglass.evaluate(*mixed, tmp_path, runner="PortableRunner", options=options)
    assert outcome(run) == outcome(mixed_run)


@pytest.mark.flink
def test_inspect_in_a_users_pipeline(tmp_path, cluster, mixed, mixed_run):
    with server.job_server(server.classpath(), f"http://{cluster.master}") as (endpoint, _):
        options = PipelineOptions([f"--job_endpoint={endpoint}", *cluster.options])
        pipeline = beam.Pipeline("PortableRunner", options)
        found, _ = inspected_by(pipeline, full_paths(mixed[0], tmp_path), mixed[1], tmp_path)
    assert {row["id"]: (row["score"], row["lot"]) for row in found} == {
        name: (row["score"], "007") for name, row in items(mixed_run).items()
    }


@pytest.mark.flink
def test_a_task_manager_dies_and_every_item_is_there_once(
    tmp_path, cluster, fabric_set, fabric_model
):
    manifest = repeated(tmp_path / "m.parquet", fabric_set, 3000)
    with start(
        "audit",
        manifest,
        "--model",
        fabric_model,
        "-o",
        tmp_path / "run",
        "--runner=flink",
        "--workers=2",
        *cluster.options,
    ) as process:
        wait_for(
            lambda: (
                (tmp_path / "run/masks").exists() and len(os.listdir(tmp_path / "run/masks")) > 300
            ),
            100,
        )
        job = cluster.job()
        cluster.task_managers[0].kill()
        output = process.communicate(timeout=400)[0]
    assert process.returncode == 0, output
    assert cluster.get(job)["state"] == "FAILED"
    assert outcome(Run.open(tmp_path / "run")) == outcome(
        pickglass.audit(manifest, fabric_model, tmp_path / "direct")
    )
