"""Coming back to a run: waiting for a detached one, and writing any one's report again."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from pickglass.pipelines import jobs
from pickglass.pipelines.decisions import take_decisions
from pickglass.pipelines.ending import write_results
from pickglass.pipelines.recovery import recover
from pickglass.report.results import Results
from pickglass.schemas import InputError, RunError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.locks import exclusive
from pickglass.storage.plan import Plan
from pickglass.storage.runs import Rules, Run


def finish(path: files.PathLike, *, progress: Progress = quietly) -> Run:
    """Wait for the job of a run that was detached, or whose command was killed.

    Returns:
        The complete run.

    Raises:
        RunError: if it ended otherwise. Its report and hold list then show what was never reached.
    """
    run = Run.open(path)
    card = Plan(run).card
    if job := None if run.summary else jobs.job_of(card):
        if "rows" not in card and job.going():
            raise InputError(f"{job} is watching a folder, and does not end by itself")
        jobs.follow(job, run, card.get("rows", 0), progress)
    if run.summary:
        whole = files.exists(f"{run.url}/report.html") and "held" in run.summary["counts"]
        return run if whole else write_report(run.url)  # format 1 lacks some of the summary
    cause = job.ending() if job else f"{run} is not complete, and no job is working on it"
    try:
        write_report(run.url)
    except InputError as error:
        raise RunError(f"{cause}. Its report could not be written: {error}") from error
    raise RunError(cause)


def write_report(
    path: files.PathLike,
    *,
    decisions: files.PathLike | None = None,
    slices: Sequence[str] = (),
    grading: Rules = None,
    say: Callable[[str], None] = lambda _: None,
) -> Run:
    """Write a run's report and hold list again, from its stored results and decisions.

    An unfinished run gets them too, unless a job is still writing it.

    Args:
        path: the run's folder.
        decisions: a CSV of `id` and `decision`, to take in first.
        slices: for an evaluated run, other columns to give the metrics by.
        grading: other rules for rolls; by default, those that the run has.
        say: is told how many decisions were taken, and which were left.
    """
    run = Run.open(path)
    with _settled(run):
        if slices and not (run.summary and run.metrics):
            raise InputError(f"{run} was not evaluated, so there is nothing to slice")
        rules = run.grading_with(grading)
        for sentence in () if decisions is None else take_decisions(run, decisions):
            say(sentence)
        run.keep_grading(rules)
        write_results(run, run.summary, slices or None)
    return run


def rewrite(run: Run) -> Results:
    """`write_report`, with nothing new to take in."""
    with _settled(run):
        run.keep_grading(None)
        return write_results(run, run.summary, None)


@contextlib.contextmanager
def _settled(run: Run) -> Iterator[None]:
    """Hold the run, with all that an interrupted command left taken in."""
    with exclusive(run.url, brief=True):
        if not run.summary:
            jobs.refuse_if_going(jobs.job_of(Plan(run).card), run)
            recover(run)
        yield
