"""What a run's records add up to, read one part at a time."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.grading import Grading
from pickglass.report.controls import Controls
from pickglass.report.drift import Drift
from pickglass.report.rolls import Rolls
from pickglass.schemas import Verdict
from pickglass.schemas.errors import cause_of
from pickglass.storage.runs import Run, findings_of

_LISTED = 10_000


@dataclass(frozen=True)
class Summary:
    figures: dict[str, Any]
    """For `run.json`."""
    doubts: dict[str, set[tuple[float, float]]]

    def in_doubt(self, items: pa.Table) -> pa.Array:
        """Which items lie between good controls with a failed one among them."""
        doubted = pa.repeat(False, len(items))
        for model, spans in self.doubts.items():
            for after, before in spans:
                between = pc.and_(
                    pc.greater(items["manifest_row"], after), pc.less(items["manifest_row"], before)
                )
                doubted = pc.or_(doubted, pc.and_(between, pc.equal(items["model"], model)))
        return doubted


def summarise(run: Run, grading: Grading) -> Summary:
    models = run.card["models"]
    counts, causes, problems = Counter[str](), Counter[str](), list[dict[str, str]]()
    controls, drift, rolls = Controls(), Drift(models), Rolls(grading)
    for records in run.records():
        counts.update(records["verdict"].to_pylist())
        counts.update(
            total=len(records),
            findings=len(findings_of(records)),
            fitted_on=pc.sum(pc.struct_field(records["detail"], "fitted_on")).as_py() or 0,
        )
        causes.update(map(cause_of, records["error"].drop_null().to_pylist()))
        warned = records.select(["id", "warning"]).drop_null()
        counts.update(label_problems=len(warned))
        problems += warned.slice(0, max(100 - len(problems), 0)).to_pylist()
        for part in (controls, drift, rolls):
            part.add(records)
    figures = {
        "controls": {
            "total": len(controls.all),
            "failed": [control for control in controls.all if control["problem"]],
            "in_doubt": 0,
            "items_in_doubt": [],
        },
        "counts": {
            name: counts[name]
            for name in ("total", *Verdict, "findings", "fitted_on", "label_problems")
        },
        "errors": dict(causes.most_common()),
        "drift": drift.finish(),
        "label_problems": problems,
        "rolls": rolls.finish(),
        "models": {
            card["name"]: {"sha256": sha}
            | {key: card[key] for key in ("kind", "method", "thresholds")}
            for sha, card in models.items()
        },
    }
    summary = Summary(figures, controls.spans_in_doubt())
    _list_doubted(run, summary, figures["controls"])
    return summary


def _list_doubted(run: Run, summary: Summary, controls: Any) -> None:
    for items in (
        run.records(["id", "model", "manifest_row", "control"], "items") if summary.doubts else ()
    ):
        doubted = items.filter(pc.and_(summary.in_doubt(items), items["control"].is_null()))[
            "id"
        ].to_pylist()
        controls["in_doubt"] += len(doubted)
        controls["items_in_doubt"] += doubted[: _LISTED - len(controls["items_in_doubt"])]


def notices(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """What a person must be told before the counts, gravest first: a level and a text."""
    controls, counts, found = summary["controls"], summary["counts"], []
    for control in controls["failed"][:10]:
        found.append(("alarm", f"Control {control['id']} failed: {control['problem']}."))
    if controls["failed"]:
        listed = ", ".join(controls["items_in_doubt"][:20]) + (
            ", ..." if controls["in_doubt"] > 20 else ""
        )
        found.append(
            (
                "alarm",
                f"{controls['in_doubt']:,} items since the last good control are in "
                f"doubt, and on the hold list: {listed or 'none'}",
            )
        )
    if counts["error"]:
        causes = ", ".join(
            f"{count:,} {cause}" for cause, count in list(summary["errors"].items())[:5]
        )
        found.append(("warning", f"{counts['error']:,} could not be inspected: {causes}."))
    for drift in summary["drift"][:10]:
        found.append(
            (
                "warning",
                f"Drift in {drift['vital']} on {drift['model']}: "
                f"{drift['ratio']:.2f} times the model's reference, over "
                f"{drift['scans']:,} scans from row {drift['from_row']:,}.",
            )
        )
    if counts["fitted_on"] and summary.get("command") == "evaluate":
        found.append(
            (
                "warning",
                f"The model was fitted on {counts['fitted_on']:,} of these "
                "scans, so the figures are optimistic.",
            )
        )
    for problem in summary["label_problems"][:5]:
        found.append(("warning", f"Labels of {problem['id']}: {problem['warning']}."))
    if counts["label_problems"] > 5:
        found.append(
            (
                "warning",
                f"{counts['label_problems']:,} items have such "
                "problems; see the items' `warning` column.",
            )
        )
    if (skipped := summary.get("skipped")) and skipped["count"]:
        found.append(
            (
                "note",
                f"Skipped {skipped['count']:,} files that are not "
                f"scans: {', '.join(skipped['files'][:5])}"
                + (", ..." if skipped["count"] > 5 else ""),
            )
        )
    return found
