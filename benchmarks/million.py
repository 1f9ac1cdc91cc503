"""Evaluating a long manifest with made-up results: all of the job but fetching and inspecting.

One row in a hundred is flagged. No pictures are written.
"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from unittest import mock

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import pickglass
from benchmarks.bench import Bench, Rows, run_parts
from benchmarks.made_up import MadeUpAudit
from benchmarks.timing import high_water
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage import files
from tests.helpers import save, write_parquet
from tests.servers import flink_cluster, proxy, seaweed

SIZES = [int(size) for size in os.environ.get("ROWS", "10000 1000000").split()]
DELAY = 0.05  # seconds added to each request


def evaluate(manifest: str, model: str, real: str, run: str, *options: str) -> None:
    """The command. `real` is a run with a record of each label, to copy."""
    records = tuple(next(pickglass.Run(real).records()).to_pylist())
    with mock.patch("pickglass.pipelines.audit.Audit", partial(MadeUpAudit, records=records)):
        settings = {"runner": "flink", "options": options, "workers": 2} if options else {}
        done = pickglass.evaluate(manifest, model, run, progress=lambda *_: None, **settings)
    assert done.metrics["items"] == done.summary["counts"]["total"]
    print(done.metrics["items"], high_water(psutil.Process()) // 10**6)


def _measure(bench: Bench, count: int, root: str, *options: str, **how: object) -> str:
    rows = [
        {
            "image_path": str(save(bench.fresh(".png"), simulate_fabric(n, defect=defect).pixels)),
            "label": n,
        }
        for n, defect in enumerate((None, "hole"))
    ]
    model = pickglass.fit_fabric(rows[0]["image_path"], bench.fresh())[0].url
    real = pickglass.evaluate(write_parquet(bench.fresh(".parquet"), rows), model, bench.fresh())
    night = {
        "image_path": [f"scans/{n:07}.png" for n in range(count)],
        "label": [int(n % 100 == 99) for n in range(count)],
        "lot": [f"{n // 1000:04}" for n in range(count)],
    }
    pq.write_table(pa.table(night), local := bench.fresh(".parquet"))
    files.write_bytes(manifest := f"{root}/{count}.parquet", local.read_bytes())
    script = "import sys; from benchmarks.million import evaluate; evaluate(*sys.argv[1:])"
    command = [sys.executable, "-c", script, manifest, model, real.url, f"{root}/{count}", *options]
    began = time.monotonic()
    items, megabytes = subprocess.check_output(command, text=True, **how).split()
    assert int(items) == count
    return f"{time.monotonic() - began:.0f} s; the command peaks at {megabytes} MB"


def flink(bench: Bench) -> Rows:
    with (
        seaweed(shutil.which("weed"), bench.empty()) as environment,
        proxy(environment["AWS_ENDPOINT_URL"], DELAY) as (for_workers, by_workers),
        proxy(environment["AWS_ENDPOINT_URL"], DELAY) as (for_command, by_command),
        mock.patch.dict(os.environ, environment | {"AWS_ENDPOINT_URL": for_workers}),
        flink_cluster(bench.empty()) as cluster,
    ):
        own = os.environ | {"AWS_ENDPOINT_URL": for_command}
        for count in SIZES:
            cost = _measure(bench, count, "s3://scans", *cluster.options, env=own)
            requests = f"{len(by_command):,} requests by it, {len(by_workers):,} by the workers"
            yield [f"{count:,} rows on Flink and S3", f"{cost}; {requests}"]
            by_command.clear()
            by_workers.clear()


def direct(bench: Bench) -> Rows:
    for count in SIZES:
        yield [f"{count:,} rows, locally", _measure(bench, count, str(bench.empty()))]


if __name__ == "__main__":
    run_parts(__doc__, ["What", "Measured"], flink, direct)
