"""Writing a run from the command, which holds its lock. A cluster's audit writes its own."""

from collections import Counter

import pyarrow as pa

from pickglass.schemas.tables import RECORD, among
from pickglass.storage import files
from pickglass.storage.parts import Part, read_journal
from pickglass.storage.resume import Resume
from pickglass.storage.run_index import RunIndex, State
from pickglass.storage.runs import Run
from pickglass.storage.streams import kept_naming

_TOLD = ["id", "verdict", "score", "error"]
_MOST_FILES = 50  # of the journal, that are read at a time


class RunWriter:
    def __init__(self, run: Run, index: RunIndex | None = None) -> None:
        """Takes in all that earlier commands and jobs committed.

        Args:
            index: holds the manifest's rows, if there is one.
        """
        self.run, self.index = run, index or RunIndex()
        self._naming = kept_naming(run)
        parts = [Part(run, number) for number in run.parts("records", "pending")]
        for part in parts:
            self.index.place(part.ids("records", "pending"), part.number)
        earlier = [Part(run, number) for number in run.parts("journal")]
        list(files.overlapped(Part.compact, earlier, run.url, 4))
        self._compact()
        self.counters: Counter[str] = Counter()
        """The workers' counters, for all that this command has inspected."""

    def plan(self, resume: Resume) -> Counter[str]:
        """Sift every part, and queue what is pending. Returns the sum of `Sifted.counts`."""
        counts = Counter[str]()
        for number in sorted({0, *self.index.parts(), *self.run.parts("records", "pending")}):
            sifted = resume.sift(number, self.index.rows_in(number))
            self.index.keep(number, sifted.ids)
            self.index.queue(sifted.new, State.NEW)
            self.index.queue(sifted.failed_before, State.FAILED_BEFORE)
            counts.update(sifted.counts)
        return counts

    def compact(self) -> pa.Table:
        """Move the journal into the parts. Returns the id, verdict, score and error of each."""
        moved, counters = self._compact()
        self.index.mark_done(moved["id"].to_pylist())
        self.counters.update(counters)
        return moved

    def _compact(self) -> tuple[pa.Table, Counter[str]]:
        journal, counters = self.run.journal(), Counter[str]()
        moved = [RECORD.empty_table().select(_TOLD)]
        for start in range(0, len(journal), _MOST_FILES):
            records, counted = read_journal(urls := journal[start : start + _MOST_FILES])
            for number, ids in self.index.admit(records).items():
                Part(self.run, number).merge(self._naming.extended(among(records, ids)))
            files.remove_all(urls)
            counters.update(counted)
            moved.append(records.select(_TOLD))
        return pa.concat_tables(moved), counters

    def close(self) -> None:
        """Check `items/` itself against all that the run should hold."""
        for number in sorted({*self.index.parts(), *self.run.parts()}):
            Part(self.run, number).close(self.index.ids_in(number))
