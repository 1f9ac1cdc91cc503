"""`trend.parquet`: a row for each night, run, and value of the columns that were asked for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from pickglass.report.trend_run import RunTallies
from pickglass.report.trend_tally import COUNTS, MEASURES, Tally
from pickglass.schemas.tables import renamed

MARK = {b"pickglass": b"trend"}
"""In the file's metadata, so that it can be told from a user's own."""

_ENDS = ("", "_low", "_high")
_KIND = [("kind", pa.string()), ("items", pa.int64())]
_KIND += [(f"rate{end}", pa.float64()) for end in _ENDS]
_WHEN = [("night", pa.date32()), ("run_name", pa.string()), ("complete", pa.bool_())]
_FIGURES = [
    *((name, pa.int64()) for name in COUNTS),
    *((name, pa.float64()) for name in ("points", "square_yards")),
    *((name + end, pa.float64()) for name in MEASURES for end in _ENDS),
    ("kinds", pa.list_(pa.struct(_KIND))),
]


def trend_table(runs: Sequence[RunTallies], by: Sequence[str]) -> pa.Table:
    """No item is in two rows, so the counts can be added up. A run with no goods has one row."""
    own = [place for place, name in enumerate(by) if name != "run_name"]
    names = renamed([by[place] for place in own], [name for name, _ in (*_WHEN, *_FIGURES)])
    rows = []
    for run in runs:
        tallies = defaultdict(list)
        for group, tally in run.groups.items():
            tallies[group.night, *(group.values[place] for place in own)].append(tally)
        for (night, *values), some in (
            tallies or {(run.nights[0], *[None] * len(own)): []}
        ).items():
            when = {"night": night, "run_name": run.name, "complete": bool(run.summary)}
            rows.append(when | dict(zip(names, values, strict=True)) | _figures(Tally.total(some)))
    rows.sort(key=lambda row: (row["night"], row["run_name"], *(row[n] or "" for n in names)))
    schema = pa.schema([*_WHEN, *((name, pa.string()) for name in names), *_FIGURES], MARK)
    return pa.Table.from_pylist(rows, schema)


def _figures(tally: Tally) -> dict[str, Any]:
    figures: dict[str, Any] = {name: tally.counts[name] for name in COUNTS}
    if tally.square_yards:
        figures |= {"points": tally.points, "square_yards": tally.square_yards}
    for name in MEASURES:
        figures |= zip((name + end for end in _ENDS), tally.estimate(name) or (), strict=False)
    kinds = [(kind, n, *(tally.kind_rate(kind) or ())) for kind, n in tally.kinds.most_common()]
    return figures | {"kinds": kinds}
