"""Both X-ray methods on real scans: fit on `train` of xray-boxes, evaluate on `test`."""

import time

import pickglass
from benchmarks.common import parser, table, workspace


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--methods", nargs="+", default=["default", "published"])
    arguments.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    settings = arguments.parse_args()
    manifest = settings.data / "xray-boxes/manifest.parquet"
    with workspace(settings.keep) as folder:

        def row(method: str, seed: int) -> list[object]:
            model, start = folder / f"{method}-{seed}", time.monotonic()
            if not model.exists():
                pickglass.fit_xray(manifest, model, method=method, split="train", seed=seed)
            fitting = time.monotonic() - start
            found = pickglass.evaluate(manifest, model, f"{model}-run", split="test").metrics
            objects, cheap = found["object"], found["filter"]
            return [
                f"{method}, seed {seed}",
                f"{objects['tp']} of {objects['objects']} ({objects['recall']:.1%})",
                objects["false_findings_per_scan"],
                f"{cheap['object_recall']:.1%} at {cheap['candidates_per_scan']:.0f} crops a scan",
                found["errors"],
                f"{fitting:.0f} s",
            ]

        table(
            ["Method", "Objects found", "False findings a scan", "Filter alone", "Errors", "Fit"],
            (row(method, seed) for method in settings.methods for seed in settings.seeds),
        )


if __name__ == "__main__":
    main()
