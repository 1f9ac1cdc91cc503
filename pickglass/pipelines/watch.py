"""The streaming audit."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pickglass.pipelines.finish import finish, option_names, reporting_failure
from pickglass.pipelines.monitor import on_signals
from pickglass.pipelines.stages import CustomStages
from pickglass.pipelines.work import Audit
from pickglass.runners import choose_runner
from pickglass.schemas import InputError
from pickglass.storage import files
from pickglass.storage.arrivals import Arrivals
from pickglass.storage.locks import exclusive
from pickglass.storage.models import ModelStore
from pickglass.storage.run_writer import RunWriter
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
    before: Sequence[Stage] = (),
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
    store, writer = ModelStore.open(model), RunWriter(run)
    for name in store.hashes:
        store.model(name).weights()
    work = Audit(run, store, live=True, stages=CustomStages.of(before, stages))
    monitor = _Monitor(writer, say, stop or threading.Event())
    if engine.dry_run:
        engine.watch(work, url, window, monitor)
        return None
    with on_signals(monitor.stopping.set), engine.services(), exclusive(run.url):
        work.claim(store.hashes, "watch")
        writer.adopt()
        with reporting_failure(run, writer, None):
            engine.watch(work, url, window, monitor)
            monitor.done(None)
            monitor.tick()
            writer.close_stream()
            # Whatever is in the folder now and has no result arrived too late.
            run.note_waiting(Arrivals(url, run, retry=False).remaining())
            writer.close_stream()
        settings = {
            "input": files.redact(url),
            "model": files.redact(store.url),
            "runner": engine.name,
            "workers": engine.workers,
            "window": window,
            "options": option_names(options),
        }
        facts = {"command": "watch", "settings": settings, **writer.reconcile()}
        finish(run, facts, started, writer.counters, None, None)
    return run


class _Monitor:
    """Compacts results as soon as it hears of any, and otherwise looks for them now and then."""

    def __init__(
        self, writer: RunWriter, say: Callable[[str], None], stopping: threading.Event
    ) -> None:
        self._writer, self.say, self.stopping = writer, say, stopping
        self._due = 0.0

    def done(self, error: str | None) -> None:
        self._due = 0.0

    def tick(self) -> list[str | None]:
        if time.monotonic() < self._due:
            return []
        self._due = time.monotonic() + 0.5
        results = self._writer.compact().to_pylist()
        for result in results:
            self.say(
                f"{result['verdict']:6} {result['id']}  "
                + (result["error"] or f"{result['score']:.2f}")
            )
        for window in self._writer.run.gather_windows():
            clock = time.strftime("%H:%M:%S", time.localtime(window["end"]))
            self.say(
                f"ALERT {clock}: {window['alert']}"
                if window["alert"]
                else f"Until {clock}: {window['flagged']} of {window['scans']} did not pass"
            )
        return [result["error"] for result in results]
