"""Google Cloud Dataflow: sound defaults, and all that can be checked before submitting."""

import importlib.util
import re
from collections.abc import Callable, Sequence
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions
from google.protobuf.json_format import MessageToDict

from pickglass.runners.cluster import Address, Cluster, Graph, Job
from pickglass.runners.options import check_options, with_defaults
from pickglass.runners.shipping import source_package
from pickglass.schemas import InputError
from pickglass.storage import files

_BUCKET = re.compile(r"gs://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/|$)")
_REACH = ("project", "region", "dataflow_endpoint", "no_auth", "impersonate_service_account")


class DataflowJob(Job):
    look_seconds = 5.0

    def __init__(self, result: Any, address: Address) -> None:
        page = "{region}/{id}?project={project}".format(**address)
        super().__init__(result, address, f"https://console.cloud.google.com/dataflow/jobs/{page}")

    @classmethod
    def at(cls, address: Address) -> Job:
        from apache_beam.runners.dataflow import dataflow_runner
        from apache_beam.runners.dataflow.internal.apiclient import DataflowApplicationClient
        from google.cloud import dataflow

        options = PipelineOptions([], **{key: address[key] for key in _REACH if key in address})
        runner, job = dataflow_runner.DataflowRunner(), dataflow.Job(id=address["id"])
        runner.dataflow_client = DataflowApplicationClient(options)
        return cls(dataflow_runner.DataflowPipelineResult(job, runner, options), address)

    def trace(self) -> str:
        """Beam's own message has the cause only if it was waiting when the job failed."""
        found, _ = self.result._runner.dataflow_client.list_messages(
            self.result.job_id(), minimum_importance="JOB_MESSAGE_ERROR"
        )
        return "\n".join(each.message_text for each in found)


class Dataflow(Cluster):
    name = "dataflow"

    def __init__(self, workers: int | None, options: Sequence[str]) -> None:
        if not all(
            map(importlib.util.find_spec, ("gcsfs", "google.cloud", "google.cloud.dataflow"))
        ):
            raise InputError(
                'Dataflow needs its extra: run `pip install ".[dataflow]"` in the checkout'
            )
        check_options(options)
        super().__init__(options)
        given = self._given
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
        self.workers, self.dry_run = workers, bool(given["dry_run"])
        self._options = with_defaults(
            options,
            staging_location=f"{given['temp_location'].rstrip('/')}/staging",
            max_num_workers=workers,
            machine_type=None if given["machine_type"] else "n2d-standard-4",
            disk_size_gb=50,  # torch with its CUDA libraries does not fit the default
            # There is a process for each core already, and a scan in flight takes up to 1.5 GB.
            number_of_worker_harness_threads=1,
        )
        if given["setup_file"]:  # Beam builds in its folder, which a bare name does not give
            self._options.append(f"--setup_file={files.absolute(given['setup_file'])}")

    def check(self, what: str, url: str) -> None:
        if files.is_local(url):
            raise InputError(
                f"Dataflow's workers cannot reach {what}, {url}, on "
                "this machine: put it under a gs:// URL"
            )
        if url.startswith("gs://") and not _BUCKET.match(url):
            raise InputError(f"{what}, {url}, does not have a valid bucket name")

    def submit(
        self, name: str, graph: Graph, streaming: bool, note: Callable[[Address], None]
    ) -> Job:
        given, flags = self._given, with_defaults(self._options, job_name=name)
        flags += ["--streaming", "--enable_streaming_engine"] * streaming
        if not given["sdk_container_image"]:
            s3 = ["s3fs"] if importlib.util.find_spec("s3fs") else []
            flags.append(f"--extra_package={source_package('gcsfs', *s3)}")
        result = self._run(graph, "DataflowRunner", flags)
        if not self.dry_run:
            address = {key: given[key] for key in _REACH if given[key]}
            note(address := address | {"runner": self.name, "id": result.job_id()})
            return DataflowJob(result, address)
        if given["dataflow_job_file"]:  # Beam writes it only when it submits
            job, pipeline = map(MessageToDict, (result.job.proto._pb, result.job.proto_pipeline))
            files.write_json(
                files.absolute(given["dataflow_job_file"]), job | {"pipeline": pipeline}
            )
        return Job(result)
