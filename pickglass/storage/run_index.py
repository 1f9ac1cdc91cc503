"""A run's rows: the state of each, and the part that its result belongs in.

They are kept in a private SQLite file, so that memory does not grow with the manifest.
"""

import hashlib
import json
import pickle
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum

from pickglass.schemas import InputError, Row
from pickglass.storage import scans
from pickglass.storage.models import KEPT_LOADED

PART_ROWS = 2000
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
        self._db.executescript(
            "CREATE TABLE rows (n INTEGER PRIMARY KEY, id TEXT UNIQUE, "
            "part INTEGER, state INTEGER, row BLOB);"
            "CREATE INDEX by_part ON rows (part);"
            "CREATE TABLE embedded (id TEXT PRIMARY KEY, sha256 TEXT, data BLOB);"
        )
        self._digest = hashlib.sha256()
        self._models: set[str | None] = set()

    def _query(self, sql: str, *values: object) -> list[tuple]:
        """A list among the `values` is the ids for `_IDS`."""
        given = [json.dumps(each) if isinstance(each, list) else each for each in values]
        with self._lock:
            return self._db.execute(sql, given).fetchall()

    @property
    def sha256(self) -> str:
        """Of the manifest's rows, however their file was saved."""
        return self._digest.hexdigest()

    def enter(self, rows: Iterable[Row], source: str) -> None:
        """Take in the manifest. Raises `InputError` if two rows have one id."""
        for row in rows:
            self._digest.update(repr((row.id, row.image_path, row.model, row.columns)).encode())
            try:
                self.add(row)
            except sqlite3.IntegrityError:
                first = self.rows([row.id])[row.id].number
                raise InputError(
                    f"{source}, row {row.number}: duplicate id {row.id!r}, also "
                    f"in row {first}; give each row its own `id`"
                ) from None

    def add(self, row: Row) -> None:
        self._models.add(row.model)
        values = row.id, State.NEW, pickle.dumps(row.without_data())
        self._db.execute("INSERT INTO rows VALUES (NULL, ?, NULL, ?, ?)", values)
        if row.data is not None:
            scan = row.id, scans.read(row).sha256, row.data
            self._db.execute("INSERT INTO embedded VALUES (?, ?, ?)", scan)

    def admit(self, ids: list[str], part: int | None = None) -> None:
        """Take in those ids of a stream that are new. They have no rows."""
        sql = f"INSERT OR IGNORE INTO rows (id, part, state) SELECT value, ?, ? FROM {_IDS}"
        self._query(sql, part, State.NEW, ids)
        self.place_new()

    def count(self) -> Counter[State]:
        found = self._query("SELECT state, COUNT(*) FROM rows GROUP BY state")
        return Counter({State(state): count for state, count in found})

    def count_pending(self) -> int:
        counts = self.count()
        return counts[State.NEW] + counts[State.FAILED_BEFORE]

    def pending(self) -> Iterator[Row]:
        """The rows still to inspect, without their pass-through columns.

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
                for row in rows:
                    data = self._query("SELECT data FROM embedded WHERE id = ?", row.id)
                    yield replace(row, columns={}, data=data[0][0] if data else None)

    def mark(self, ids: list[str] | None, state: State) -> None:
        """Those ids, or all."""
        where, values = ("", ()) if ids is None else (f" WHERE id IN {_IDS}", (ids,))
        self._query(f"UPDATE rows SET state = ?{where}", state, *values)

    def rows(self, ids: list[str]) -> dict[str, Row]:
        found = self._query(f"SELECT id, row FROM rows WHERE id IN {_IDS}", ids)
        return {item: pickle.loads(row) for item, row in found if row}

    def embedded_hashes(self, ids: list[str]) -> dict[str, str]:
        """Of the scans that the manifest holds itself."""
        return dict(self._query(f"SELECT id, sha256 FROM embedded WHERE id IN {_IDS}", ids))

    def place(self, ids: list[str], part: int) -> set[str]:
        """Put those of the ids that it knows in a part, and return them."""
        self._query(f"UPDATE rows SET part = ? WHERE id IN {_IDS}", part, ids)
        return {item for items in self.by_part(ids).values() for item in items}

    def place_new(self) -> None:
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

    def parts(self) -> set[int]:
        return {part for (part,) in self._query("SELECT DISTINCT part FROM rows")}

    def by_part(self, ids: list[str]) -> dict[int, list[str]]:
        """Those of the ids that it knows."""
        found = defaultdict(list)
        for item, part in self._query(f"SELECT id, part FROM rows WHERE id IN {_IDS}", ids):
            found[part].append(item)
        return found

    def ids_in(self, part: int) -> list[str]:
        return [item for (item,) in self._query("SELECT id FROM rows WHERE part = ?", part)]
