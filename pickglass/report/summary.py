"""What a run's items add up to, read one part at a time."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.report.drift import Drift
from pickglass.report.frames import frames_of
from pickglass.report.rolls import Roll, grade_shipments
from pickglass.report.standing import PASS, VERDICTS, Items, Standing
from pickglass.schemas import Verdict
from pickglass.schemas.decisions import CONFIRMED, DISMISSED
from pickglass.schemas.errors import cause_of
from pickglass.schemas.tables import findings_of, goods
from pickglass.storage.runs import names_of

_MOST_IN_DOUBT, _MOST_PROBLEMS = 10_000, 100  # that are listed
_COUNTS = (
    *("total", *Verdict, "findings", "fitted_on", "label_problems"),
    *("held", "passed_but_held", "unreviewed", CONFIRMED, DISMISSED),
)


class Summary:
    """Controls are not goods, and count only under `controls`."""

    def __init__(self, standing: Standing) -> None:
        self._standing, self._drift = standing, Drift(standing.models)
        self._counts, self._causes = Counter[str](), Counter[str]()
        self._rolls: dict[str, Roll] = defaultdict(Roll)
        self._scaled = False  # with no scale at all, a `roll` is only a name
        self._in_doubt: list[str] = []
        self._problems: list[dict[str, str]] = []

    def add(self, items: Items) -> None:
        self._scaled |= "mm_per_pixel" in items.records.column_names
        for row, frame in frames_of(items, self._standing):
            self._rolls[row["roll"]].add(row, frame)
        doubted = items.records["id"].filter(items.doubted)
        self._in_doubt += doubted[: _MOST_IN_DOUBT - len(self._in_doubt)].to_pylist()
        self._counts.update(VERDICTS[items.verdicts[items.goods]].tolist())
        for name, which in {
            "total": items.goods,
            "held": items.held,
            "unreviewed": items.unreviewed,
            CONFIRMED: items.decided(CONFIRMED),
            DISMISSED: items.decided(DISMISSED),
            "passed_but_held": items.held & (items.verdicts == PASS) & ~items.doubted,
            "in_doubt": items.doubted,
            "passed_in_doubt": items.doubted & (items.verdicts == PASS),
        }.items():
            self._counts[name] += int(which.sum())
        if len(records := goods(items.records)):
            self._add_scans(records)

    def _add_scans(self, records: pa.Table) -> None:
        warned = records.select(["id", "warning"]).drop_null()
        self._counts.update(
            findings=len(findings_of(records)),
            fitted_on=pc.sum(pc.struct_field(records["detail"], "fitted_on")).as_py() or 0,
            label_problems=len(warned),
        )
        self._causes.update(map(cause_of, records["error"].drop_null().to_pylist()))
        self._problems += warned.slice(0, _MOST_PROBLEMS - len(self._problems)).to_pylist()
        self._drift.add(records)

    def finish(self) -> dict[str, Any]:
        """The figures for `run.json`."""
        controls, grading, counts = self._standing.controls, self._standing.grading, self._counts
        rolls = [
            {"roll": name} | roll.graded(grading)[0]
            for name, roll in sorted(self._rolls.items())
            if self._scaled and roll.has_goods
        ]
        return {
            "controls": {
                "total": len(controls.all),
                "failed": controls.failed,
                "in_doubt": counts["in_doubt"],
                "passed_in_doubt": counts["passed_in_doubt"],
                "items_in_doubt": self._in_doubt,
            },
            "counts": {name: counts[name] for name in _COUNTS},
            "errors": dict(self._causes.most_common()),
            "drift": self._drift.finish(),
            "label_problems": self._problems,
            "grading": asdict(grading),
            "rolls": rolls,
            "shipments": grade_shipments(rolls, grading),
            "models": {
                name: {"sha256": sha}
                | {key: card[key] for key in ("format", "kind", "method", "thresholds")}
                for sha, card in self._standing.models.items()
                for name in names_of(card)
            },
        }
