"""Runners that take a whole job at once, and whose workers share only storage with this process."""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
import time
import uuid
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeAlias

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import PipelineState

from pickglass.runners.base import Monitor, Runner, Work
from pickglass.runners.options import check_options, with_defaults
from pickglass.schemas import Box, InputError, Row, RunError
from pickglass.storage import files
from pickglass.transforms import AlertOnJump, CountWindows, WatchFolder

Graph: TypeAlias = Callable[[beam.Pipeline], None]

_LARGEST_TASK = 64  # rows


@dataclass(frozen=True)
class Task:
    """Rows for one worker, kept in storage so that the job's graph stays small."""

    url: str

    def __iter__(self) -> Iterator[Row]:
        for row in json.loads(files.read_bytes(self.url)):
            if row["boxes"] is not None:
                row["boxes"] = tuple(Box(**box) for box in row["boxes"])
            yield Row(**row | {"data": row["data"] and base64.b64decode(row["data"])})


def audit_graph(work: Work, plan: str, tasks: int, pipeline: beam.Pipeline) -> None:
    numbers = (
        pipeline
        | beam.Impulse()
        | "Tasks" >> beam.FlatMap(lambda _: range(tasks))
        | beam.Reshuffle()
    )
    work.attach(numbers | "Rows" >> beam.Map(lambda number: Task(f"{plan}-{number}.json")))


def watch_graph(work: Work, folder: str, window: float, pipeline: beam.Pipeline) -> None:
    results = work.attach(pipeline | WatchFolder(folder, work.run))
    reports = results | "Verdicts" >> beam.Map(_stamp) | CountWindows(window) | AlertOnJump()
    reports | "Note" >> beam.Map(work.run.note_window, uuid.uuid4().hex[:8])


def _stamp(result: tuple[str, str, str | None], arrived: Any = beam.DoFn.TimestampParam) -> Any:
    """By the time of the verdict, as locally; but a worker's slow clock must not make it late."""
    return beam.window.TimestampedValue(result[1], max(arrived, time.time()))


class JobFailed(RunError):
    pass


class Cluster(Runner):
    tries = 2
    """How many jobs in a row may fail with nothing done."""
    _results = 0
    look_seconds = 0.5
    """How often to ask for the job's state."""

    @abstractmethod
    def pipeline(self, name: str, streaming: bool) -> beam.Pipeline: ...

    def cancel(self, result: Any) -> None:
        result.cancel()

    def audit(self, work: Work, rows: Iterable[Row], count: int, monitor: Monitor) -> None:
        folder = f"{work.run.url}/plan"
        plan = f"{folder}/{uuid.uuid4().hex[:8]}"
        size = min(max(count // (16 * (self.workers or 4)), 1), _LARGEST_TASK)
        graph = partial(audit_graph, work, plan, -(-count // size))
        if self.dry_run:
            self._submit(work, graph, False)
            return
        try:
            _write_plan(iter(rows), size, plan)
            self._attempt(work, graph, monitor, self.tries)
        finally:
            with ThreadPoolExecutor(32) as pool:
                pool.map(files.remove, [f"{folder}/{name}" for name in files.names(folder)])

    def _attempt(self, work: Work, graph: Graph, monitor: Monitor, tries: int) -> None:
        """Flink restarts no batch job of Beam's unless the cluster says so.

        If a job fails part way, the caller asks again for what is pending, which repeats nothing.
        """
        self._results = 0
        try:
            self._follow(self._submit(work, graph, False), monitor)
        except JobFailed:
            if self._results or work.run.journal():
                return
            if tries == 1:
                raise
            self._attempt(work, graph, monitor, tries - 1)

    def watch(self, work: Work, folder: str, window: float, monitor: Monitor) -> None:
        result = self._submit(work, partial(watch_graph, work, folder, window), True)
        if not self.dry_run:
            monitor.say(f"Watching {files.redact(folder)}")
            self._follow(result, monitor)

    def _submit(self, work: Work, graph: Graph, streaming: bool) -> Any:
        """A job is named after its run, so that one left over from a kill can be told."""
        name = f"pickglass-{hashlib.sha256(work.run.url.encode()).hexdigest()[:12]}"
        pipeline = self.pipeline(name, streaming)
        graph(pipeline)
        return pipeline.run()

    def _follow(self, result: Any, monitor: Monitor) -> None:
        """Compact results as they come. A job is never left running without its supervisor."""
        state, next_look = PipelineState.RUNNING, 0.0
        try:
            while not PipelineState.is_terminal(state) and not monitor.stopping.wait(0.2):
                for error in monitor.tick():
                    self._results += 1
                    monitor.done(error)
                if time.monotonic() > next_look:
                    state, next_look = result.state, time.monotonic() + self.look_seconds
        finally:
            if not PipelineState.is_terminal(state):
                self.cancel(result)
        if PipelineState.is_terminal(state):
            try:
                result.wait_until_finish()
            except Exception as error:
                raise JobFailed(files.redact(f"the {self.name} job failed: {error}")) from error


def _write_plan(rows: Iterator[Row], size: int, plan: str) -> None:
    def write(task: tuple[int, list[Row]]) -> None:
        number, batch = task
        text = json.dumps(
            list(map(asdict, batch)), default=lambda data: base64.b64encode(data).decode()
        )
        files.write_bytes(f"{plan}-{number}.json", text.encode())

    with ThreadPoolExecutor(32) as pool:
        writing: deque[Future[None]] = deque()
        for task in enumerate(iter(lambda: list(itertools.islice(rows, size)), [])):
            writing.append(pool.submit(write, task))
            if len(writing) > (1 if task[1][0].data else 256):  # scans themselves are large
                writing.popleft().result()
        for each in writing:
            each.result()


class Portable(Cluster):
    """Any Beam job service that is already running."""

    name = "portable"

    def __init__(self, options: Sequence[str]) -> None:
        check_options(options)
        self._options = list(options)
        if not PipelineOptions(self._options).get_all_options()["job_endpoint"]:
            raise InputError("the portable runner needs --job_endpoint")

    def pipeline(self, name: str, streaming: bool) -> beam.Pipeline:
        flags = with_defaults(self._options, job_name=name)
        return beam.Pipeline("PortableRunner", PipelineOptions(flags, streaming=streaming))
