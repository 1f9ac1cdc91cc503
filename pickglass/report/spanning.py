"""One roll's frames, from several runs that may each have seen some of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pickglass.models.grading import Grading
from pickglass.report.frames import Frame, frames_of
from pickglass.report.standing import Standing
from pickglass.schemas import InputError
from pickglass.schemas.decisions import CONFIRMED
from pickglass.schemas.tables import Record
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.runs import Run

_NAMED = 10  # rolls in a message


@dataclass(frozen=True)
class Sighting:
    """A frame, as one run has it."""

    run: Run
    row: Record
    frame: Frame

    def supersedes(self, other: Sighting) -> bool:
        """Of two runs' frames at one place, whether this one makes the other needless.

        Two scans with different ids may be two cameras' views, so both count if both were seen.
        """
        same_scan = self.row["scan_sha256"] == other.row["scan_sha256"]
        if self.frame.cause or self.frame.control or other.frame.control:
            return False
        if other.frame.cause:
            return other.row["model"] in (None, self.row["model"])
        if not same_scan and self.row["id"] != other.row["id"]:
            return False
        decision, alike = other.frame.decision, same_scan and self.frame.basis == other.frame.basis
        if (
            not alike
            and decision
            and decision.decision == CONFIRMED
            and (same_scan or decision.missed)
        ):
            return False  # nothing shows that defect to be gone
        return self._rank(alike) > other._rank(alike)

    def _rank(self, alike: bool) -> tuple[Any, ...]:
        """Of frames that are `alike` in scan and findings, the one decided last comes first."""
        when, decision = self.row.get("inspected_at"), self.frame.decision
        decided = decision.time if alike and decision else ""
        return decided, when.timestamp() if when else 0, self.run.url


def sightings(roll: str, runs: Sequence[Run], grading: Grading) -> list[Sighting]:
    """Raises `InputError` if no run has the roll."""
    places, others = defaultdict(list), set()
    for run in runs:
        standing = Standing(run, DecisionLog(run), grading)
        for items in standing.parts():
            for row, frame in frames_of(items, standing):
                others.add(row["roll"])
                if row["roll"] == roll:
                    at = frame.number if frame.position is None else round(frame.position)
                    place = row["id"] if at is None else (frame.position is None, at)
                    places[place].append(Sighting(run, row, frame))
    if not places:
        raise InputError(
            f"there is no roll {roll!r}, only {', '.join(sorted(others)[:_NAMED])}"
            + ", ..." * (len(others) > _NAMED)
            if others
            else "no frame has a `roll`, a `mm_per_pixel`, and a `position_mm` or `frame`"
        )
    return [
        each
        for here in places.values()
        for each in here
        if not any(other.run != each.run and other.supersedes(each) for other in here)
    ]
