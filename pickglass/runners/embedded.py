"""Running a Beam pipeline within this process, on threads."""

import logging
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from pickglass.schemas import PickglassError

_VALUES: weakref.WeakValueDictionary[str, InProcess[Any]] = weakref.WeakValueDictionary()

# Beam warns against threads that share the interpreter lock, which our kernels release; and it
# logs each error that it then raises.
_NOISY = ("apache_beam.runners.portability.fn_api_runner.fn_runner", "apache_beam.runners.common")


def embedded_pipeline(threads: int = 1, flags: Sequence[str] = ()) -> beam.Pipeline:
    """The engine is named, since plain `DirectRunner` would first try to download Prism.

    In memory it opens no port, where its other modes listen on every interface.
    """
    options = PipelineOptions(
        [
            *flags,
            "--direct_running_mode=in_memory",
            f"--direct_num_workers={threads}",
            "--no_save_main_session",
        ]
    )
    return beam.Pipeline(FnApiRunner(), options)


class InProcess[T]:
    """A value that a pipeline in this process shares, where Beam would give each step a copy."""

    def __init__(self, value: T) -> None:
        self.value, self._key = value, uuid.uuid4().hex
        _VALUES[self._key] = self

    def __reduce__(self) -> tuple[Callable[[str], InProcess[Any]], tuple[str]]:
        return _find, (self._key,)


def _find(key: str) -> InProcess[Any]:
    return _VALUES[key]


def collect(build: Callable[[beam.Pipeline], beam.PCollection], threads: int = 1) -> list[Any]:
    """Run the pipeline that `build` makes, and return its elements in no set order."""
    found: InProcess[list[Any]] = InProcess([])
    pipeline = embedded_pipeline(threads)
    build(pipeline) | "Collect" >> beam.Map(lambda element, into: into.value.append(element), found)
    run(pipeline)
    return found.value


def run(pipeline: beam.Pipeline) -> None:
    """Errors meant for the user come out as they were raised, without Beam's note of the step."""

    def silence(_: logging.LogRecord) -> bool:
        return False

    for name in _NOISY:
        logging.getLogger(name).addFilter(silence)
    try:
        pipeline.run()
    except PickglassError as error:
        error.args = (str(error).partition(" [while running")[0],)
        raise
    finally:
        for name in _NOISY:
            logging.getLogger(name).removeFilter(silence)
