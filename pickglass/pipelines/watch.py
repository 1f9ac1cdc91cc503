"""The streaming audit."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from pickglass.pipelines.finish import finish, option_names
from pickglass.pipelines.monitor import on_signals
from pickglass.pipelines.work import Audit, claim, freeze
from pickglass.runners import choose_runner
from pickglass.schemas import InputError
from pickglass.storage import files
from pickglass.storage.ledger import Ledger
from pickglass.storage.locks import exclusive
from pickglass.storage.models import Shelf
from pickglass.storage.runs import Run

if TYPE_CHECKING:
    from pickglass.transforms import Stage


def watch(
    folder: files.PathLike,
    model: files.PathLike,
    output: files.PathLike,
    *,
    window: float = 60.0,
    workers: int | None = None,
    runner: str = "direct",
    options: Sequence[str] = (),
    timeout: float = 300.0,
    stages: Sequence[Stage] = (),
    say: Callable[[str], None] = print,
    stop: threading.Event | None = None,
) -> Run | None:
    """Inspect each scan that is in, or arrives in, `folder`, until Ctrl-C, SIGTERM or `stop`.

    Each verdict is passed to `say` once it can be read in the run; so are the counts of every
    `window` seconds. With a folder of models, a scan's first subfolder names its model.
    """
    started, url, run = time.time(), files.absolute(folder), Run(files.absolute(output))
    engine = choose_runner(runner, workers, timeout, options)
    for what, path in (
        ("the folder", url),
        ("the run", run.url),
        ("the model", files.absolute(model)),
    ):
        engine.check(what, path)
    if files.is_local(url) and not files.is_folder(url):
        raise InputError(f"{url} is not a folder")
    if url == run.url:
        raise InputError("the run cannot be the watched folder itself")
    shelf, ledger = Shelf.open(model), Ledger(run, pa.schema([]))
    for name in shelf.hashes:
        shelf.model(name).weights()
    work = Audit(run, shelf, live=True, stages=freeze(stages))
    monitor = _Monitor(ledger, say, stop or threading.Event())
    if engine.dry_run:
        engine.watch(work, url, window, monitor)
        return None
    with on_signals(monitor.stopping.set), engine.services(), exclusive(run.url):
        claim(run, shelf, list(shelf.hashes), "watch", stages)
        ledger.adopt()
        engine.watch(work, url, window, monitor)
        monitor.done(None)
        monitor.tick()
        settings = {
            "input": files.redact(url),
            "model": files.redact(shelf.url),
            "runner": engine.name,
            "workers": engine.workers,
            "window": window,
            "options": option_names(options),
        }
        facts = {"command": "watch", "settings": settings, **ledger.reconcile()}
        finish(run, facts, started, ledger.counters, None, None)
    return run


class _Monitor:
    """Folds results in as soon as it hears of any, and otherwise looks for them now and then."""

    def __init__(
        self, ledger: Ledger, say: Callable[[str], None], stopping: threading.Event
    ) -> None:
        self._ledger, self.say, self.stopping = ledger, say, stopping
        self._due = 0.0

    def done(self, error: str | None) -> None:
        self._due = 0.0

    def tick(self) -> list[str | None]:
        if time.monotonic() < self._due:
            return []
        self._due = time.monotonic() + 0.5
        results = self._ledger.fold(admit=True).to_pylist()
        for result in results:
            self.say(
                f"{result['verdict']:6} {result['id']}  "
                + (result["error"] or f"{result['score']:.2f}")
            )
        for window in self._ledger.run.gather_windows():
            clock = time.strftime("%H:%M:%S", time.localtime(window["end"]))
            self.say(
                f"ALERT {clock}: {window['alert']}"
                if window["alert"]
                else f"Until {clock}: {window['flagged']} of {window['scans']} did not pass"
            )
        return [result["error"] for result in results]
