"""Beam counters, which are also kept with each scan."""

import time
from collections import Counter
from functools import cache
from typing import Any

import apache_beam as beam

NAMESPACE = "pickglass"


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
