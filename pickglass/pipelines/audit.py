"""Auditing and evaluating a manifest. Asking again resumes: only what is pending gets inspected."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pickglass.pipelines.finish import finish, option_names, report_unfinished, reporting_failure
from pickglass.pipelines.monitor import AuditMonitor, on_signals
from pickglass.pipelines.stages import CustomStages
from pickglass.pipelines.stuck import mark_stuck
from pickglass.pipelines.work import Audit
from pickglass.runners import Runner, choose_runner
from pickglass.schemas import InputError, Row, RunError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.locks import exclusive
from pickglass.storage.manifests import Manifest, open_manifest
from pickglass.storage.models import ModelStore
from pickglass.storage.resume import Resume
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import Run

if TYPE_CHECKING:
    from pickglass.models.grading import Grading
    from pickglass.transforms import Stage


def audit(
    source: files.PathLike,
    model: files.PathLike,
    output: files.PathLike,
    *,
    split: str | None = None,
    workers: int | None = None,
    runner: str = "direct",
    options: Sequence[str] = (),
    timeout: float = 300.0,
    before: Sequence[Stage] = (),
    stages: Sequence[Stage] = (),
    slices: Sequence[str] | None = None,
    grading: Grading | None = None,
    progress: Progress = quietly,
) -> Run | None:
    """Inspect every scan of `source`, into a run folder. Called again, it resumes.

    Args:
        source: a Parquet or CSV manifest, a folder, a glob or one image.
        model: a model's folder, or a folder of them.
        output: the run's folder.
        split: keeps the rows of one split.
        workers: how many scans to inspect at once; locally, by default, one a core.
        runner: "direct", "flink" or "dataflow".
        options: Beam's pipeline options, as on a command line.
        timeout: the seconds that one scan may take, locally.
        before: stages of your own, to run ahead of the detectors.
        stages: those to run behind them.
        slices: giving these makes it an evaluation; see `evaluate`.
        grading: the buyer's rules for rolls.
        progress: told of each task, how much of it is done, and its total.

    Returns:
        The complete run; None only for Dataflow's `--dry_run`.

    Raises:
        InputError: before anything is run.
        RunError: if the run broke. Its report and hold list then show what was never reached.
    """
    started, run, evaluating = time.time(), Run(files.absolute(output)), slices is not None
    command = "evaluate" if evaluating else "audit"
    engine = choose_runner(runner, workers, timeout, options)
    engine.check("the run", run.url)
    engine.check("the model", files.absolute(model))
    with engine.services():
        store = ModelStore.open(model)
        manifest = open_manifest(source, split)
        used = dict[str, str | None]()
        writer = RunWriter(run, manifest.columns)
        writer.index.enter(_checked(manifest, store, engine, evaluating, used), manifest.url)
        if unknown := [
            name for name in slices or () if name not in (*manifest.columns.names, "model")
        ]:
            raise InputError(
                f"cannot slice by {unknown[0]!r}: the manifest has "
                f"{', '.join(manifest.columns.names)}"
            )
        work = Audit(run, store, evaluating, stages=CustomStages.of(before, stages))
        if engine.dry_run:
            engine.audit(work, (), writer.index.count_pending(), AuditMonitor(writer, progress))
            return None
        with exclusive(run.url), _breaking():
            work.claim(used, command)
            unlisted = Resume(writer, evaluating, from_folder=manifest.sheet.listed).run()
            if writer.index.count_pending():
                report_unfinished(run, grading)  # which a kill would leave no time for
            with reporting_failure(run, writer, grading):
                _inspect(engine, work, writer, progress)
            facts: dict[str, Any] = {
                "command": command,
                "settings": {
                    "input": manifest.url,
                    "model": files.redact(store.url),
                    "split": split,
                    "runner": engine.name,
                    "workers": engine.workers,
                    "timeout": timeout,
                    "options": option_names(options),
                },
                "manifest_sha256": writer.index.sha256,
                "copies": mark_stuck(run),
                **writer.reconcile(),
                "unlisted": unlisted,
                "skipped": {
                    "count": len(manifest.sheet.skipped),
                    "files": manifest.sheet.skipped[:100],
                },
            }
            finish(run, facts, started, writer.counters, slices, grading)
    return run


def evaluate(
    source: files.PathLike,
    model: files.PathLike,
    output: files.PathLike,
    *,
    slices: Sequence[str] = (),
    **settings: Any,
) -> Run | None:
    """`audit`, and then `metrics.json`: overall, and by each of the columns `slices`."""
    return audit(source, model, output, slices=slices, **settings)


def _checked(
    manifest: Manifest,
    store: ModelStore,
    engine: Runner,
    evaluating: bool,
    used: dict[str, str | None],
) -> Iterator[Row]:
    """The rows, each with the name of its model. `used` learns those, with what was asked for."""
    labelled = False
    for row in manifest.rows():
        try:
            if row.data is None:
                engine.check("the scan", row.url)
            asked, row.model = row.model, store.choose(row.model)
            if row.model not in used:
                store.model(row.model).weights()
            first = used[row.model] = used.get(row.model) or asked
            if asked not in (first, None) and not manifest.sheet.listed:
                raise InputError(
                    f"it asks for the model {asked!r}, and an earlier row for "
                    f"{first!r}; --model must then be a folder of models"
                )
        except InputError as error:
            raise InputError(f"{manifest.url}, row {row.number}: {error}") from error
        if not row.columns.get("control"):
            labelled |= row.label is not None or row.mask_url is not None
        yield row
    if evaluating and not labelled:
        raise InputError(
            f"{manifest.url} has no labels to evaluate against: add a `label`, "
            "`mask_path` or `boxes` column, or use `audit`"
        )


def _inspect(engine: Runner, work: Audit, writer: RunWriter, progress: Progress) -> None:
    """Repeat until nothing is pending, since a worker that dies loses its last few results."""
    monitor, before = AuditMonitor(writer, progress), None
    with on_signals(monitor.stopping.set):
        while pending := writer.index.count_pending():
            if monitor.stopping.is_set():
                raise RunError(f"{monitor.reason} with {pending:,} scans to go")
            if pending == before:
                raise RunError(f"{pending:,} scans came back with no result")
            engine.audit(work, writer.index.pending(), pending, monitor)
            writer.compact()
            before = pending
    progress("Inspecting", total := writer.index.count().total(), total)


@contextlib.contextmanager
def _breaking() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(files.redact(f"cannot store the results: {error}")) from error
