"""Apache Flink: embedded on this machine, or a cluster given by `--flink_master`."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from pickglass.runners.base import cores
from pickglass.runners.cluster import Cluster
from pickglass.runners.flink import rest, server
from pickglass.runners.flink.pool import worker_pool
from pickglass.runners.options import check_options, with_defaults

POOL_PORT = 50000
"""Where each TaskManager of a cluster expects its worker pool, as is usual with Beam."""


class Flink(Cluster):
    name = "flink"

    def __init__(self, workers: int | None, options: Sequence[str]) -> None:
        self._options = list(options)
        logging.getLogger("apache_beam.options.pipeline_options").setLevel(logging.ERROR)
        self._given = PipelineOptions(self._options).get_all_options()
        master = self._given["flink_master"]
        self._embedded, self._job = master in ("[auto]", "[local]"), ""
        self._master = master if self._embedded or "://" in master else f"http://{master}"
        self.workers = workers or (cores() if self._embedded else None)
        server.java()
        self._jars = server.classpath(self._given["flink_job_server_jar"])

    @contextmanager
    def services(self) -> Iterator[None]:
        with ExitStack() as services:
            endpoint, known = services.enter_context(server.job_server(self._jars, self._master))
            check_options(self._options, known)
            here = self._embedded or urlsplit(self._master).hostname in ("localhost", "127.0.0.1")
            own_pool = here and self._given["environment_type"] in (None, "LOOPBACK")
            pool = services.enter_context(worker_pool()) if own_pool else f"localhost:{POOL_PORT}"
            external = own_pool or self._given["environment_type"] in (None, "EXTERNAL")
            flags = with_defaults(
                self._options,
                job_endpoint=endpoint,
                environment_config=pool if external else None,
                parallelism=self.workers,
                sdk_worker_parallelism=self.workers if self._embedded else 0,  # 0 is one a core
                execution_mode_for_batch="BATCH_FORCED",  # so that it can go on with fewer slots
            )
            self._options = flags + ["--environment_type=EXTERNAL"] * external
            yield

    def pipeline(self, name: str, streaming: bool) -> beam.Pipeline:
        self._job = self._given["job_name"] or name
        if not self._embedded:
            rest.cancel_jobs(self._master, name)
        flags = with_defaults(self._options, job_name=name)
        if streaming:  # short bundles, since Flink holds the watermark back until one ends
            flags = with_defaults(
                flags,
                streaming=True,
                checkpointing_interval=5000,
                number_of_execution_retries=10,
                execution_retry_delay=5000,
                max_bundle_time_mills=200,
            )
        return beam.Pipeline("PortableRunner", PipelineOptions(flags))

    def cancel(self, result: Any) -> None:
        if not self._embedded:
            rest.cancel_jobs(self._master, self._job)
        super().cancel(result)
