"""Training scans, served to the fitting code through Beam."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import TypeVar

import apache_beam as beam

from pickglass.models import vitals
from pickglass.models.metrics import true_objects
from pickglass.runners.embedded import Here, collect
from pickglass.schemas import InputError, Row, Sample, ScanError
from pickglass.schemas.progress import Progress
from pickglass.storage import files, images, scans
from pickglass.transforms import LoadScans, Scan

T = TypeVar("T")


class BeamSamples:
    """`Samples` whose every pass is a Beam pipeline."""

    def __init__(self, rows: list[Row], workers: int, progress: Progress) -> None:
        self._rows, self.workers, self._progress = rows, workers, progress
        self.seen: dict[int, tuple[str, dict[str, float]]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def map(self, task: str, function: Callable[[int, Sample], T]) -> list[T]:
        finished = itertools.count(1)

        def apply(scan: Scan) -> tuple[int, T]:
            index = scan.row.columns["index"]
            if index not in self.seen:
                self.seen[index] = fingerprint(sound(scan), "xray")
            try:
                result = function(index, _sample(sound(scan)))
            except ScanError as error:
                raise InputError(f"cannot learn from {scan.row.id}: {error}") from error
            self._progress(task, next(finished), len(self))
            return index, result

        shared, count = Here((self._rows, apply)), len(self)

        def build(pipeline: beam.Pipeline) -> beam.PCollection:
            indices = pipeline | beam.Create(range(count), reshuffle=True)
            rows = indices | "Rows" >> beam.Map(
                lambda index: dataclasses.replace(shared.value[0][index], columns={"index": index})
            )
            return rows | LoadScans() | task >> beam.Map(lambda scan: Here(shared.value[1](scan)))

        results = dict(each.value for each in collect(build, self.workers))
        return [results[index] for index in range(count)]


def _sample(scan: Scan) -> Sample:
    assert scan.pixels is not None
    row, (height, width) = scan.row, scan.pixels.shape[:2]
    mask = (
        images.decode_mask(scans.fetch(row.mask_url).data)
        if row.mask_url and not row.boxes
        else None
    )
    boxes = tuple(true_objects(row.boxes, mask, row.label) or ())
    if any(box.x >= width or box.y >= height for box in boxes) or (
        mask is not None and mask.shape != (height, width)
    ):
        raise ScanError(f"its labels do not fit the {width}x{height} scan")
    return Sample(scan.pixels, boxes)


def sound(scan: Scan) -> Scan:
    if scan.error:
        raise InputError(files.redact(f"cannot learn from {scan.row.id}: {scan.error}"))
    return scan


def fingerprint(scan: Scan, kind: str) -> tuple[str, dict[str, float]]:
    assert scan.pixels is not None and scan.sha256  # noqa: PT018
    return scan.sha256, vitals.measure(scan.pixels, kind)
