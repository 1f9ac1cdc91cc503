"""A roll's frames: what each one showed, and where it lies."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

import pyarrow.compute as pc

from pickglass.models import grading
from pickglass.models.coverage import BLANK, IN_DOUBT, NOT_INSPECTED, Stretch
from pickglass.models.grading import Patch
from pickglass.report.blank import blank_reason
from pickglass.report.standing import Items, Standing, in_millimetres, rows_at
from pickglass.schemas import Box
from pickglass.schemas.decisions import CONFIRMED, Decision, basis_of
from pickglass.schemas.tables import Record, frame_number
from pickglass.storage.manifests.cells import text

_COLUMNS = (
    *("id", "model", "model_sha256", "scan_sha256", "error", "inspected_area", "inspected_at"),
    *("roll", "position_mm", "frame", "mm_per_pixel", "roll_length_mm", "shipment"),
)
_WHOLE = 0.8  # a frame with under this share of the usual width or length shows only part of it
_WHOLE_LINE = 0.96  # the same, for a line camera's scan beside its references
_OTHER_SCALE = 2  # a frame this many times the usual width has a wrong `mm_per_pixel`


@dataclass(frozen=True, slots=True)
class Source:
    """One of the findings that a defect is made of."""

    item: str
    scan_sha256: str | None
    box: Box
    confirmed: bool


@dataclass(frozen=True, slots=True)
class Frame:
    """Sizes are in millimetres, and None where the row or its scan does not give them."""

    position: float | None
    number: int | None
    length: float | None
    control: bool = False
    cause: str | None = None
    """Why its cloth was not seen; None if it was."""
    width: float = 0.0
    """Of the cloth that was inspected."""
    line_share: float = 1.0
    """The scan's width, or its cloth's if that gives more, over a line camera's references'."""
    findings: tuple[Patch, ...] = ()
    """From the frame's own top row, each with its `Source`."""
    unreviewed: bool = False
    basis: str | None = None
    """None if it has neither findings nor decisions."""
    decision: Decision | None = None


def frames_of(items: Items, standing: Standing) -> Iterator[tuple[Record, Frame]]:
    """Each item that is on a roll: a few of its columns, with `roll` as text, and its frame."""
    records, names = items.records, {*items.records.column_names}
    if not ("roll" in names and {"position_mm", "frame"} & names):
        return
    rows = records.select([name for name in _COLUMNS if name in names])
    for side in ("width", "height"):
        rows = rows.append_column(side, pc.struct_field(records["detail"], side))
    for place, row in rows_at(rows, rows["roll"].is_valid().to_numpy()):
        if (roll := text(row["roll"])) is not None:
            yield row | {"roll": roll}, _frame(row, items, place, standing)


def _frame(row: Record, items: Items, place: int, standing: Standing) -> Frame:
    scale, record = row.get("mm_per_pixel"), items.notable.get(place)
    length = scale * row["height"] if scale and row["height"] else None
    at = row.get("position_mm"), frame_number(row.get("frame")), length
    unreviewed = bool(items.unreviewed[place])
    if not items.goods[place]:
        return Frame(*at, control=True)
    if row["error"] or scale is None or length is None:
        return Frame(*at, cause=NOT_INSPECTED, unreviewed=unreviewed)
    # Dismissing a frame that was too dark to see does not make its cloth seen.
    if not row["inspected_area"] or (record and blank_reason(record, standing.models)):
        return Frame(*at, cause=BLANK, unreviewed=unreviewed)
    if items.doubted[place] or items.held_for_earlier(place):
        return Frame(*at, cause=IN_DOUBT, unreviewed=unreviewed)
    confirmed = items.decision(place) == CONFIRMED
    findings = [
        in_millimetres(box, scale, Source(row["id"], row["scan_sha256"], box, confirmed))
        for box in items.defects(place)
    ]
    if record and (edge := standing.grading.edge_mm):
        left, right = record["detail"].get("sides") or (0, record["detail"]["width"])
        findings = grading.within(findings, scale * left + edge, scale * right - edge)
    width = scale * row["inspected_area"] / row["height"]
    decision = items.decisions[place] if items.decision(place) else None
    basis = basis_of(record) if record else None
    return Frame(
        *at,
        width=width,
        line_share=_line_share(row, standing.models[row["model_sha256"]]),
        findings=tuple(findings),
        unreviewed=unreviewed,
        basis=basis,
        decision=decision,
    )


def _line_share(row: Record, card: Record) -> float:
    if not card.get("line_width"):
        return 1.0
    cloth = row["inspected_area"] / row["height"] / (card.get("cloth_width") or inf)
    return max(row["width"] / card["line_width"], cloth)


def whole_width(frames: list[Frame]) -> list[Frame]:
    """The frames, with those that are not of the roll's width marked as not inspected."""
    usual = statistics.median([frame.width for frame in frames if frame.width] or [0.0])

    def other_width(frame: Frame) -> bool:
        # A defect, such as missing width, may be why a whole scan shows less cloth than most.
        less_cloth = 0 < frame.width < _WHOLE * usual and not frame.findings
        return less_cloth or frame.line_share < _WHOLE_LINE or frame.width > _OTHER_SCALE * usual

    return [
        replace(frame, cause=NOT_INSPECTED) if other_width(frame) else frame for frame in frames
    ]


def laid_out(frames: list[Frame], usual: float) -> list[tuple[Frame, Stretch]]:
    """The frames whose place is known. `usual` is the length of one that gives none.

    On a roll with no positions, frames lie end to end by their numbers, from 0 or 1. One that is
    far shorter than the longest has lost lines, so the next begins where it should have ended.
    """
    if any(frame.position is not None for frame in frames):
        return [
            (frame, Stretch(frame.position, frame.position + (frame.length or usual), frame.cause))
            for frame in frames
            if frame.position is not None
        ]
    numbered = [(frame.number, frame) for frame in frames if frame.number is not None]
    numbered.sort(key=lambda pair: pair[0])
    longest = max((frame.length or 0 for _, frame in numbered if not frame.control), default=0)
    placed, start, end, before = [], 0.0, 0.0, -1 if numbered and not numbered[0][0] else 0
    for number, frame in numbered:
        if number > before:  # or else it is another view of the same stretch
            start, before = end + (number - before - 1) * usual, number
        stretch = Stretch(start, start + (frame.length or usual), frame.cause)
        short = stretch.length < _WHOLE * longest and not frame.control
        end = max(end, start + longest if short else stretch.end)
        placed.append((frame, stretch))
    return placed
