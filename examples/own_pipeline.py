"""Use pickglass's stages inside a Beam job of your own: here, one that counts findings by folder.

python examples/own_pipeline.py MODEL IMAGE...
"""

import sys
from pathlib import Path

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from pickglass.transforms import DetectDefects, LoadScans, Scan


def count_findings(scan: Scan) -> tuple[str, int]:
    if scan.error:  # never drop these: they were not inspected
        return "not inspected", 1
    findings = scan.inspection.reaching(scan.model.thresholds.review)
    return Path(scan.row.url).parent.name, len(findings)


if __name__ == "__main__":
    model, *paths = sys.argv[1:]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        (
            pipeline
            | beam.Create([{"image_path": path} for path in paths])
            | LoadScans(model)
            | DetectDefects()
            | beam.Map(count_findings)
            | beam.CombinePerKey(sum)
            | beam.MapTuple(lambda folder, count: print(folder, count))
        )
