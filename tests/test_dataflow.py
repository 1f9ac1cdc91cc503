import base64
import json
import subprocess
import sys

import pytest

import pickglass
from pickglass import InputError

OPTIONS = ["--project=mill", "--region=europe-west1", "--temp_location=gs://mill-temp/beam"]

# In a process of its own, since an audit hook cannot be taken away again.
OFFLINE = """
import sys

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        attempts.append(arguments)
        raise OSError("sockets are forbidden")

attempts = []
sys.addaudithook(forbid)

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
        ("evaluate", "JOB_TYPE_BATCH", ["Reshuffle"]),
        ("watch", "JOB_TYPE_STREAMING", ["WatchFolder", "AlertOnJump"]),
    ],
)
def test_the_job_is_built_offline(tmp_path, fabric_set, fabric_model, command, kind, steps):
    options = [*OPTIONS, "--dry_run=True", "--no_auth", f"--dataflow_job_file={tmp_path}/job.json"]
    done = subprocess.run(
        [sys.executable, "-c", OFFLINE, command, fabric_set, fabric_model, *options],
        capture_output=True,
        text=True,
        check=False,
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
    assert any(b"workflow.tar.gz" in name for name in shipped)  # the package, as setup.py builds it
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
