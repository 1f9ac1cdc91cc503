"""A pool of Python workers for Flink to call on.

Beam's own pool listens on every interface, starts whichever `python` is on PATH, and leaves its
workers running after the job. This one does none of those.
"""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from apache_beam.portability.api import beam_fn_api_pb2, beam_fn_api_pb2_grpc

from pickglass.runners.supervisor import worker_environment

# The harness ends when Flink closes its control channel, as it does by dying too.
_HARNESS = (
    "import pickglass.process; pickglass.process.take_over()\n"
    "import os, sys; from apache_beam.runners.worker.sdk_worker import SdkHarness\n"
    "try: SdkHarness(sys.argv[1], worker_id=sys.argv[2], data_buffer_time_limit_ms=100).run()\n"
    "finally: os._exit(0)"
)


class _Pool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self.workers: set[subprocess.Popen[bytes]] = set()

    def StartWorker(self, request: Any, _: Any) -> Any:
        self.workers -= {worker for worker in list(self.workers) if worker.poll() is not None}
        command = [
            sys.executable,
            "-P",
            "-c",
            _HARNESS,
            request.control_endpoint.url,
            request.worker_id,
        ]
        self.workers.add(
            subprocess.Popen(
                command, env=worker_environment(), stderr=subprocess.DEVNULL, start_new_session=True
            )
        )
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request: Any, _: Any) -> Any:
        """Left to the harness itself, since two TaskManagers may use the same worker id."""
        return beam_fn_api_pb2.StopWorkerResponse()


@contextmanager
def worker_pool(port: int = 0, host: str = "127.0.0.1") -> Iterator[str]:
    """Yields its address on loopback, for `--environment_config`."""
    pool, server = _Pool(), grpc.server(ThreadPoolExecutor(4))
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    port = server.add_insecure_port(f"{host}:{port}")
    server.start()
    try:
        yield f"{host}:{port}"
    finally:
        server.stop(0)
        for worker in list(pool.workers):
            worker.kill()
            worker.wait()
