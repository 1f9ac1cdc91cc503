"""What needs downloads or builds of its own, and so is run by `make test-installs` alone."""

import base64
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.google_cloud import FORBID_SOCKETS
from tests.helpers import ROOT, full_paths, items, program

pytestmark = pytest.mark.installs

UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode in (0, 3), done.stdout + done.stderr
    return done.stdout


def installed(folder, *what):
    """The `bin` of a new environment."""
    run(UV, "venv", "--quiet", "--python", sys.executable, folder)
    run(UV, "pip", "install", "--quiet", "--python", folder / "bin/python", *what)
    return folder / "bin"


def verdicts(run):
    return {name: row["verdict"] for name, row in items(run).items()}


def test_the_lowest_declared_versions(tmp_path, mixed, mixed_run, xray_training, shared):
    tools = installed(tmp_path / "venv", "--resolution=lowest-direct", f"{ROOT}[s3,gcs]")
    command = tools / "pickglass"
    assert "finish" in run(command, "--help")
    run(command, "evaluate", mixed[0], "--model", mixed[1], "-o", tmp_path / "run")
    assert verdicts(tmp_path / "run") == verdicts(mixed_run)
    run(command, "fit", "fabric", shared / "reference.png", "-o", tmp_path / "box")
    fit = "import sys, pickglass; pickglass.fit_xray(*sys.argv[1:], steps=10, folds=2)"
    run(tools / "python", "-P", "-c", fit, xray_training, tmp_path / "line")


SUBMIT = """
import sys, fsspec, pickglass
for name, folder in zip(("scans", "model"), sys.argv[1:]):
    fsspec.filesystem("memory").put(folder, name, recursive=True)
options = "--project=mill --region=europe-west1 --temp_location=gs://mill/temp --dry_run=True"
options += " --no_auth --dataflow_job_file=job.json"
paths = "memory://scans", "memory://model", "memory://run"
pickglass.audit(*paths, runner="dataflow", options=options.split())
"""


def test_dataflows_workers_get_all_they_need_from_a_plain_install(
    tmp_path, fabric_set, fabric_model
):
    tools = installed(tmp_path / "plain", f"{ROOT}[dataflow]")
    run(tools / "python", "-c", FORBID_SOCKETS + SUBMIT, fabric_set, fabric_model, cwd=tmp_path)
    graph = json.loads((tmp_path / "job.json").read_text())["pipeline"]["components"]
    staged = b"\n".join(
        base64.b64decode(each["typePayload"])
        for environment in graph["environments"].values()
        for each in environment["dependencies"]
    )
    (package,) = set(re.findall(rb"/[\w/.-]+\.tar\.gz", staged))
    tools = installed(tmp_path / "worker", package.decode())
    run(tools / "python", "-c", "import gcsfs")
    audit = "audit", fabric_set, "--model", fabric_model, "-o", tmp_path / "run"
    assert "7 passed" in run(tools / "pickglass", *audit, cwd=tmp_path)


ON_PRISM = """
import json, sys, apache_beam as beam, pickglass
from pathlib import Path
from tests.helpers import inspected_by

prism, manifest, model, folder = sys.argv[1:]
options = beam.options.pipeline_options.PipelineOptions([f"--prism_location={prism}"])
found, _ = inspected_by(beam.Pipeline("PrismRunner", options), manifest, model, Path(folder))
print(json.dumps({row["id"]: row["verdict"] for row in found}))
"""


def test_inspect_on_prism(tmp_path, mixed, mixed_run):
    """Prism listens on every interface, so it is given a network that has only loopback."""
    alone = (
        program("unshare"),
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        'ip link set lo up; "$@"',
        "-",
    )
    program("ip")
    arguments = program("prism"), full_paths(mixed[0], tmp_path), mixed[1], tmp_path
    environment = os.environ | {"HOME": str(tmp_path)}  # where Beam keeps its copy
    found = run(*alone, sys.executable, "-c", ON_PRISM, *arguments, cwd=ROOT, env=environment)
    assert json.loads(found.splitlines()[-1]) == verdicts(mixed_run)
