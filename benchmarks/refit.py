"""What a refit does to scans that nobody decided.

Half of each style's test scans are audited and decided by their labels. The old and the new models
are then evaluated on the other half.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import pickglass
from benchmarks.common import parser, table, workspace

SETS = ("weaves", "cloth")


def rows_of(folder: Path) -> list[dict]:
    rows = pq.read_table(folder / "manifest.parquet").to_pylist()
    return [
        {key: row[key] for key in ("id", "model", "split", "label")}
        | {"image_path": str(folder / row["image_path"])}
        for row in rows
    ]


def measure(data: Path, folder: Path) -> Iterator[list[str]]:
    def manifest(name: str, rows: list[dict]) -> Path:
        pq.write_table(pa.Table.from_pylist(rows), path := folder / f"{name}.parquet")
        return path

    rows = [row for name in SETS for row in rows_of(data / name)]
    styles = {row["model"] for row in rows if (row["split"], row["label"]) == ("test", 0)}
    rows = [row for row in rows if row["model"] in styles]
    references = manifest("references", [row for row in rows if row["split"] == "reference"])
    tests = [row for row in rows if row["split"] == "test"]
    pickglass.fit_fabric(references, folder / "old")
    night = pickglass.audit(manifest("night", tests[::2]), folder / "old", folder / "night")
    with (folder / "decided.csv").open("w") as file:
        flagged = [row for row in night.items.to_pylist() if row["verdict"] in ("review", "reject")]
        words = [(row["id"], "confirmed" if row["label"] else "dismissed") for row in flagged]
        csv.writer(file).writerows([("id", "decision"), *words])
    pickglass.write_report(night.url, decisions=folder / "decided.csv")
    sources = [references, folder / "night/decisions.csv"]
    refitted = pickglass.fit_fabric(sources, folder / "new", previous=folder / "old")
    decided = {model.name: model.card["fit"]["figures"]["decided"] for model in refitted}
    later = manifest("later", tests[1::2])
    old, new = (
        pickglass.evaluate(later, folder / name, folder / f"{name}-run").metrics["slices"]["model"]
        for name in ("old", "new")
    )
    for style, counts in sorted(decided.items()):
        kept, gone = counts["confirmed"], counts["dismissed"]
        before, after = old[style]["image"], new[style]["image"]
        yield [
            style,
            f"{kept['flagged_now']} of {kept['items']}",
            f"{gone['items'] - gone['flagged_now']} of {gone['items']}",
            f"{before['tp']} to {after['tp']} of {after['tp'] + after['fn']}",
            f"{before['fp']} to {after['fp']} of {after['fp'] + after['tn']}",
        ]


if __name__ == "__main__":
    settings = parser(__doc__).parse_args()
    header = ["Style", "Confirmed, still flagged", "Dismissed, now passing"]
    with workspace(settings.keep) as scratch:
        rows = measure(settings.data.resolve(), scratch)
        table([*header, "Other defective scans flagged", "Other clean scans flagged"], rows)
