"""The commands that look into scans and runs."""

from typing import Annotated

import typer

import pickglass
from pickglass.cli import shared
from pickglass.cli.comparison import tell_comparison
from pickglass.cli.metrics import tell_metrics, warn_of_fitting
from pickglass.cli.shared import Only, Overwrite, RunArgument, say
from pickglass.cli.summary import tell_counts


def explain(
    image: Annotated[str, typer.Argument(metavar="IMAGE")],
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help="A model folder.")],
    output: Annotated[str, shared.output("DIR", "Where to put the pictures and index.html.")],
    at: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Say why this spot was or was not flagged.")
    ] = None,
    page: Annotated[int | None, typer.Option(min=1, help="Of a multi-page TIFF.")] = None,
) -> None:
    """Draw every stage of inspecting one scan."""
    for step in pickglass.explain(image, model, output, at=shared.pair(at, ",", "--at"), page=page):
        say(f"{step.title}: {step.text}")


def compare(
    baseline: Annotated[str, typer.Argument(metavar="BASELINE")],
    runs: Annotated[list[str], typer.Argument(metavar="RUN...")],
    output: Annotated[
        str | None, shared.output("FILE", "A CSV to write all the changes to.")
    ] = None,
) -> None:
    """Show what changed from a baseline to other runs, and what is newly missed or false."""
    from pickglass.storage import files
    from pickglass.storage.spreadsheet import to_csv

    found = [pickglass.compare(baseline, run) for run in runs]
    several = len(found) > 1
    for each in found:
        if several:
            say(f"{each.after} against {each.before}:")
        tell_comparison(each, written=bool(output))
        if several:
            say()
    compared = [found[0].before, *(each.after for each in found)]
    for name, run in zip(compared if several else ("Before", "After"), compared, strict=True):
        if metrics := run.metrics:
            say(f"{name}:")
            warn_of_fitting(metrics)
            tell_metrics(metrics)
    if output:
        rows = [[*found[0].changes.column_names, "run"]]
        for each in found:
            rows += ([*row.values(), str(each.after)] for row in each.changes.to_pylist())
        files.write_bytes(files.absolute(output), to_csv(rows))


def threshold(
    run: RunArgument,
    review: Annotated[float, typer.Option(help="The score to flag at. Fitting puts it at 1.")],
    reject: Annotated[
        float | None, typer.Option(help="[default: the model's own, or review if that is higher]")
    ] = None,
    only: Only = None,
    output: Annotated[str | None, shared.output("RUN", "Write the result as a new run.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="The run's model, for --save.")
    ] = None,
    save: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Write a copy of --model with these thresholds."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Try other thresholds on a run's saved scores, without inspecting again."""
    if bool(model) != bool(save):
        raise typer.BadParameter("--model and --save go together")
    trial = pickglass.try_threshold(run, review, reject, only=only)
    if model and save:
        say(f"Model: {trial.write_model(model, save, overwrite=overwrite).name}")
    if output:
        written = trial.write_run(output)
        say(f"Report: {written}/report.html")
    metrics = written.metrics if output else trial.metrics
    warn_of_fitting(metrics)
    tell_counts(written.summary["counts"] if output else trial.counts)
    tell_metrics(metrics)
