"""`decisions/`: a run's append-only record of what people decided, as JSON lines.

Each writer adds to files of its own, so writers need no lock. A bucket cannot append, so a file is
replaced whole by itself and its new lines, which also means that no crash leaves half a line.
"""

import json
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pickglass.schemas import InputError
from pickglass.schemas.decisions import CONFIRMED, Decision
from pickglass.storage import files
from pickglass.storage.runs import Run

_FULL = 100_000  # bytes, past which a writer begins another file


class DecisionLog:
    """A run's decisions, in memory. Any thread may use it."""

    def __init__(self, run: Run) -> None:
        self._folder, self._lock = f"{run.url}/decisions", threading.RLock()
        self._all: list[Decision] = []
        self._keys: set[str] = set()
        self._latest: dict[str, dict[str, Decision]] = {}  # by id, and then by basis
        self._stamps: dict[str, str] = {}
        self._own_name, self._own_lines = "", b""
        self.read()

    def __len__(self) -> int:
        return len(self._all)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def since(self, count: int) -> list[Decision]:
        """All but the first `count`, in the order in which they became known here."""
        return self._all[count:]

    def latest(self, item: str, basis: str) -> Decision | None:
        """The decision that stands for an item, given its present basis."""
        return self._latest.get(item, {}).get(basis)

    def last_but(self, item: str, basis: str | None = None) -> Decision | None:
        """An item's last confirmation or dismissal that stands on any other basis."""
        with self._lock:
            own = [each for each in self._latest.get(item, {}).values() if each.basis != basis]
        return max(
            (each for each in own if each.decision), key=lambda each: each.time, default=None
        )

    def items(self) -> list[str]:
        """The ids of all that anyone has decided, on any basis."""
        with self._lock:
            return list(self._latest)

    def confirmed(self) -> frozenset[str]:
        """The ids of the items whose last decision, on any basis, confirms them."""
        last = filter(None, map(self.last_but, self.items()))
        return frozenset(each.id for each in last if each.decision == CONFIRMED)

    def read(self) -> None:
        """Take in what other writers have added."""
        with self._lock:
            stamps = files.stamps(self._folder)
            new = [
                name
                for name, stamp in stamps.items()
                if name.endswith(".jsonl")
                and name != self._own_name
                and self._stamps.get(name) != stamp
            ]
            for decisions in files.overlapped(lambda name: [*self._parse(name)], new, self._folder):
                self._note(decisions)
            self._stamps = stamps

    def append(self, decisions: Sequence[Decision]) -> list[Decision]:
        """Store all or none. Once this returns, they survive a power cut.

        Returns:
            Them as stored: each with a time, which is after that of the one that it replaces.
        """
        with self._lock:
            timed, last = [], dict[tuple[str, str], Decision]()
            for each in decisions:
                before = last.get((each.id, each.basis)) or self.latest(each.id, each.basis)
                timed.append(replace(each, time=_time_for(each, before)))
                last[each.id, each.basis] = timed[-1]
            name, lines = self._own_name, self._own_lines
            if not name or len(lines) > _FULL:
                name, lines = f"{time.time_ns():020}-{uuid.uuid4().hex[:12]}.jsonl", b""
            lines += "".join(f"{json.dumps(each.as_json())}\n" for each in timed).encode()
            self._own_name = ""  # if the write fails, what the file now holds is not known
            files.write_bytes(f"{self._folder}/{name}", lines, durable=True)
            self._own_name, self._own_lines = name, lines
            self._note(timed)
            return timed

    def _parse(self, name: str) -> Iterator[Decision]:
        url = f"{self._folder}/{name}"
        for number, line in enumerate(files.read_bytes(url).splitlines(), 1):
            try:
                yield Decision.from_json(json.loads(line))
            except (ValueError, TypeError, KeyError) as error:
                raise InputError(
                    f"{files.redact(url)} is damaged at line {number}: restore it, or remove that "
                    "line"
                ) from error

    def _note(self, decisions: Sequence[Decision]) -> None:
        for each in decisions:
            if each.key in self._keys:
                continue
            before = self.latest(each.id, each.basis)
            if before is None or (each.time, each.key) > (before.time, before.key):
                self._latest.setdefault(each.id, {})[each.basis] = each
            self._keys.add(each.key)
            self._all.append(each)


def _time_for(decision: Decision, before: Decision | None) -> str:
    """Its own, or now; but a slow clock must not make it lose to the one `before`."""
    times = [datetime.fromisoformat(decision.time) if decision.time else datetime.now(UTC)]
    if before:
        times.append(datetime.fromisoformat(before.time) + timedelta(microseconds=1))
    return max(times).astimezone(UTC).isoformat(timespec="microseconds")
