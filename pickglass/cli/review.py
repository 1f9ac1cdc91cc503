"""The commands that take a run from its review to the buyer."""

from typing import Any

import pickglass
from pickglass.cli.grading import with_grading
from pickglass.cli.shared import RunArgument, Slices, say


@with_grading
def report(run: RunArgument, slices: Slices = None, grading: Any = None) -> None:
    """Write a run's report again, from its stored results."""
    written = pickglass.write_report(run, slices=slices or (), grading=grading)
    say(f"Report: {written}/report.html")
