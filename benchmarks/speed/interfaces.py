"""Other ways in, each beside the usual audit of the same scans."""

import sys

import cv2
import numpy as np

from benchmarks.bench import Bench, Rows
from benchmarks.common import simulated
from benchmarks.speed.ratios import row
from benchmarks.timing import Cost, command, cost_of
from pickglass.storage.images import tiff
from tests.helpers import dicom, repeated

_OWN_PIPELINE = """
import sys, apache_beam as beam, pyarrow.parquet as pq
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from pickglass.transforms import Inspect

manifest, model, output = sys.argv[1:]
with beam.Pipeline(FnApiRunner()) as pipeline:
    found = pipeline | beam.io.ReadFromParquet(manifest) | Inspect(model)
    found.items | beam.io.WriteToParquet(output, Inspect.items_schema(pq.read_schema(manifest)))
"""


def formats(bench: Bench) -> Rows:
    """The same garments at 16 bits, uncompressed."""
    scans, model = bench.garments
    usual, rng = bench.per_scan(scans, model, 400), np.random.default_rng(0)
    for name, encode in (("TIFF", tiff.encode), ("DICOM", dicom)):
        (folder := bench.empty() / "good").mkdir()
        for path in scans.glob("[gd]*/*.png"):
            grey = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            deep = grey * np.uint16(256) + rng.integers(0, 256, grey.shape, np.uint16)
            (folder / path.name).write_bytes(encode(deep))  # told by its content, not its name
        ours = bench.per_scan(folder.parent, model, 400)
        yield row(f"X-ray audit, 16-bit {name}, a scan", ours, "the PNG audit", usual, "at most 1x")


def own_pipeline(bench: Bench) -> Rows:
    for what, (scans, model), count in (
        ("X-rays", bench.garments, 200),
        ("256x256 frames", bench.cloth("star", (256, 256)), 3000),
    ):
        manifests = (repeated(bench.fresh(".parquet"), scans, total) for total in (8, 8 + count))
        short, long = (
            cost_of(sys.executable, "-c", _OWN_PIPELINE, each, model, bench.fresh())
            for each in manifests
        )
        ours = Cost((long.seconds - short.seconds) / count, long.megabytes)
        audit = bench.per_scan(scans, model, count, "--workers=1")
        yield row(f"`Inspect`, {what}, a scan", ours, "`audit`, one worker", audit, "at most 1.15x")


def unlabelled(bench: Bench) -> Rows:
    for pattern, size in (("star", (256, 256)), ("plain", (768, 512))):
        settings = {"pattern": pattern, "size": size, "defective": 0.1, "seed": 98}
        night = simulated(bench.folder / f"production-{pattern}", "fabric", 1000, **settings).parent
        manifest, model = repeated(bench.fresh(".parquet"), night, 1000), bench.fresh()
        fit = command("fit", "fabric", manifest, "--unlabelled", "-o", model)
        work = f"`fit fabric --unlabelled`, 1,000 frames of {pattern}, {size[0]}x{size[1]}"
        yield row(work, fit, "auditing them", bench.audit(night, model, 1000), "at most 3x")
