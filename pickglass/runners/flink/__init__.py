"""Apache Flink: embedded on this machine, or a cluster given by `--flink_master`."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from pickglass.runners.base import cores
from pickglass.runners.cluster import LOOPBACK, Address, Cluster, Graph, Job
from pickglass.runners.flink import server
from pickglass.runners.flink.pool import OwnPool
from pickglass.runners.flink.rest import FlinkJob, ask
from pickglass.runners.options import check_options, with_defaults
from pickglass.schemas import RunError
from pickglass.storage.files import redact, retrying

POOL_PORT = 50000
"""Where each TaskManager of a cluster expects its worker pool, as is usual with Beam."""


class Flink(Cluster):
    name = "flink"
    tries = 3  # Flink restarts no batch job of Beam's, unless its cluster is set to

    def __init__(self, workers: int | None, options: Sequence[str]) -> None:
        logging.getLogger("apache_beam.options.pipeline_options").setLevel(logging.ERROR)
        super().__init__(options)
        master = self._given["flink_master"]
        self._embedded = master in ("[auto]", "[local]")
        self._master = master if self._embedded or "://" in master else f"http://{master}"
        self._here = self._embedded or urlsplit(self._master).hostname in LOOPBACK
        self.workers = workers or (cores() if self._embedded else None)
        self.can_detach = not self._embedded
        self._pool: OwnPool | None = None
        server.java()
        self._jars = server.classpath(self._given["flink_job_server_jar"])

    @contextmanager
    def services(self) -> Iterator[None]:
        with ExitStack() as services:
            environment = self._given["environment_type"]
            if self._here and environment in (None, "LOOPBACK"):
                self._pool = services.enter_context(OwnPool())
            endpoint, known = services.enter_context(server.job_server(self._jars, self._master))
            check_options(self._options, known)
            external = bool(self._pool) or environment in (None, "EXTERNAL")
            pool = self._pool.address() if self._pool else f"localhost:{POOL_PORT}"
            flags = with_defaults(
                self._options,
                job_endpoint=endpoint,
                environment_config=pool if external else None,
                parallelism=self.workers,
                sdk_worker_parallelism=self.workers if self._embedded else 0,  # 0 is one a core
                execution_mode_for_batch="BATCH_FORCED",  # so that it can go on with fewer slots
            )
            self._options = flags + ["--environment_type=EXTERNAL"] * external
            self._scratch = services.enter_context(tempfile.TemporaryDirectory("-pickglass"))
            yield

    def submit(
        self, name: str, graph: Graph, streaming: bool, note: Callable[[Address], None]
    ) -> Job:
        flags = with_defaults(self._options, job_name=name)
        if streaming:  # short bundles, since Flink holds the watermark back until one ends
            flags = with_defaults(
                flags,
                streaming=True,
                checkpointing_interval=5000,
                number_of_execution_retries=10,
                execution_retry_delay=5000,
                max_bundle_time_mills=200,
                **self._checkpoints(),
            )
        if self._embedded:
            return Job(self._run(graph, "PortableRunner", flags))
        name = self._given["job_name"] or name
        job = FlinkJob(address := {"runner": self.name, "master": self._master, "name": name})

        def count() -> int:
            return len(self._asking(job.namesakes))

        earlier = count()
        note(address)
        if self._pool:
            self._pool.outlive(address)
        sending = Job(self._run(graph, "PortableRunner", flags))
        while count() == earlier:
            if not sending.going() and count() == earlier:
                return sending
            time.sleep(0.1)
        job.going()  # which gives it its link
        return job

    def _asking[T](self, request: Callable[[], T]) -> T:
        try:
            return retrying(request)
        except OSError as error:
            raise RunError(redact(f"cannot reach Flink at {self._master}: {error}")) from error

    def _checkpoints(self) -> dict[str, str]:
        """Without a folder, Flink keeps checkpoints in memory, and fails a job past 5 MB.

        Only a cluster's own settings can name one that all of its machines reach.
        """
        if not self._here or self._given.get("state_backend"):
            return {}
        settings = (
            [] if self._embedded else self._asking(lambda: ask(self._master, "jobmanager/config"))
        )
        if any(each["key"].endswith(("checkpoints.dir", "checkpointing.dir")) for each in settings):
            return {}
        os.chmod(self._scratch, 0o1733)  # Flink may run as another user
        folder = Path(self._scratch).as_uri()
        return {"state_backend": "filesystem", "state_backend_storage_path": folder}
