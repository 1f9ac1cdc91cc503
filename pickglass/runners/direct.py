"""This machine: a Beam pipeline in each of several supervised processes."""

from __future__ import annotations

import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager

from pickglass.runners.backlog import Backlog
from pickglass.runners.base import Monitor, Runner, Work, cores
from pickglass.runners.supervisor import WorkerProcess, head_start
from pickglass.schemas import Row
from pickglass.storage import files

_NOTE_SECONDS = 0.5  # between lists of the scans that are waiting, unless those are long
_GRACE = 10.0  # seconds for workers to finish the scans in hand once told to stop


class Direct(Runner):
    name = "direct"
    workers: int

    def __init__(self, workers: int | None, timeout: float, options: Sequence[str]) -> None:
        self.workers, self._timeout, self._options = workers or cores(), timeout, list(options)
        if options:
            from pickglass.runners.options import check_options

            check_options(options)

    def services(self) -> AbstractContextManager[None]:
        return head_start()

    def audit(self, work: Work, rows: Iterable[Row], count: int, monitor: Monitor) -> None:
        source, lock = iter(rows), threading.Lock()
        size = min(max(count // (100 * self.workers), 1), 32)

        def take() -> list[Row]:
            with lock:
                return [] if monitor.stopping.is_set() else list(itertools.islice(source, size))

        workers = self._start(
            min(self.workers, -(-count // 4)),
            (work, self._options, False),
            take,
            lambda _, __, error: monitor.done(error),
        )
        self._supervise(workers, monitor, lambda: None)

    def watch(self, work: Work, folder: str, window: float, monitor: Monitor) -> None:
        from pickglass.models.alerts import Windows
        from pickglass.storage.arrivals import POLL, Arrivals

        arrivals, windows = Arrivals(folder, work.run), Windows(window, time.time())
        job, backlog = uuid.uuid4().hex[:8], Backlog()

        def take() -> list[Row]:
            while not monitor.stopping.is_set():
                if row := backlog.take(0.2):
                    return [row]
            return []

        def done(item: str, verdict: str, error: str | None) -> None:
            backlog.done(item)
            windows.add(verdict != "pass")
            monitor.done(error)

        def feed() -> None:
            lost, noted, next_note = False, list[Row](), 0.0

            def note() -> None:
                """So that a kill leaves no arrival unaccounted for."""
                nonlocal noted, next_note
                if (began := time.monotonic()) > next_note:
                    if (rows := [*backlog.unfinished(), *arrivals.noted()]) != noted:
                        work.run.note_waiting(noted := rows)
                    next_note = began + max(_NOTE_SECONDS, 20 * (time.monotonic() - began))

            while not monitor.stopping.wait(POLL):
                for row, _ in arrivals.poll():
                    backlog.add(row)
                    if monitor.stopping.is_set():
                        return
                    note()
                note()
                if arrivals.lost != lost:
                    lost = arrivals.lost
                    monitor.say(f"ALERT: {folder} has gone" if lost else f"Watching {folder} again")

        workers = self._start(self.workers, (work, self._options, True), take, done)
        for worker in workers:
            while worker.is_alive() and not (worker.ready.wait(0.1) or monitor.stopping.is_set()):
                worker.enforce(self._timeout)
        monitor.say(f"Watching {files.redact(folder)}")
        feeder = ThreadPoolExecutor(1)
        feeding = feeder.submit(feed)

        def look(last: bool = False) -> None:
            if feeding.done():
                feeding.result()
            if closed := windows.close(time.time(), early=last):
                work.run.note_window(closed, job)

        try:
            self._supervise(workers, monitor, look)
            look(last=True)
        finally:
            feeder.shutdown()
            work.run.note_waiting([*backlog.unfinished(), *arrivals.remaining()])

    def _start(
        self,
        count: int,
        orders: tuple[object, ...],
        take: Callable[[], list[Row]],
        done: Callable[[str, str, str | None], None],
    ) -> list[WorkerProcess]:
        workers = [WorkerProcess(orders, take, done) for _ in range(count)]
        for worker in workers:
            worker.start()
        return workers

    def _supervise(
        self, workers: list[WorkerProcess], monitor: Monitor, look: Callable[[], None]
    ) -> None:
        try:
            while not monitor.stopping.is_set() and (
                alive := [worker for worker in workers if worker.is_alive()]
            ):
                alive[0].join(0.05)
                for worker in workers:
                    worker.enforce(self._timeout)
                    if worker.error:
                        raise worker.error
                look()
                monitor.tick()
        except BaseException:
            monitor.stopping.set()
            raise
        finally:
            deadline = time.monotonic() + _GRACE
            for worker in workers:
                worker.join(max(deadline - time.monotonic(), 0))
                worker.dismiss()
        if error := next((worker.error for worker in workers if worker.error), None):
            raise error
