"""The scripts in `examples/` and `benchmarks/`, and the walk-through."""

import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest

import pickglass
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import ROOT, cli, save, write_csv


def run_example(*command, **environment):
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | environment,
    )


@pytest.mark.long
def test_each_benchmark_starts(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmark", "--help"])
    scripts = [path for path in ROOT.glob("benchmarks/**/*.py") if "__main__" in path.read_text()]
    assert len(scripts) > 10
    for name in ("peers", "cuda"):  # which need anomalib, and a GPU
        scripts.remove(ROOT / f"benchmarks/{name}.py")
    for script in scripts:
        with pytest.raises(SystemExit):
            runpy.run_path(script, run_name="__main__")
        assert "--keep" in capsys.readouterr().out


def test_the_walkthrough_prints_what_it_says(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/camera_folder.py"], cwd=tmp_path, check=True)
    text = (ROOT / "docs/walkthrough.md").read_text()
    steps = re.findall(r"```sh\npickglass (.*)\n```\n\n```\n([^`]*)```", text)
    assert len(steps) == 3
    for command, shown in steps:
        if command.startswith("roll"):
            decisions = {"0003": "confirmed", "0008": "confirmed", "0014": "dismissed"}
            rows = [{"id": f"dobby/007_{n}.png", "decision": each} for n, each in decisions.items()]
            given = write_csv(tmp_path / "given.csv", rows)
            pickglass.write_report(tmp_path / "runs/monday", decisions=given)
        printed = cli(*shlex.split(command), cwd=tmp_path).stdout
        assert set(shown.splitlines()) - {"..."} <= set(printed.splitlines())


@pytest.mark.long
def test_the_python_examples(tmp_path, fabric_set, fabric_model):
    pixels = simulate_fabric(1).pixels
    pixels[9:29, 9:29] = 255
    done = run_example(
        sys.executable,
        ROOT / "examples/custom_stage.py",
        save(tmp_path / "a.png", pixels),
        fabric_model,
        tmp_path / "run",
    )
    assert "a.png glare" in done.stdout
    done = run_example(
        sys.executable,
        ROOT / "examples/own_pipeline.py",
        fabric_model,
        *fabric_set.glob("[gd]*/*.png"),
        "gone.png",
    )
    counts = dict(line.rsplit(" ", 1) for line in done.stdout.splitlines())
    assert (counts["good"], int(counts["defect"]) >= 7, counts["not inspected"]) == ("0", True, "1")


@pytest.mark.parametrize(
    ("folder", "status", "says"),
    [("good", 0, ""), ("defect", 4, "Items were flagged"), ("nowhere", 2, "NOTHING WAS INSPECTED")],
)
@pytest.mark.long
def test_the_nightly_script(tmp_path, fabric_set, fabric_model, folder, status, says):
    done = run_example(
        ROOT / "examples/nightly.sh",
        fabric_set / folder,
        fabric_model,
        tmp_path,
        PICKGLASS=os.path.join(os.path.dirname(sys.executable), "pickglass"),
    )
    assert (done.returncode, done.stdout.partition(":")[0]) == (status, says)
    assert len(list(tmp_path.glob("????-??-??/run.json"))) == (status != 2)
