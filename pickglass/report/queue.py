"""The items that need a person: the queue, the hold list, and an evaluation's worst mistakes."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field
from math import inf
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.report.spreadsheet import to_csv
from pickglass.report.summary import Summary
from pickglass.schemas.candidates import flagged
from pickglass.schemas.tables import RECORD, Record, goods
from pickglass.storage.runs import Run, evidence_path

MOST_ENTRIES = 20_000
_MOST_MISTAKES, _MOST_FINDINGS = 12, 50
_ORDER = {"reject": 0, "review": 1, "error": 2, "pass": 3}
_HOLD = ("id", "image_path", "model", "verdict", "score", "reason")
_NOT_SHOWN = {*RECORD.names, "boxes", "mask_path"}


@dataclass
class Queue:
    columns: list[str] = field(default_factory=list)
    """The manifest's own."""
    entries: list[dict[str, Any]] = field(default_factory=list)
    """Worst first, up to `MOST_ENTRIES`."""
    held: int = 0
    hold_list: bytearray = field(default_factory=bytearray)
    """As CSV: every item to hold, in the manifest's order."""
    misses: list[dict[str, Any]] = field(default_factory=list)
    false_alarms: list[dict[str, Any]] = field(default_factory=list)


def gather(run: Run, summary: Summary, evaluated: bool) -> Queue:
    queue = Queue()
    for records in map(goods, run.accounted()):
        queue.columns = [
            column.name
            for column in records.schema
            if column.name not in _NOT_SHOWN and not pa.types.is_nested(column.type)
        ]
        records = records.append_column("_doubted", summary.controls.in_doubt(records))
        records = records.append_column(
            "_held", pc.or_(pc.not_equal(records["verdict"], "pass"), records["_doubted"])
        )
        drawn = pc.struct_field(records["detail"], "tiles").is_valid()
        held, misses, alarms = [], [], []
        for record in records.filter(
            pc.or_(records["_held"], drawn) if evaluated else records["_held"]
        ).to_pylist():
            entry = _entry(record, queue.columns)
            if record["_held"]:
                held.append(entry)

            if evaluated and not record["error"] and record["detail"]["truth"]:
                faintest, loudest = _mistakes(record)
                misses += [entry | {"mistake": faintest}] * (faintest < record["detail"]["review"])
                alarms += [entry | {"mistake": loudest}] * (loudest >= record["detail"]["review"])
        queue.held += len(held)
        queue.hold_list += to_csv(
            ([*(entry[name] for name in _HOLD), *entry["columns"]] for entry in held), first=False
        )
        queue.entries = heapq.nsmallest(
            MOST_ENTRIES,
            queue.entries + held,
            key=lambda entry: (_ORDER[entry["verdict"]], -(entry["score"] or 0)),
        )
        queue.misses = heapq.nsmallest(
            _MOST_MISTAKES, queue.misses + misses, key=lambda entry: entry["mistake"]
        )
        queue.false_alarms = heapq.nlargest(
            _MOST_MISTAKES, queue.false_alarms + alarms, key=lambda entry: entry["mistake"]
        )
    queue.hold_list[:0] = to_csv([[*_HOLD, *queue.columns]])
    return queue


def _mistakes(record: Record) -> tuple[float, float]:
    """The lowest score of a true defect, and the highest of anything else."""
    truth = record["detail"]["truth"]
    if truth["object_scores"] is None:  # defective, and no more is known
        return record["score"], 0.0
    return min(truth["object_scores"], default=inf), max(truth["false_scores"], default=0.0)


def _entry(record: Record, columns: list[str]) -> dict[str, Any]:
    detail = record["detail"]
    findings = flagged(detail)
    kinds = ", ".join(dict.fromkeys(each["label"] for each in findings if each["label"]))
    return {key: record[key] for key in ("id", "image_path", "model", "verdict")} | {
        "score": record["score"] and round(record["score"], 3),
        "reason": record["error"] or (kinds if findings else "in doubt after a failed control"),
        # A new scan needs a new decision.
        "key": f"{(record['scan_sha256'] or '')[:12]}{record['id']}",
        "doubted": record["_doubted"],
        "url": detail["url"],
        "findings": [
            [each[key] for key in ("x", "y", "width", "height")]
            + [round(each["score"], 2), each["label"]]
            for each in findings[:_MOST_FINDINGS]
        ],
        "tiles": detail["tiles"],
        "picture": detail["tiles"] and evidence_path(record["id"]),
        "columns": [None if record[name] is None else str(record[name]) for name in columns],
    }
