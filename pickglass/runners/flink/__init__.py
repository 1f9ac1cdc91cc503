"""Apache Flink: embedded on this machine, or a cluster given by `--flink_master`."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self
from urllib.parse import urlsplit

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from pickglass.runners.base import cores
from pickglass.runners.cluster import Cluster
from pickglass.runners.flink import server
from pickglass.runners.flink.pool import worker_pool
from pickglass.runners.options import check_options, with_defaults

POOL_PORT = 50000
"""Where each TaskManager of a cluster expects its worker pool, as is usual with Beam."""


class Flink(Cluster):
    name = "flink"

    def __init__(self, workers: int | None, options: Sequence[str]) -> None:
        super().__init__()
        self._options = list(options)
        logging.getLogger("apache_beam.options.pipeline_options").setLevel(logging.ERROR)
        self._given = PipelineOptions(self._options).get_all_options()
        self._embedded = self._given["flink_master"] in ("[auto]", "[local]")
        self.workers = workers or (cores() if self._embedded else None)
        server.java()
        self._jars = server.classpath(self._given["flink_job_server_jar"])
        self._services = ExitStack()

    def __enter__(self) -> Self:
        master = self._given["flink_master"]
        with ExitStack() as services:
            endpoint, known = services.enter_context(server.job_server(self._jars, master))
            check_options(self._options, known)
            here = self._embedded or urlsplit(
                master if "//" in master else f"//{master}"
            ).hostname in ("localhost", "127.0.0.1")
            own_pool = here and self._given["environment_type"] in (None, "LOOPBACK")
            pool = services.enter_context(worker_pool()) if own_pool else f"localhost:{POOL_PORT}"
            external = own_pool or self._given["environment_type"] in (None, "EXTERNAL")
            self._options = (
                with_defaults(
                    self._options,
                    job_endpoint=endpoint,
                    environment_config=pool if external else None,
                    parallelism=self.workers,
                    sdk_worker_parallelism=self.workers
                    if self._embedded
                    else 0,  # a process a core
                    number_of_execution_retries=10,
                    execution_retry_delay=2000,
                )
                + ["--environment_type=EXTERNAL"] * external
            )
            self._services = services.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._services.close()

    def pipeline(self, streaming: bool) -> beam.Pipeline:
        # Short bundles, since Flink holds the watermark back until a bundle ends.
        flags = (
            with_defaults(
                self._options,
                streaming=True,
                checkpointing_interval=5000,
                max_bundle_time_mills=200,
            )
            if streaming
            else self._options
        )
        return beam.Pipeline("PortableRunner", PipelineOptions(flags))
