"""Where a pipeline runs: this machine, Flink or Dataflow. Nothing else differs between them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pickglass.runners.base import Runner
from pickglass.schemas import InputError

if TYPE_CHECKING:
    from pickglass.runners.cluster import Address, Job


def choose_runner(
    name: str = "direct",
    workers: int | None = None,
    timeout: float = 300.0,
    options: Sequence[str] = (),
) -> Runner:
    """`name` may be Beam's own, such as `FlinkRunner`; `options` are Beam's pipeline options."""
    if workers is not None and workers < 1:
        raise InputError("--workers must be 1 or more")
    match name.lower().removesuffix("runner"):
        case "direct" | "fnapi":
            from pickglass.runners.direct import Direct

            return Direct(workers, timeout, options)
        case "flink":
            from pickglass.runners.flink import Flink

            return Flink(workers, options)
        case "dataflow":
            from pickglass.runners.dataflow import Dataflow

            return Dataflow(workers, options)
        case "portable":
            from pickglass.runners.cluster import Portable

            return Portable(options)
        case "dask":
            raise InputError("Beam's DaskRunner is refused: it mixes up outputs without an error")
    raise InputError(f"unknown runner {name!r}: choose direct, flink or dataflow")


def find_job(address: Address) -> Job:
    """A job that another process submitted."""
    from pickglass.runners.cluster import PortableJob, bypass_proxies
    from pickglass.runners.dataflow import DataflowJob
    from pickglass.runners.flink.rest import FlinkJob

    bypass_proxies()
    if address["runner"] == "flink":
        return FlinkJob(address)
    return DataflowJob.at(address) if address["runner"] == "dataflow" else PortableJob.at(address)
