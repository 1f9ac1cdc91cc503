"""What a person decided about an item."""

import hashlib
import uuid
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pickglass.schemas.candidates import flagged
from pickglass.schemas.inspection import Box
from pickglass.schemas.tables import Record

CONFIRMED, DISMISSED = "confirmed", "dismissed"
MOST_BOXES, MOST_NAME, MOST_NOTE = 3000, 100, 2000
"""Boxes in a decision; letters in a reviewer's name or a kind; letters in a note."""


@dataclass(frozen=True)
class Decision:
    """One entry in a run's record of decisions. It replaces all earlier ones on the same basis."""

    id: str
    """The item's."""
    basis: str
    """From `basis_of`. The decision counts only while the item has this basis."""
    decision: str | None
    """`confirmed` or `dismissed`; None leaves the item undecided."""
    boxes: tuple[Box, ...] = ()
    """The defects as the reviewer has them: findings that were not struck out, and any that were
    drawn. Each has its kind as `label`."""
    note: str = ""
    by: str = ""
    time: str = ""
    """UTC, in ISO 8601 with microseconds, so that it sorts as text."""
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Unique, so that a decision which is sent twice is kept once."""
    missed: bool = False
    """It confirms a defect that was no finding, so a later pass does not show that to be gone."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Decision:
        return replace(cls(**values), boxes=tuple(Box(**box) for box in values["boxes"]))


def found_boxes(record: Record) -> tuple[Box, ...]:
    """An item's findings, worst first."""
    return tuple(
        Box(each["x"], each["y"], each["width"], each["height"], each["label"])
        for each in flagged(record["detail"])
    )


def basis_of(record: Record) -> str:
    """A digest of what a reviewer is shown of an item: its scan, and its findings."""
    places = sorted((box.x, box.y, box.width, box.height) for box in found_boxes(record))
    shown: tuple = record["scan_sha256"], record.get("page") or 1, record["error"] is None, places
    if since := record["detail"].get("held_since"):  # a decision from before does not cover that
        shown += (since.timestamp(),)
    # With a letter first, so that no spreadsheet takes it for a number.
    return "s" + hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


def settled(decision: Decision, record: Record) -> Decision:
    """A dismissed item has no boxes, and a confirmed one with none has all its findings.

    Raises ValueError, with the cause, unless this decision can be made on this item.
    """
    _check(decision, record)
    if decision.decision == DISMISSED:
        return replace(decision, boxes=())
    if decision.decision != CONFIRMED:
        return decision
    found = found_boxes(record)
    boxes, places = decision.boxes or found, [box.slices for box in found]
    missed = not found or any(box.slices not in places for box in boxes)
    return replace(decision, boxes=boxes, missed=missed)


def _check(decision: Decision, record: Record) -> None:
    width, height = record["detail"]["width"], record["detail"]["height"]
    if record.get("control"):
        raise ValueError("it is a control, and only goods are decided")
    if decision.decision not in (CONFIRMED, DISMISSED, None):
        raise ValueError(f"a decision is {CONFIRMED} or {DISMISSED}, not {decision.decision!r}")
    if record["error"] is not None and (decision.decision or decision.boxes):
        raise ValueError("it was not inspected, so it stays held until it is scanned again")
    if len(decision.boxes) > MOST_BOXES:
        raise ValueError(f"it has {len(decision.boxes):,} boxes, and the limit is {MOST_BOXES:,}")
    for box in set(decision.boxes).difference(found_boxes(record)):
        if not (0 <= box.x < box.x + box.width <= width) or not (
            0 <= box.y < box.y + box.height <= height
        ):
            raise ValueError(f"a box lies outside the {width}x{height} scan")
    names = [decision.by, *(box.label or "" for box in decision.boxes)]
    if max(map(len, names)) > MOST_NAME or len(decision.note) > MOST_NOTE:
        raise ValueError(f"a name or a kind may have {MOST_NAME} letters, and a note {MOST_NOTE:,}")
