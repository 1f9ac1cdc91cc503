"""The jobs that a cluster is given. Each needs nothing more from the command."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam

from pickglass.pipelines.ending import Ending, report_unfinished
from pickglass.pipelines.stuck import mark_stuck
from pickglass.pipelines.work import Audit
from pickglass.schemas import Row
from pickglass.schemas.tables import Record
from pickglass.storage import files, streams
from pickglass.storage.manifests import Manifest
from pickglass.storage.models import ModelStore
from pickglass.storage.parts import Part
from pickglass.storage.plan import Plan
from pickglass.storage.resume import Resume
from pickglass.storage.runs import Run
from pickglass.transforms import (
    AggregateConfusion,
    AlertOnJump,
    CountWindows,
    ReadManifest,
    SkipDone,
    WatchFolder,
    WriteRun,
)

Totals = tuple[Counter[str], Counter[str]]
"""What `WriteRun` gives."""


def audit(
    manifest: Manifest,
    resume: Resume,
    batch: int,
    slices: tuple[str, ...] | None,
    ending: Ending,
    work: Audit,
    pipeline: beam.Pipeline,
) -> None:
    """From a manifest to a complete run, with metrics unless `slices` is None."""
    run = work.run
    rows = pipeline | ReadManifest(manifest) | "NameModels" >> beam.Map(_with_model, work.store)
    pending, parts = rows | SkipDone(replace(resume, run=run), batch, manifest.embedded)
    reported = (
        parts
        | "CountPending" >> beam.Map(lambda expected: expected.counts["inspected"])
        | beam.CombineGlobally(sum)
        | "ReportPending" >> beam.Map(_report_pending, run, ending)
    )
    stored = (
        parts
        | WriteRun(run, after=[work.attach(pending), reported])
        | "MarkStuck" >> beam.Map(lambda totals: (totals, mark_stuck(run)))
    )
    metrics = []
    if slices is not None:
        measured = (
            stored
            | "StoredParts" >> beam.FlatMap(lambda _: run.parts())
            | beam.Reshuffle()
            | "Records" >> beam.FlatMap(_records, run)
            | AggregateConfusion(slices)
        )
        metrics = [beam.pvalue.AsSingleton(measured)]
    stored | "Summary" >> beam.Map(_complete, run, ending, *metrics)


def _with_model(row: Row, store: ModelStore) -> Row:
    return replace(row, model=store.choose(row.model))


def _report_pending(count: int, run: Run, ending: Ending) -> int:
    """So that a job which fails, with no command beside it, leaves a true hold list."""
    if count:
        report_unfinished(run, ending.grading)
    Plan(run).note_listed()
    return count


def _records(part: int, run: Run) -> Iterator[Record]:
    yield from Part(run, part).read().to_pylist()


def _complete(
    stored: tuple[Totals, dict[str, Any]],
    run: Run,
    ending: Ending,
    metrics: dict[str, Any] | None = None,
) -> None:
    if metrics is not None:
        run.check_writer()
        files.write_json(f"{run.url}/metrics.json", metrics)
    (counts, counters), copies = stored
    ending.complete(run, counts, counters, copies=copies)
    Plan(run).clear()


def watch(folder: str, window: float, work: Audit, pipeline: beam.Pipeline) -> None:
    """From a folder to the run's journal, with counts every `window` seconds."""
    results = work.attach(pipeline | WatchFolder(folder, work.run))
    reports = results | "Verdicts" >> beam.Map(_stamp) | CountWindows(window) | AlertOnJump()
    reports | "Note" >> beam.Map(streams.note_window, work.run, work.run.job)


def _stamp(result: tuple[str, str, str | None], arrived: Any = beam.DoFn.TimestampParam) -> Any:
    """By the time of the verdict, as locally; but a worker's slow clock must not make it late."""
    return beam.window.TimestampedValue(result[1], max(arrived, time.time()))
