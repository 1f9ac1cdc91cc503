"""X-rays on CUDA beside the same machine's CPU: the verdicts, and the time. It needs a GPU."""

import os
from pathlib import Path

import numpy as np
import torch

from benchmarks.bench import Bench, Rows, run_parts
from benchmarks.common import simulated
from benchmarks.timing import command
from pickglass import Run
from pickglass.runners.base import cores

_DEVICES = os.environ, os.environ | {"CUDA_VISIBLE_DEVICES": ""}
_PLACE = ["id", "x", "y", "width", "height"]


def verdicts(bench: Bench) -> Rows:
    """Each method is fitted briefly on CUDA, and that model then evaluates on both."""
    training = simulated(bench.folder / "few", "xray", 40, objects=17, seed=92)
    test = simulated(bench.folder / "test", "xray", 200, seed=98)
    for method, briefly in (("default", "--steps=600"), ("published", "--epochs=8")):
        model = bench.fresh()
        command("fit", "xray", training, "--method", method, briefly, "-o", model)
        yield [f"{method}: 200 scans, CUDA against the CPU", _agreement(bench, test, model)]


def _agreement(bench: Bench, manifest: Path, model: Path) -> str:
    runs = []
    for environment in _DEVICES:
        command("evaluate", manifest, "--model", model, "-o", run := bench.fresh(), env=environment)
        runs.append(Run.open(run))
    cuda, cpu = (run.items for run in runs)
    same = sum(a == b for a, b in zip(cuda["verdict"], cpu["verdict"], strict=True))
    gap = np.abs(cuda["score"].to_numpy() / cpu["score"].to_numpy() - 1)
    places = [
        {tuple(row.values()) for row in run.findings.select(_PLACE).to_pylist()} for run in runs
    ]
    return (
        f"{same} same verdicts; {len(places[0] & places[1])} of {len(places[0] | places[1])} same "
        f"findings; scores within {np.nanmax(gap):.0e} of each other; "
        f"{runs[0].metrics['object']['recall']:.0%} of objects found"
    )


def audit(bench: Bench) -> Rows:
    scans, model = bench.garments
    bench.audit(scans, model, 1)  # numba compiles on the first run ever
    for workers in (1, cores()):
        cuda, cpu = (
            bench.per_scan(scans, model, 150 * workers, f"--workers={workers}", env=environment)
            for environment in _DEVICES
        )
        yield [
            f"Audit with `--workers {workers}`",
            f"{1 / cuda.seconds:.0f} scans a second on CUDA, {cpu.seconds / cuda.seconds:.2f}x the "
            f"CPU's; {cuda.megabytes:.0f} MB against {cpu.megabytes:.0f} MB",
        ]


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU")
    run_parts(__doc__, [torch.cuda.get_device_name(), "Measured"], verdicts, audit)
