"""Whether a run's controls came out as expected, and which items a failed one puts in doubt."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import inf
from typing import Any

import pyarrow as pa

from pickglass.schemas import Box, Verdict
from pickglass.schemas.candidates import flagged


@dataclass
class Controls:
    """A control vouches for its own model's items."""

    _by_model: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, records: pa.Table) -> None:
        if "control" not in records.column_names:
            return
        for record in records.filter(records["control"].is_valid()).to_pylist():
            control = {key: record[key] for key in ("id", "model", "manifest_row", "verdict")}
            self._by_model[record["model"]].append(
                control | {"expected": record["control"], "problem": _problem(record)}
            )

    @property
    def all(self) -> list[dict[str, Any]]:
        return sorted(
            (control for controls in self._by_model.values() for control in controls),
            key=lambda control: control["manifest_row"],
        )

    def spans_in_doubt(self) -> dict[str, set[tuple[float, float]]]:
        """By model: the rows of the good controls either side of each failed one."""
        spans = defaultdict(set)
        for model, controls in self._by_model.items():
            good = [control["manifest_row"] for control in controls if not control["problem"]]
            for row in (control["manifest_row"] for control in controls if control["problem"]):
                spans[model].add(
                    (
                        max((each for each in good if each < row), default=-inf),
                        min((each for each in good if each > row), default=inf),
                    )
                )
        return dict(spans)


def _problem(record: dict[str, Any]) -> str | None:
    verdict = Verdict(record["verdict"])
    if verdict is Verdict.ERROR:
        return f"it was not inspected ({record['error']})"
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
