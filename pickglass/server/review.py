"""A run under review: its results as last gathered, and the decisions made since."""

import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pickglass.report.results import Results
from pickglass.schemas import PickglassError
from pickglass.schemas.decisions import Decision, basis_of, settled
from pickglass.schemas.tables import Record
from pickglass.storage import files
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.lookup import Lookup
from pickglass.storage.runs import Run


class Sources(NamedTuple):
    """Whatever results are made from. They are out of date once any of it changes."""

    decisions: int
    records: str
    others: Any


@dataclass(frozen=True)
class Snapshot:
    results: Results
    sources: Sources
    written: bool
    """Whether the run's files say the same. They cannot be written while an audit has the run."""
    name: str


class Proposal(NamedTuple):
    decision: Decision
    after: str | None
    """The key of the decision that its reviewer was looking at, if the item had one."""


class Conflict(ValueError):
    """The item is no longer as its reviewer saw it."""


class Review:
    """Any thread may use it."""

    def __init__(self, run: Run, write: Callable[[], Results]) -> None:
        """`write` brings the run's report, lists and figures up to date."""
        self.run, self.key, self.lookup = run, run.key, Lookup(run)
        self.decided = threading.Event()
        """Is set by each new decision."""
        self._write, self._log, self._life = write, DecisionLog(run), uuid.uuid4().hex[:8]
        self._refreshing, self._deciding = threading.Lock(), threading.Lock()
        self.snapshot = self._gather(self._sources(), None)

    def refresh(self) -> Snapshot:
        """Gather the results again, if they are out of date."""
        with self._refreshing:
            sources, old = self._sources(), self.snapshot
            if sources != old.sources or not old.written:
                self.snapshot = self._gather(sources, old if sources == old.sources else None)
            return self.snapshot

    def _sources(self) -> Sources:
        self._log.read()
        complete = files.exists(f"{self.run.url}/run.json")
        rules = files.read_json(f"{self.run.url}/grading.json")
        return Sources(len(self._log), self.lookup.stamp, (complete, rules))

    def _gather(self, sources: Sources, unwritten: Snapshot | None) -> Snapshot:
        try:
            return Snapshot(self._write(), sources, True, uuid.uuid4().hex[:8])
        except PickglassError, OSError:
            return unwritten or Snapshot(
                Results.read(self.run), sources, False, uuid.uuid4().hex[:8]
            )

    def news(self, heard: str) -> tuple[str, list[Decision]]:
        """The decisions that a browser lacks, and what it is to give as `heard` next time."""
        life, _, count = heard.partition(":")
        return self.since(int(count) if life == self._life and count.isdecimal() else 0)

    def since(self, count: int) -> tuple[str, list[Decision]]:
        """As `news`, for all but the first `count`. Those on a scan since changed are left out."""
        later = self._log.since(count)
        records = self.lookup.records(each.id for each in later)
        bases = {item: basis_of(record) for item, record in records.items()}
        current = [each for each in later if bases.get(each.id) == each.basis]
        return f"{self._life}:{count + len(later)}", current

    def decide(self, proposals: Sequence[Proposal]) -> tuple[list[Decision], dict[str, ValueError]]:
        """Store those that can be made.

        Returns:
            The decisions that now stand on their items; and by key, why any was refused.
        """
        records = self.lookup.records(each.decision.id for each in proposals)
        accepted, latest, refused = [], dict[str, Decision | None](), dict[str, ValueError]()
        with self._deciding:
            self._log.read()
            for decision, after in proposals:
                if decision.key in self._log:  # its answer was lost on the way
                    continue
                before = latest.get(decision.id) or self._log.latest(decision.id, decision.basis)
                try:
                    accepted.append(_admitted(decision, records.get(decision.id), before, after))
                    latest[decision.id] = accepted[-1]
                except ValueError as error:
                    refused[decision.key] = error
            if accepted:
                self._log.append(accepted)
                self.decided.set()
            standing = [self._log.latest(item, basis_of(each)) for item, each in records.items()]
        return [each for each in standing if each], refused


def _admitted(
    decision: Decision, record: Record | None, before: Decision | None, after: str | None
) -> Decision:
    """Nobody overrules a decision that they have not seen."""
    if record is None:
        raise ValueError("this run has no such item")
    if basis_of(record) != decision.basis:
        raise Conflict("its scan or its findings have changed: reload the page")
    decision = settled(decision, record)
    if before is None or before.key == after:
        return decision
    if (before.decision, before.boxes) != (decision.decision, decision.boxes):
        raise Conflict(f"{before.by} has meanwhile left it {before.decision or 'undecided'}")
    return replace(decision, note=decision.note or before.note)
