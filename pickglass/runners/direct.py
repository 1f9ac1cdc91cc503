"""This machine: a Beam pipeline in each of several supervised processes."""

from __future__ import annotations

import contextlib
import itertools
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager

from pickglass.runners.base import Monitor, Runner, Work, cores
from pickglass.runners.crew import Shift, head_start
from pickglass.schemas import Row
from pickglass.storage import files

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

        shifts = self._start(
            min(self.workers, -(-count // 4)),
            (work, self._options, False),
            take,
            lambda _, error: monitor.done(error),
        )
        self._supervise(shifts, monitor, lambda: None)

    def watch(self, work: Work, folder: str, window: float, monitor: Monitor) -> None:
        from pickglass.models.alerts import Windows
        from pickglass.storage.arrivals import POLL, Arrivals

        arrivals, windows = Arrivals(folder, work.run), Windows(window, time.time())
        job = uuid.uuid4().hex[:8]
        waiting: queue.Queue[Row] = queue.Queue(4 * self.workers)

        def take() -> list[Row]:
            while not monitor.stopping.is_set():
                with contextlib.suppress(queue.Empty):
                    return [waiting.get(timeout=0.2)]
            return []

        def done(verdict: str, error: str | None) -> None:
            windows.add(verdict != "pass")
            monitor.done(error)

        def feed() -> None:
            while not monitor.stopping.wait(POLL):
                for row, _ in arrivals.poll():
                    waiting.put(row)

        shifts = self._start(self.workers, (work, self._options, True), take, done)
        while (
            not all(shift.ready.wait(0.1) or not shift.is_alive() for shift in shifts)
            and not monitor.stopping.is_set()
        ):
            pass
        monitor.say(f"Watching {files.redact(folder)}")
        feeder = ThreadPoolExecutor(1)
        feeding = feeder.submit(feed)

        def look(last: bool = False) -> None:
            if feeding.done():
                feeding.result()
            if closed := windows.close(time.time(), early=last):
                work.run.note_window(closed, job)

        try:
            self._supervise(shifts, monitor, look)
            look(last=True)
        finally:
            while not feeding.done():  # make room, in case it is waiting for some
                with contextlib.suppress(queue.Empty):
                    waiting.get(timeout=0.05)
            feeder.shutdown()

    def _start(
        self,
        count: int,
        orders: tuple[object, ...],
        take: Callable[[], list[Row]],
        done: Callable[[str, str | None], None],
    ) -> list[Shift]:
        shifts = [Shift(orders, take, done) for _ in range(count)]
        for shift in shifts:
            shift.start()
        return shifts

    def _supervise(self, shifts: list[Shift], monitor: Monitor, look: Callable[[], None]) -> None:
        try:
            while not monitor.stopping.is_set() and (
                alive := [shift for shift in shifts if shift.is_alive()]
            ):
                alive[0].join(0.05)
                for shift in shifts:
                    shift.enforce(self._timeout)
                    if shift.error:
                        raise shift.error
                look()
                monitor.tick()
        except BaseException:
            monitor.stopping.set()
            raise
        finally:
            deadline = time.monotonic() + _GRACE
            for shift in shifts:
                shift.join(max(deadline - time.monotonic(), 0))
                shift.dismiss()
        if error := next((shift.error for shift in shifts if shift.error), None):
            raise error
