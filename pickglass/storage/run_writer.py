"""Compacting a run's journal into its parts. Only the process that holds the run's lock does."""

import json
import time
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from pickglass.schemas import Row, RunError
from pickglass.schemas.tables import RECORD, among
from pickglass.storage import files, run_index
from pickglass.storage.run_index import RunIndex, State
from pickglass.storage.runs import Run, as_records, not_reached

_TOLD = ["id", "verdict", "score", "error"]
_MOST_FILES = 200  # of the journal, that are read at a time


class RunWriter:
    def __init__(self, run: Run, columns: pa.Schema | None = None) -> None:
        """`columns` pass through from a manifest's rows to the items. A stream has none."""
        self.run, self.columns, self.index = run, columns, RunIndex()
        self.counters: Counter[str] = Counter()
        """The workers' counters, for all that this command has inspected."""

    @classmethod
    def recover(cls, run: Run) -> None:
        """Take in what a killed command left, without its manifest."""
        if run.card.get("command") == "watch":
            cls(run).adopt()
        elif run.journal():
            cls._of_stored(run).compact()

    @classmethod
    def _of_stored(cls, run: Run) -> "RunWriter":
        """A writer whose rows are the run's own items, stored and pending."""
        writer = cls(run, pa.schema([]))
        parts = sorted({*run.parts(), *run.parts("pending")})
        for part, records in zip(parts, run.accounted(), strict=True):
            own = records.drop_columns([n for n in RECORD.names if n in records.column_names])
            writer.columns, ids = own.schema, records["id"].to_pylist()
            for item, number, columns in zip(
                ids, records["manifest_row"].to_pylist(), own.to_pylist(), strict=True
            ):
                writer.index.add(Row(item, "", "", number=number, columns=columns))
            writer.index.place(ids, part)
        return writer

    def adopt(self) -> None:
        """Carry on a stream, whose stored items take the place of a manifest."""
        for part in self.run.parts():
            self.index.admit(self.run.ids(part), part)
        self.run.reopen()
        self.run.drop_report()
        for part in self.run.parts() or [0]:
            self.publish(part, self.read(part))
        self.close_stream()
        self.index.mark(None, State.KEPT)
        self.counters.clear()

    def close_stream(self) -> None:
        """Compact, and make an error of each scan that was still waiting."""
        self.compact()
        if not files.exists(self.run.waiting_url):
            return
        waiting = {each["id"]: each for each in files.read_table(self.run.waiting_url).to_pylist()}
        for part, ids in self.index.by_part(list(waiting)).items():
            for stored in among(self.read(part), ids).select(["id", "manifest_row"]).to_pylist():
                if stored["manifest_row"] >= waiting[stored["id"]]["manifest_row"]:
                    del waiting[stored["id"]]  # its result came after the list was written
        if waiting:
            self.run.commit(list(waiting.values()))
            self.compact()
        self.run.note_waiting([])

    def compact(self) -> pa.Table:
        """Move the journal into the parts. Returns the id, verdict, score and error of each."""
        moved = [RECORD.empty_table().select(_TOLD)]
        for urls, records in self._journal():
            ids = records["id"].to_pylist()
            if self.columns is None:
                self.index.admit(ids)
            by_part = self.index.by_part(ids)
            listed = {item for items in by_part.values() for item in items}
            self.retire(among(records, set(ids) - listed))
            for part, items in by_part.items():
                old, new = self.read(part), among(records, items)
                # In a stream, a name may come again with another scan.
                again = among(old, items)
                former = {*again["scan_sha256"].to_pylist()} - {
                    None,
                    *new["scan_sha256"].to_pylist(),
                }
                self.retire(among(again, former, "scan_sha256"))
                self.publish(part, _latest(pa.concat_tables([old, new])))
            self.index.mark(ids, State.DONE)
            for url in urls:
                files.remove(url)
            moved.append(records.select(_TOLD))
        return pa.concat_tables(moved)

    def reconcile(self) -> dict[str, int]:
        """Check `items/` itself against the rows; return how many were `inspected` and `kept`."""
        stored = self.run.parts()
        for part in sorted(self.index.parts().union(stored)):
            ids = self.run.ids(part, "items") if part in stored else []
            if sorted(ids) != sorted(self.index.ids_in(part)):
                url = files.redact(self.run.part_url(part, "items"))
                raise RunError(f"the items in {url} do not match the manifest")
        for part in self.run.parts("pending"):
            self.note_pending(part, [])
        counts = self.index.count()
        return {"inspected": counts.total() - counts[State.KEPT], "kept": counts[State.KEPT]}

    def read(self, part: int) -> pa.Table:
        url = self.run.part_url(part)
        return as_records(files.read_table(url)) if files.exists(url) else RECORD.empty_table()

    def publish(self, part: int, records: pa.Table) -> None:
        """With the manifest's own columns and row numbers as they now are, in its order."""
        ids, numbers = (records[name].to_pylist() for name in ("id", "manifest_row"))
        listed = self.index.rows(ids)
        # A stream's items have no rows, and nor have those that are about to be retired.
        rows = [
            listed.get(item) or Row(item, "", "", number=number)
            for item, number in zip(ids, numbers, strict=True)
        ]
        self.run.publish(part, self._with_columns(records, rows).sort_by("manifest_row"))

    def note_pending(self, part: int, rows: list[Row]) -> None:
        """Store which of a part's rows are still to be inspected."""
        url = self.run.part_url(part, "pending")
        if rows:
            records = pa.Table.from_pylist(list(map(not_reached, rows)), RECORD)
            files.write_table(url, self._with_columns(records, rows))
        else:
            files.remove(url)

    def retire(self, records: pa.Table) -> None:
        """A verdict that is replaced or no longer asked for is kept aside, not lost."""
        if len(records):
            url = f"{self.run.url}/retired/{time.time_ns()}.parquet"
            files.write_table(url, records, durable=True)

    def _with_columns(self, records: pa.Table, rows: list[Row]) -> pa.Table:
        place, numbers = RECORD.get_field_index("manifest_row"), [row.number for row in rows]
        records = records.set_column(place, "manifest_row", pa.array(numbers, pa.int64()))
        for column in self.columns or ():
            values = pa.array([row.columns.get(column.name) for row in rows], column.type)
            records = records.append_column(column, values)
        return records

    def _journal(self) -> Iterator[tuple[list[str], pa.Table]]:
        """Its files and their records, about a part's worth at a time."""
        urls, tables = self.run.journal(), dict[str, pa.Table]()
        for url in urls:
            tables[url], counters = _read_journal(url)
            self.counters.update(counters)
            full = (
                len(tables) >= _MOST_FILES or sum(map(len, tables.values())) >= run_index.PART_ROWS
            )
            if full or url == urls[-1]:
                yield list(tables), _latest(pa.concat_tables(tables.values()))
                tables = {}


def _read_journal(url: str) -> tuple[pa.Table, dict[str, int]]:
    try:
        table = files.read_table(url)
    except pa.ArrowInvalid:  # cut short by a power failure; its rows are still pending
        return RECORD.empty_table(), {}
    return as_records(table), json.loads((table.schema.metadata or {}).get(b"counters", "{}"))


def _latest(records: pa.Table) -> pa.Table:
    """The last record of each id."""
    last = {item: n for n, item in enumerate(records["id"].to_pylist())}
    return records if len(last) == len(records) else records.take(sorted(last.values()))
