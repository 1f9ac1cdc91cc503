"""Rolls, from the items that give their `roll`, `mm_per_pixel`, and `position_mm` or `frame`."""

import statistics
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from pickglass.models import coverage, grading
from pickglass.models.coverage import BLANK, IN_DOUBT, NOT_INSPECTED, Stretch
from pickglass.models.grading import Grading, Patch
from pickglass.report.blank import blank_reason
from pickglass.schemas.candidates import flagged
from pickglass.schemas.tables import Record, frame_number

_COLUMNS = (
    *("roll", "position_mm", "frame", "mm_per_pixel", "roll_length_mm"),
    *("control", "error", "inspected_area", "model_sha256", "detail"),
)


@dataclass(frozen=True, slots=True)
class _Frame:
    """Sizes are in millimetres, and None where the row or its scan does not give them."""

    position: float | None
    number: int | None
    length: float | None
    control: bool
    cause: str | None
    """Why its cloth was not seen; None if it was."""
    width: float = 0.0
    findings: tuple[Patch, ...] = ()
    """From the frame's own top row."""


class Rolls:
    def __init__(self, settings: Grading, models: dict[str, dict[str, Any]]) -> None:
        self._settings, self._models = settings, models
        self._frames: dict[str, list[_Frame]] = defaultdict(list)
        self._lengths: dict[str, float] = defaultdict(float)

    def add(self, records: pa.Table, doubted: pa.Array) -> None:
        """`doubted` says which of the records a failed control puts in doubt."""
        names = {*records.column_names}
        if not ({"roll", "mm_per_pixel"} <= names and {"position_mm", "frame"} & names):
            return
        records = records.select([name for name in _COLUMNS if name in names])
        records = records.append_column("doubted", doubted)
        for record in records.filter(records["roll"].is_valid()).to_pylist():
            roll = str(record["roll"])
            self._frames[roll].append(_frame(record, self._models))
            # A run of format 1 kept this column as it was written.
            if isinstance(length := record.get("roll_length_mm"), float):
                self._lengths[roll] = max(self._lengths[roll], length)

    def finish(self) -> list[dict[str, Any]]:
        return [
            {"roll": roll} | _grade(frames, self._lengths[roll], self._settings)
            for roll, frames in sorted(self._frames.items())
            if self._lengths[roll] or not all(frame.control for frame in frames)
        ]


def _frame(record: Record, models: dict[str, dict[str, Any]]) -> _Frame:
    detail, scale = record["detail"], record["mm_per_pixel"]
    length = scale * detail["height"] if scale and detail["height"] else None
    place = record.get("position_mm"), frame_number(record.get("frame")), length
    if record.get("control"):
        return _Frame(*place, control=True, cause=None)
    if record["error"] or length is None:
        return _Frame(*place, control=False, cause=NOT_INSPECTED)
    if blank_reason(record, models) or not record["inspected_area"]:
        return _Frame(*place, control=False, cause=BLANK)
    if record["doubted"]:
        return _Frame(*place, control=False, cause=IN_DOUBT)
    findings = tuple(
        Patch(
            scale * each["y"],
            scale * (each["y"] + each["height"]),
            scale * each["x"],
            scale * (each["x"] + each["width"]),
            each["label"],
        )
        for each in flagged(detail)
    )
    width = scale * record["inspected_area"] / detail["height"]
    return _Frame(*place, control=False, cause=None, width=width, findings=findings)


def _whole_width(frames: list[_Frame]) -> list[_Frame]:
    """A frame that shows much less cloth than most, with no defect to say why, left some unseen."""
    usual = statistics.median([frame.width for frame in frames if frame.width] or [0.0])
    return [
        replace(frame, cause=NOT_INSPECTED)
        if 0 < frame.width < 0.8 * usual and not frame.findings
        else frame
        for frame in frames
    ]


def _place(frames: list[_Frame], usual: float) -> list[tuple[_Frame, Stretch]]:
    """The frames whose place is known. `usual` is the length of one that gives none.

    On a roll with no positions, frames lie end to end by their numbers, from 0 or 1.
    """
    if any(frame.position is not None for frame in frames):
        return [
            (frame, Stretch(frame.position, frame.position + (frame.length or usual), frame.cause))
            for frame in frames
            if frame.position is not None
        ]
    numbered = [(frame.number, frame) for frame in frames if frame.number is not None]
    numbered.sort(key=lambda pair: pair[0])
    placed, start, end, before = [], 0.0, 0.0, -1 if numbered and not numbered[0][0] else 0
    for number, frame in numbered:
        if number > before:  # or else it is another view of the same stretch
            start, before = end + (number - before - 1) * usual, number
        stretch = Stretch(start, start + (frame.length or usual), frame.cause)
        end = max(end, stretch.end)
        placed.append((frame, stretch))
    return placed


def _grade(frames: list[_Frame], stated_length: float, settings: Grading) -> dict[str, Any]:
    """A control's own stretch is not goods: it is neither a gap nor graded."""
    usual = statistics.median([frame.length for frame in frames if frame.length] or [0.0])
    slack, placed = coverage.tolerance(usual), _place(_whole_width(frames), usual)
    end = max([stated_length, *(at.end for frame, at in placed if not frame.control)])
    stretches = [at for _, at in placed if at.start <= end]
    unseen = coverage.unseen(stretches, end, slack)
    lacking = coverage.gaps((each for each in stretches if not each.cause), end, slack)
    seen = [(frame, at) for frame, at in placed if not frame.cause and not frame.control]
    length = grading.covered([Patch(at.start, at.end, 0, 0) for _, at in seen])
    whole = length + sum(gap.length for gap in lacking)

    causes = Counter(frame.cause for frame, _ in placed if frame.cause)
    placed_goods = sum(not frame.control for frame, _ in placed)
    causes[NOT_INSPECTED] += sum(not frame.control for frame in frames) - placed_goods  # no place
    missing = coverage.missing(
        {frame.number for frame in frames if frame.number is not None and not frame.control},
        {frame.number for frame in frames if frame.number is not None and frame.control},
    )

    findings = [
        replace(patch, start=at.start + patch.start, end=at.start + patch.end)
        for frame, at in seen
        for patch in frame.findings
    ]
    defects = grading.merge(findings, settings.gap_mm)
    points = grading.points(defects, settings)
    width = statistics.median([frame.width for frame, _ in seen] or [0])

    def rate(over: float) -> float:
        return grading.per_100_square_yards(points, over / grading.YARD, width / grading.INCH)

    if seen and rate(whole) > settings.limit:  # even if all that was not seen is flawless
        grade = "reject"
    else:
        grade = "incomplete" if unseen or causes.total() or missing or not seen else "accept"
    return {
        "grade": grade,
        "coverage": length / whole if seen else 0.0,
        "points": points,
        "points_per_100_square_yards": rate(length) if seen else None,
        "length_mm": length,
        "width_mm": width,
        "start_mm": 0.0,
        "end_mm": end,
        "frames_missing": missing,
        "frames_not_inspected": causes[NOT_INSPECTED],
        "frames_blank": causes[BLANK],
        "frames_in_doubt": causes[IN_DOUBT],
        "unseen": [asdict(stretch) for stretch in unseen],
        "defects": [
            {k: v for k, v in vars(defect).items() if k != "sources"} for defect in defects
        ],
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
            lacks.append(f"{count:,} frame{'s' * (count > 1)} {cause}")
    percent = 100.0 if roll["coverage"] == 1 else min(100 * roll["coverage"], 99.9)
    text = f"{percent:.1f}% of {roll['end_mm'] / 1000:,.1f} m seen"
    return f"{text}: {', '.join(lacks)}" if lacks else text
