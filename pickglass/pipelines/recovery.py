"""Leaving a run that broke with all its results so far, and a true report of them."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pickglass.models.grading import Grading
from pickglass.pipelines.ending import report_unfinished
from pickglass.pipelines.intake import Intake
from pickglass.pipelines.stuck import mark_stuck
from pickglass.runners import Runner
from pickglass.schemas import InputError
from pickglass.storage import streams
from pickglass.storage.manifests import open_manifest
from pickglass.storage.models import ModelStore
from pickglass.storage.plan import Plan
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import Run


@contextlib.contextmanager
def reporting_failure(writer: RunWriter, grading: Grading | None) -> Iterator[None]:
    """For a block in which this process compacts the run."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # the journal keeps the results if this fails too
            _settle(writer)
            report_unfinished(writer.run, grading)
        raise


def recover(run: Run, intake: Intake | None = None) -> None:
    """Take in what a killed command, or a job that has ended, left.

    A job that ended before it had listed its rows has them listed now: those of `intake`, or
    else those of its manifest.
    """
    card = (plan := Plan(run)).card
    if "facts" in card and not plan.listed:
        intake = intake or _intake_of(card["facts"])
        (writer := RunWriter(run, intake.index)).plan(intake.resume(run))
    elif run.card.get("command") == "watch" or run.parts("pending"):
        writer = RunWriter(run)
    else:  # format 1 did not list its rows, so only a resume can place their results
        return
    plan.clear()
    _settle(writer)


def _intake_of(facts: dict[str, Any]) -> Intake:
    settings = facts["settings"]
    manifest = open_manifest(settings["input"], settings["split"])
    slices = () if facts["command"] == "evaluate" else None
    intake = Intake.of(manifest, ModelStore.open(settings["model"]), Runner(), slices)
    if intake.sha256 != facts["manifest_sha256"] and not manifest.sheet.listed:
        raise InputError(
            f"the job ended before it had read {manifest.url}, which has changed since. "
            "None of its rows were inspected: audit them again"
        )
    return intake


def _settle(writer: RunWriter) -> None:
    writer.compact()
    if writer.run.card["command"] == "watch":
        streams.give_up_waiting(writer.run)
        writer.compact()
    else:
        mark_stuck(writer.run)
