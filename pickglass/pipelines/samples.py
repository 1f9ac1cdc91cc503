"""Training scans, served to the fitting code through Beam."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam

from pickglass.models.metrics import true_objects
from pickglass.runners.embedded import InProcess, collect
from pickglass.schemas import InputError, Row, Sample, ScanError
from pickglass.schemas.progress import Progress
from pickglass.storage import files, masks
from pickglass.transforms import LoadScans, Scan


class BeamSamples:
    """`Samples` whose every pass is a Beam pipeline."""

    def __init__(
        self,
        rows: list[Row],
        workers: int,
        progress: Progress,
        *,
        loaded: Sequence[Scan] = (),
        optional: Callable[[Row], bool] = lambda _: False,
    ) -> None:
        """The scans of the first rows may be `loaded` already.

        A bad scan stops the fit unless its row is `optional`.
        """
        self._rows, self.workers, self._progress = rows, workers, progress
        self._loaded, self._optional = loaded, optional
        repeated = Counter(row.id for row in rows)
        self.names = [row.id if repeated[row.id] == 1 else files.redact(row.url) for row in rows]
        self.labels = [row.label for row in rows]
        self.hashes = {index: str(scan.sha256) for index, scan in enumerate(loaded)}
        """Of each scan that has been read."""
        self.errors: dict[int, str] = {}
        """What is wrong with each optional scan that could not be used."""

    def __len__(self) -> int:
        return len(self._rows)

    def map[T](
        self, task: str, function: Callable[[int, Sample], T], among: Sequence[int] | None = None
    ) -> list[T]:
        wanted = range(len(self)) if among is None else among
        finished = itertools.count(1)

        def apply(index: int, scan: Scan) -> tuple[int, Any]:
            try:
                if scan.error:
                    raise ScanError(scan.error)
                self.hashes[index] = str(scan.sha256)
                return index, function(index, _sample(scan))
            except ScanError as error:
                if not self._optional(self._rows[index]):
                    raise unusable(self.names[index], str(error)) from error
                self.errors[index] = files.redact(str(error))
                return index, None
            finally:
                self._progress(task, next(finished), len(wanted))

        shared = InProcess((self._rows, apply))
        unread = [index for index in wanted if index >= len(self._loaded)]

        def build(pipeline: beam.Pipeline) -> beam.PCollection:
            indices = pipeline | beam.Create(unread, reshuffle=True)
            rows = indices | "Rows" >> beam.Map(
                lambda index: dataclasses.replace(shared.value[0][index], columns={"index": index})
            )
            scans = rows | LoadScans()
            return scans | task >> beam.Map(
                lambda scan: InProcess(shared.value[1](scan.row.columns["index"], scan))
            )

        results = dict(apply(n, self._loaded[n]) for n in wanted if n < len(self._loaded))
        if unread:
            results.update(each.value for each in collect(build, self.workers))
        return [results[index] for index in wanted]


def _sample(scan: Scan) -> Sample:
    assert scan.pixels is not None
    row, (height, width) = scan.row, scan.pixels.shape[:2]
    mask = masks.mask_of(row) if row.mask_url and not row.boxes else None
    boxes = tuple(true_objects(row.boxes, mask, row.label) or ())
    if any(box.x >= width or box.y >= height for box in boxes) or (
        mask is not None and mask.shape != (height, width)
    ):
        raise ScanError(f"its labels do not fit the {width}x{height} scan")
    return Sample(scan.pixels, boxes)


def unusable(name: str, cause: str) -> InputError:
    return InputError(files.redact(f"cannot learn from {name}: {cause}"))
