"""The commands that look into scans and runs."""

from typing import Annotated

import typer

import pickglass
from pickglass.cli import shared
from pickglass.cli.shared import Only, Overwrite, RunArgument, say
from pickglass.cli.summary import tell_counts, tell_metrics

_LISTED = 50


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
    before: RunArgument,
    after: RunArgument,
    output: Annotated[
        str | None, shared.output("FILE", "A CSV to write all the changes to.")
    ] = None,
) -> None:
    """Show what changed between two runs, item by item."""
    from pickglass.report.spreadsheet import to_csv
    from pickglass.storage import files

    found = pickglass.compare(before, after)
    changes, moves = found.changes, found.moves
    say(
        f"{found.items:,} items: {moves.total():,} changed verdict, and "
        f"{len(changes) - moves.total():,} more changed score, findings or scan."
    )
    for (old, new), count in moves.most_common():
        say(f"  {old} -> {new}: {count:,}")
    for row in changes.slice(0, _LISTED).to_pylist():
        sides = (
            f"{row[f'verdict_{side}']} (score "
            f"{row[f'score_{side}'] or 0:.2f}, {row[f'findings_{side}']} findings)"
            for side in ("before", "after")
        )
        say(
            f"{row['id']}: {' -> '.join(sides)}" + ("; another scan" if row["scan_changed"] else "")
        )
    if len(changes) > _LISTED and not output:
        say(f"... and {len(changes) - _LISTED:,} more; -o writes them all.")
    for name, run in (("Before", found.before), ("After", found.after)):
        if metrics := run.metrics:
            say(f"{name}:")
            tell_metrics(metrics)
    if output:
        files.write_bytes(
            files.absolute(output),
            to_csv([changes.column_names, *(row.values() for row in changes.to_pylist())]),
        )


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
    tell_counts(written.summary["counts"] if output else trial.counts)
    tell_metrics(written.metrics if output else trial.metrics)
