"""What changed between two runs, item by item."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.storage import files
from pickglass.storage.runs import Run

_ROUNDING = 1e-3  # the share of a score that rounding may move it by, as on another processor


@dataclass(frozen=True)
class Comparison:
    before: Run
    after: Run
    items: int
    changes: pa.Table
    """The items whose verdict, number of findings, score or scan differs; changed verdicts first.

    Each has `id`, then `verdict`, `findings` and `score` with `_before` and `_after`, and
    `scan_changed`. The verdict of an item that one run lacks is `absent`.
    """

    @property
    def moves(self) -> Counter[tuple[str, str]]:
        """How many items went from each verdict to each other."""
        pairs = zip(
            self.changes["verdict_before"].to_pylist(),
            self.changes["verdict_after"].to_pylist(),
            strict=True,
        )
        return Counter(pair for pair in pairs if pair[0] != pair[1])


def compare(before: files.PathLike, after: files.PathLike) -> Comparison:
    """Set two run folders side by side: the items whose verdict, score, findings or scan differ."""
    runs = Run.open(before), Run.open(after)
    both = _items(runs[0]).join(
        _items(runs[1]), "id", join_type="full outer", left_suffix="_before", right_suffix="_after"
    )

    def pair(name: str, missing: Any) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        return both[f"{name}_before"].fill_null(missing), both[f"{name}_after"].fill_null(missing)

    verdicts, findings, scores = pair("verdict", "absent"), pair("findings", 0), pair("score", 0.0)
    moved, shift = pc.not_equal(*verdicts), pc.abs(pc.subtract(*scores))
    rescanned = pc.not_equal(both["scan_sha256_before"], both["scan_sha256_after"]).fill_null(False)
    columns = {
        "id": both["id"],
        "verdict_before": verdicts[0],
        "verdict_after": verdicts[1],
        "findings_before": findings[0],
        "findings_after": findings[1],
    }
    table = pa.table(
        columns
        | {
            "score_before": both["score_before"],
            "score_after": both["score_after"],
            "scan_changed": rescanned,
            "moved": moved,
            "shift": shift,
        }
    )
    rescored = pc.greater(shift, pc.multiply(scores[0], _ROUNDING))
    differs = pc.or_(pc.or_(moved, rescanned), pc.or_(pc.not_equal(*findings), rescored))
    changes = table.filter(differs).sort_by(
        [("moved", "descending"), ("shift", "descending"), ("id", "ascending")]
    )
    return Comparison(*runs, len(both), changes.drop_columns(["moved", "shift"]))


def _items(run: Run) -> pa.Table:
    items = pa.concat_tables(run.records(["id", "verdict", "score", "scan_sha256"], "items"))
    counts = (
        pa.concat_tables(run.records(["id"], "findings"))
        .group_by("id")
        .aggregate([([], "count_all")])
    )
    return items.join(counts.rename_columns(["id", "findings"]), "id")
