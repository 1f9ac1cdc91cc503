"""A run and its metrics, in a few lines of text."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from pickglass.cli.metrics import tell_metrics
from pickglass.cli.shared import Status, say
from pickglass.schemas.wording import counted

if TYPE_CHECKING:
    from pickglass.storage.runs import Run


def tell_counts(counts: dict[str, int], passed_in_doubt: int = 0) -> None:
    held = f" ({passed_in_doubt:,} of them in doubt, and held)" if passed_in_doubt else ""
    say(
        f"{counts['pass']:,} passed{held}, {counts['review']:,} need review, "
        f"{counts['reject']:,} rejected, {counts['error']:,} not inspected."
    )


def tell_run(run: Run, fail_on_findings: bool = False) -> Status:
    """Print how a complete run went, and return its exit status."""
    from pickglass.report.notices import notices

    summary = run.summary
    counts, controls = summary["counts"], summary["controls"]
    fail_on_findings |= summary["settings"].get("fail_on_findings", False)
    for level, text in notices(summary):
        say(f"{level.upper()}: {text}")
    kept = f", and {summary['kept']:,} kept from before" if summary["kept"] else ""
    checks = controls["total"]
    beside = f" and {counted(checks, 'control')}" if checks else ""
    failed = sum(summary["errors"].values())  # all of which were tried again
    tried = f"{max(summary['inspected'] - failed, 0):,} inspected" + f" and {failed:,} not," * bool(
        failed
    )
    seconds = summary["timings"]["seconds"]
    say(f"{counted(counts['total'], 'item')}{beside}: {tried} in {seconds:.1f} s{kept}.")
    tell_counts(counts, controls["passed_in_doubt"])
    tell_standing(summary)
    tell_metrics(run.metrics)
    say(f"Report: {run}/report.html")
    if controls["failed"]:
        return Status.CONTROL_FAILED
    if summary["errors"]:
        return Status.NOT_ALL_INSPECTED
    held = counts.get("held", counts["review"] + counts["reject"])  # format 1 did not count them
    unsettled = held or any(roll["grade"] == "incomplete" for roll in summary["rolls"])
    return Status.FLAGGED if fail_on_findings and unsettled else Status.COMPLETE


def tell_standing(summary: dict[str, Any]) -> None:
    """Print how far the review has come, and the grades."""
    counts = summary["counts"]
    if counts.get("confirmed") or counts.get("dismissed"):
        say(
            f"Review: {counts['confirmed']:,} confirmed, {counts['dismissed']:,} dismissed, "
            f"{counts['unreviewed']:,} unreviewed. {counts['held']:,} on the hold list."
        )
    for name in ("rolls", "shipments"):
        if grades := Counter(each["grade"] for each in summary.get(name, ())):
            say(
                f"{name.title()}: {grades['accept']:,} accepted, {grades['reject']:,} rejected, "
                f"{grades['incomplete']:,} incomplete."
            )
