"""Whether a run's controls came out as expected, and which items a failed one puts in doubt."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.report.blank import blank_reason
from pickglass.schemas import Box, Verdict
from pickglass.schemas.candidates import flagged


class Controls:
    """A control vouches for its own model's items."""

    def __init__(self, parts: Iterable[pa.Table], models: dict[str, dict[str, Any]]) -> None:
        """`parts` are the run's records, of which all or none have `control`."""
        self.all: list[dict[str, Any]] = []
        for records in parts:
            if "control" not in records.column_names:
                break
            self.all += [
                {key: record[key] for key in ("id", "model", "manifest_row", "verdict")}
                | {"expected": record["control"], "problem": _problem(record, models)}
                for record in records.filter(records["control"].is_valid()).to_pylist()
            ]
        self.all.sort(key=lambda control: control["manifest_row"])
        self.failed = [control for control in self.all if control["problem"]]
        by_model = defaultdict(list)
        for control in self.all:
            by_model[control["model"]].append(control)
        self._doubts = {
            model: (np.array([each["manifest_row"] for each in controls]), _doubts(controls))
            for model, controls in by_model.items()
            if any(each["problem"] for each in controls)
        }

    def in_doubt(self, items: pa.Table) -> pa.Array:
        """Which of the items are goods that a failed control puts in doubt."""
        doubted = np.zeros(len(items), bool)
        for model, (rows, doubts) in self._doubts.items():
            own = pc.and_(pc.equal(items["model"], model), items["control"].is_null())
            between = doubts[np.searchsorted(rows, items["manifest_row"].to_numpy())]
            doubted |= between & own.fill_null(False).to_numpy()
        return pa.array(doubted)


def _doubts(controls: list[dict[str, Any]]) -> np.ndarray:
    """Whether the items before each control, and those after the last, are in doubt.

    Doubt spreads both ways from a failed control. A blind scanner passes every clean control, so
    only a test piece that was found stops the doubt of one that was not. Any good control stops
    the doubt of a failed clean one.
    """

    def spread(ordered: Iterable[dict[str, Any]]) -> list[bool]:
        failed, doubts = set[str](), [False]
        for control in ordered:
            if control["problem"]:
                failed.add(control["expected"])
            else:
                failed -= {"clean", control["expected"]}
            doubts.append(bool(failed))
        return doubts

    return np.logical_or(spread(controls), spread(reversed(controls))[::-1])


def _problem(record: dict[str, Any], models: dict[str, dict[str, Any]]) -> str | None:
    verdict = Verdict(record["verdict"])
    if verdict is Verdict.ERROR:
        return f"it was not inspected ({record['error']})"
    if reason := blank_reason(record, models):  # a black frame is flagged, but finds nothing
        return f"it was not seen ({reason})"
    if record["control"] == "clean":
        return "a known clean item was flagged" if verdict.flagged else None
    findings = flagged(record["detail"])
    if not findings:
        return "a known test piece passed"
    centres = [(each["x"] + each["width"] / 2, each["y"] + each["height"] / 2) for each in findings]
    missed = sum(
        not any(Box(**box).holds(*centre) for centre in centres)
        for box in record.get("boxes") or ()
    )
    return f"{missed} of the test piece's objects were not found" if missed else None
