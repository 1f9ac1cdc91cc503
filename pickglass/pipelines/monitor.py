"""Following a run: compacting its results, showing progress, and stopping it if all fails."""

from __future__ import annotations

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pickglass.schemas.errors import cause_of
from pickglass.schemas.progress import Progress
from pickglass.storage.run_index import State
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.scans import STORAGE_FAILED

_COMPACT_SECONDS = 3.0
_FEWEST_TO_JUDGE, _HOPELESS = 100, 0.95
_OUTAGE = 30  # storage failures in a row


class AuditMonitor:
    def __init__(self, writer: RunWriter, progress: Progress) -> None:
        self.stopping = threading.Event()
        self.reason = "interrupted"
        self._writer, self._progress = writer, progress
        counts = writer.index.count()
        self._new, self._total = counts[State.NEW], counts.total()
        self._kept = counts[State.KEPT] + counts[State.DONE]
        self._seen, self._failures_in_a_row = 0, 0
        self._causes: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._lock, self._compacted = threading.Lock(), time.monotonic()

    def done(self, error: str | None) -> None:
        with self._lock:
            self._seen += 1
            if error:
                self._causes[cause_of(error)] += 1
                self._examples[cause_of(error)] = error
            self._failures_in_a_row = (
                self._failures_in_a_row + 1 if error and cause_of(error) == STORAGE_FAILED else 0
            )
            if self._failures_in_a_row >= _OUTAGE:
                self._stop(f"{_OUTAGE} scans in a row could not be read ({error})")
            # Rows that failed in an earlier run come last, and are expected to fail again.
            failed = self._causes.total()
            if _FEWEST_TO_JUDGE <= self._seen < self._new and failed >= _HOPELESS * self._seen:
                commonest = self._examples[self._causes.most_common(1)[0][0]]
                self._stop(f"{failed} of the first {self._seen} scans failed ({commonest})")

    def _stop(self, reason: str) -> None:
        if not self.stopping.is_set():
            self.reason = f"stopped early, since {reason},"
            self.stopping.set()

    def tick(self) -> list[str | None]:
        self._progress("Inspecting", min(self._kept + self._seen, self._total), self._total)
        if time.monotonic() - self._compacted < _COMPACT_SECONDS:
            return []
        errors = self._writer.compact()["error"].to_pylist()
        self._compacted = time.monotonic()
        return errors

    def say(self, message: str) -> None:
        """An audit speaks through its progress alone."""


@contextmanager
def on_signals(action: Callable[[], None]) -> Iterator[None]:
    """Within the block, Ctrl-C and SIGTERM call `action`."""
    numbers = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    before = {number: signal.signal(number, lambda *_: action()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
