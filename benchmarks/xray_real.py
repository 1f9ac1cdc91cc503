"""Both X-ray methods on real scans: fit on `train` of xray-boxes, evaluate on `test`."""

import time

import pickglass
from benchmarks.common import parser, table, workspace


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--methods", nargs="+", default=["default", "published"])
    settings = arguments.parse_args()
    manifest = settings.data / "xray-boxes/manifest.parquet"
    with workspace(settings.keep) as folder:

        def row(method: str) -> list[object]:
            start = time.monotonic()
            if not (folder / method).exists():
                pickglass.fit_xray(manifest, folder / method, method=method, split="train")
            fitting = time.monotonic() - start
            found = pickglass.evaluate(
                manifest, folder / method, folder / f"{method}-run", split="test"
            ).metrics
            objects, cheap = found["object"], found["filter"]
            return [
                method,
                f"{objects['tp']} of {objects['objects']} ({objects['recall']:.1%})",
                objects["false_findings_per_scan"],
                f"{cheap['object_recall']:.1%} at {cheap['candidates_per_scan']:.0f} crops a scan",
                found["errors"],
                f"{fitting:.0f} s",
            ]

        table(
            ["Method", "Objects found", "False findings a scan", "Filter alone", "Errors", "Fit"],
            map(row, settings.methods),
        )


if __name__ == "__main__":
    main()
