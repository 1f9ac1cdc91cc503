"""Setting a part's stored results against its rows, before anything is inspected."""

import os
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.stuck import STUCK
from pickglass.schemas import Row
from pickglass.schemas.errors import cause_of
from pickglass.schemas.tables import RECORD, Record, among, as_records
from pickglass.storage import files, scans
from pickglass.storage.parts import Part
from pickglass.storage.runs import Run, evidence_path, mask_path, not_reached
from pickglass.storage.scans import Since

_FACTS = ["id", "error", "scan_sha256", "detail.url", "detail.stamp", "detail.request"]


class Sifted(NamedTuple):
    """What is left to do in one part. Its rows come without the manifest's own columns."""

    ids: list[str]
    """Of all its items, once it is complete."""
    new: list[Row]
    failed_before: list[Row]
    counts: Counter[str]
    """Rows that are `listed`. Items to be `inspected`; `kept`; kept though their scan is `gone`;
    `dropped` from the manifest; and dropped though they were `held`."""


@dataclass(frozen=True)
class Resume:
    run: Run
    columns: pa.Schema
    """The manifest's own, which pass through to the items."""
    evaluating: bool = False
    from_folder: bool = False
    """Nobody chose to leave an item out of a folder's listing, so one that is held stays."""
    confirmed: frozenset[str] = frozenset()
    """The ids of the items that a reviewer holds, whatever their verdicts."""

    def sift(self, number: int, listed: list[Row]) -> Sifted:
        """Keep each of a part's results that still stands for its row, and note the rest.

        Args:
            number: the part's.
            listed: all the manifest's rows that belong in it, as `Row.listed` gives them.
        """
        part, rows = Part(self.run, number), {row.id: row for row in listed}
        part.compact()
        stored, counts = part.read(), Counter[str]()
        waiting = part.read("pending")
        waiting = waiting.filter(pc.invert(pc.is_in(waiting["id"], stored["id"])))
        carried = self._carried(stored, rows, counts) | self._carried(waiting, rows)
        rows |= carried

        def since(record: Record) -> Since | None:
            return self._since(record, rows.get(record["id"]), record["id"] in carried)

        records = as_records(stored)
        facts = records.flatten().select(_FACTS).to_pylist()
        where = next((row.url for row in listed if not files.is_local(row.url)), "")
        states = files.overlapped(since, facts, where, 32)
        found = dict(zip(records["id"].to_pylist(), states, strict=True))
        kept = {item for item, state in found.items() if state in (Since.SAME, Since.GONE)}
        pending = sorted((rows[item] for item in rows.keys() - kept), key=lambda row: row.number)

        self.run.check_writer()
        if pending:  # first, so that no kill leaves a row neither stored nor pending
            table = self._with_columns(not_reached(pending), rows)
            files.write_table(self.run.part_url(number, "pending"), table)
        else:
            files.remove(self.run.part_url(number, "pending"))
        if len(records) or not number:  # part 0 is always there, so that `items/` always opens
            self._retire(part, among(records, [k for k, v in found.items() if v is Since.CHANGED]))
            self.run.publish(number, self._with_columns(among(records, kept), rows))

        gone = list(found.values()).count(Since.GONE)
        counts.update(listed=len(listed), inspected=len(pending), kept=len(kept), gone=gone)
        sifted = Sifted(list(rows), [], [], counts)
        for row in pending:
            failed = found.get(row.id, Since.CHANGED) is None
            (sifted.failed_before if failed else sifted.new).append(replace(row, columns={}))
        return sifted

    def carries(self, record: Record, url: str) -> bool:
        """Whether a stored item that the manifest no longer lists stays in the run."""
        return self._held(record) and self.from_folder and not files.exists(url)

    def _held(self, record: Record) -> bool:
        return record["verdict"] != "pass" or record["id"] in self.confirmed

    def _carried(
        self, records: pa.Table, rows: dict[str, Row], counts: Counter[str] | None = None
    ) -> dict[str, Row]:
        """A row for each held item whose scan has left the folder. `counts` the other unlisted."""
        carried = {}
        for record in among(records, set(records["id"].to_pylist()) - rows.keys()).to_pylist():
            held, url = self._held(record), record["detail"]["url"]
            if self.carries(record, url):
                row = Row(record["id"], record["image_path"], url, record["model"], columns=record)
                carried[row.id] = replace(row, number=record["manifest_row"])
            elif counts is not None:
                counts.update(dropped=1, held=int(held or bool(record.get("control"))))
        return carried

    def _since(self, record: Record, row: Row | None, carried: bool) -> Since | None:
        """What has become of a record's scan; None for an error, which is tried again."""
        if row is None:
            return Since.CHANGED
        # A stuck frame shows other cloth, whatever has become of the frame that it repeated.
        if record["error"] is not None and cause_of(record["error"]) != STUCK:
            return None
        if carried:
            return Since.GONE
        if not record["detail.request"].startswith(scans.request_of(row, self.evaluating)):
            return Since.CHANGED
        if row.data_sha256:
            return Since.SAME if row.data_sha256 == record["scan_sha256"] else Since.CHANGED
        found = scans.since(row.url, record["detail.stamp"], record["scan_sha256"])
        paths = {os.path.normpath(url) for url in (files.public(row.url), record["detail.url"])}
        # A verdict outlasts its scan, but a missing file at another path was never inspected.
        return Since.CHANGED if found is Since.GONE and len(paths) > 1 else found

    def _with_columns(self, records: pa.Table, rows: dict[str, Row]) -> pa.Table:
        """With the manifest's own columns and row numbers as they now are, in its order."""
        own = [rows[item] for item in records["id"].to_pylist()]
        numbers = pa.array([row.number for row in own], pa.int64())
        records = records.set_column(RECORD.names.index("manifest_row"), "manifest_row", numbers)
        for column in self.columns:
            values = pa.array([row.columns.get(column.name) for row in own], column.type)
            records = records.append_column(column, values)
        return records.sort_by("manifest_row")

    def _retire(self, part: Part, records: pa.Table) -> None:
        """With their pictures, in a folder that Parquet readers skip."""
        part.retire(records)
        url, folder = self.run.url, f"retired/_pictures/{time.time_ns()}"
        tiles = pc.struct_field(records["detail"], "tiles")
        drawn = pc.or_(records["defect_mask_path"].is_valid(), tiles.is_valid())
        for item in records.filter(drawn)["id"].to_pylist():
            for path in (mask_path(item), evidence_path(item)):
                files.move(f"{url}/{path}", f"{url}/{folder}/{path}")
