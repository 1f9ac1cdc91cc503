"""The jobs that a cluster is given. Each needs nothing more from the command."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from pickglass.pipelines.ending import Ending, report_unfinished
from pickglass.pipelines.stuck import mark_stuck
from pickglass.pipelines.work import Audit
from pickglass.schemas import Row, RunError
from pickglass.storage import files, streams
from pickglass.storage.listing import LISTING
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
from pickglass.transforms.run import MapParts


@dataclass
class _Stored:
    """For `Ending.complete`."""

    counts: Counter[str]
    counters: Counter[str]
    copies: dict[str, Any]


def audit(
    manifest: Manifest,
    resume: Resume,
    count: int,
    batch: int,
    slices: tuple[str, ...] | None,
    ending: Ending,
    work: Audit,
    pipeline: beam.Pipeline,
) -> None:
    """From a manifest of `count` rows to a complete run, with metrics unless `slices` is None."""
    run = work.run
    rows = pipeline | ReadManifest(manifest) | "NameModels" >> beam.Map(_with_model, work.store)
    pending, parts = rows | SkipDone(replace(resume, run=run), batch, manifest.embedded)
    once = pipeline | "Once" >> beam.Impulse()
    counts = AsIter(parts | "Counts" >> beam.Map(lambda expected: expected.counts))
    reported = once | "ReportPending" >> beam.Map(_report_pending, counts, count, run)
    written = parts | WriteRun(run, after=[work.attach(pending), reported])
    stored = once | "MarkStuck" >> beam.Map(_total, AsIter(written), run)
    metrics = []
    if slices is not None:
        measured = (
            stored
            | "StoredParts" >> beam.FlatMap(lambda _: run.parts())
            | beam.Reshuffle()
            | "Read" >> MapParts(lambda part: Part(run, part).read(), run)
            | "Records" >> beam.FlatMap(lambda records: records.to_pylist())
            | AggregateConfusion(slices)
        )
        metrics = [AsSingleton(measured)]
    stored | "Summary" >> beam.Map(_complete, run, ending, *metrics)


def _with_model(row: Row, store: ModelStore) -> Row:
    return replace(row, model=store.chosen(row.model))


def _report_pending(_: bytes, counts: Iterable[Counter[str]], rows: int, run: Run) -> None:
    """So that a job which fails, with no command beside it, leaves a true hold list."""
    total = sum(counts, Counter[str]())
    if total["listed"] != rows:
        raise RunError(f"the job was given {rows:,} rows, and has {total['listed']:,}")
    if total["inspected"]:
        report_unfinished(run)
    run.check_writer()
    run.remove(LISTING)


def _total(_: bytes, written: Iterable[tuple[Counter[str], Counter[str]]], run: Run) -> _Stored:
    stored = _Stored(Counter(), Counter(), mark_stuck(run))
    for counts, counters in written:
        stored.counts.update(counts)
        stored.counters.update(counters)
    return stored


def _complete(
    stored: _Stored,
    run: Run,
    ending: Ending,
    metrics: dict[str, Any] | None = None,
) -> None:
    if metrics is not None:
        run.check_writer()
        files.write_json(f"{run.url}/metrics.json", metrics)
    ending.complete(run, stored.counts, stored.counters, copies=stored.copies)
    Plan(run).clear()


def watch(folder: str, window: float, work: Audit, pipeline: beam.Pipeline) -> None:
    """From a folder to the run's journal, with counts every `window` seconds."""
    results = work.attach(pipeline | WatchFolder(folder, work.run))
    verdicts = results | "Verdicts" >> beam.Map(_stamp, work)
    reports = verdicts | CountWindows(window) | AlertOnJump()
    reports | "Note" >> beam.Map(streams.note_window, work.run, work.run.job)


def _stamp(
    result: tuple[str, str, str | None], work: Audit, arrived: Any = beam.DoFn.TimestampParam
) -> Any:
    """By the time of the verdict, as locally; but a worker's slow clock must not make it late."""
    item, verdict, _ = result
    return beam.window.TimestampedValue((work.style_of(item), verdict), max(arrived, time.time()))
