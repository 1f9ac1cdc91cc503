"""Auditing and evaluating a manifest. Asking again resumes: only what is pending gets inspected."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from pickglass.pipelines import jobs
from pickglass.pipelines.alerting import OnAlert, alerting_after
from pickglass.pipelines.ending import Ending, option_names, report_unfinished
from pickglass.pipelines.intake import Intake
from pickglass.pipelines.monitor import AuditMonitor
from pickglass.pipelines.recovery import reporting_failure
from pickglass.pipelines.signals import Stop
from pickglass.pipelines.stages import CustomStages
from pickglass.pipelines.stuck import mark_stuck
from pickglass.pipelines.work import Audit
from pickglass.runners import choose_runner
from pickglass.runners.direct import Direct
from pickglass.schemas import InputError, Row, RunError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.locks import exclusive
from pickglass.storage.manifests import Source, open_manifest
from pickglass.storage.models import ModelStore
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import Rules, Run

if TYPE_CHECKING:
    from pickglass.transforms import Stage

_COMPACT_SECONDS = 3.0


def audit(
    source: Source,
    model: files.PathLike,
    output: files.PathLike,
    *,
    split: str | None = None,
    names: str | None = None,
    mm_per_pixel: float | None = None,
    workers: int | None = None,
    runner: str = "direct",
    options: Sequence[str] = (),
    timeout: float = 300.0,
    before: Sequence[Stage] = (),
    stages: Sequence[Stage] = (),
    slices: Sequence[str] | None = None,
    grading: Rules = None,
    detach: bool = False,
    fail_on_findings: bool = False,
    on_alert: OnAlert = None,
    progress: Progress = quietly,
    say: Callable[[str], None] = lambda _: None,
) -> Run | None:
    """Inspect every scan of `source`, into a run folder. Called again, it resumes.

    Args:
        source: a manifest's file, a folder, a glob or one image. Or an array; a list of arrays,
            paths or dicts; or an Arrow or pandas table.
        model: a model's folder, or a folder of them.
        output: the run's folder.
        split: keeps the rows of one split.
        names: a pattern that takes columns from each path, such as "{model}/{roll}_{frame}.png".
        mm_per_pixel: the scale of the rows that give none.
        workers: how many scans to inspect at once; locally, by default, one a core.
        runner: "direct", "flink" or "dataflow".
        options: Beam's pipeline options, as on a command line.
        timeout: the seconds that one scan may take, locally.
        before: stages of your own, to run ahead of the detectors.
        stages: those to run behind them.
        slices: giving these makes it an evaluation; see `evaluate`.
        grading: the buyer's rules: a `Grading`, or a dict of the fields to change. The run keeps
            them.
        detach: return as soon as a cluster has the job. `finish` then waits for it.
        fail_on_findings: is kept in `run.json`, for the exit status of `pickglass finish`.
        on_alert: a shell command, run here once the audit has ended, for each of its alerts. It
            reads the alert as JSON on its standard input. Or a function, given it as a dict.
        progress: told of each task, how much of it is done, and its total.
        say: told what was understood of the source, and where to find a cluster's job.

    Returns:
        The run, which is complete unless detached; None only for Dataflow's `--dry_run`.

    Raises:
        InputError: before anything is run.
        RunError: if the run broke. Its report and hold list then show what was never reached.
    """
    started, run, evaluating = time.time(), Run(files.absolute(output)), slices is not None
    command = "evaluate" if evaluating else "audit"
    engine = choose_runner(runner, workers, timeout, options)
    engine.check("the run", run.url)
    engine.check("the model", files.absolute(model))
    if detach and on_alert:
        raise InputError(
            "with --detach nothing stays here to run --on-alert: give it to `pickglass finish`"
        )
    if detach and not engine.can_detach:
        raise InputError(
            "--detach needs a cluster that goes on without this command: "
            "give --runner flink with --flink_master, or --runner dataflow"
        )
    with alerting_after(on_alert, run), engine.services():
        styles = () if (store := ModelStore.open(model)).single else store.hashes
        manifest = open_manifest(
            source, split, names=names, mm_per_pixel=mm_per_pixel, styles=styles
        )
        intake = Intake.of(manifest, store, engine, slices)
        say(f"Input: {intake.census}")
        work = Audit(run, store, evaluating, stages=CustomStages.of(before, stages))
        facts = {
            "command": command,
            "settings": {
                "input": manifest.url,
                "model": files.redact(store.url),
                "split": split,
                **asdict(manifest.naming),
                "runner": engine.name,
                "workers": engine.workers,
                "timeout": timeout,
                "options": option_names(options),
                "fail_on_findings": fail_on_findings,
            },
            "manifest_sha256": intake.sha256,
            "skipped": {
                "count": len(manifest.sheet.skipped),
                "files": manifest.sheet.skipped[:100],
            },
        }
        ending = Ending(facts, started)
        if engine.dry_run:
            jobs.build_audit(engine, work, intake, ending)
            return None
        with _breaking(), exclusive(run.url):
            with jobs.taking_over(run):
                work.claim(intake.models, command)
                intake.check_fits(run)
            run.keep_grading(grading)
            run.reopen()
            if isinstance(engine, Direct):
                _audit_here(engine, work, intake, ending, progress)
            else:
                jobs.audit_on(engine, work, intake, ending, detach, progress, say)
    return run


def evaluate(
    source: Source,
    model: files.PathLike,
    output: files.PathLike,
    *,
    slices: Sequence[str] = (),
    **settings: Any,
) -> Run | None:
    """`audit` a labelled source, and also write `metrics.json`.

    Args:
        slices: the manifest's columns by whose values to give the metrics, besides overall.
        settings: the other keywords of `audit`.
    """
    return audit(source, model, output, slices=slices, **settings)


def _audit_here(
    engine: Direct, work: Audit, intake: Intake, ending: Ending, progress: Progress
) -> None:
    """The steps of `graphs.audit`, with this process at both ends, so that `items/` is live."""
    run, stop = work.run, Stop()
    writer = RunWriter(run, intake.index)
    counts = writer.plan(intake.resume(run))
    if counts["inspected"]:
        report_unfinished(run)  # which a kill would leave no time for
    monitor, before = AuditMonitor(writer.index, stop), None
    with reporting_failure(writer), stop.on_signals():
        # A worker that dies loses its last few results, so those are asked for again.
        while pending := writer.index.count_pending():
            if stop:
                raise RunError(f"{stop.reason} with {pending:,} scans to go")
            if pending == before:
                raise RunError(f"{pending:,} scans came back with no result")
            _inspect(engine, work, writer, monitor, stop, progress)
            before = pending
    progress("Inspecting", total := counts["inspected"] + counts["kept"], total)
    copies = mark_stuck(run)
    writer.close()
    ending.complete(run, counts, writer.counters, intake.slices, copies)


def _inspect(
    engine: Direct,
    work: Audit,
    writer: RunWriter,
    monitor: AuditMonitor,
    stop: Stop,
    progress: Progress,
) -> None:
    count, rows, lock = writer.index.count_pending(), writer.index.pending(), threading.Lock()
    size, ended = min(max(count // (100 * engine.workers), 1), 32), threading.Event()

    def take() -> list[Row]:
        with lock:
            return [] if stop or ended.is_set() else list(itertools.islice(rows, size))

    compacted = time.monotonic()
    with engine.started(work, take, monitor.done, most=-(-count // 4)) as workers:
        try:
            while not stop and workers.going():
                progress("Inspecting", *monitor.progress)
                if time.monotonic() > compacted + _COMPACT_SECONDS:
                    writer.compact()
                    compacted = time.monotonic()
        finally:
            ended.set()
    writer.compact()


@contextlib.contextmanager
def _breaking() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(files.redact(f"cannot store the results: {error}")) from error
