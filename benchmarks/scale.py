"""Flink beside the direct runner; object storage under latency; and streaming."""

import itertools
import os
import shutil
import statistics
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import s3fs

from benchmarks.bench import Bench, Rows, run_parts
from benchmarks.timing import command, high_water
from pickglass import Run
from tests.helpers import outcome, start, write_parquet
from tests.servers import KEY, SECRET, flink_cluster, proxy, seaweed


def flink(bench: Bench) -> Rows:
    """The rows repeat 50 files."""
    scans, model = bench.garments
    rows = pq.read_table(scans / "manifest.parquet").to_pylist()
    rows = [
        row | {"id": str(n), "image_path": str(scans / row["image_path"])}
        for n, row in zip(range(11_008), itertools.cycle(rows))
    ]
    manifest, runs = write_parquet(bench.fresh(".parquet"), rows), []

    def evaluate(*options: str) -> str:
        runs.append(Run(str(bench.fresh())))
        cost = command(
            "evaluate", manifest, "--model", model, "-o", runs[-1], "--workers=2", *options
        )
        return f"{cost.seconds:.0f} s, {len(rows) / cost.seconds:.1f} scans a second"

    with flink_cluster(bench.empty()) as cluster:
        yield [
            "11,008 X-rays on Flink, two TaskManagers",
            evaluate("--runner=flink", *cluster.options),
        ]
    yield ["The same on the direct runner", evaluate()]
    first, second = ((outcome(run), run.metrics) for run in runs)
    yield ["Their items, findings and metrics are equal", first == second]


def storage(bench: Bench) -> Rows:
    (scans, model), rates = bench.garments, []
    with seaweed(shutil.which("weed"), bench.empty()) as environment:
        store = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=environment["AWS_ENDPOINT_URL"]
        )
        store.put(str(scans), "scans/night", recursive=True)
        paths = store.glob("scans/night/*/*.png")
        for delay in (0, 0.05):
            times = []
            with proxy(environment["AWS_ENDPOINT_URL"], delay) as (endpoint, _):
                for count in (8, 608):
                    rows = [
                        {"id": str(n), "image_path": f"s3://{paths[n % len(paths)]}"}
                        for n in range(count)
                    ]
                    manifest = write_parquet(bench.fresh(".parquet"), rows)
                    run = f"s3://scans/run-{delay}-{count}"
                    times.append(
                        command(
                            "audit",
                            manifest,
                            "--model",
                            model,
                            "-o",
                            run,
                            env=os.environ | environment | {"AWS_ENDPOINT_URL": endpoint},
                        ).seconds
                    )
            rates.append(600 / (times[1] - times[0]))
            yield [
                f"X-rays and run on S3, {1000 * delay:.0f} ms added to each request",
                f"{rates[-1]:.1f} scans a second "
                f"({rates[-1] / rates[0] - 1:+.0%}), after {times[0]:.0f} s of start-up",
            ]


def _latencies(process: psutil.Popen, folder: Path, scans: list[Path], prefix: str) -> str:
    """The scans take turns, since one that repeats the last is not inspected."""
    found = []
    for number in range(10):
        time.sleep(0.3)
        shutil.copy(scans[number % len(scans)], folder / f"{prefix}{number}.png")
        began = time.perf_counter()
        next(line for line in process.stdout if f"{prefix}{number}.png" in line)
        found.append(time.perf_counter() - began)
    return f"median {statistics.median(found):.2f} s, worst {max(found):.2f} s"


def _idle(process: psutil.Popen) -> str:
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
    time.sleep(6)
    before = sum(sum(each.cpu_times()[:2]) for each in family)
    time.sleep(10)
    return f"{(sum(sum(each.cpu_times()[:2]) for each in family) - before) / 10:.1%} of a core"


def streaming(bench: Bench) -> Rows:
    (scans, model), folder = bench.garments, bench.empty()
    with start("watch", folder, "--model", model, "-o", bench.fresh()) as process:
        process.stdout.readline()
        yield [
            "`watch`: from a whole X-ray to its verdict",
            _latencies(process, folder, sorted(scans.glob("good/*")), "x"),
        ]
        yield ["`watch`: idle", _idle(process)]
        process.terminate()
        process.communicate()

    (scans, model), folder, run = bench.cloth("plain", (128, 128)), bench.empty(), bench.fresh()
    sources = sorted(scans.glob("good/*.png"))
    with start("watch", folder, "--model", model, "-o", run) as process:
        process.stdout.readline()
        verdicts = (line for line in process.stdout if ".png" in line)
        for done in range(2000, 100_001, 2000):
            for number in range(done - 2000, done):
                shutil.copy(sources[number % len(sources)], folder / f"{number}.png")
            list(itertools.islice(verdicts, 2000))
            if done in (10_000, 100_000):
                memory = [
                    high_water(each) // 10**6
                    for each in (
                        psutil.Process(process.pid),
                        psutil.Process(process.pid).children()[0],
                    )
                ]
                yield [
                    f"`watch` after {done:,} frames",
                    "supervisor {} MB, worker {} MB, {} Parquet files".format(
                        *memory, len(list(run.rglob("*.parquet")))
                    ),
                ]
        yield ["`watch`: idle, with those in the folder", _idle(process)]
        yield [
            "`watch`: to a verdict, with those in the folder",
            _latencies(process, folder, sources, "late"),
        ]
        process.terminate()
        process.communicate()


if __name__ == "__main__":
    run_parts(__doc__, ["What", "Measured"], flink, storage, streaming)
