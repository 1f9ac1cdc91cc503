"""Supervising local workers, so that a scan which crashes or hangs one costs only itself."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from pickglass.schemas import Row, RunError

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Keep freed image buffers for the next scan, rather than fault their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_MOST_FALSE_STARTS = 3
_START_UP = 30.0  # seconds that a worker may take to start, however short the timeout
_SPARE: list[subprocess.Popen[bytes]] = []


class Work(Protocol):
    """The pipeline from rows to committed results. It is pickled for the workers."""

    def attach(self, rows: Any, announce: Callable[[Row], None] | None = None) -> Any:
        """From a PCollection of iterables of rows to one of each id, verdict and error."""

    def warm_up(self) -> None:
        """Get a worker ready, before it asks for rows."""

    def give_up(self, row: Row, cause: str) -> None:
        """Commit an error for a row that no worker survives."""


def worker_environment() -> dict[str, str]:
    return os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def _launch() -> subprocess.Popen[bytes]:
    script = f"from pickglass.runners.worker import main; main({os.getpid()})"
    command = [sys.executable, "-P", "-c", script]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=worker_environment()
    )


def _spare() -> subprocess.Popen[bytes] | None:
    with contextlib.suppress(IndexError):
        return _SPARE.pop()
    return None


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Start a first worker now, so that it imports Beam while this process gets ready."""
    _SPARE.append(_spare() or _launch())
    try:
        yield
    finally:
        if unused := _spare():
            unused.kill()
            unused.communicate()


class WorkerProcess(threading.Thread):
    """Keeps one worker process going until the rows run out, replacing it when it dies."""

    def __init__(
        self,
        work: Work,
        options: list[str],
        take: Callable[[], list[Row]],
        done: Callable[[str, str, str | None], None],
    ) -> None:
        """As for `Direct.started`; `options` are Beam's."""
        super().__init__(daemon=True)
        self._work, self._options, self._take, self._done = work, options, take, done
        self._process = _spare() or _launch()
        self._held: dict[str, Row] = {}
        self._again: deque[Row] = deque()
        self._current: str | None = None
        self._heard: float | None = None  # when it last spoke, unless it is waiting for rows
        self._strikes: Counter[str] = Counter()
        self._hung: float | None = None
        self._dismissed = False
        self.ready = threading.Event()
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            while not self._serve() and not self._dismissed:
                self._blame()
                self._process = _launch()
        except BaseException as error:
            self.error = error

    def _serve(self) -> bool:
        """Talk to the worker; False if it died."""
        with (  # on Windows, a broken pipe is a plain OSError
            contextlib.suppress(EOFError, OSError, pickle.UnpicklingError),
            self._process as process,
        ):
            assert process.stdout
            self._send((self._work, self._options))
            while True:
                message, self._heard = pickle.load(process.stdout), time.monotonic()
                match message:
                    case ("want",):
                        self._heard = None
                        self.ready.set()
                        rows = [self._again.popleft()] if self._again else self._take()
                        self._held |= {row.id: row for row in rows}
                        self._send(rows)
                    case ("begun", item):
                        self._current = item
                    case ("done", item, verdict, error):
                        self._current, self._strikes[""] = None, 0
                        del self._held[item]
                        self._done(item, verdict, error)
                    case ("ended",):
                        return True
                    case ("failed", message):
                        raise RunError(message)
        return False

    def _send(self, message: object) -> None:
        assert self._process.stdin
        self._heard = time.monotonic()
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()

    def _blame(self) -> None:
        """A crash may be chance, such as a shortage of memory, so a scan gets two tries."""
        status = self._process.wait()
        how = signal.Signals(-status).name if status < 0 else f"status {status}"
        item, self._heard = self._current or "", None
        self._strikes[item] += 1
        if not item and self._strikes[item] >= _MOST_FALSE_STARTS:
            raise RunError(f"workers keep dying ({how}) with no scan to blame")
        if item and (self._hung or self._strikes[item] > 1):
            cause = (
                f"timed out: it hung for over {self._hung:g} s"
                if self._hung
                else f"crashed: it killed its worker twice ({how})"
            )
            self._work.give_up(self._held.pop(item), cause)
            self._done(item, "error", cause)
        self._again.extend(self._held.values())
        self._held, self._current, self._hung = {}, None, None

    def enforce(self, timeout: float) -> None:
        """Kill the worker if it has been silent too long, over a scan or anything else."""
        allowed = timeout if self._current else max(timeout, _START_UP)
        if (heard := self._heard) and time.monotonic() - heard > allowed:
            self._hung = timeout
            self._process.kill()

    def dismiss(self) -> None:
        self._dismissed = True
        self._process.kill()
