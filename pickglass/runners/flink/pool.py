"""A pool of Python workers for Flink to call on.

Beam's own pool listens on every interface, starts whichever `python` is on PATH, and leaves its
workers running after the job. This one does none of those.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import grpc
from apache_beam.portability.api import beam_fn_api_pb2, beam_fn_api_pb2_grpc

from pickglass.runners.cluster import Address, bypass_proxies
from pickglass.runners.flink.rest import FlinkJob
from pickglass.runners.supervisor import worker_environment
from pickglass.schemas import RunError

_PYTHON = (sys.executable, "-P", "-c")
# Flink asks for a new worker at each step of a job, so they are forked from one that is ready.
# Never set `data_buffer_time_limit_ms`: its timer flushes halfway through elements, and loses some.
_READY = """
import pickglass.process; pickglass.process.take_over()
from apache_beam.runners.worker.sdk_worker import SdkHarness
from pickglass.runners.worker import fork_on_request
import pickglass.pipelines.graphs
fork_on_request(lambda url, name: SdkHarness(url, worker_id=name).run())
"""


class _Pool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self.parent = self._launch()

    def _launch(self) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*_PYTHON, _READY],
            stdin=subprocess.PIPE,
            stdout=2,  # what a stage prints goes to the log
            env=worker_environment(),
            start_new_session=True,
            text=True,
        )

    def StartWorker(self, request: Any, _: Any) -> Any:
        """It ends when Flink closes its control channel, as Flink does by dying too."""
        if self.parent.poll() is not None:
            self.parent.communicate()  # which closes its input
            self.parent = self._launch()
        order = [request.control_endpoint.url, request.worker_id], worker_environment()
        print(json.dumps(order), file=self.parent.stdin, flush=True)
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request: Any, _: Any) -> Any:
        """Left to the harness itself, since two TaskManagers may use the same worker id."""
        return beam_fn_api_pb2.StopWorkerResponse()


@contextmanager
def worker_pool(port: int = 0, host: str = "127.0.0.1") -> Iterator[str]:
    """Yields its address on loopback, for `--environment_config`."""
    bypass_proxies()
    pool, server = _Pool(), grpc.server(ThreadPoolExecutor(1))
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    port = server.add_insecure_port(f"{host}:{port}")
    server.start()
    try:
        yield f"{host}:{port}"
    finally:
        server.stop(0)
        pool.parent.kill()
        pool.parent.communicate()


class OwnPool:
    """A pool for one job, in a process of its own. It ends once both command and job have."""

    def __enter__(self) -> OwnPool:
        log, self._log = tempfile.mkstemp(".log", "pickglass-workers-")
        self._process = subprocess.Popen(
            [*_PYTHON, f"from {__name__} import _serve; _serve({self._log!r})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=worker_environment(),
            start_new_session=True,
            text=True,
        )
        os.close(log)
        return self

    def address(self) -> str:
        assert self._process.stdout
        return self._process.stdout.readline().strip()

    def outlive(self, job: Address) -> None:
        print(json.dumps(job), file=self._process.stdin, flush=True)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=1)
        if isinstance(error, RunError) and os.path.exists(self._log):
            error.args = (f"{error}\nThe workers' own output is in {self._log}",)


def _serve(log: str) -> None:
    with worker_pool() as address:
        print(address, flush=True)
        for line in sys.stdin.readlines():  # until the command ends
            job = FlinkJob(json.loads(line))
            while job.going():
                pass
    if not os.path.getsize(log):
        os.remove(log)
