import base64
import json
import subprocess
import sys

import fsspec
import pytest

import pickglass
from pickglass import InputError, RunError
from pickglass.runners.dataflow import DataflowJob
from pickglass.storage import files, scans
from pickglass.storage.plan import Plan
from tests.google_cloud import FORBID_SOCKETS, google_cloud

OPTIONS = ["--project=mill", "--region=europe-west1", "--temp_location=gs://mill-temp/beam"]

OFFLINE = """
import fsspec, pickglass

command, scans, model, *options = sys.argv[1:]
store = fsspec.filesystem("memory")
store.put(scans, "/scans", recursive=True)
store.put(model, "/model", recursive=True)
paths = "memory://scans", "memory://model", "memory://run"
getattr(pickglass, command)(*paths, runner="DataflowRunner", options=options)
assert not attempts, attempts
assert not store.exists("/run")
"""


@pytest.mark.parametrize(
    ("command", "kind", "steps"),
    [
        (
            "evaluate",
            "JOB_TYPE_BATCH",
            ["ReadManifest", "SkipDone", "WriteRun", "AggregateConfusion"],
        ),
        ("watch", "JOB_TYPE_STREAMING", ["WatchFolder", "AlertOnJump"]),
    ],
)
@pytest.mark.long
def test_the_job_is_built_offline(tmp_path, fabric_set, fabric_model, command, kind, steps):
    options = [*OPTIONS, "--dry_run=True", "--no_auth", "--dataflow_job_file=job.json"]
    (tmp_path / "setup.py").write_text("from setuptools import setup; setup(name='stages')")
    options += ["--setup_file", "setup.py"] * (command == "watch")
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            FORBID_SOCKETS + OFFLINE,
            command,
            fabric_set,
            fabric_model,
            *options,
        ],
        capture_output=True,
        text=True,
        check=False,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    text = (tmp_path / "job.json").read_text()
    assert json.loads(text)["type"] == kind
    environments = json.loads(text)["pipeline"]["components"]["environments"].values()
    shipped = [
        base64.b64decode(each["rolePayload"])
        for place in environments
        for each in place["dependencies"]
    ]
    assert any(f"pickglass-{pickglass.__version__}.tar.gz".encode() in name for name in shipped)
    assert all(
        step in text
        for step in [*steps, "LoadScans", "ScoreMotifs", "ClassifyCrops", "CommitResults"]
    )


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("gs://mill/run", OPTIONS[:1], "needs --region, --temp_location"),
        ("gs://mill/run", [*OPTIONS, "--staging_location=/tmp"], "gs:// path"),
        ("gs://mill/run", [*OPTIONS, "--max_num_worker=9"], "did you mean --max_num_workers"),
        ("gs://mill/run", [*OPTIONS, "--dataflow_job_file=x"], "still submits"),
        ("gs://Mill Scans/run", OPTIONS, "valid bucket name"),
        ("run", OPTIONS, "cannot reach the run"),
        ("gs://mill/run", OPTIONS, "cannot reach the model"),
    ],
)
def test_checks_before_submission(output, options, message):
    with pytest.raises(InputError, match=message):
        pickglass.audit("scans", "model", output, runner="dataflow", options=options)


@pytest.fixture
def google(monkeypatch):
    monkeypatch.setattr(DataflowJob, "look_seconds", 0)
    with google_cloud(monkeypatch) as cloud:
        yield cloud


@pytest.fixture
def night(request, google, fabric_set, fabric_model):
    """The run, and what audits into it."""
    root = f"memory://{request.node.name}"
    for name, folder in (("scans", fabric_set), ("model", fabric_model)):
        fsspec.filesystem("memory").put(str(folder), f"{root}/{name}", recursive=True)
    options = [*OPTIONS, "--no_auth", f"--dataflow_endpoint={google.url}"]

    def audit(**settings):
        paths = (f"{root}/{name}" for name in ("scans", "model", "run"))
        return pickglass.audit(*paths, runner="dataflow", options=options, **settings)

    return pickglass.Run(f"{root}/run"), audit


LINK = r"https://console.cloud.google.com/dataflow/jobs/europe-west1/0\?project=mill"


@pytest.mark.parametrize(
    ("state", "message"), [("CANCELLED", "was cancelled"), ("FAILED", "failed: MemoryError: full")]
)
def test_a_job_that_ends_is_not_submitted_again(google, night, state, message):
    google.first_state, said = state, []
    google.errors = ["Traceback (most recent call last):\nMemoryError: full", "Workflow failed."]
    with pytest.raises(RunError, match=f"{LINK} {message}$"):
        night[1](say=said.append)
    assert (google.jobs, "jobs/europe-west1/0" in said[-1]) == ([state], True)
    assert files.read_bytes(f"{night[0].url}/hold.csv").count(b"not reached") == 14


def test_a_job_that_is_refused_gives_the_cause(google, night):
    google.refusal = "Quota exceeded for CPUS"
    with pytest.raises(RunError, match=r"did not take the job: .*Quota exceeded"):
        night[1]()


def test_a_detached_job_keeps_its_run_but_one_left_by_a_kill_is_cancelled(google, night):
    run, audit = night
    audit(detach=True)
    for command in (audit, lambda: pickglass.write_report(run.url)):
        with pytest.raises(InputError, match=f"{LINK} is still writing"):
            command()
    Plan(run).write(Plan(run).card | {"detached": False})
    audit(detach=True)
    assert google.jobs == ["CANCELLED", "RUNNING"]
    google.jobs[1] = "FAILED"
    with pytest.raises(RunError, match="failed: no cause was given"):
        pickglass.finish(run.url)
    assert files.read_bytes(f"{run.url}/hold.csv").count(b"not reached") == 14


def test_a_scan_in_gcs_takes_two_requests_and_no_listing(google):
    assert scans.fetch("gs://mill/night/a.png").data == b"pixels"
    assert [path.partition("?")[0][-22:] for path in google.asked] == ["b/mill/o/night%2Fa.png"] * 2
