"""Grading rolls and shipments, from their frames."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pickglass.models import coverage, grading
from pickglass.models.coverage import BLANK, IN_DOUBT, NOT_INSPECTED
from pickglass.models.grading import Grading, Patch
from pickglass.report.frames import Frame, laid_out, whole_width
from pickglass.schemas.tables import Record
from pickglass.schemas.wording import counted
from pickglass.storage.manifests.cells import text


@dataclass
class Roll:
    frames: list[Frame] = field(default_factory=list)
    stated_length: float = 0.0
    shipment: str | None = None

    def add(self, row: Record, frame: Frame) -> None:
        """Takes what `frames_of` gives."""
        self.frames.append(frame)
        self.shipment = self.shipment or text(row.get("shipment"))
        # A run of format 1 kept this column as it was written.
        if isinstance(length := row.get("roll_length_mm"), float):
            self.stated_length = max(self.stated_length, length)

    @property
    def has_goods(self) -> bool:
        return bool(self.stated_length) or not all(frame.control for frame in self.frames)

    def graded(self, settings: Grading) -> tuple[dict[str, Any], list[Patch]]:
        """Its figures for `run.json`, and its defects in the same order as there.

        A control's own stretch is not goods: it is neither a gap nor graded.
        """
        usual = statistics.median([each.length for each in self.frames if each.length] or [0.0])
        slack, placed = coverage.tolerance(usual), laid_out(whole_width(self.frames), usual)
        end = max([self.stated_length, *(at.end for frame, at in placed if not frame.control)])
        stretches = [at for _, at in placed if at.start <= end]
        unseen = coverage.unseen(stretches, end, slack)
        lacking = coverage.gaps((each for each in stretches if not each.cause), end, slack)
        seen = [(frame, at) for frame, at in placed if not frame.cause and not frame.control]
        length = grading.covered([Patch(at.start, at.end, 0, 0) for _, at in seen])
        whole = length + sum(gap.length for gap in lacking)
        width = statistics.median([frame.width for frame, _ in seen] or [0])
        causes = self._causes([frame for frame, _ in placed])

        findings = [
            replace(patch, start=at.start + patch.start, end=at.start + patch.end)
            for frame, at in placed
            for patch in frame.findings
        ]
        defects = grading.merge(findings, settings.gap_mm)
        points = grading.points_of_each(defects, settings)
        confirmed = [each for each in findings if each.sources[0].confirmed]
        # Over the whole roll, as if all that was not seen were flawless.
        rejected = seen and _breach(_rate(sum(points), whole * width), defects, settings)
        # As when it was given in metres. Whether the roll's end was reached is then unknown.
        wrong_length = self.stated_length if self.stated_length < end / 2 else 0.0
        incomplete = unseen or causes.total() or wrong_length or not seen
        return {
            "grade": "reject" if rejected else "incomplete" if incomplete else "accept",
            "reason": rejected or None,
            "shipment": self.shipment,
            "coverage": length / whole if seen else 0.0,
            "points": sum(points),
            "points_confirmed": grading.points(grading.merge(confirmed, settings.gap_mm), settings),
            "points_per_100_square_yards": _rate(sum(points), length * width) if seen else None,
            "unreviewed": sum(frame.unreviewed for frame in self.frames),
            "length_mm": length,
            "width_mm": width,
            "start_mm": 0.0,
            "end_mm": end,
            "wrong_length_mm": wrong_length or None,
            "frames_missing": causes["missing"],
            "frames_not_inspected": causes[NOT_INSPECTED],
            "frames_blank": causes[BLANK],
            "frames_in_doubt": causes[IN_DOUBT],
            "unseen": [asdict(stretch) for stretch in unseen],
            "defects": list(map(_described, defects, points, strict=True)),
        }, defects

    def _causes(self, placed: list[Frame]) -> Counter[str]:
        """How many frames were not seen, by cause."""
        causes = Counter(frame.cause for frame in placed if frame.cause)
        goods = [frame for frame in self.frames if not frame.control]
        causes[NOT_INSPECTED] += len(goods) - sum(not frame.control for frame in placed)  # no place
        numbers = {frame.number for frame in self.frames if frame.number is not None}
        own = {frame.number for frame in goods if frame.number is not None}
        causes["missing"] = coverage.missing(own, numbers)
        return causes


def _rate(points: float, square_mm: float) -> float:
    return grading.per_100_square_yards(points, square_mm / grading.YARD, 1 / grading.INCH)


def _breach(rate: float, defects: Sequence[Patch], settings: Grading) -> str | None:
    """The rule by which a roll is rejected, if any."""
    longest = max((each.end - each.start for each in defects), default=0.0)
    if settings.longest_mm is not None and longest > settings.longest_mm:
        return f"a defect runs for {longest / 1000:.2f} m"
    return f"over {settings.limit:g} points per 100 yd²" if rate > settings.limit else None


def _described(defect: Patch, points: int) -> dict[str, Any]:
    """Its `item` is one that shows it, and an unreviewed one if it has any."""
    first = min(defect.sources, key=lambda source: source.confirmed)
    place = {name: getattr(defect, name) for name in ("start", "end", "left", "right", "label")}
    return place | {"points": points, "confirmed": first.confirmed, "item": first.item}


def grade_shipments(rolls: list[dict[str, Any]], settings: Grading) -> list[dict[str, Any]]:
    """Empty unless the buyer has a limit for them. Rolls that name no shipment are one."""
    if settings.shipment_limit is None:
        return []
    shipments = defaultdict(list)
    for roll in rolls:
        shipments[roll["shipment"]].append(roll)
    return [
        {"shipment": name} | _grade_shipment(own, settings.shipment_limit)
        for name, own in shipments.items()
    ]


def _grade_shipment(rolls: list[dict[str, Any]], limit: float) -> dict[str, Any]:
    points, widest = sum(each["points"] for each in rolls), max(each["width_mm"] for each in rolls)
    seen = sum(each["length_mm"] * each["width_mm"] for each in rolls)
    whole = sum(
        each["length_mm"] / each["coverage"] * each["width_mm"]
        if each["coverage"]
        else each["end_mm"] * widest
        for each in rolls
    )
    incomplete = any(each["grade"] == "incomplete" or each["coverage"] < 1 for each in rolls)
    rejected = seen and _rate(points, whole) > limit
    return {
        "grade": "reject" if rejected else "incomplete" if incomplete else "accept",
        "rolls": len(rolls),
        "rolls_rejected": sum(each["grade"] == "reject" for each in rolls),
        "points": points,
        "points_per_100_square_yards": _rate(points, seen) if seen else None,
        "unreviewed": sum(each["unreviewed"] for each in rolls),
    }


def describe_coverage(roll: dict[str, Any]) -> str:
    """Such as "93.3% of 15.4 m seen: 0.5 m not scanned, 2 frames blank"."""
    gaps = sum(
        each["end"] - each["start"]
        for each in roll["unseen"]
        if each["cause"] == coverage.NOT_SCANNED
    )
    size = f"{gaps / 1000:,.1f} m" if gaps >= 1000 else f"{gaps:.0f} mm"
    lacks = [f"{size} {coverage.NOT_SCANNED}"] if gaps else []
    for cause in ("missing", NOT_INSPECTED, BLANK, IN_DOUBT):
        if count := roll[f"frames_{cause.replace(' ', '_')}"]:
            lacks.append(f"{counted(count, 'frame')} {cause}")
    if stated := roll.get("wrong_length_mm"):
        lacks.append(f"its roll_length_mm of {stated:g} cannot be right, so its end may be missing")
    percent = 100.0 if roll["coverage"] == 1 else min(100 * roll["coverage"], 99.9)
    text = f"{percent:.1f}% of {roll['end_mm'] / 1000:,.1f} m seen"
    return f"{text}: {', '.join(lacks)}" if lacks else text
