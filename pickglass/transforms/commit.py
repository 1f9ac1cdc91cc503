"""Storing results as they come. `WriteToParquet` would commit only at the end."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import apache_beam as beam

from pickglass.schemas.tables import Record
from pickglass.storage import files
from pickglass.storage.runs import Run
from pickglass.transforms.counters import count_time
from pickglass.transforms.decide import Result


@dataclass
class CommitResults(beam.PTransform):
    """Adds results to a run's journal at least every `seconds`.

    Gives each item's id, verdict and error.
    """

    run: Run
    seconds: float = 2.0

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        return results | beam.ParDo(_Commit(self.run, self.seconds))


class _Commit(beam.DoFn):
    def __init__(self, run: Run, seconds: float) -> None:
        self._run, self._seconds = run, seconds

    def setup(self) -> None:
        self._pool = ThreadPoolExecutor(8)

    def start_bundle(self) -> None:
        self._records: list[Record] = []
        self._counts: Counter[str] = Counter()
        self._writes: list[Future[None]] = []
        self._committing: Future[None] | None = None
        self._last = time.monotonic()

    def process(self, result: Result) -> Iterator[tuple[str, str, str | None]]:
        start = time.perf_counter_ns()
        for path, data in result.files.items():
            if files.is_local(self._run.url):
                files.write_bytes(f"{self._run.url}/{path}", data)
            else:  # the next scan need not wait out the round trip
                self._writes.append(
                    self._pool.submit(files.write_bytes, f"{self._run.url}/{path}", data)
                )
        self._records.append(result.record)
        self._counts.update(result.counts)
        count_time(self._counts, "CommitResults", start)
        if time.monotonic() - self._last >= self._seconds:
            self._flush(wait=not self._seconds)
        yield result.record["id"], result.record["verdict"], result.record["error"]

    def finish_bundle(self) -> None:
        self._flush(wait=True)

    def _flush(self, wait: bool) -> None:
        if self._committing:
            self._committing.result()
        self._committing = self._pool.submit(
            self._commit, self._records, self._counts, self._writes
        )
        self._records, self._counts, self._writes = [], Counter(), []
        self._last = time.monotonic()
        if wait:
            self._committing.result()

    def _commit(
        self, records: list[Record], counts: Counter[str], writes: list[Future[None]]
    ) -> None:
        """A record appears only once its files have."""
        for write in writes:
            write.result()
        if records:
            self._run.commit(records, counts)

    def teardown(self) -> None:
        self._pool.shutdown()
