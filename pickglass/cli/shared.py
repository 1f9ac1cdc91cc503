"""Arguments, exit statuses and progress bars that the commands have in common."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum
from typing import Annotated, Any, NoReturn

import typer

from pickglass.schemas.progress import Progress


class Status(IntEnum):
    COMPLETE = 0
    BROKE = 1
    BAD_INPUT = 2
    NOT_ALL_INSPECTED = 3
    FLAGGED = 4
    CONTROL_FAILED = 5


class Method(StrEnum):
    DEFAULT = "default"
    PUBLISHED = "published"


class FabricMethod(StrEnum):
    DEFAULT = "default"
    THOROUGH = "thorough"
    PUBLISHED = "published"


def output(metavar: str, what: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=what)


INPUT_HELP = (
    "A Parquet, CSV or xlsx manifest, a folder, a glob or one image. Any path may be an fsspec URL."
)
RunArgument = Annotated[str, typer.Argument(metavar="RUN")]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="Keep only the rows of this split.")
]
Names = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN", help="Take columns from each path, as in '{model}/{roll}_{frame}.png'."
    ),
]
Scale = Annotated[
    float | None, typer.Option(metavar="MM", help="The scale of the rows that give none.")
]
Only = Annotated[str | None, typer.Option(metavar="NAME", help="Only what belongs to this model.")]
Workers = Annotated[int | None, typer.Option(min=1, help="How many at once. [default: all cores]")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Slices = Annotated[
    list[str] | None,
    typer.Option(
        "--slice", metavar="COLUMN", help="Also give the metrics by this column. Repeatable."
    ),
]


def say(text: str = "") -> None:
    """Print, with any control characters in users' text made harmless."""
    print(
        "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text),
        flush=True,
    )


def fail(message: str, status: Status) -> NoReturn:
    from pickglass.storage.files import redact

    print(f"Error: {redact(message)}", file=sys.stderr)
    sys.exit(status)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each task on a terminal; in a log, a line every half minute."""
    if not sys.stderr.isatty():
        yield _logged()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description:28}"),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with rich.Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bars:
        tasks: dict[str, rich.TaskID] = {}

        def show(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task)
            bars.update(tasks[task], completed=done, total=total)

        yield show


def _logged() -> Progress:
    last = time.monotonic()

    def show(task: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > 30:
            last = time.monotonic()
            print(f"{task}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return show


def pair(text: str | None, separator: str, option: str) -> tuple[int, int] | None:
    """Two whole numbers, as in `256x256` or `10,20`."""
    if text is None:
        return None
    try:
        first, second = map(int, text.lower().split(separator))
    except ValueError:
        raise typer.BadParameter(
            f"give two whole numbers, as in 640{separator}480", param_hint=option
        ) from None
    return first, second
