"""What changed between runs, item by item."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.storage import files
from pickglass.storage.runs import Run

if TYPE_CHECKING:
    from pickglass.pipelines.shifts import Shifts

_ROUNDING = 1e-3  # the share of a score that rounding may move it by, as on another processor


@dataclass(frozen=True)
class Comparison:
    before: Run
    after: Run
    items: int
    changes: pa.Table
    """The items whose verdict, number of findings, score, scan or mistakes differ; changed
    verdicts first.

    Each has `id`, then `verdict`, `findings` and `score` with `_before` and `_after`,
    `scan_changed`, and `outcome`, such as "newly missed". The verdict of an item that one run
    lacks is `absent`.
    """
    shifts: Shifts | None = None
    """The mistakes that are new and those that are gone. None unless a run was evaluated."""

    @property
    def moves(self) -> Counter[tuple[str, str]]:
        """How many items went from each verdict to each other."""
        pairs = zip(
            self.changes["verdict_before"].to_pylist(),
            self.changes["verdict_after"].to_pylist(),
            strict=True,
        )
        return Counter(pair for pair in pairs if pair[0] != pair[1])


@overload
def compare(before: files.PathLike, after: files.PathLike) -> Comparison: ...
@overload
def compare(
    before: files.PathLike, after: files.PathLike, third: files.PathLike, /, *more: files.PathLike
) -> list[Comparison]: ...
def compare(
    before: files.PathLike, after: files.PathLike, *more: files.PathLike
) -> Comparison | list[Comparison]:
    """Set run folders side by side: the items that differ, and the mistakes that are new or gone.

    Returns:
        For two runs, their comparison. For more, a list: each against `before`, the baseline.
    """
    baseline, *others = map(Run.open, (before, after, *more))
    found = [_pair(baseline, other) for other in others]
    return found if more else found[0]


def _pair(before: Run, after: Run) -> Comparison:
    shifts = None
    if before.metrics or after.metrics:
        from pickglass.pipelines.shifts import shifts_between  # slow to import

        shifts = shifts_between(before, after)
    both = _items(before).join(
        _items(after), "id", join_type="full outer", left_suffix="_before", right_suffix="_after"
    )

    def pair(name: str, missing: Any) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        return both[f"{name}_before"].fill_null(missing), both[f"{name}_after"].fill_null(missing)

    verdicts, findings, scores = pair("verdict", "absent"), pair("findings", 0), pair("score", 0.0)
    moved, shift = pc.not_equal(*verdicts), pc.abs(pc.subtract(*scores))
    rescanned = pc.not_equal(both["scan_sha256_before"], both["scan_sha256_after"]).fill_null(False)
    said = shifts.by_item() if shifts else {}
    places = pc.index_in(both["id"], pa.array(said, pa.string()))
    outcomes = pa.array(said.values(), pa.string()).take(places)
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
            "outcome": outcomes,
            "moved": moved,
            "shift": shift,
        }
    )
    rescored = pc.greater(shift, pc.multiply(scores[0], _ROUNDING))
    differs = pc.or_(pc.or_(moved, rescanned), pc.or_(pc.not_equal(*findings), rescored))
    changes = table.filter(pc.or_(differs, outcomes.is_valid())).sort_by(
        [("moved", "descending"), ("shift", "descending"), ("id", "ascending")]
    )
    return Comparison(before, after, len(both), changes.drop_columns(["moved", "shift"]), shifts)


def _items(run: Run) -> pa.Table:
    items = pa.concat_tables(run.records(["id", "verdict", "score", "scan_sha256"], "items"))
    counts = (
        pa.concat_tables(run.records(["id"], "findings"))
        .group_by("id")
        .aggregate([([], "count_all")])
    )
    return items.join(counts.rename_columns(["id", "findings"]), "id")
