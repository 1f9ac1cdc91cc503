import os
import signal

import apache_beam as beam
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from PIL import Image

import pickglass
from pickglass import Run
from pickglass.runners.flink import rest, server
from pickglass.storage import files
from tests.helpers import (
    ROOT,
    cli,
    held,
    inspected_by,
    items,
    outcome,
    program,
    repeated,
    retouched,
    save,
    start,
    wait_for,
    write_parquet,
)
from tests.servers import flink_cluster, free_ports, listening, proxy, seaweed, use_environment

STORED = ROOT / "tests/format-2"


@pytest.mark.parametrize(
    ("environment", "options", "message"),
    [
        ({"JAVA_HOME": "/nowhere"}, [], "install a JDK"),
        ({"JAVA_HOME": "{}"}, [], "install Maven"),
        ({"JAVA_HOME": "{}"}, ["--flink_job_server_jar=no.jar"], "does not exist"),
    ],
)
@pytest.mark.long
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
def test_embedded_flink_equals_the_direct_runner_and_stays_on_loopback(tmp_path):
    """With a stored model of each method."""
    addresses, manifest, models = set(), STORED / "manifest.csv", STORED / "models"
    direct = pickglass.evaluate(manifest, models, tmp_path / "direct")
    command = "evaluate", manifest, "--model", models, "-o", tmp_path / "run", "--runner", "flink"
    with start(*command, "--workers=2") as process:
        wait_for(
            lambda: addresses.update(listening(process.pid)) or process.poll() is not None, 400
        )
        assert process.returncode == 0, process.stdout.read()
    run = Run.open(tmp_path / "run")
    assert (outcome(run), run.metrics) == (outcome(direct), direct.metrics)
    assert run.summary["counters"]["bytes_read"] == direct.summary["counters"]["bytes_read"]
    assert run.summary["timings"]["stage_seconds"]["ScoreMotifs"] > 0
    assert addresses == {"127.0.0.1"}


@pytest.mark.flink
@pytest.mark.slow
def test_a_misspelt_flink_option_is_an_error(tmp_path):
    done = cli(
        "audit",
        STORED / "manifest.csv",
        "--model",
        STORED / "models",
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
@pytest.mark.slow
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
@pytest.mark.slow
def test_a_job_server_of_ones_own(tmp_path, cluster, fabric_set, fabric_model):
    """It takes an audit, and a user's own pipeline."""
    manifest = repeated(tmp_path / "m.parquet", fabric_set, 14)
    expected = pickglass.audit(manifest, fabric_model, tmp_path / "direct")
    with server.job_server(server.classpath(), f"http://{cluster.master}") as (endpoint, _):
        options = [
            f"--job_endpoint={endpoint}",
            *cluster.options,
        ]
        settings = {"runner": "PortableRunner", "options": options, "detach": True}
        run = pickglass.audit(manifest, fabric_model, tmp_path / "run", **settings)
        assert not run.summary
        assert outcome(pickglass.finish(run.url)) == outcome(expected)
        pipeline = beam.Pipeline("PortableRunner", PipelineOptions(options))
        found, _ = inspected_by(pipeline, manifest, fabric_model, tmp_path)
    assert {row["id"]: row["score"] for row in found} == {
        name: row["score"] for name, row in items(expected).items()
    }


@pytest.mark.flink
@pytest.mark.slow
def test_a_job_outlives_its_command_and_a_cancelled_one_stays_cancelled(
    tmp_path, cluster, fabric_set, fabric_model
):
    """With the command's own pool of workers, and a proxy that must not be used."""
    manifest, run = repeated(tmp_path / "m.parquet", fabric_set, 100), tmp_path / "run"
    command = "audit", manifest, "--model", fabric_model, "-o", run, "--runner=flink"
    command += f"--flink_master={cluster.master}", "--sdk_worker_parallelism=1"
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["http_proxy"] = f"http://127.0.0.1:{free_ports(1)[0]}"
    with start(*command, env=environment) as process:
        rest.ask(f"http://{cluster.master}", f"{wait_for(cluster.job)}?mode=cancel", "PATCH")
        output = process.communicate()[0]
    assert (process.returncode, "was cancelled" in output, cluster.job()) == (1, True, None)
    assert len(held(run)) == 100

    with start(*command, env=environment, start_new_session=True) as process:
        wait_for(cluster.job)
        (pool,) = (
            p for p in psutil.Process(process.pid).children() if "_serve" in str(p.cmdline())
        )
        os.killpg(process.pid, signal.SIGKILL)
    wait_for((run / "run.json").exists, 200)
    assert (len(items(run)), cli("finish", run, "--fail-on-findings").returncode) == (100, 4)
    wait_for(lambda: not pool.is_running() or pool.status() == "zombie")


@pytest.mark.flink
@pytest.mark.slow
def test_a_detached_job_on_s3_survives_the_death_of_a_task_manager(
    tmp_path, cluster, fabric_set, fabric_model, monkeypatch
):
    rows = pq.read_table(repeated(tmp_path / "m.parquet", fabric_set, 2100)).to_pylist()
    rows = [row | {"label": int("defect" in row["image_path"])} for row in rows]
    # Few are flagged, since each picture is a request.
    rows = [
        row | {"image_path": rows[-1]["image_path"]} if n > 140 else row
        for n, row in enumerate(rows)
    ]
    manifest, run = write_parquet(tmp_path / "m.parquet", rows), Run("s3://scans/detached")
    (tmp_path / "s3").mkdir()
    with seaweed(program("weed"), tmp_path / "s3") as environment:
        use_environment(monkeypatch, environment)
        files.write_bytes("s3://scans/m.parquet", manifest.read_bytes())
        with proxy(environment["AWS_ENDPOINT_URL"]) as (endpoint, requests):
            counted = os.environ | {"AWS_ENDPOINT_URL": endpoint}
            arguments = "s3://scans/m.parquet", "--model", fabric_model, "-o", run.url
            options = "--runner=flink", "--workers=2", *cluster.options, "--detach"
            done = cli("evaluate", *arguments, *options, env=counted)
            assert (done.returncode, cluster.master in done.stdout) == (0, True), done.stderr
            job = cluster.job()
            wait_for(lambda: run.parts("journal"), 200)
            assert not run.summary
            cluster.task_managers[0].kill()
            wait_for(lambda: cluster.get(job)["state"] in ("FINISHED", "FAILED"), 400)
            left = outcome(run), run.metrics
            done = cli("finish", run.url, env=counted)
    assert (done.returncode, "2,100 items" in done.stdout) == (0, True), done.stderr
    assert cluster.get(f"{job}/exceptions")["exceptionHistory"]["entries"]
    assert len(requests) < 100  # for 2,100 rows
    direct = pickglass.evaluate(manifest, fabric_model, tmp_path / "direct")
    assert left == (outcome(direct), direct.metrics)
