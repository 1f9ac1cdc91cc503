"""The streaming audit."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pickglass.models.alerts import alert_for_all
from pickglass.pipelines import jobs
from pickglass.pipelines.alerting import AlertSender, OnAlert, alerting
from pickglass.pipelines.ending import Ending, option_names
from pickglass.pipelines.local_stream import LocalStream
from pickglass.pipelines.recovery import reporting_failure
from pickglass.pipelines.signals import Stop
from pickglass.pipelines.stages import CustomStages
from pickglass.pipelines.work import Audit
from pickglass.runners import choose_runner
from pickglass.runners.direct import Direct
from pickglass.schemas import InputError
from pickglass.schemas.tables import as_records
from pickglass.storage import files, streams
from pickglass.storage.arrivals import Arrivals
from pickglass.storage.locks import exclusive
from pickglass.storage.manifests.naming import Naming
from pickglass.storage.models import ModelStore
from pickglass.storage.parts import Part
from pickglass.storage.run_index import State
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import REPORTS, Rules, Run

if TYPE_CHECKING:
    from pickglass.transforms import Stage


def watch(
    folder: files.PathLike,
    model: files.PathLike,
    output: files.PathLike,
    *,
    window: float = 60.0,
    names: str | None = None,
    mm_per_pixel: float | None = None,
    grading: Rules = None,
    workers: int | None = None,
    runner: str = "direct",
    options: Sequence[str] = (),
    timeout: float = 300.0,
    before: Sequence[Stage] = (),
    stages: Sequence[Stage] = (),
    on_alert: OnAlert = None,
    say: Callable[[str], None] = print,
    stop: threading.Event | None = None,
) -> Run | None:
    """Inspect each scan that is in, or arrives in, a folder, until Ctrl-C, SIGTERM or `stop`.

    The keywords not listed here are those of `audit`. The run keeps `names`, `mm_per_pixel` and
    `grading`.

    Args:
        folder: where the scans arrive.
        model: a model's folder; or a folder of them, from which a scan's first subfolder picks.
        output: the run's folder. An earlier watch's is carried on.
        window: the seconds over which each style's verdicts are counted, for alerts.
        on_alert: as for `audit`, but each alert is sent when it arises.
        say: is given each verdict once it can be read in the run, and each window's counts.
        stop: set it, from another thread, to end the watch.

    Returns:
        The complete run; None only for Dataflow's `--dry_run`.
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
    store = ModelStore.open(model)
    for name in store.hashes:
        store.model(name).weights()
    given = Naming(names, mm_per_pixel)
    work = Audit(run, store, live=True, stages=CustomStages.of(before, stages))
    if engine.dry_run:
        with jobs.streaming(engine, work, url, window):
            return None
    stopping = Stop(stop or threading.Event())
    with (
        alerting(on_alert, run) as sender,
        stopping.on_signals(),
        engine.services(),
        exclusive(run.url),
    ):
        with jobs.taking_over(run):
            work.claim(store.hashes, "watch")
        run.keep_grading(grading)
        streams.keep_naming(run, given)
        work = replace(work, naming=streams.kept_naming(run))
        writer = _carry_on(run, work.naming)
        announcer = _Announcer(writer, url, list(store.hashes), say, sender)
        stream = (
            LocalStream(url, window, work, announcer.hurry).running(engine, stopping.event)
            if isinstance(engine, Direct)
            else jobs.streaming(engine, work, url, window)
        )
        with reporting_failure(writer):
            with stream as going:
                say(f"Watching {files.redact(url)}")
                while not stopping and going():
                    announcer.tick()
            announcer.announce()
            streams.give_up_waiting(run)
            writer.compact()
            # Whatever is in the folder now and has no result arrived too late.
            streams.note_waiting(run, Arrivals(url, run, retry=False).remaining())
            streams.give_up_waiting(run)
            writer.compact()
        writer.close()
        settings = {
            "input": files.redact(url),
            "model": files.redact(store.url),
            "runner": engine.name,
            "workers": engine.workers,
            "window": window,
            "options": option_names(options),
        }
        states = writer.index.count()
        counts = {"inspected": states[State.DONE], "kept": states[State.KEPT]}
        ending = Ending({"command": "watch", "settings": settings}, started)
        ending.complete(run, counts, writer.counters)
    return run


def _carry_on(run: Run, naming: Naming) -> RunWriter:
    """Open a run for more, with all that an earlier watch left of it taken in."""
    run.reopen()
    run.remove(*REPORTS)
    RunWriter(run)
    for number in run.parts() or [0]:  # in this format, and each with all of its views
        run.publish(number, naming.extended(as_records(Part(run, number).read())))
    streams.give_up_waiting(run)
    return RunWriter(run)


class _Announcer:
    """Compacts results as soon as it hears of any, and otherwise looks for them now and then."""

    def __init__(
        self,
        writer: RunWriter,
        folder: str,
        models: list[str],
        say: Callable[[str], None],
        sender: AlertSender,
    ) -> None:
        self._writer, self._folder, self._models = writer, folder, models
        self._say, self._sender = say, sender
        self._last, self._hurried, self._lost = 0.0, False, False

    def hurry(self) -> None:
        self._hurried = True

    def tick(self) -> None:
        pause = files.rewrite_pause(self._writer.run.url, 0 if self._hurried else 0.5)
        if time.monotonic() >= self._last + pause:
            self._hurried = False
            self.announce()
            self._last = time.monotonic()

    def announce(self) -> None:
        for result in self._writer.compact().to_pylist():
            self._say(
                f"{result['verdict']:6} {result['id']}  "
                + (result["error"] or f"{result['score']:.2f}")
            )
        for window in streams.gather_windows(self._writer.run):
            clock = time.strftime("%H:%M:%S", time.localtime(window["end"]))
            if not window["alert"]:
                self._say(f"Until {clock}: {window['flagged']} of {window['scans']} did not pass")
            for alert in window.get("alerts", ()):  # an earlier release may have left a window
                self._sender.send(alert, window["end"])
                self._say(f"ALERT {clock}: {alert['message']}")
        folder = self._folder
        if (lost := files.is_local(folder) and not files.is_folder(folder)) != self._lost:
            self._lost = lost
            self._say(f"ALERT: {folder} has gone" if lost else f"Watching {folder} again")
            if lost:
                text = f"{folder} has gone"
                self._sender.send(alert_for_all("folder_gone", self._models, text, folder=folder))
