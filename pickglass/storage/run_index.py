"""What the command knows of a run's items: the part and state of each, and its row if it has one.

They are kept in a private SQLite file, so that memory does not grow with the manifest.
"""

import json
import pickle
import sqlite3
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum

import pyarrow as pa

from pickglass.schemas import InputError, Row
from pickglass.storage.models import KEPT_LOADED
from pickglass.storage.parts import part_for

_SAMPLE = 100
_IDS = "(SELECT value FROM json_each(?))"


class State(IntEnum):
    NEW = 0
    FAILED_BEFORE = 1
    KEPT = 2
    """Its result is from an earlier command."""
    DONE = 3


class RunIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect("", check_same_thread=False)  # gone when it is closed
        weakref.finalize(self, self._db.close)
        self._db.executescript(
            "CREATE TABLE rows (n INTEGER PRIMARY KEY, id TEXT UNIQUE, part INTEGER, "
            f"state INTEGER DEFAULT {State.KEPT}, row BLOB);"
            "CREATE INDEX by_part ON rows (part);"
            "CREATE TABLE embedded (id TEXT PRIMARY KEY, data BLOB);"
        )
        self._models: set[str | None] = set()

    def _query(self, sql: str, *values: object) -> list[tuple]:
        """A list among the `values` is the ids for `_IDS`."""
        given = [json.dumps(each) if isinstance(each, list) else each for each in values]
        with self._lock:
            return self._db.execute(sql, given).fetchall()

    def add(self, row: Row) -> None:
        """Raises `InputError` if an earlier row has its id."""
        self._models.add(row.model)
        values = row.id, part_for(row.number), pickle.dumps(row.listed())
        try:
            self._db.execute("INSERT INTO rows (id, part, row) VALUES (?, ?, ?)", values)
        except sqlite3.IntegrityError:
            first = pickle.loads(self._query("SELECT row FROM rows WHERE id = ?", row.id)[0][0])
            raise InputError(
                f"duplicate id {row.id!r}, also in row {first.number}; give each row its own `id`"
            ) from None
        if row.data is not None:
            self._db.execute("INSERT INTO embedded VALUES (?, ?)", (row.id, row.data))

    def listed(self, ids: list[str]) -> set[str]:
        """Those of the ids that have a row."""
        found = self._query(f"SELECT id FROM rows WHERE id IN {_IDS} AND row NOT NULL", ids)
        return {item for (item,) in found}

    def place(self, ids: list[str], part: int) -> None:
        """Note the part in which these are stored."""
        insert = f"INSERT INTO rows (id, part) SELECT value, ? FROM {_IDS} WHERE true"
        self._query(f"{insert} ON CONFLICT (id) DO UPDATE SET part = excluded.part", part, ids)

    def admit(self, records: pa.Table) -> dict[int, list[str]]:
        """The ids of these records by part. One that is new here is given its part."""
        ids, numbers = (records[name].to_pylist() for name in ("id", "manifest_row"))
        with self._lock:
            sql = "INSERT OR IGNORE INTO rows (id, part) VALUES (?, ?)"
            self._db.executemany(sql, zip(ids, map(part_for, numbers), strict=True))
        found = defaultdict(list)
        for item, part in self._query(f"SELECT id, part FROM rows WHERE id IN {_IDS}", ids):
            found[part].append(item)
        return found

    def parts(self) -> set[int]:
        return {part for (part,) in self._query("SELECT DISTINCT part FROM rows")}

    def ids_in(self, part: int) -> list[str]:
        return [item for (item,) in self._query("SELECT id FROM rows WHERE part = ?", part)]

    def rows_in(self, part: int) -> list[Row]:
        found = self._query("SELECT row FROM rows WHERE part = ? AND row NOT NULL", part)
        return [pickle.loads(row) for (row,) in found]

    def keep(self, part: int, ids: list[str]) -> None:
        """Forget the part's other items."""
        self._query(f"DELETE FROM rows WHERE part = ? AND id NOT IN {_IDS}", part, ids)

    def queue(self, rows: list[Row], state: State) -> None:
        """Have `pending` give these rows."""
        with self._lock:
            values = ((state, pickle.dumps(row), row.id) for row in rows)
            self._db.executemany("UPDATE rows SET state = ?, row = ? WHERE id = ?", values)

    def mark_done(self, ids: list[str]) -> None:
        self._query(f"UPDATE rows SET state = {State.DONE} WHERE id IN {_IDS}", ids)

    def count(self) -> Counter[State]:
        found = self._query("SELECT state, COUNT(*) FROM rows GROUP BY state")
        return Counter({State(state): count for state, count in found})

    def count_pending(self) -> int:
        counts = self.count()
        return counts[State.NEW] + counts[State.FAILED_BEFORE]

    def pending(self) -> Iterator[Row]:
        """The rows still to inspect.

        First comes a sample from all over the manifest, so that a bad stretch at its start is not
        taken for a bad night. Earlier failures come last. With more models than a worker keeps
        loaded, the rest go by model, a stretch of the manifest at a time.
        """
        step = max(self.count()[State.NEW] // _SAMPLE, 1)
        sql = "SELECT n, row FROM rows WHERE n > ? AND state = ? AND (n % ? = 0) = ? ORDER BY n"
        turns = (State.NEW, step, True), (State.NEW, step, False), (State.FAILED_BEFORE, 1, True)
        for turn in turns:
            after, size = 0, max(500, 20 * len(self._models))
            while batch := self._query(f"{sql} LIMIT ?", after, *turn, size):
                after = batch[-1][0]
                rows = [pickle.loads(row) for _, row in batch]
                if len(self._models) > KEPT_LOADED and not turn[2]:
                    rows.sort(key=lambda row: row.model or "")
                yield from map(self._with_data, rows)

    def _with_data(self, row: Row) -> Row:
        sql = "SELECT data FROM embedded WHERE id = ?"
        return replace(row, data=self._query(sql, row.id)[0][0]) if row.data_sha256 else row
