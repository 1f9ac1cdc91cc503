"""The hold list, and the decided items as a labelled manifest."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pickglass.report.standing import VERDICTS, Items, Standing
from pickglass.schemas.decisions import CONFIRMED, basis_of
from pickglass.schemas.tables import RECORD, column_of, renamed
from pickglass.schemas.wording import counted
from pickglass.storage.spreadsheet import to_csv, to_xlsx

HOLD = (
    *("id", "image_path", "model", "verdict", "score", "reason"),
    *("decision", "review_basis", "review_after"),
)
DECIDED = (
    *("id", "image_path", "model", "detector", "label", "boxes", "decision"),
    *("old_verdict", "old_score", "reviewed_by", "reviewed_at", "review_note", "review_basis"),
    "review_after",
)
REPLACED = (*DECIDED, "label_index", "control", "split")
"""A user's columns that would contradict a decision, and are left out beside one."""
IN_DOUBT = "in doubt after a failed control"
_MOST_IN_WORKBOOK = 50_000  # rows


def own_columns(records: pa.Table) -> list[str]:
    """The manifest's columns that are shown to people."""
    return [
        column.name
        for column in records.schema
        if column.name not in {*RECORD.names, "mask_path"}
        and not (pa.types.is_nested(column.type) or pa.types.is_binary(column.type))
    ]


def as_text(table: pa.Table, name: str) -> list[str | None]:
    cells = column_of(table, name).to_pylist()
    return [None if cell is None else str(cell) for cell in cells]


class Lists:
    """Both are in the manifest's order."""

    def __init__(self, standing: Standing, complete: bool) -> None:
        self._standing, self._columns = standing, list[str]()
        self._first = True  # a later part may lack the scale that scans' files give
        self._held, self._decided = bytearray(), bytearray()
        self._workbook: list[tuple[Any, ...]] | None = [] if complete else None

    def add(self, items: Items) -> None:
        self._columns = own_columns(items.records) if self._first else self._columns
        self._first = False
        held = list(self._held_rows(items))
        self._held += to_csv(held, first=False)
        self._decided += to_csv(self._decided_rows(items), first=False)
        if self._workbook is not None:
            self._workbook += held
            self._workbook = self._workbook if len(self._workbook) <= _MOST_IN_WORKBOOK else None

    @property
    def has_workbook(self) -> bool:
        """A complete run has one, unless it would be very long."""
        return self._workbook is not None

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Those that the run is to have: each one's name, and its content."""
        for name in ["hold.csv", "hold.xlsx"] + ["decisions.csv"] * bool(len(self._standing.log)):
            if (content := self.file(name)) is not None:
                yield name, content

    def file(self, name: str) -> bytes | None:
        if name == "decisions.csv":
            return to_csv([[*DECIDED, *self._beside_decisions]]) + self._decided
        header = [*HOLD, *renamed(self._columns, HOLD)]
        if name == "hold.csv":
            return to_csv([header]) + self._held
        return None if self._workbook is None else to_xlsx({"Hold list": [header, *self._workbook]})

    @property
    def _beside_decisions(self) -> list[str]:
        return [name for name in self._columns if name not in REPLACED]

    def _held_rows(self, items: Items) -> Iterator[tuple[Any, ...]]:
        places = np.flatnonzero(items.held).tolist()
        held = items.records.drop_columns("detail").filter(items.held)
        errors = zip(places, held["error"].to_pylist(), strict=True)
        return zip(
            *(held[name].to_pylist() for name in HOLD[:3]),
            VERDICTS[items.verdicts[items.held]].tolist(),
            [score and round(score, 3) for score in held["score"].to_pylist()],
            [error or self._reason(items, place) for place, error in errors],
            map(items.decision, places),
            [basis_of(items.notable[n]) if n in items.notable else None for n in places],
            [items.decisions[n].time if n in items.decisions else None for n in places],
            *(as_text(held, name) for name in self._columns),
            strict=True,
        )

    def _reason(self, items: Items, place: int) -> str:
        """Why an item that was inspected is held."""
        if not items.held_alone[place]:
            return f"of the same unit as {self._standing.held_units[items.units[place] or '']}"
        reasons = [IN_DOUBT] if items.doubted[place] else []
        if earlier := items.held_for_earlier(place):
            reasons[:0] = [items.lapsed[place]]
        confirmed = items.decision(place) == CONFIRMED and not earlier
        if confirmed or (items.unreviewed[place] and items.flagged[place]):
            boxes = items.defects(place)
            kinds = ", ".join(dict.fromkeys(box.label for box in boxes if box.label))
            several = counted(len(boxes), "finding")
            reasons[:0] = [kinds or (several if items.flagged[place] else "found by a reviewer")]
        return "; ".join(reasons)

    def _decided_rows(self, items: Items) -> Iterator[list[Any]]:
        others = self._beside_decisions
        for place, each in items.decisions.items():
            if each.decision is None or items.held_for_earlier(place):  # no label of this scan
                continue
            record = items.notable[place]
            yield [
                *(each.id, record["detail"]["url"], record["model"]),
                self._standing.models[record["model_sha256"]]["kind"],
                int(each.decision == CONFIRMED),
                json.dumps([vars(box) for box in each.boxes], ensure_ascii=False),
                *(each.decision, record["verdict"], record["score"] and round(record["score"], 3)),
                *(each.by, each.time, each.note, each.basis, each.time),
                *(None if record.get(name) is None else str(record[name]) for name in others),
            ]
