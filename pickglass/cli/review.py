"""The commands that take a run from its review to the buyer."""

from typing import Annotated, Any

import typer

import pickglass
from pickglass.cli.grading import with_grading
from pickglass.cli.shared import RunArgument, Slices, output, say
from pickglass.cli.summary import tell_standing


def review(
    run: RunArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8642,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 shares it, behind a secret.")
    ] = "127.0.0.1",
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="The run's, if it has moved.")
    ] = None,
) -> None:
    """Serve a run's report until Ctrl-C, and save each decision in the run."""
    reviewed = pickglass.review(run, port=port, host=host, model=model, say=say)
    if summary := reviewed.summary:
        tell_standing(summary)


@with_grading
def report(
    run: RunArgument,
    decisions: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Take in a CSV or xlsx of `id` and `decision`."),
    ] = None,
    slices: Slices = None,
    grading: Any = None,
) -> None:
    """Write a run's report again, from its stored results and decisions."""
    written = pickglass.write_report(
        run, decisions=decisions, slices=slices or (), grading=grading, say=say
    )
    if summary := written.summary:
        tell_standing(summary)
    say(f"Report: {written}/report.html")


@with_grading
def roll(
    name: Annotated[str, typer.Argument(metavar="ROLL")],
    runs: Annotated[list[str], typer.Argument(metavar="RUN...")],
    folder: Annotated[str, output("DIR", "Where to write the page and the spreadsheet.")],
    grading: Any = None,
) -> None:
    """Write one roll's sheet for its buyer, from all the runs that hold its frames."""
    from pickglass.report.rolls import describe_coverage

    sheet = pickglass.roll_sheet(name, runs, folder, grading=grading)
    say(
        f"Roll {name}: {sheet['grade']}. Points: {sheet['points']:,}. "
        f"Frames unreviewed: {sheet['unreviewed']:,}. {describe_coverage(sheet)}."
    )
    say("Sheet: " + "\nSpreadsheet: ".join(sheet["files"]))
