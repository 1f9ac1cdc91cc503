"""A part of a run: the unit that is compacted, by the command or by one of a cluster's workers.

`records/` holds its results, and `items/` and `findings/` are views of those. An item keeps its
part, and a part is only ever replaced whole, so a reader at any instant sees each item once. Until
the run is complete, `pending/` lists the part's rows that were still to be inspected.
"""

import json
import time
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.schemas import RunError, Verdict
from pickglass.schemas.tables import RECORD, Record, among, as_records, latest
from pickglass.storage import files
from pickglass.storage.runs import Run

PART_ROWS = 2000


def part_for(number: int | None) -> int:
    """The part for an item that the run does not have yet, from the number of its row."""
    return (number or 0) // PART_ROWS


@dataclass(frozen=True)
class Part:
    run: Run
    number: int

    def read(self, folder: str = "records", columns: list[str] | None = None) -> pa.Table:
        """With the manifest's own columns. Empty if it has not been written."""
        try:
            return files.read_table(self.run.part_url(self.number, folder), columns)
        except FileNotFoundError:
            return RECORD.empty_table()

    def ids(self, *folders: str) -> list[str]:
        return [item for each in folders for item in self.read(each, ["id"])["id"].to_pylist()]

    def compact(self) -> Counter[str]:
        """Move its own journal into it. Returns the workers' counters for those results."""
        if not (urls := self.run.journal(self.number)):
            return Counter()
        records, counters = read_journal(urls)
        self.merge(records)
        files.remove_all(urls)
        return counters

    def merge(self, new: pa.Table) -> None:
        """Store new records, with the manifest's own columns of their rows, or else their own."""
        old, pending = self.read(), self.read("pending")
        again = as_records(among(old, new["id"].to_pylist()))
        newest, replaced = _succession(pa.concat_tables([again, as_records(new)]))
        self.retire(replaced)

        own = (
            each.drop_columns("detail")
            for each in (pending, *[new] * (new.num_columns > len(RECORD)), old)
        )
        rows = pa.concat_tables(own, promote_options="permissive")
        records = latest(pa.concat_tables([as_records(old), newest]))
        places = pc.index_in(records["id"], rows["id"])
        for column in rows.schema:
            if column.name not in RECORD.names:
                records = records.append_column(column, rows[column.name].take(places))
        self.run.publish(self.number, records.sort_by("manifest_row"))

    def retire(self, records: pa.Table) -> None:
        """A verdict that is replaced or no longer asked for is kept aside, not lost."""
        if len(records):
            url = f"{self.run.url}/retired/{time.time_ns()}-{self.number}.parquet"
            files.write_table(url, as_records(records), durable=True)

    def close(self, ids: list[str]) -> None:
        """Check that `items/` itself has each of these once, and no others."""
        if sorted(self.ids("items")) != sorted(ids):
            url = files.redact(self.run.part_url(self.number, "items"))
            raise RunError(f"the items in {url} do not match the manifest")
        files.remove(self.run.part_url(self.number, "pending"))


def _succession(records: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Of records in the order they were made: the last of each id, and those of other scans.

    In a stream, a name may come again with another scan. Each record is told when an earlier scan
    of its name was last flagged, so that the item stays held.
    """
    if pc.count_distinct(records["id"]).as_py() == len(records):
        return records, records.slice(0, 0)
    last: dict[str, Record] = {}
    replaced = []
    for record in records.to_pylist():
        if before := last.get(record["id"]):
            flagged = before["detail"]["held_since"]
            if before["scan_sha256"] not in (None, record["scan_sha256"]):
                replaced.append(before)
                if Verdict(before["verdict"]).flagged:  # format 1 kept no times
                    flagged = before["inspected_at"] or record["inspected_at"]
            record["detail"]["held_since"] = record["detail"]["held_since"] or flagged
        last[record["id"]] = record
    return pa.Table.from_pylist([*last.values()], RECORD), pa.Table.from_pylist(replaced, RECORD)


def read_journal(urls: list[str]) -> tuple[pa.Table, Counter[str]]:
    """The records in these files, in their order, and the sum of their counters."""

    def read(url: str) -> pa.Table:
        try:
            return files.read_table(url)
        except pa.ArrowInvalid:  # cut short by a power failure; its rows are still pending
            return RECORD.empty_table()

    tables, counters = list(files.overlapped(read, urls, urls[0])), Counter[str]()
    for table in tables:
        counters.update(json.loads((table.schema.metadata or {}).get(b"counters", "{}")))
    return pa.concat_tables(map(as_records, tables)), counters
