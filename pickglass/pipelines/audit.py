"""Auditing and evaluating a manifest. Asking again resumes: only what is owed gets inspected."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pickglass.pipelines.finish import finish, get_ready, option_names
from pickglass.pipelines.monitor import AuditMonitor, on_signals
from pickglass.pipelines.stuck import mark_stuck
from pickglass.pipelines.work import Audit, claim, freeze
from pickglass.runners import Runner, choose_runner
from pickglass.schemas import InputError, Row, RunError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.ledger import Ledger
from pickglass.storage.locks import exclusive
from pickglass.storage.manifests import Manifest, open_manifest
from pickglass.storage.models import Shelf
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
    stages: Sequence[Stage] = (),
    slices: Sequence[str] | None = None,
    grading: Grading | None = None,
    progress: Progress = quietly,
) -> Run | None:
    """Inspect every scan of `source` with `model`, into the run folder `output`.

    `options` are Beam's pipeline options, and `timeout` is the seconds that one scan may take.
    `stages` run after the detectors. Giving `slices` makes it an evaluation; see `evaluate`.
    Raises `InputError` before anything is run, or `RunError` if the run broke. Returns None
    only for Dataflow's `--dry_run`.
    """
    started, run, evaluating = time.time(), Run(files.absolute(output)), slices is not None
    command = "evaluate" if evaluating else "audit"
    engine = choose_runner(runner, workers, timeout, options)
    engine.check("the run", run.url)
    engine.check("the model", files.absolute(model))
    with engine.services():
        shelf = Shelf.open(model)
        manifest = open_manifest(source, split)
        used = dict[str, str | None]()
        ledger = Ledger(run, manifest.columns)
        ledger.enter(_checked(manifest, shelf, engine, evaluating, used), manifest.url)
        if unknown := [
            name for name in slices or () if name not in (*manifest.columns.names, "model")
        ]:
            raise InputError(
                f"cannot slice by {unknown[0]!r}: the manifest has "
                f"{', '.join(manifest.columns.names)}"
            )
        work = Audit(run, shelf, evaluating, stages=freeze(stages))
        if engine.dry_run:
            engine.audit(work, (), sum(ledger.count()), AuditMonitor(ledger, progress))
            return None
        with exclusive(run.url), _breaking():
            claim(run, shelf, list(used), command, stages)
            ledger.resume(evaluating)
            get_ready()
            _inspect(engine, work, ledger, progress)
            facts: dict[str, Any] = {
                "command": command,
                "settings": {
                    "input": manifest.url,
                    "model": files.redact(shelf.url),
                    "split": split,
                    "runner": engine.name,
                    "workers": engine.workers,
                    "timeout": timeout,
                    "options": option_names(options),
                },
                "manifest_sha256": ledger.sha256,
                "copies": mark_stuck(run),
                **ledger.reconcile(),
                "skipped": {
                    "count": len(manifest.sheet.skipped),
                    "files": manifest.sheet.skipped[:100],
                },
            }
            finish(run, facts, started, ledger.counters, slices, grading)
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
    manifest: Manifest, shelf: Shelf, engine: Runner, evaluating: bool, used: dict[str, str | None]
) -> Iterator[Row]:
    """The rows, each with the name of its model. `used` learns those, with what was asked for."""
    labelled = False
    for row in manifest.rows():
        try:
            engine.check("the scan", row.url)
            asked, row.model = row.model, shelf.choose(row.model)
            if row.model not in used:
                shelf.model(row.model).weights()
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


def _inspect(engine: Runner, work: Audit, ledger: Ledger, progress: Progress) -> None:
    """Run what is owed until nothing is: a worker that dies takes its last few results with it."""
    monitor, before = AuditMonitor(ledger, progress), None
    with on_signals(monitor.stopping.set):
        while owed := sum(ledger.count()[:2]):
            if monitor.stopping.is_set():
                raise RunError(f"{monitor.reason} with {owed:,} scans to go")
            if owed == before:
                raise RunError(f"{owed:,} scans came back with no result")
            try:
                engine.audit(work, ledger.pending(), owed, monitor)
            except BaseException:
                with contextlib.suppress(Exception):  # the journal keeps it if this fails too
                    ledger.fold()
                raise
            ledger.fold()
            before = owed
    progress("Inspecting", total := sum(ledger.count()), total)


@contextlib.contextmanager
def _breaking() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(files.redact(f"cannot store the results: {error}")) from error
