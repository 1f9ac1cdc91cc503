"""Leaving a run that broke with all its results so far, and a true report of them."""

import contextlib
from collections.abc import Iterator

from pickglass.pipelines.ending import report_unfinished
from pickglass.pipelines.stuck import mark_stuck
from pickglass.storage import streams
from pickglass.storage.listing import sift_listing
from pickglass.storage.plan import Plan
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import Run


@contextlib.contextmanager
def reporting_failure(writer: RunWriter) -> Iterator[None]:
    """For a block in which this process compacts the run."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # the journal keeps the results if this fails too
            _settle(writer)
            report_unfinished(writer.run)
        raise


def recover(run: Run) -> None:
    """Take in what a killed command, or a job that has ended, left."""
    Plan(run).clear()
    sift_listing(run)
    # Format 1 did not list its rows, so only a resume can place their results.
    if run.card.get("command") == "watch" or run.parts("pending"):
        _settle(RunWriter(run))


def _settle(writer: RunWriter) -> None:
    writer.compact()
    if writer.run.card["command"] == "watch":
        streams.give_up_waiting(writer.run)
        writer.compact()
    else:
        mark_stuck(writer.run)
