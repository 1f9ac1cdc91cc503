"""Completing a run: its metrics, its report, and last of all `run.json`."""

import contextlib
import platform
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pickglass
from pickglass.report.results import Results
from pickglass.storage import files
from pickglass.storage.runs import FORMAT, Run

_LIBRARIES = ("apache-beam", "numpy", "numba", "opencv-python-headless", "torch")


@dataclass(frozen=True)
class Ending:
    """What only the command knows of a run. All else comes from the stored records."""

    facts: dict[str, Any]
    """For `run.json`."""
    started: float

    def complete(
        self,
        run: Run,
        counts: Mapping[str, int],
        counters: Counter[str],
        slices: Sequence[str] | None = None,
        copies: dict[str, Any] | None = None,
    ) -> None:
        """Write all that a complete run has besides its parts.

        Args:
            run: whose items are all stored.
            counts: as `Sifted.counts`, of the whole run.
            counters: the workers'.
            slices: unless None, the metrics are measured, also by these columns.
            copies: from `mark_stuck`.
        """
        timings = {
            "started": datetime.fromtimestamp(self.started, UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - self.started, 3),
            "stage_seconds": {
                name.partition("/")[2]: count / 1e6
                for name, count in counters.items()
                if name.startswith("microseconds/")
            },
        }
        versions = {"pickglass": pickglass.__version__, "python": platform.python_version()}
        summary = {
            "format": FORMAT,
            "status": "complete",
            **self.facts,
            "inspected": counts.get("inspected", 0),
            "kept": counts.get("kept", 0),
            "unlisted": {n: counts[n] for n in ("gone", "dropped", "held") if counts.get(n)},
            "copies": copies,
            "versions": versions | _versions(),
            "timings": timings,
            "counters": dict(counters),
        }
        write_results(run, summary, slices)


def report_unfinished(run: Run) -> None:
    """A report and a hold list that count each row not yet reached as not inspected."""
    write_results(run, {}, None)


def write_results(run: Run, summary: dict[str, Any], slices: Sequence[str] | None) -> Results:
    """The metrics if there are `slices`; the report; and `run.json` if there is a `summary`."""
    if slices is not None:
        from pickglass.pipelines.metrics import measure

        files.write_json(f"{run.url}/metrics.json", measure(run.records, slices))
    return Results.write(run, summary)


def option_names(options: Sequence[str]) -> list[str]:
    """Their values are not recorded, since any of them may be a credential."""
    return [option.partition("=")[0] for option in options if option.startswith("--")]


@cache
def _versions() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        with contextlib.suppress(PackageNotFoundError):  # such as another build of OpenCV
            found[name] = version(name)
    return found
