"""The paper's experiment, simulated: fit on 590 scans, test on 11,008 in one Beam job."""

import json
import time
from collections.abc import Iterator

import apache_beam as beam
import numpy as np

import pickglass
from benchmarks.common import parser, simulated, table, workspace
from pickglass.models.threads import one_thread
from pickglass.runners.base import cores
from pickglass.runners.embedded import collect
from pickglass.schemas import Row
from pickglass.simulate.xray import simulate_xray
from pickglass.storage.models import Shelf
from pickglass.transforms import AggregateConfusion, Decide, DetectDefects, Scan

TRAINING, OBJECTS = 590, 17  # in every other scan, which gives the paper's 5,000 true crops
TEST_SEED = 2028


def scans(number: int, contaminated: frozenset[int], shelf: Shelf) -> Iterator[Scan]:
    """One garment, simulated from its seed, for each of the models."""
    sample = simulate_xray((TEST_SEED, number), int(number in contaminated))
    row = Row(str(number), "simulated", "simulated", label=len(sample.boxes), boxes=sample.boxes)
    for name in shelf.hashes:
        yield Scan(row, shelf.model(name), sample.pixels)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--scans", type=int, default=11_008)
    arguments.add_argument("--models", nargs="+", default=["default", "clean-only", "published"])
    settings = arguments.parse_args()
    with workspace(settings.keep) as folder:
        sets = {
            "labelled": {"objects": OBJECTS, "seed": 10},
            "clean": {"defective": 0, "seed": 11},
        }
        for name in settings.models:
            if not (folder / "models" / name).exists():
                kind = "clean" if name == "clean-only" else "labelled"
                manifest = simulated(folder / kind, "xray", TRAINING, **sets[kind])
                method = "published" if name == "published" else "default"
                start = time.monotonic()
                model = pickglass.fit_xray(manifest, folder / "models" / name, method=method)
                print(
                    f"{name}, fitted in {time.monotonic() - start:.0f} s:",
                    *model.card["fit"]["learned"].values(),
                    sep="\n  ",
                    flush=True,
                )

        shelf = Shelf.open(folder / "models")
        chosen = np.random.default_rng(TEST_SEED).permutation(settings.scans)[
            : round(settings.scans * 113 / 11_008)
        ]

        def build(pipeline: beam.Pipeline) -> beam.PCollection:
            garments = (
                pipeline
                | beam.Create(range(settings.scans))
                | beam.FlatMap(scans, frozenset(chosen.tolist()), shelf)
            )
            return (
                garments
                | DetectDefects()
                | Decide(evaluating=True, pictures=False)
                | AggregateConfusion(by=("model",))
            )

        for name in shelf.hashes:
            assert shelf.model(name).detector  # and with it torch, whose threads are limited next
        with one_thread():
            by_model = collect(build, cores())[0]["slices"]["model"]
        (folder / "metrics.json").write_text(json.dumps(by_model, indent=1))

    def row(name: str, found: dict) -> list[object]:
        image, cheap = found["image"], found["filter"]
        return [
            name,
            f"{found['object']['fn']} of {found['object']['objects']}",
            f"{image['fp']:,} ({image['fpr']:.2%})",
            found["errors"],
            f"{1 - cheap['object_recall']:.1%} missed, {cheap['fpr']:.0%} flagged",
            f"{cheap['candidates_per_scan']:.0f}",
        ]

    header = [
        "Model (simulated scans)",
        "Missed",
        "Clean scans flagged",
        "Errors",
        "Filter alone",
        "Crops a scan",
    ]
    table(header, (row(*each) for each in by_model.items()))


if __name__ == "__main__":
    main()
