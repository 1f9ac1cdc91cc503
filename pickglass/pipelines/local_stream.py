"""What `graphs.watch` is to a cluster. Beam's local engine closes no window of a live stream."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pickglass.models.alerts import Windows
from pickglass.pipelines.work import Audit
from pickglass.runners.direct import Direct
from pickglass.schemas import Row
from pickglass.storage import streams
from pickglass.storage.arrivals import POLL, Arrivals


class LocalStream:
    """Feeds a folder's scans to local workers, and counts their verdicts in windows.

    A file that changes while it is being inspected waits for that to end. Otherwise the result for
    its older content could arrive last, and stand.
    """

    def __init__(self, folder: str, window: float, work: Audit, on_result: Callable[[], None]):
        self._work, self._on_result, self._name = work, on_result, uuid.uuid4().hex[:8]
        self._arrivals, self._windows = Arrivals(folder, work.run), Windows(window, time.time())
        self._waiting: dict[str, Row] = {}
        self._begun: dict[str, Row] = {}
        self._changed, self._ended = threading.Condition(), threading.Event()

    @contextmanager
    def running(self, engine: Direct, stop: threading.Event) -> Iterator[Callable[[], bool]]:
        """Yields once the workers are ready, as `jobs.streaming` does."""
        feeder = ThreadPoolExecutor(1)

        def going() -> bool:
            if feeding.done():
                feeding.result()
            self._close_window()
            return workers.going()

        try:
            with engine.started(self._work, self._take, self._done) as workers:
                try:
                    feeding = feeder.submit(self._feed)
                    while workers.going() and not (workers.ready() or stop.is_set()):
                        pass
                    yield going
                finally:
                    self._ended.set()
            self._close_window(early=True)
        finally:
            feeder.shutdown()
            rows = [*self._unfinished(), *self._arrivals.remaining()]
            streams.note_waiting(self._work.run, rows)

    def _feed(self) -> None:
        while not self._ended.wait(POLL):
            for row, _ in self._arrivals.poll():
                with self._changed:
                    if (unread := self._waiting.get(row.id)) and unread.arrived_as:
                        row.arrived_as = unread.arrived_as
                    self._waiting[row.id] = row
                    self._changed.notify()
                if self._ended.is_set():
                    return
                self._arrivals.note_waiting(self._unfinished)
            self._arrivals.note_waiting(self._unfinished)

    def _take(self) -> list[Row]:
        """The scan that has waited longest."""
        with self._changed:
            while not self._ended.is_set():
                if item := next((each for each in self._waiting if each not in self._begun), None):
                    self._begun[item] = self._waiting.pop(item)
                    return [self._begun[item]]
                self._changed.wait(0.2)
        return []

    def _done(self, item: str, verdict: str, _: str | None) -> None:
        with self._changed:
            del self._begun[item]
            self._changed.notify()
        self._windows.add(self._work.style_of(item), verdict != "pass")
        self._on_result()

    def _unfinished(self) -> list[Row]:
        with self._changed:
            return list((self._begun | self._waiting).values())

    def _close_window(self, early: bool = False) -> None:
        if closed := self._windows.close(time.time(), early=early):
            streams.note_window(closed, self._work.run, self._name)
