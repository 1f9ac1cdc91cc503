"""The commands that make or list scans."""

from enum import StrEnum
from typing import Annotated

import typer

import pickglass
from pickglass.cli import shared
from pickglass.cli.shared import Names, Overwrite, Scale, Seed, say
from pickglass.cli.summary import tell_run


class Kind(StrEnum):
    FABRIC = "fabric"
    XRAY = "xray"


def demo(
    output: Annotated[str, shared.output("DIR", "Where to put it all.")] = "pickglass-demo",
) -> None:
    """Simulate scans, fit both detectors, and audit them."""
    with shared.progress_bars() as progress:
        run = pickglass.demo(output, progress=progress)
    say("These scans are simulated, and the X-ray model was trained only briefly.")
    raise typer.Exit(tell_run(run))


def simulate(
    kind: Kind,
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, max=1_000_000, help="How many scans.")
    ],
    output: Annotated[str, shared.output("DIR", "Where to put the scans and manifest.parquet.")],
    defective: Annotated[float, typer.Option(min=0, max=1, help="The share with a defect.")] = 0.5,
    seed: Seed = 0,
    pattern: Annotated[str, typer.Option(help="Fabric: box, star, dot, stripe or plain.")] = "box",
    objects: Annotated[
        int | None,
        typer.Option(min=1, max=200, help="X-ray: in each defective scan. [default: 1 to 3]"),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="[default: 256x256 or 4080x1664]")
    ] = None,
) -> None:
    """Write simulated scans with exact labels."""
    shape = shared.pair(size, "x", "--size")
    with shared.progress_bars() as progress:
        pickglass.simulate_scans(
            kind.value,
            count,
            output,
            defective=defective,
            seed=seed,
            pattern=pattern,
            objects=objects,
            size=shape,
            progress=progress,
        )
    say(f"Wrote {count:,} simulated scans and manifest.parquet.")


def manifest(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Or a glob.")],
    output: Annotated[str, shared.output("FILE", "The .parquet, .csv or .xlsx to write.")],
    names: Names = None,
    mm_per_pixel: Scale = None,
    overwrite: Overwrite = False,
) -> None:
    """List a folder's scans, with the labels, masks and boxes found in it."""
    table, _ = pickglass.write_manifest(
        folder, output, names=names, mm_per_pixel=mm_per_pixel, overwrite=overwrite, say=say
    )
    say(f"Columns: {', '.join(table.column_names)}.")
