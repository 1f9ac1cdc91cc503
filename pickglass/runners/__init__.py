"""Where a pipeline runs: this machine, Flink or Dataflow. Nothing else differs between them."""

from collections.abc import Sequence

from pickglass.runners.base import Monitor, Runner, Work
from pickglass.schemas import InputError

__all__ = ["Monitor", "Runner", "Work", "choose_runner"]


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
