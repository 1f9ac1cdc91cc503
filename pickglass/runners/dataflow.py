"""Google Cloud Dataflow: sound defaults, and all that can be checked before submitting."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from google.protobuf.json_format import MessageToDict

import pickglass
from pickglass.runners.base import Work
from pickglass.runners.cluster import Cluster, Graph
from pickglass.runners.options import check_options, with_defaults
from pickglass.schemas import InputError
from pickglass.storage import files

_BUCKET = re.compile(r"gs://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/|$)")
_SETUP = Path(pickglass.__file__).parent.with_name("setup.py")


class Dataflow(Cluster):
    name = "dataflow"
    look_seconds, tries = 15.0, 1  # the service has retried already, and every job is paid for

    def __init__(self, workers: int | None, options: Sequence[str]) -> None:
        if not importlib.util.find_spec("google.cloud") or not importlib.util.find_spec(
            "google.cloud.storage"
        ):
            raise InputError(
                'Dataflow needs its extra: run `pip install ".[dataflow]"` in the checkout'
            )
        check_options(options)
        given = PipelineOptions(list(options)).get_all_options()
        if missing := [
            f"--{name}" for name in ("project", "region", "temp_location") if not given[name]
        ]:
            raise InputError(f"Dataflow needs {', '.join(missing)}")
        for name in ("temp_location", "staging_location"):
            if given[name] and not _BUCKET.match(given[name]):
                raise InputError(
                    f"--{name} must be a gs:// path with a valid bucket name, not {given[name]!r}"
                )
        if given["dataflow_job_file"] and not given["dry_run"]:
            raise InputError(
                "--dataflow_job_file still submits the job: add "
                "--dry_run=True to only write the graph"
            )
        shipped = given["sdk_container_image"] or given["setup_file"] or given["extra_packages"]
        if not shipped and not _SETUP.exists():
            raise InputError(
                "the workers need pickglass: pass --sdk_container_image, or "
                "--setup_file with a checkout's setup.py"
            )
        self.workers, self.dry_run = workers, bool(given["dry_run"])
        self._job_file = given["dataflow_job_file"]
        self._options = with_defaults(
            options,
            staging_location=f"{given['temp_location'].rstrip('/')}/staging",
            setup_file=None if shipped else _SETUP,
            max_num_workers=workers,
            machine_type=None if given["machine_type"] else "n2d-standard-4",
            disk_size_gb=50,  # torch with its CUDA libraries does not fit the default
            # There is a process for each core already, and a scan in flight takes up to 1.5 GB.
            number_of_worker_harness_threads=2,
        )

    def check(self, what: str, url: str) -> None:
        if files.is_local(url):
            raise InputError(
                f"Dataflow's workers cannot reach {what}, {url}, on "
                "this machine: put it under a gs:// URL"
            )
        if url.startswith("gs://") and not _BUCKET.match(url):
            raise InputError(f"{what}, {url}, does not have a valid bucket name")

    def _submit(self, work: Work, graph: Graph, streaming: bool) -> Any:
        result = super()._submit(work, graph, streaming)
        if self._job_file:  # Beam writes it only when it submits
            job, graph_of_job = result.job.proto._pb, result.job.proto_pipeline
            files.write_json(
                files.absolute(self._job_file),
                MessageToDict(job) | {"pipeline": MessageToDict(graph_of_job)},
            )
        return result

    def pipeline(self, name: str, streaming: bool) -> beam.Pipeline:
        flags = [
            *with_defaults(self._options, job_name=name),
            "--runner=DataflowRunner",
            *["--streaming", "--enable_streaming_engine"] * streaming,
        ]
        return beam.Pipeline(options=PipelineOptions(flags))
