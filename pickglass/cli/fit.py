"""The commands that make models."""

from typing import Annotated, Any

import typer

from pickglass.cli import shared
from pickglass.cli.shared import FabricMethod, Method, Only, Overwrite, Split, Status, Workers, say

app = typer.Typer(no_args_is_help=True, help="Make a model.")

Output = Annotated[str, shared.output("MODEL", "The model folder to write.")]
Chosen = Annotated[Method | None, typer.Option(help="Ours, or the paper's. [default: default]")]
Previous = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="MODEL",
        help="The model to follow, or a folder of them. Each keeps its settings, and those "
        "that have no decisions are copied.",
    ),
]
Seed = Annotated[
    int | None, typer.Option(min=0, help="The same seed gives the same result. [default: 0]")
]
Ignore = Annotated[
    str | None,
    typer.Option(metavar="MASK", help="An image the size of the scans. White is never inspected."),
]


def _rate(what: str, most: float | None = None) -> Any:
    return typer.Option(min=1e-9, max=most, help=what)


@app.command()
def fabric(
    references: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE...",
            help="Clean images, or folders or manifests of them. A subfolder is a style. "
            "Add a run's decisions.csv to refit.",
        ),
    ],
    output: Output,
    method: Annotated[
        FabricMethod | None,
        typer.Option(
            help="Ours, ours with a pretrained network, or the paper's. [default: default]"
        ),
    ] = None,
    previous: Previous = None,
    unlabelled: Annotated[
        bool,
        typer.Option("--unlabelled", help="They are ordinary production, up to a fifth defective."),
    ] = False,
    ignore: Ignore = None,
    split: Split = None,
    only: Only = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    seed: Seed = None,
    false_alarms: Annotated[
        float | None, _rate("Default: false findings allowed in a megapixel. [default: 0.02]", 100)
    ] = None,
    network: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Thorough: DINOv2-S, in place of downloading it."),
    ] = None,
    printed: Annotated[
        bool | None,
        typer.Option(
            "--printed/--not-printed", help="Thorough: whether it is a print. [default: guessed]"
        ),
    ] = None,
    similarity: Annotated[
        float | None, _rate("Published: the similarity threshold. [default: 0.7]", 1)
    ] = None,
    patch_size: Annotated[
        int | None, typer.Option(min=3, max=127, help="Published: in place of the period.")
    ] = None,
    layers: Annotated[
        int | None, typer.Option(min=1, help="Published: how many. [default: 1]")
    ] = None,
    stride: Annotated[
        int | None, typer.Option(min=1, help="Published: downsampling between layers. [default: 1]")
    ] = None,
    contrast: Annotated[
        float | None,
        typer.Option(min=0, help="Published: the variance that a patch must exceed. [default: 0]"),
    ] = None,
) -> None:
    """Learn a style of cloth from one clean image, or more."""
    arguments = locals().copy()
    _fit("fabric", arguments.pop("references"), arguments | {"unlabelled": unlabelled or None})


@app.command()
def xray(
    scans: Annotated[list[str], typer.Argument(metavar="INPUT...", help=shared.INPUT_HELP)],
    output: Output,
    method: Chosen = None,
    previous: Previous = None,
    ignore: Ignore = None,
    split: Split = None,
    only: Only = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    seed: Seed = None,
    miss_rate: Annotated[
        float | None,
        _rate(
            "The share of objects that may be missed. [default: "
            "0.01; by the published filter, 0.02]",
            0.9,
        ),
    ] = None,
    false_findings: Annotated[
        float | None, _rate("Default: false findings allowed a scan. [default: 0.015]")
    ] = None,
    filter_recall: Annotated[
        float | None, _rate("Default: the share of objects to pass to the CNN. [default: 0.995]", 1)
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=20, help="How long the classifiers train. [default: 1000]")
    ] = None,
    search: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Published: cross-validate N random designs."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Published: how long to train. [default: 24]")
    ] = None,
) -> None:
    """Learn a line from labelled X-rays, or from clean ones alone."""
    arguments = locals().copy()
    _fit("xray", arguments.pop("scans"), arguments)


def _fit(kind: str, scans: list[str], arguments: dict[str, Any]) -> None:
    from pickglass.pipelines.fit import fit_models
    from pickglass.storage.files import redact
    from pickglass.storage.models import ModelStore

    notes, lost = list[str](), list[str]()
    with shared.progress_bars() as progress:
        models = fit_models(
            kind, scans, **arguments, progress=progress, notify=notes.append, say=say
        )
    for number, model in enumerate(models):
        if len(models) > 1:
            say("\n" * bool(number) + model.name)
        for title, text in model.card["fit"]["learned"].items():
            say(f"{title}: {text}")
        if decided := model.card["fit"]["figures"].get("decided"):
            _compare(decided)
            lost += decided["lost"]
        say(f"Model: {redact(model.url)} (see learned/index.html in it)")
    for note in notes:
        say(note)
    if arguments["previous"] and not (before := ModelStore.open(arguments["previous"])).single:
        after = ModelStore.open(arguments["output"])
        same = [name for name, sha in after.hashes.items() if before.hashes.get(name) == sha]
        say(f"Models: {len(after.hashes):,} in {redact(after.url)}.")
        if same:
            say(f"Unchanged: {', '.join(same)}.")
    if lost:
        shared.fail(
            f"the new model passes {len(lost):,} of the confirmed defects that the old one "
            "flagged. Give all that the old one was fitted on, with its settings or with --from",
            Status.FLAGGED,
        )


def _compare(decided: dict[str, Any]) -> None:
    """Old against new, as a table."""
    columns = [name.replace("_", " ") for name in decided["confirmed"]]
    say("  ".join([" " * 11, *columns]))
    for decision in ("confirmed", "dismissed"):
        counts = zip(columns, decided[decision].values(), strict=True)
        say("  ".join([f"{decision:>11}", *(f"{count:{len(name)},}" for name, count in counts)]))
