"""Storing results as they come. `WriteToParquet` would commit only at the end."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import apache_beam as beam

from pickglass.schemas import RunError
from pickglass.storage import files
from pickglass.storage.plan import Plan
from pickglass.storage.runs import Run
from pickglass.storage.scans import Outage
from pickglass.transforms.counters import count_time
from pickglass.transforms.decide import Result

_NOTE_SECONDS = 5.0  # in a cluster's job, between a worker's looks at the run's plan


@dataclass
class CommitResults(beam.PTransform):
    """Adds each `Result` to a run's journal, and gives its id, verdict and error.

    Args:
        run: where to store them.
        seconds: the longest that a result waits to be stored, while more keep coming.
    """

    run: Run
    seconds: float = 2.0

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        return results | beam.ParDo(_Commit(self.run, self.seconds))


class _Commit(beam.DoFn):
    def __init__(self, run: Run, seconds: float) -> None:
        self._run, self._seconds = run, seconds

    def setup(self) -> None:
        self._pool, self._plan, self._outage = ThreadPoolExecutor(8), Plan(self._run), Outage()
        self._committed, self._next_note = 0, 0.0

    def start_bundle(self) -> None:
        self._results: list[Result] = []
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
        self._results.append(Result(result.record, counts=result.counts.copy(), part=result.part))
        count_time(self._results[-1].counts, "CommitResults", start)
        # An audit's job stops itself, since there may be no command to stop it.
        outage = result.part is not None and self._outage.add(result.record["error"])
        if outage or time.monotonic() - self._last >= self._seconds:
            self._flush(wait=bool(outage) or not self._seconds)
        if outage:
            raise RunError(f"stopped early, since {outage}")
        yield result.record["id"], result.record["verdict"], result.record["error"]

    def finish_bundle(self) -> None:
        self._flush(wait=True)

    def _flush(self, wait: bool) -> None:
        if self._committing:
            self._committing.result()
        self._committing = self._pool.submit(self._commit, self._results, self._writes)
        self._results, self._writes, self._last = [], [], time.monotonic()
        if wait:
            self._committing.result()

    def _commit(self, results: list[Result], writes: list[Future[None]]) -> None:
        """A record appears only once its files have."""
        for write in writes:
            write.result()
        self._committed += len(results)
        if results and self._run.job and time.monotonic() > self._next_note:
            self._run.check_writer()
            self._plan.note_progress(self._committed)
            self._next_note = time.monotonic() + _NOTE_SECONDS
        by_part = defaultdict(list)
        for result in results:
            by_part[result.part].append(result)
        list(files.overlapped(self._commit_part, by_part.values(), self._run.url))

    def _commit_part(self, results: list[Result]) -> None:
        counts = Counter[str]()
        for result in results:
            counts.update(result.counts)
        self._run.commit([result.record for result in results], counts, results[0].part)

    def teardown(self) -> None:
        self._pool.shutdown()
