"""Which rows a run owes, and in which part each result belongs.

Kept on disk, so memory stays flat.
"""

from __future__ import annotations

import hashlib
import json
import pickle
import sqlite3
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.stuck import STUCK
from pickglass.schemas import InputError, Row, RunError
from pickglass.schemas.errors import cause_of
from pickglass.schemas.tables import RECORD
from pickglass.storage import files, scans
from pickglass.storage.models import KEPT_LOADED
from pickglass.storage.runs import Run, as_records, evidence_path, mask_path

PART_ROWS = 2000
_SAMPLE = 100
_TOLD = ["id", "verdict", "score", "error"]
_NEW, _FAILED_BEFORE, _KEPT, _DONE = range(4)
_IDS = "(SELECT value FROM json_each(?))"


class Ledger:
    def __init__(self, run: Run, columns: pa.Schema) -> None:
        """`columns` pass through from the rows to the items."""
        self.run, self._columns = run, columns
        self._lock = threading.RLock()
        self._db = sqlite3.connect("", check_same_thread=False)  # a private file, gone when closed
        self._db.executescript(
            "CREATE TABLE rows (n INTEGER PRIMARY KEY, id TEXT UNIQUE, "
            "part INTEGER, state INTEGER, row BLOB);"
            "CREATE INDEX by_part ON rows (part);"
        )
        self._digest = hashlib.sha256()
        self._models: set[str | None] = set()
        self.counters: Counter[str] = Counter()
        """The workers' counters, for all that this command has inspected."""

    def _query(self, sql: str, *values: object) -> list[tuple]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    @property
    def sha256(self) -> str:
        """Of the rows, however their file was saved."""
        return self._digest.hexdigest()

    def enter(self, rows: Iterable[Row], source: str) -> None:
        """Take in the manifest. Nothing is written to the run yet."""
        for row in rows:
            self._digest.update(repr((row.id, row.image_path, row.model, row.columns)).encode())
            self._models.add(row.model)
            try:
                self._db.execute(
                    "INSERT INTO rows VALUES (NULL, ?, NULL, ?, ?)",
                    (row.id, _NEW, pickle.dumps(row)),
                )
            except sqlite3.IntegrityError:
                first = self._rows([row.id])[row.id].number
                raise InputError(
                    f"{source}, row {row.number}: duplicate id {row.id!r}, also "
                    f"in row {first}; give each row its own `id`"
                ) from None

    def count(self) -> tuple[int, int, int]:
        """How many rows are new, failed in an earlier run, and done."""
        counts = dict(self._query("SELECT state, COUNT(*) FROM rows GROUP BY state"))
        done = counts.get(_KEPT, 0) + counts.get(_DONE, 0)
        return counts.get(_NEW, 0), counts.get(_FAILED_BEFORE, 0), done

    def pending(self) -> Iterator[Row]:
        """The rows still owed, without their pass-through columns.

        First comes a sample from all over the manifest, so that a bad stretch at its start is not
        taken for a bad night. Earlier failures come last. With more models than a worker keeps
        loaded, the rest go by model, a stretch of the manifest at a time.
        """
        step = max(self.count()[0] // _SAMPLE, 1)
        sql = (
            "SELECT n, row FROM rows WHERE n > ? AND state = ? AND "
            "(n % ? = 0) = ? ORDER BY n LIMIT ?"
        )
        for turn in ((_NEW, step, True), (_NEW, step, False), (_FAILED_BEFORE, 1, True)):
            after = 0
            while batch := self._query(sql, after, *turn, max(500, 20 * len(self._models))):
                after = batch[-1][0]
                rows = [replace(pickle.loads(row), columns={}) for _, row in batch]
                if len(self._models) > KEPT_LOADED and not turn[2]:
                    rows.sort(key=lambda row: row.model or "")
                yield from rows

    def resume(self, evaluating: bool) -> None:
        """Keep each stored result that still stands for its row, and owe the rest."""
        stored = self._place_stored()
        known = self._query("SELECT COUNT(*) FROM rows WHERE part IS NOT NULL")[0][0]
        if known < stored / 2:
            raise InputError(
                f"{self.run} holds {stored - known:,} items that are not in "
                "this manifest: choose another folder for it"
            )
        self.run.reopen()
        self._place_new()
        self.fold()
        self.counters.clear()
        for part in self.run.parts() or [0]:
            self._publish(part, self._standing(self._read(part), evaluating))

    def adopt(self) -> None:
        """Take the stored items as the rows, for a stream, which has no manifest."""
        for part in self.run.parts():
            ids = files.read_table(self.run.part_url(part), ["id"])["id"].to_pylist()
            self._query(
                f"INSERT OR IGNORE INTO rows (id, part, state) SELECT value, ?, ? FROM {_IDS}",
                part,
                _DONE,
                json.dumps(ids),
            )
        self.run.reopen()
        for part in self.run.parts() or [0]:
            self._publish(part, self._read(part))
        self.fold(admit=True)
        self._query("UPDATE rows SET state = ?", _KEPT)
        self.counters.clear()

    def fold(self, admit: bool = False) -> pa.Table:
        """Move the journal into the parts, and return what it held.

        With `admit`, new ids are welcome.
        """
        folded = [RECORD.empty_table().select(_TOLD)]
        for urls, records in self._batches():
            ids = json.dumps(records["id"].to_pylist())
            if admit:
                self._query(
                    f"INSERT OR IGNORE INTO rows (id, state) SELECT value, ? FROM {_IDS}",
                    _NEW,
                    ids,
                )
                self._place_new()
            by_part = defaultdict(list)
            for item, part in self._query(f"SELECT id, part FROM rows WHERE id IN {_IDS}", ids):
                by_part[part].append(item)
            for part, items in by_part.items():
                new = records.filter(pc.is_in(records["id"], pa.array(items)))
                old = self._read(part)
                if admit:  # a name that has come again, with another scan
                    again = old.filter(pc.is_in(old["id"], new["id"]))
                    self._retire(
                        again.filter(pc.invert(pc.is_in(again["scan_sha256"], new["scan_sha256"])))
                    )
                self._publish(part, _latest(pa.concat_tables([old, new])))
            self._query(f"UPDATE rows SET state = ? WHERE id IN {_IDS}", _DONE, ids)
            for url in urls:
                files.remove(url)
            folded.append(records.select(_TOLD))
        return pa.concat_tables(folded)

    def reconcile(self) -> dict[str, int]:
        """Check `items/` itself against the rows; return how many were `inspected` and `kept`."""
        parts = {part for (part,) in self._query("SELECT DISTINCT part FROM rows")}
        for part in sorted(parts.union(self.run.parts())):
            url = self.run.part_url(part, "items")
            stored = files.read_table(url, ["id"])["id"].to_pylist() if files.exists(url) else []
            if sorted(stored) != sorted(
                item for (item,) in self._query("SELECT id FROM rows WHERE part = ?", part)
            ):
                raise RunError(f"the items in {files.redact(url)} do not match the manifest")
        kept = self._query("SELECT COUNT(*) FROM rows WHERE state = ?", _KEPT)[0][0]
        return {"inspected": sum(self.count()) - kept, "kept": kept}

    def _place_stored(self) -> int:
        stored = 0
        for part in self.run.parts():
            ids = files.read_table(self.run.part_url(part), ["id"])["id"].to_pylist()
            self._query(f"UPDATE rows SET part = ? WHERE id IN {_IDS}", part, json.dumps(ids))
            stored += len(ids)
        return stored

    def _place_new(self) -> None:
        """Rows without a part fill up the last one, then new ones."""
        part = self._query("SELECT COALESCE(MAX(part), 0) FROM rows")[0][0]
        while self._query("SELECT 1 FROM rows WHERE part IS NULL LIMIT 1"):
            room = PART_ROWS - self._query("SELECT COUNT(*) FROM rows WHERE part = ?", part)[0][0]
            self._query(
                "UPDATE rows SET part = ? WHERE n IN (SELECT n FROM rows "
                "WHERE part IS NULL ORDER BY n LIMIT ?)",
                part,
                max(room, 0),
            )
            part += 1

    def _rows(self, ids: list[str]) -> dict[str, Row]:
        found = self._query(f"SELECT id, row FROM rows WHERE id IN {_IDS}", json.dumps(ids))
        return {item: pickle.loads(row) for item, row in found if row}

    def _read(self, part: int) -> pa.Table:
        url = self.run.part_url(part)
        return as_records(files.read_table(url)) if files.exists(url) else RECORD.empty_table()

    def _publish(self, part: int, records: pa.Table) -> None:
        """With the manifest's own columns and row numbers as they now are, in its order."""
        ids = records["id"].to_pylist()
        if rows := self._rows(ids):
            numbers = pa.array(
                [rows[item].number if item in rows else None for item in ids], pa.int64()
            )
            records = records.set_column(
                RECORD.get_field_index("manifest_row"), "manifest_row", numbers
            )
        values = [rows[item].columns if item in rows else {} for item in ids]
        for column in self._columns:
            records = records.append_column(
                column, pa.array([each.get(column.name) for each in values], column.type)
            )
        self.run.publish(part, records.sort_by("manifest_row"))

    def _standing(self, records: pa.Table, evaluating: bool) -> pa.Table:
        """The records that need no new inspection."""
        ids, errors, hashes = (records[name].to_pylist() for name in ("id", "error", "scan_sha256"))
        stamps, requests = (
            pc.struct_field(records["detail"], name).to_pylist() for name in ("stamp", "request")
        )
        rows = self._rows(ids)

        def state(n: int) -> int:
            # A stuck frame shows other cloth, whatever has become of the frame that it repeated.
            if errors[n] is not None and cause_of(errors[n]) != STUCK:
                return _FAILED_BEFORE
            row = rows.get(ids[n])
            same = (
                row
                and requests[n].startswith(scans.request_of(row, evaluating))
                and scans.unchanged(row.url, stamps[n], hashes[n])
            )
            return _KEPT if same else _NEW

        with ThreadPoolExecutor(32) as pool:
            remote = any(not files.is_local(row.url) for row in rows.values())
            states = list((pool.map if remote else map)(state, range(len(ids))))
        with self._lock:
            self._db.executemany(
                "UPDATE rows SET state = ? WHERE id = ?", zip(states, ids, strict=True)
            )
        self._retire(records.filter(pa.array([found == _NEW for found in states], pa.bool_())))
        for item, found in zip(ids, states, strict=True):
            if found == _NEW and item in rows:
                files.remove(f"{self.run.url}/{mask_path(item)}")
                files.remove(f"{self.run.url}/{evidence_path(item)}")
        return records.filter(pa.array([found == _KEPT for found in states], pa.bool_()))

    def _retire(self, records: pa.Table) -> None:
        """A verdict that is replaced or no longer asked for is kept aside, not lost."""
        if len(records):
            files.write_table(
                f"{self.run.url}/retired/{time.time_ns()}.parquet", records, durable=True
            )

    def _batches(self) -> Iterator[tuple[list[str], pa.Table]]:
        """The journal's files and their records, about a part's worth at a time."""
        journal, tables = self.run.journal(), dict[str, pa.Table]()
        for url in journal:
            tables[url], counters = _read_journal(url)
            self.counters.update(counters)
            if (
                url == journal[-1]
                or len(tables) >= 200
                or sum(map(len, tables.values())) >= PART_ROWS
            ):
                yield list(tables), _latest(pa.concat_tables(tables.values()))
                tables = {}


def _read_journal(url: str) -> tuple[pa.Table, dict[str, int]]:
    try:
        table = files.read_table(url)
    except pa.ArrowInvalid:  # cut short by a power failure; its rows are still owed
        return RECORD.empty_table(), {}
    return as_records(table), json.loads((table.schema.metadata or {}).get(b"counters", "{}"))


def _latest(records: pa.Table) -> pa.Table:
    """The last record of each id."""
    last = {item: n for n, item in enumerate(records["id"].to_pylist())}
    return records if len(last) == len(records) else records.take(sorted(last.values()))
