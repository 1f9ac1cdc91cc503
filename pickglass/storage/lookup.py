"""Finding a run's records by id, while the run may still be changing."""

import hashlib
import threading
from collections.abc import Iterable
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.schemas.tables import Record, among
from pickglass.storage import files
from pickglass.storage.runs import Run

_KEPT_PARTS = 8


class Lookup:
    """Holds every id, and the parts that were used last. Any thread may use it."""

    def __init__(self, run: Run) -> None:
        self._folder, self._lock = f"{run.url}/records", threading.Lock()
        self._ids: dict[tuple[str, str], pa.ChunkedArray] = {}  # by a part's name and stamp
        self._part = lru_cache(_KEPT_PARTS)(lambda name, _: self._read(name))

    @property
    def stamp(self) -> str:
        """Changes when any record may have."""
        return hashlib.sha256(repr(self._parts()).encode()).hexdigest()[:16]

    def records(self, ids: Iterable[str]) -> dict[str, Record]:
        """Those that the run has, by id."""
        wanted, found = pa.array(set(ids), pa.string()), dict[str, Record]()
        if not len(wanted):
            return {}
        with self._lock:
            self._ids = {
                part: self._ids[part] if part in self._ids else self._read(part[0], ["id"])["id"]
                for part in self._parts()
            }
            for part, own in self._ids.items():
                if len(present := own.filter(pc.is_in(own, wanted))):
                    records = among(self._part(*part), present.to_pylist()).to_pylist()
                    found |= {record["id"]: record for record in records}
        return found

    def _parts(self) -> list[tuple[str, str]]:
        return sorted(each for each in files.stamps(self._folder).items() if each[0][:5] == "part-")

    def _read(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return files.read_table(f"{self._folder}/{name}", columns)
