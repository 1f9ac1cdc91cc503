"""The ends of an audit's job: from a manifest to the rows to inspect, and from results to a run."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam

from pickglass.schemas import Row
from pickglass.storage import files
from pickglass.storage.manifests import Manifest
from pickglass.storage.parts import Part, part_for
from pickglass.storage.resume import Resume, Sifted
from pickglass.storage.runs import Run

_PARTS_AT_ONCE = 8
_NO_ID = ""  # stands for a part itself, which is sifted even if no row belongs in it


@dataclass
class ReadManifest(beam.PTransform):
    """Gives each `Row` of a manifest. A large Parquet file is read by several workers.

    Args:
        manifest: from `open_manifest`. If its file has changed since, the job fails.
    """

    manifest: Manifest

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        pieces = begin | beam.Create(range(len(self.manifest.sheet.pieces)))
        return pieces | "Rows" >> beam.FlatMap(self.manifest.rows)


@dataclass
class MapParts(beam.PTransform):
    """`Map`, for work on a run's parts, which mostly waits for storage: a worker does several.

    Args:
        action: takes one element.
        run: where its requests go.
        sides: side inputs to wait for.
    """

    action: Callable[[Any], Any]
    run: Run
    sides: Sequence[Any] = ()

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        action, url = self.action, self.run.url
        return (
            parts
            | beam.BatchElements(_PARTS_AT_ONCE, _PARTS_AT_ONCE)
            | "Each"
            >> beam.FlatMap(lambda some, *_: files.overlapped(action, some, url), *self.sides)
        )


class Expected(NamedTuple):
    """What one part of a run will hold, once its pending rows have their results."""

    part: int
    ids: list[str]
    counts: Counter[str]
    """As `Sifted.counts`."""


@dataclass
class SkipDone(beam.PTransform):
    """Sets rows against a run's stored results, by the rules of `Resume`.

    Gives two PCollections: lists of the rows to inspect, spread over the workers; and an
    `Expected` for each part.

    Args:
        resume: the run, and how to read it.
        batch: how many rows a list may have. Within one, `LoadScans` fetches ahead.
        embedded: whether the rows hold their scans, which then come one by one.
    """

    resume: Resume
    batch: int = 64
    embedded: bool = False

    def expand(self, rows: beam.PCollection) -> Any:
        run = self.resume.run
        stored = (
            rows.pipeline
            | beam.Impulse()
            | "Parts" >> beam.FlatMap(lambda _: {0, *run.parts("records", "pending")})
            | "SpreadParts" >> beam.Reshuffle()
            | "Ids" >> MapParts(partial(_stored_ids, run), run)
            | "EachId" >> beam.FlatMap()
        )
        listed = rows | "Listed" >> beam.Map(lambda row: (row.id, row.listed()))
        sifted = (
            (listed, stored)
            | "ById" >> beam.CoGroupByKey()
            | "Place" >> beam.FlatMapTuple(_place)
            | "ByPart" >> beam.GroupByKey()
            | "Gather" >> beam.MapTuple(lambda part, rows: (part, [*itertools.chain(*rows)]))
            | "Sift" >> MapParts(partial(_sift, self.resume), run)
            | "Split" >> beam.FlatMap(_split, self.batch).with_outputs("parts", main="rows")
        )
        if not self.embedded:
            return sifted.rows | "SpreadRows" >> beam.Reshuffle(), sifted.parts
        pending = sifted.rows | "Pending" >> beam.FlatMap(lambda some: [(r.id, r) for r in some])
        scans = rows | "Scans" >> beam.Map(lambda row: (row.id, row.data))
        joined = (pending, scans) | "WithScans" >> beam.CoGroupByKey()
        return joined | "Attach" >> beam.FlatMapTuple(_attach), sifted.parts


def _stored_ids(run: Run, part: int) -> list[tuple[str, int]]:
    return [(item, part) for item in {_NO_ID, *Part(run, part).ids("records", "pending")}]


def _place(item: str, found: tuple[list[Row], list[int]]) -> list[tuple[int, list[Row]]]:
    """A row goes to the part that has its item, if one does."""
    rows, parts = found
    if item == _NO_ID:
        return [(part, []) for part in parts]
    return [(max(parts, default=part_for(row.number)), [row]) for row in rows]


def _sift(resume: Resume, placed: tuple[int, list[Row]]) -> tuple[int, Sifted]:
    return placed[0], resume.sift(*placed)


def _split(found: tuple[int, Sifted], batch: int) -> Iterator[Any]:
    part, sifted = found
    yield beam.pvalue.TaggedOutput("parts", Expected(part, sifted.ids, sifted.counts))
    pending = [replace(row, part=part) for row in (*sifted.new, *sifted.failed_before)]
    pending.sort(key=lambda row: row.model or "")  # so that a worker seldom changes its model
    for start in range(0, len(pending), batch):
        yield pending[start : start + batch]


def _attach(_: str, found: tuple[list[Row], list[bytes | None]]) -> list[list[Row]]:
    return [[replace(row, data=data)] for row in found[0] for data in found[1]]


@dataclass
class WriteRun(beam.PTransform):
    """Compacts each part's journal into it, and checks its items against what is `Expected`.

    Gives, for each part, its `Expected.counts` and the workers' counters for its results.

    Args:
        run: the run to write.
        after: it starts only once these PCollections are complete.
    """

    run: Run
    after: Sequence[beam.PCollection]

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        # A step waits for its side inputs, even if they are empty.
        ended = [
            beam.pvalue.AsIter(each | f"After{number}" >> beam.Filter(lambda _: False))
            for number, each in enumerate(self.after)
        ]
        return parts | "Compact" >> MapParts(partial(_write, self.run), self.run, ended)


def _write(run: Run, expected: Expected) -> tuple[Counter[str], Counter[str]]:
    part = Part(run, expected.part)
    counters = part.compact()
    part.close(expected.ids)
    return expected.counts, counters
