"""The element that travels from load to verdict, and the base of the stages that work on it."""

from __future__ import annotations

import pickle
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import apache_beam as beam

from pickglass.models.detector import Detector
from pickglass.schemas import InputError, Inspection, Pixels, Row, ScanError
from pickglass.storage.models import Model

NAMESPACE = "pickglass"


@dataclass
class Scan:
    """Stages fill it in, in place.

    They are meant to be fused, so that pixels are never serialised.
    """

    row: Row
    model: Model | None = None
    pixels: Pixels | None = None
    stamp: str | None = None
    sha256: str | None = None
    work: Any = None
    """What one stage of a detector hands to the next."""
    period: Any = None
    inspection: Inspection | None = None
    error: str | None = None
    """Once set, later stages leave the scan alone, and it becomes an `error` row."""
    counts: Counter[str] = field(default_factory=Counter)
    """What it has added to Beam's counters."""
    pixel_hash: str | None = None

    @property
    def detector(self) -> Detector | None:
        return self.model.detector if self.model else None


class _Unmeasured(beam.coders.Coder):
    """Beam pickles a sample of elements just to estimate their size, which pixels make costly."""

    def encode(self, value: Any) -> bytes:
        return pickle.dumps(value)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Any) -> int:
        return 1


beam.coders.registry.register_coder(Scan, _Unmeasured)


def count(counts: Counter[str], name: str, amount: int = 1) -> None:
    """Add to a Beam counter, and to the `counts` that are committed with a result.

    Beam gives back no counters from a job that was cancelled or failed, or a worker that died.
    """
    _counter(name).inc(amount)
    counts[name] += amount


def count_time(counts: Counter[str], stage: str, start: int) -> None:
    """`start` is from `time.perf_counter_ns`."""
    count(counts, f"microseconds/{stage}", (time.perf_counter_ns() - start) // 1000)


@cache
def _counter(name: str) -> Any:
    return beam.metrics.Metrics.counter(NAMESPACE, name)


@contextmanager
def attempt(stage: str, scan: Scan) -> Iterator[None]:
    """Time a stage's work on a scan. Whatever goes wrong costs that scan alone."""
    start = time.perf_counter_ns()
    try:
        yield
    except InputError:  # about the model or the run, so every scan would fail alike
        raise
    except ScanError as error:
        scan.error = str(error)
    except Exception as error:
        scan.error = f"{stage} failed: {type(error).__name__}: {error}"
    count_time(scan.counts, stage, start)


@beam.typehints.with_input_types(Scan)
@beam.typehints.with_output_types(Scan)
class Stage(beam.PTransform):
    """Subclass it and write `apply` to add a stage. Raise `ScanError` to refuse a scan."""

    def apply(self, scan: Scan) -> None:
        raise NotImplementedError

    def run(self, scan: Scan) -> Scan:
        """The stage without Beam."""
        if scan.error is None:
            with attempt(type(self).__name__, scan):
                self.apply(scan)
        return scan

    def expand(self, scans: beam.PCollection) -> beam.PCollection:
        return scans | beam.Map(self.run).with_output_types(Scan)
