"""The command's side of a cluster's job: it checks, submits and watches."""

from __future__ import annotations

import contextlib
import math
import signal
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from pickglass.pipelines.ending import Ending, report_unfinished
from pickglass.pipelines.intake import Intake
from pickglass.pipelines.recovery import recover
from pickglass.pipelines.signals import Stop
from pickglass.pipelines.work import Audit
from pickglass.runners import Runner, find_job
from pickglass.schemas import InputError, RunError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.listing import sift_listing, write_listing
from pickglass.storage.plan import Plan
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import REPORTS, Run

if TYPE_CHECKING:
    from pickglass.runners.cluster import Cluster, Job

_LARGEST_BATCH = 64  # rows


def job_of(card: dict[str, Any]) -> Job | None:
    """The job in a `Plan.card`, if it can be found from here."""
    return find_job(card["address"]) if "address" in card else None


def refuse_if_going(job: Job | None, run: Run) -> None:
    """Raise `InputError` if the job is writing the run, and `RunError` if that is not known."""
    with _asking(run):
        if job and job.going():
            raise InputError(f"{job} is still writing {run}: `pickglass finish` waits for it")


@contextlib.contextmanager
def _asking(run: Run) -> Iterator[None]:
    """A job whose cluster does not answer may well be running."""
    try:
        yield
    except RunError as error:
        raise RunError(f"{error}\nIf it has gone for good, delete {run}/plan/job.json") from error


@contextlib.contextmanager
def taking_over(run: Run) -> Iterator[None]:
    """Refuse a run that a detached job is writing. After the block, cancel one that a kill left."""
    card = Plan(run).card
    job = None if run.summary else job_of(card)
    if card.get("detached"):
        refuse_if_going(job, run)
    yield
    if job:
        with contextlib.suppress(RunError):  # out of reach; but with no plan it can write nothing
            job.stop()
    Plan(run).clear()
    sift_listing(run)


def submit(
    engine: Runner, work: Audit, graph: Callable[..., None], card: dict[str, Any] | None = None
) -> Job:
    """Give a cluster the run to write.

    Args:
        engine: a `Cluster`.
        work: the job's middle, from rows to committed results.
        graph: one of `graphs`, with all its arguments but the work and the pipeline.
        card: what a later command needs to know of the job.
    """
    name, plan = f"pickglass-{uuid.uuid4().hex[:12]}", Plan(work.run)
    card = (card or {}) | {"name": name}
    if not engine.dry_run:
        plan.write(card)
    work = replace(work, run=replace(work.run, job=name))
    return cast("Cluster", engine).submit(
        name, partial(graph, work), work.live, lambda found: plan.write(card | {"address": found})
    )


@contextlib.contextmanager
def streaming(
    engine: Runner, work: Audit, folder: str, window: float
) -> Iterator[Callable[[], bool]]:
    """Keep a job watching a folder. Yields what waits a moment, and raises if it has ended."""
    from pickglass.pipelines import graphs

    job = submit(engine, work, partial(graphs.watch, folder, window))

    def going() -> bool:
        if not job.going():
            raise RunError(job.ending())
        return True

    try:
        yield going
    finally:
        if not engine.dry_run:
            job.stop()
            Plan(work.run).clear()


def build_audit(
    engine: Runner, work: Audit, intake: Intake, ending: Ending, detach: bool = False
) -> Job:
    """Submit an audit's job, or in a dry run only build it."""
    from pickglass.pipelines import graphs
    from pickglass.storage.manifests.staging import staged

    manifest, rows = intake.manifest, intake.index.count().total()
    # A listing exists only here, and a file here may be out of the workers' reach.
    if (manifest.sheet.listed or files.is_local(manifest.url)) and not engine.dry_run:
        manifest = staged(manifest, Plan(work.run).url)
    batch = min(math.ceil(rows / (16 * (engine.workers or 4))), _LARGEST_BATCH)
    graph = partial(
        graphs.audit, manifest, intake.resume(work.run), rows, batch, intake.slices, ending
    )
    return submit(engine, work, graph, {"rows": rows, "detached": detach})


def audit_on(
    engine: Runner,
    work: Audit,
    intake: Intake,
    ending: Ending,
    detach: bool,
    progress: Progress,
    say: Callable[[str], None],
) -> None:
    """Ctrl-C cancels the job. If the command ends in any other way, the job goes on."""
    run, stop = work.run, Stop()
    if run.journal():  # of a local audit that was killed
        RunWriter(run)
    write_listing(intake.resume(run), map(intake.index.rows_in, sorted(intake.index.parts())))
    run.remove(*REPORTS)  # they lack these rows, until the job writes them anew
    for _ in range(engine.tries):
        try:
            job = build_audit(engine, work, intake, ending, detach)
        except (RunError, KeyboardInterrupt) as error:
            raise _broken(run, str(error) or stop.reason) from error
        if job.address:
            say(f"Submitted {job}")
            if detach:
                return
        with stop.on_signals():
            follow(job, run, intake.index.count().total(), progress, stop)
        if stop.signal == signal.SIGTERM and job.address and engine.can_detach and job.going():
            raise RunError(f"{job} goes on: `pickglass finish` waits for it")
        job.stop()
        if run.summary:
            return
        if stop or detach or not job.failed:
            break
    raise _broken(run, stop.reason if stop else job.ending())


def follow(
    job: Job, run: Run, rows: int, progress: Progress = quietly, stop: Stop | None = None
) -> None:
    """Wait until the job ends. Its progress is looked at ever more seldom, to spare requests."""
    began = next_look = time.monotonic()
    with _asking(run):
        while not stop and job.going():
            if progress is not quietly and (now := time.monotonic()) > next_look:
                with contextlib.suppress(OSError):
                    progress("Inspecting", min(Plan(run).progress(), rows), rows)
                next_look = now + max(5, (now - began) / 4)
    if run.summary:
        progress("Inspecting", rows, rows)


def _broken(run: Run, cause: str) -> RunError:
    with contextlib.suppress(Exception):  # the journal keeps the results if this fails too
        recover(run)
        report_unfinished(run)
    return RunError(cause)
