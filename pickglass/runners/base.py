"""What a runner is given, and what it must do."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

from pickglass.schemas import Row

if TYPE_CHECKING:
    from pickglass.storage.runs import Run


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Work(Protocol):
    """The pipeline from rows to committed results. It is pickled for the workers."""

    @property
    def run(self) -> Run: ...

    def attach(self, rows: Any, announce: Callable[[Row], None] | None = None) -> Any:
        """From a PCollection of rows, or iterables of them, to one of id, verdict and error."""

    def warm_up(self) -> None:
        """Get a worker ready to answer its first scan at once."""

    def give_up(self, row: Row, cause: str) -> None:
        """Commit an error for a row that no worker survives."""


class Monitor(Protocol):
    stopping: threading.Event
    """Once set, no more scans are begun."""

    def done(self, error: str | None) -> None:
        """A scan has been dealt with. Called from any thread."""

    def tick(self) -> list[str | None]:
        """Called often. Returns the error, or None, of each result newly found committed."""

    def say(self, message: str) -> None: ...


class Runner(ABC):
    name: str
    workers: int | None = None
    dry_run = False
    """Whether the job is only to be built."""

    def services(self) -> AbstractContextManager[None]:
        """What must be running for as long as it is used."""
        return nullcontext()

    def check(self, what: str, url: str) -> None:  # noqa: B027
        """Raise `InputError` if its workers could not reach `url`."""

    @abstractmethod
    def audit(self, work: Work, rows: Iterable[Row], count: int, monitor: Monitor) -> None:
        """Inspect about `count` rows.

        Some may be lost to a crash; the caller asks again for those.
        """

    @abstractmethod
    def watch(self, work: Work, folder: str, window: float, monitor: Monitor) -> None:
        """Inspect what arrives until told to stop, with counts every `window` seconds."""
