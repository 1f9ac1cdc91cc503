"""Runners that take a whole job at once, and whose workers share only storage with this process."""

import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2 as api
from apache_beam.portability.api import beam_job_api_pb2_grpc as api_grpc
from apache_beam.runners.portability.portable_runner import PipelineResult
from apache_beam.runners.runner import PipelineState

from pickglass.runners.base import Runner
from pickglass.runners.options import check_options, with_defaults
from pickglass.schemas import InputError, PickglassError, RunError
from pickglass.storage import files

type Graph = Callable[[beam.Pipeline], None]
type Address = dict[str, str]
"""What `find_job` needs to find a job from another process: its `runner`, and more."""

LOOPBACK = ("localhost", "127.0.0.1")
GONE = "GONE"
"""The state of a job that its cluster does not know."""
_PYTHON_ERROR = re.compile(r"(?:^|: )(?:pickglass[\w.]*Error: |(?=\w+Error: ))(.+)", re.M)


def bypass_proxies() -> None:
    """gRPC and HTTP clients send even a call to this machine through `http_proxy`."""
    if any(name.lower().endswith("_proxy") for name in os.environ):
        for name in {"no_proxy", *{"no_grpc_proxy"}.intersection(os.environ)}:
            before = os.environ.get(name) or os.environ.get(name.upper(), "")
            if before != "*":
                hosts = dict.fromkeys([*filter(None, before.split(",")), *LOOPBACK])
                os.environ[name] = ",".join(hosts)


class Job:
    """A job that was submitted, as Beam's `result` for it tells."""

    look_seconds = 0.5
    """How often to ask for its state."""

    def __init__(self, result: Any, address: Address | None = None, link: str = "") -> None:
        self.result, self.address, self.link = result, address, link
        self._known, self._next_look = PipelineState.RUNNING, 0.0

    def __str__(self) -> str:
        return files.redact(f"the job {self.link}".strip())

    def going(self) -> bool:
        """Whether it has yet to end, after a short wait."""
        if self._ended():
            return False
        time.sleep(0.2)
        if time.monotonic() > self._next_look:
            self._known = self._ask(self.state)
            self._next_look = time.monotonic() + self.look_seconds
        return not self._ended()

    def stop(self) -> None:
        """Cancel it, and wait until it has ended."""
        if self.going():
            self._ask(self.cancel)
        while self.going():
            pass

    @property
    def failed(self) -> bool:
        return self._known == PipelineState.FAILED

    def ending(self) -> str:
        """How a job that is no longer going ended, and why."""
        if not self.failed:
            words = {GONE: "is no longer on its cluster", PipelineState.DONE: "ended early"}
            return f"{self} " + words.get(self._known, f"was {self._known.lower()}")
        trace = self._ask(self.trace).strip() or "no cause was given"
        errors = _PYTHON_ERROR.findall(trace.partition("\n\tat ")[0]) or _PYTHON_ERROR.findall(
            trace
        )
        cause = errors[-1] if errors else trace.rpartition("Caused by: ")[2].partition("\n")[0]
        return files.redact(f"{self} failed: {cause.partition(' [while running')[0]}")

    def state(self) -> str:
        """One of Beam's `PipelineState`, or `GONE`."""
        return self.result.state

    def cancel(self) -> None:
        self.result.cancel()

    def trace(self) -> str:
        """All that the cluster says of its failure."""
        try:
            self.result.wait_until_finish()
        except Exception as error:
            return str(error)
        return ""

    def _ended(self) -> bool:
        return self._known == GONE or PipelineState.is_terminal(self._known)

    def _ask(self, request: Callable[[], Any]) -> Any:
        try:
            return files.retrying(request)
        except OSError as error:
            raise RunError(files.redact(f"cannot reach {self}: {error}")) from error


class Cluster(Runner):
    can_detach = True

    def __init__(self, options: Sequence[str]) -> None:
        self._options = list(options)
        self._given = PipelineOptions(self._options).get_all_options()
        bypass_proxies()

    def submit(
        self, name: str, graph: Graph, streaming: bool, note: Callable[[Address], None]
    ) -> Job:
        """Returns once the job can do without this process, if it ever can.

        Args:
            name: the job's, unless the options give one.
            graph: adds the job's transforms to a pipeline.
            streaming: whether its source is unbounded.
            note: is given the job's address, as soon as that is known.
        """
        raise NotImplementedError

    def _run(self, graph: Graph, runner: str, flags: Sequence[str]) -> Any:
        graph(pipeline := beam.Pipeline(runner, PipelineOptions(list(flags))))
        try:
            return pipeline.run()
        except PickglassError:
            raise
        except Exception as error:  # such as a quota, or missing credentials
            raise RunError(files.redact(f"{self.name} did not take the job: {error}")) from error


class PortableJob(Job):
    @classmethod
    def at(cls, address: Address) -> Job:
        service = api_grpc.JobServiceStub(grpc.insecure_channel(address["endpoint"]))
        job = address["id"]
        messages = service.GetMessageStream(api.JobMessagesRequest(job_id=job))
        states = service.GetStateStream(api.GetJobStateRequest(job_id=job))
        return cls(PipelineResult(service, job, messages, states), address, job)

    def state(self) -> str:
        try:
            return super().state()
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                return GONE
            raise


class Portable(Cluster):
    """Any Beam job service that is already running."""

    name = "portable"

    def __init__(self, options: Sequence[str]) -> None:
        check_options(options)
        super().__init__(options)
        if not self._given["job_endpoint"]:
            raise InputError("the portable runner needs --job_endpoint")
        self.can_detach = self._given["environment_type"] != "LOOPBACK"

    def submit(
        self, name: str, graph: Graph, streaming: bool, note: Callable[[Address], None]
    ) -> Job:
        flags = with_defaults(self._options, job_name=name, streaming=streaming or None)
        result = self._run(graph, "PortableRunner", flags)
        address = {"endpoint": self._given["job_endpoint"], "id": result._job_id}
        note(address := address | {"runner": self.name})
        return PortableJob(result, address, address["id"])
