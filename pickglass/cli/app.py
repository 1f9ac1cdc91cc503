"""The commands, and how their errors end the process."""

import io
import sys
from typing import Annotated

import typer

import pickglass
from pickglass.cli import data, fit, results, review, runs, sensitivity, trend
from pickglass.cli.shared import Status, fail
from pickglass.schemas.errors import InputError, RunError, ScanError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _version(asked: bool) -> None:
    if asked:
        print(pickglass.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Inspect textiles in bulk: fabric defects from one clean image, and contaminants in X-rays."""


_FOR_BEAM = {"allow_extra_args": True, "ignore_unknown_options": True}

app.command()(data.demo)
app.command()(data.simulate)
app.command()(data.manifest)
app.add_typer(fit.app, name="fit")
app.command(context_settings=_FOR_BEAM)(runs.audit)
app.command(context_settings=_FOR_BEAM)(runs.evaluate)
app.command(context_settings=_FOR_BEAM)(runs.watch)
app.command()(runs.finish)
app.command()(results.explain)
app.command()(review.review)
app.command()(review.report)
app.command()(review.roll)
app.command()(results.compare)
app.command()(trend.trend)
app.command()(sensitivity.sensitivity)
app.command()(results.threshold)
app.command()(runs.workers)


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # cron's locale may not have every name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="pickglass", windows_expand_args=False)  # a glob is one INPUT
    except (InputError, ScanError) as error:
        fail(str(error), Status.BAD_INPUT)
    except RunError as error:
        fail(
            f"{error}\nWhat was finished is kept, and the same command carries on from there.",
            Status.BROKE,
        )
    except OSError as error:
        fail(str(error), Status.BROKE)
