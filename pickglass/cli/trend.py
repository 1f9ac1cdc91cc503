"""The command that charts many runs."""

from typing import Annotated

import typer

import pickglass
from pickglass.cli import shared
from pickglass.cli.shared import say
from pickglass.schemas.wording import counted


def trend(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Run folders, or folders of them.")
    ],
    output: Annotated[str, shared.output("DIR", "Where to put index.html and trend.parquet.")],
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also chart by this column. Repeatable."),
    ] = None,
    night_starts: Annotated[
        int,
        typer.Option(
            min=0, max=23, metavar="HOUR", help="When one night ends and the next begins, locally."
        ),
    ] = 12,
) -> None:
    """Chart flag rate, confirmed rate, points, kinds, shade and drift over many nights."""
    from pickglass.storage import files

    with shared.progress_bars() as progress:
        found = pickglass.trend(runs, output, by=by, night_starts=night_starts, progress=progress)
    rows = found.table.to_pydict()
    states = dict(zip(rows["run_name"], rows["complete"], strict=True))
    for name in (name for name, complete in states.items() if not complete):
        say(f"WARNING: {name} is unfinished, so its figures are partial.")
    for path in found.repeated:
        say(f"NOTE: {path} was given twice, or is a copy of another run. It counts once.")
    nights, doubted = len(set(rows["night"])), sum(rows["in_doubt"])
    say(
        f"{counted(len(states), 'run')} over {counted(nights, 'night')}: "
        f"{sum(rows['passed']):,} passed, {sum(rows['flagged']):,} flagged, "
        + (f"{doubted:,} in doubt, " if doubted else "")
        + f"{sum(rows['not_inspected']):,} not inspected."
    )
    say(f"Trend: {files.redact(files.absolute(output))}/index.html")
