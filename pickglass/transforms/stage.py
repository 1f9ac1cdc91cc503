"""The base classes of the stages that work on a `Scan`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import ClassVar

import apache_beam as beam

from pickglass.models.registry import Kind
from pickglass.schemas.errors import as_scan_error
from pickglass.transforms.chain import Chain, Link
from pickglass.transforms.counters import count_time
from pickglass.transforms.scan import Scan


@contextmanager
def attempt(stage: str, scan: Scan) -> Iterator[None]:
    """Time a stage's work on a scan. If it fails, the scan gets an `error`."""
    start = time.perf_counter_ns()
    try:
        yield
    except Exception as error:
        scan.error = as_scan_error(error, stage)
    count_time(scan.counts, stage, start)


@beam.typehints.with_input_types(Scan)
@beam.typehints.with_output_types(Scan)
class Stage(beam.PTransform, beam.DoFn):
    """A step from one `Scan` to one `Scan`. Subclass it and write `apply` to add your own.

    It is a DoFn, which can also be applied directly: `scans | MyStage()` is short for
    `scans | beam.ParDo(MyStage())`. A scan that has an error already passes through untouched.
    """

    def apply(self, scan: Scan) -> None:
        """Change `scan`, which is a copy. Raise `ScanError` to refuse it.

        Before the detectors, that may be its `pixels`; after them, its `inspection`.
        """
        raise NotImplementedError

    def run(self, scan: Scan) -> Scan:
        """The stage without Beam. Returns the new scan, and leaves `scan` as it is."""
        if scan.error is not None or not self._takes(scan):
            return scan
        scan = self._copy(scan)
        with attempt(type(self).__name__, scan):
            self.apply(scan)
        return scan

    def process(self, scan: Scan) -> Iterator[Scan]:
        yield self.run(scan)

    def expand(self, scans: beam.PCollection) -> beam.PCollection:
        return scans | beam.ParDo(self)

    def link(self) -> Link:
        """What the stages after it may count on."""
        return Link(custom=True)

    def _takes(self, scan: Scan) -> bool:
        return True

    def _copy(self, scan: Scan) -> Scan:
        """All that a user's stage could change in place."""
        inspection = scan.inspection
        if inspection:
            expected = inspection.expected  # a function, which holds the detector's own arrays
            inspection = replace(deepcopy(replace(inspection, expected=None)), expected=expected)
        pixels = None if scan.pixels is None else scan.pixels.copy()
        return replace(scan.copy(), row=deepcopy(scan.row), pixels=pixels, inspection=inspection)


class DetectorStage(Stage):
    """One of a detector's own stages. It passes on the scans of any other kind."""

    kind: ClassVar[Kind]

    def expand(self, scans: beam.PCollection) -> beam.PCollection:
        Chain.before(scans).require(self.kind, type(self).__name__)
        return super().expand(scans)

    def link(self) -> Link:
        return Link(stage=type(self).__name__)

    def _takes(self, scan: Scan) -> bool:
        return scan.model is not None and scan.model.kind.name == self.kind.name

    def _copy(self, scan: Scan) -> Scan:
        return scan.copy()  # a detector only reads the arrays that it is given
