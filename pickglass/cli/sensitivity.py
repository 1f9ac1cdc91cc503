"""The command that measures what a model can find."""

from typing import Annotated

import typer

import pickglass
from pickglass.cli import shared
from pickglass.cli.shared import Scale, Seed, Split, Workers, say


def sensitivity(
    scans: Annotated[str, typer.Argument(metavar="CLEAN_SCANS", help=shared.INPUT_HELP)],
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help="One model's folder.")],
    output: Annotated[str, shared.output("DIR", "Where to put index.html and sensitivity.json.")],
    split: Split = None,
    mm_per_pixel: Scale = None,
    trials: Annotated[int, typer.Option(help="Objects of each kind and size, in each zone.")] = 61,
    workers: Workers = None,
    seed: Seed = 0,
) -> None:
    """Plant simulated objects in clean scans, to see the smallest that is found, and where."""
    from pickglass.report.sensitivity import SIMULATED
    from pickglass.storage import files

    settings = {"split": split, "mm_per_pixel": mm_per_pixel, "trials": trials, "seed": seed}
    with shared.progress_bars() as progress:
        found = pickglass.sensitivity(
            scans, model, output, **settings, workers=workers, progress=progress
        )
    for sentence in (*found.answer, *(f"NOTE: {each}" for each in found.cautions), SIMULATED):
        say(sentence)
    say(f"Sensitivity: {files.redact(files.absolute(output))}/index.html")
