"""Completing a run: its metrics, its report, and last of all `run.json`."""

from __future__ import annotations

import contextlib
import platform
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pickglass
from pickglass.models.grading import Grading
from pickglass.pipelines.stuck import mark_stuck
from pickglass.report.page import write_page
from pickglass.report.summary import summarise
from pickglass.schemas import InputError
from pickglass.storage import files
from pickglass.storage.locks import exclusive
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import FORMAT, Run

_LIBRARIES = ("apache-beam", "numpy", "numba", "opencv-python-headless", "torch")


def finish(
    run: Run,
    facts: dict[str, Any],
    started: float,
    counters: Counter[str],
    slices: Sequence[str] | None,
    grading: Grading | None,
) -> None:
    """`facts` are what only the command knows. All else comes from the stored records."""
    timings = {
        "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 3),
        "stage_seconds": {
            name.partition("/")[2]: count / 1e6
            for name, count in counters.items()
            if name.startswith("microseconds/")
        },
    }
    versions = {
        "pickglass": pickglass.__version__,
        "python": platform.python_version(),
    } | _versions()
    summary = (
        {"format": FORMAT, "status": "complete"}
        | facts
        | {"versions": versions, "timings": timings, "counters": dict(counters)}
    )
    _write(run, summary, slices, grading or Grading())


def write_report(
    path: files.PathLike, *, slices: Sequence[str] = (), grading: Grading | None = None
) -> Run:
    """Write a run's report again, with other slices or grading settings.

    An unfinished run gets one too.
    """
    run = Run.open(path)
    with exclusive(run.url):
        summary = run.summary
        evaluated = bool(run.metrics)
        if slices and not evaluated:
            raise InputError(f"{run} was not evaluated, so there is nothing to slice")
        if not summary:
            RunWriter.recover(run)
            if run.card.get("command") != "watch":
                mark_stuck(run)
        _write(run, summary, slices or None, grading or Grading(**summary.get("grading", {})))
    return run


def report_unfinished(run: Run, grading: Grading | None) -> None:
    """A report and a hold list that count each row not yet reached as not inspected."""
    _write(run, {}, None, grading or Grading())


@contextlib.contextmanager
def reporting_failure(run: Run, writer: RunWriter, grading: Grading | None) -> Iterator[None]:
    """If the block fails, the run is left with all its results so far, and a report of them."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # the journal keeps them if this fails too
            if run.card["command"] == "watch":
                writer.close_stream()
            else:
                writer.compact()
                mark_stuck(run)
            report_unfinished(run, grading)
        raise


def _write(
    run: Run, summary: dict[str, Any], slices: Sequence[str] | None, grading: Grading
) -> None:
    if slices is not None:
        from pickglass.pipelines.metrics import measure

        files.write_json(f"{run.url}/metrics.json", measure(run.records, slices))
    complete = bool(summary)
    found = summarise(run, grading)
    summary = summary | found.figures | {"grading": asdict(grading)}
    write_page(run, summary, found)
    if complete:
        files.write_json(f"{run.url}/run.json", summary)


def option_names(options: Sequence[str]) -> list[str]:
    """Their values are not recorded, since any of them may be a credential."""
    return [option.partition("=")[0] for option in options if option.startswith("--")]


@cache
def _versions() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        with contextlib.suppress(PackageNotFoundError):  # such as another build of OpenCV
            found[name] = version(name)
    return found
