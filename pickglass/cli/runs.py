"""The commands that inspect scans."""

import shlex
from typing import Annotated, Any

import typer

import pickglass
from pickglass.cli import shared
from pickglass.cli.grading import with_grading
from pickglass.cli.shared import Names, RunArgument, Scale, Slices, Split, Workers, say
from pickglass.cli.summary import tell_run

Input = Annotated[str, typer.Argument(metavar="INPUT", help=shared.INPUT_HELP)]


def _one_model(given: list[str]) -> list[str]:
    if len(set(given)) > 1:
        raise typer.BadParameter(
            "it was given twice: put the models in one folder, give that, and name each row's "
            "in a `model` column"
        )
    return given


Model = Annotated[
    list[str],
    typer.Option(
        "--model", metavar="MODEL", callback=_one_model, help="A model folder, or a folder of them."
    ),
]
Output = Annotated[str, shared.output("RUN", "The run folder. Give the same one again to resume.")]
Runner = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="direct, flink or dataflow. Beam's pipeline options pass through."
    ),
]
Timeout = Annotated[
    float,
    typer.Option(min=0.1, metavar="SECONDS", help="Locally, the most that one scan may take."),
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Submit the job to a cluster, and return. See `finish`.")
]
FailOnFindings = Annotated[
    bool,
    typer.Option(
        "--fail-on-findings", help="Exit with 4 if anything is flagged, or a roll is incomplete."
    ),
]
OnAlert = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND",
        help="A shell command to run for each alert, which it reads as JSON on standard input.",
    ),
]


@with_grading
def audit(
    context: typer.Context,
    source: Input,
    model: Model,
    output: Output,
    split: Split = None,
    names: Names = None,
    mm_per_pixel: Scale = None,
    workers: Workers = None,
    runner: Runner = "direct",
    timeout: Timeout = 300,
    detach: Detach = False,
    fail_on_findings: FailOnFindings = False,
    on_alert: OnAlert = None,
    grading: Any = None,
) -> None:
    """Inspect every scan, and write the results and a report."""
    _run(pickglass.audit, **locals())


@with_grading
def evaluate(
    context: typer.Context,
    source: Input,
    model: Model,
    output: Output,
    split: Split = None,
    names: Names = None,
    mm_per_pixel: Scale = None,
    slices: Slices = None,
    workers: Workers = None,
    runner: Runner = "direct",
    timeout: Timeout = 300,
    detach: Detach = False,
    fail_on_findings: FailOnFindings = False,
    grading: Any = None,
) -> None:
    """Audit, and score the results against the labels."""
    slices = slices or []
    _run(pickglass.evaluate, **locals())


def _run(job: Any, context: typer.Context, **arguments: Any) -> None:
    arguments["model"] = arguments["model"][0]
    with shared.progress_bars() as progress:
        run = job(**arguments, options=context.args, progress=progress, say=say)
    if run and arguments["detach"]:
        say(f"For its report and status: pickglass finish {shlex.quote(str(run))}")
    else:
        raise typer.Exit(_dry() if run is None else tell_run(run))


def finish(
    run: RunArgument, fail_on_findings: FailOnFindings = False, on_alert: OnAlert = None
) -> None:
    """Wait for a detached run, and give its report and exit status."""
    from pickglass.pipelines.alerting import alerting_after

    with (
        alerting_after(on_alert, pickglass.Run.open(run), fail_on_findings),
        shared.progress_bars() as progress,
    ):
        complete = pickglass.finish(run, progress=progress)
    raise typer.Exit(tell_run(complete, fail_on_findings))


def _dry() -> int:
    say("The job was built, and not submitted.")
    return 0


@with_grading
def watch(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="FOLDER")],
    model: Model,
    output: Output,
    window: Annotated[
        float, typer.Option(min=1, metavar="SECONDS", help="How often to give counts.")
    ] = 60,
    names: Names = None,
    mm_per_pixel: Scale = None,
    workers: Workers = None,
    runner: Runner = "direct",
    timeout: Timeout = 300,
    on_alert: OnAlert = None,
    grading: Any = None,
) -> None:
    """Inspect scans as they arrive in a folder, until Ctrl-C."""
    run = pickglass.watch(
        folder,
        model[0],
        output,
        window=window,
        names=names,
        mm_per_pixel=mm_per_pixel,
        grading=grading,
        workers=workers,
        runner=runner,
        timeout=timeout,
        options=context.args,
        on_alert=on_alert,
        say=say,
    )
    raise typer.Exit(_dry() if run is None else tell_run(run))


def workers(
    port: Annotated[int, typer.Option(min=1, max=65535, help="On loopback.")] = 50000,
) -> None:
    """Serve Python workers to the Flink TaskManager on this machine, until Ctrl-C."""
    from pickglass.pipelines.signals import Stop
    from pickglass.runners.flink.pool import worker_pool

    with (stop := Stop()).on_signals(), worker_pool(port) as address:
        say(f"Serving workers at {address}")
        stop.event.wait()
