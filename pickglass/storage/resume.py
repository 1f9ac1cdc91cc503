"""Setting a run's stored results against its manifest, before anything is inspected."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.stuck import STUCK
from pickglass.schemas import InputError, Row
from pickglass.schemas.errors import cause_of
from pickglass.schemas.tables import Record, among
from pickglass.storage import files, scans
from pickglass.storage.run_index import State
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import evidence_path, mask_path
from pickglass.storage.scans import Since


@dataclass
class Resume:
    writer: RunWriter
    """Its index holds the manifest."""
    evaluating: bool
    from_folder: bool = False
    """Nobody chose to leave an item out of a folder's listing, so one that is held stays."""
    _counts: Counter[str] = field(default_factory=Counter)
    _carried: set[str] = field(default_factory=set)

    def run(self) -> dict[str, int]:
        """Keep each stored result that still stands for its row, and note the rest as pending.

        Returns how many items keep their verdict though their scan is `gone`, how many were
        `dropped` from the manifest, and how many of those were `held`.
        """
        run, index = self.writer.run, self.writer.index
        stored = self._place_stored("records")
        self._place_stored("pending")
        if 2 * self._counts["dropped"] > stored:
            raise InputError(
                f"{run} holds {self._counts['dropped']:,} items that are not in "
                "this manifest: choose another folder for it"
            )
        run.reopen()
        index.place_new()
        self.writer.compact()
        self.writer.counters.clear()
        published = run.parts() or [0]
        for part in sorted(index.parts().union(published, run.parts("pending"))):
            self._sift(part, part in published)
        return dict(+self._counts)

    def _place_stored(self, folder: str) -> int:
        """Give each row the part that it has in the run. Returns how many ids the folder has."""
        run, stored = self.writer.run, 0
        for part in run.parts(folder):
            ids = run.ids(part, folder)
            stored += len(ids)
            if not (unlisted := set(ids) - self.writer.index.place(ids, part)):
                continue
            for record in among(files.read_table(run.part_url(part, folder)), unlisted).to_pylist():
                held = record["verdict"] != "pass"
                if held and self.from_folder and not files.exists(record["detail"]["url"]):
                    self._carry(record, part)
                elif folder == "records":
                    self._counts.update(dropped=1, held=int(held or bool(record.get("control"))))
        return stored

    def _carry(self, record: Record, part: int) -> None:
        """Make a row of an item whose scan has left the folder."""
        row = Row(record["id"], record["image_path"], record["detail"]["url"], record["model"])
        row.number, row.columns = record["manifest_row"], record
        self.writer.index.add(row)
        self.writer.index.place([row.id], part)
        self._carried.add(row.id)

    def _sift(self, part: int, published: bool) -> None:
        index, records = self.writer.index, self.writer.read(part)
        rows = index.rows(index.ids_in(part))
        ids: dict[State, list[str]] = {state: [] for state in State}
        for item, state in zip(records["id"].to_pylist(), self._states(records, rows), strict=True):
            ids[state].append(item)
        for state, items in ids.items():
            index.mark(items, state)
        kept = set(ids[State.KEPT])
        # First, so that no kill leaves a row neither stored nor pending.
        self.writer.note_pending(part, [row for row in rows.values() if row.id not in kept])
        if published:
            self._retire(among(records, ids[State.NEW]))
            self.writer.publish(part, among(records, kept))

    def _states(self, records: pa.Table, rows: dict[str, Row]) -> list[State]:
        """For each record: whether it stands, is an error to try again, or is out of date."""
        facts = records.flatten().select(
            ["id", "error", "scan_sha256", "detail.url", "detail.stamp", "detail.request"]
        )
        embedded = self.writer.index.embedded_hashes(list(rows))

        def since(record: Record) -> Since | None:
            if (row := rows.get(record["id"])) is None:
                return Since.CHANGED
            # A stuck frame shows other cloth, whatever has become of the frame that it repeated.
            if record["error"] is not None and cause_of(record["error"]) != STUCK:
                return None
            if row.id in self._carried:
                return Since.GONE
            if not record["detail.request"].startswith(scans.request_of(row, self.evaluating)):
                return Since.CHANGED
            if row.id in embedded:
                return Since.SAME if embedded[row.id] == record["scan_sha256"] else Since.CHANGED
            found = scans.since(row.url, record["detail.stamp"], record["scan_sha256"])
            paths = {os.path.normpath(url) for url in (files.public(row.url), record["detail.url"])}
            # A missing file at another path was never inspected.
            return Since.CHANGED if found is Since.GONE and len(paths) > 1 else found

        with ThreadPoolExecutor(32) as pool:
            remote = any(not files.is_local(row.url) for row in rows.values())
            found = list((pool.map if remote else map)(since, facts.to_pylist()))
        self._counts["gone"] += found.count(Since.GONE)
        states = {None: State.FAILED_BEFORE, Since.CHANGED: State.NEW}
        return [states.get(each, State.KEPT) for each in found]  # a verdict outlasts its scan

    def _retire(self, records: pa.Table) -> None:
        """With their pictures, in a folder that Parquet readers skip."""
        self.writer.retire(records)
        url, folder = self.writer.run.url, f"retired/_pictures/{time.time_ns()}"
        tiles = pc.struct_field(records["detail"], "tiles")
        drawn = pc.or_(records["defect_mask_path"].is_valid(), tiles.is_valid())
        for item in records.filter(drawn)["id"].to_pylist():
            for path in (mask_path(item), evidence_path(item)):
                files.move(f"{url}/{path}", f"{url}/{folder}/{path}")
