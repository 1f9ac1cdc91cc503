"""This machine: a Beam pipeline in each of several supervised processes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from pickglass.runners.base import Runner, cores
from pickglass.runners.supervisor import Work, WorkerProcess, head_start
from pickglass.schemas import Row

_GRACE = 10.0  # seconds for workers to finish the scans in hand once told to stop


@dataclass
class Workers:
    processes: list[WorkerProcess]
    timeout: float

    def going(self) -> bool:
        """Whether any is still at work, after a short wait. Raises what has stopped one."""
        for each in [each for each in self.processes if each.is_alive()][:1]:
            each.join(0.05)
        alive = any(each.is_alive() for each in self.processes)
        for each in self.processes:
            each.enforce(self.timeout)
            if each.error:
                raise each.error
        return alive

    def ready(self) -> bool:
        return all(each.ready.is_set() for each in self.processes)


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

    @contextmanager
    def started(
        self,
        work: Work,
        take: Callable[[], list[Row]],
        done: Callable[[str, str, str | None], None],
        most: int | None = None,
    ) -> Iterator[Workers]:
        """Keep workers going within the block. By its end, `take` should give no more rows.

        Args:
            work: what each does with its rows.
            take: gives a worker its next rows, or none at the end. Called from any thread.
            done: is told each row's id, verdict and error. Called from any thread.
            most: how many workers there is work for.
        """
        count = min(self.workers, most or self.workers)
        processes = [WorkerProcess(work, self._options, take, done) for _ in range(count)]
        for each in processes:
            each.start()
        try:
            yield Workers(processes, self._timeout)
        finally:
            deadline = time.monotonic() + _GRACE
            for each in processes:
                each.join(max(deadline - time.monotonic(), 0))
                each.dismiss()
        if error := next((each.error for each in processes if each.error), None):
            raise error
