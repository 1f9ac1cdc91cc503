"""Where each item stands once the controls, the buyer's rules, units and decisions are applied."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.grading import Grading, Patch, all_small
from pickglass.models.registry import FABRIC
from pickglass.report.controls import Controls
from pickglass.schemas import Box
from pickglass.schemas.decisions import CONFIRMED, DISMISSED, Decision, basis_of, found_boxes
from pickglass.schemas.tables import Record, detail_field
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.manifests.cells import text
from pickglass.storage.runs import Run

VERDICTS = np.array(["reject", "review", "error", "pass"])
"""Worst first. Arrays of verdicts hold their places in this."""
REJECT, REVIEW, ERROR, PASS = range(4)
_MISSED = "a missed defect was confirmed on its earlier scan"
_OVERWRITTEN = "an earlier scan of this name was flagged or never read ({:%F %T} UTC), and is gone"


@dataclass
class Items:
    """One part of a run. Each array has an element for each of `records`."""

    records: pa.Table
    goods: np.ndarray
    """bool: it is not a control."""
    doubted: np.ndarray
    """bool: a failed control puts it in doubt."""
    own: np.ndarray
    """Its scan's verdict, or a pass if the buyer lets defects so small through."""
    notable: dict[int, Record]
    """The goods that are flagged, decided or lapsed, by their places in `records`."""
    decisions: dict[int, Decision]
    """Those that stand, by the same places. Some may leave their item undecided."""
    lapsed: np.ndarray
    """Why an earlier scan of it still holds it, as text; or else None."""
    verdicts: np.ndarray = field(init=False)
    """The worst `own` in its unit."""
    held: np.ndarray = field(init=False)
    """bool: it is on the hold list, for itself or for its unit."""

    def __post_init__(self) -> None:
        self.verdicts, self.held = self.own.copy(), self.held_alone.copy()

    def decided(self, decision: str) -> np.ndarray:
        """bool: which are `confirmed`, or which are `dismissed`."""
        found = np.zeros(len(self.records), bool)
        found[[n for n, each in self.decisions.items() if each.decision == decision]] = True
        return found

    @cached_property
    def flagged(self) -> np.ndarray:
        """bool: goods that a person is asked to decide."""
        return self.goods & (self.own < ERROR)

    @cached_property
    def unreviewed(self) -> np.ndarray:
        """bool: flagged or lapsed, and not yet decided."""
        asked = self.flagged | self.lapsed.astype(bool)
        return asked & ~self.decided(CONFIRMED) & ~self.decided(DISMISSED)

    @cached_property
    def held_alone(self) -> np.ndarray:
        """bool: it would be held whatever its unit."""
        uninspected = self.goods & (self.own == ERROR)
        return self.doubted | uninspected | self.unreviewed | self.decided(CONFIRMED)

    @cached_property
    def units(self) -> list[str | None]:
        """Each item's unit. Controls have none."""
        if "unit" not in self.records.column_names:
            return [None] * len(self.records)
        cells = zip(self.records["unit"].to_pylist(), self.goods, strict=True)
        return [(text(cell) or "").strip() or None if goods else None for cell, goods in cells]

    def decision(self, place: int) -> str | None:
        """`confirmed`, `dismissed` or None."""
        return self.decisions[place].decision if place in self.decisions else None

    def held_for_earlier(self, place: int) -> bool:
        """Whether an earlier scan holds it, and nobody has released it or marked this one."""
        decision = self.decisions[place] if self.decision(place) else None
        open_still = decision is None or (decision.decision == CONFIRMED and not decision.boxes)
        return bool(self.lapsed[place]) and open_still

    def defects(self, place: int) -> tuple[Box, ...]:
        """What counts against an item: all its findings, until a person says otherwise."""
        if place not in self.notable or self.decision(place) == DISMISSED:
            return ()
        if self.decision(place) != CONFIRMED:
            return found_boxes(self.notable[place])
        detail = self.notable[place]["detail"]
        return self.decisions[place].boxes or (Box(0, 0, detail["width"], detail["height"]),)


class Standing:
    """Reads a run one part at a time, so that memory grows only with the units that are held."""

    def __init__(self, run: Run, log: DecisionLog, grading: Grading) -> None:
        self._run, self.models, self.grading, self.log = run, run.models, grading, log
        self.numbers = run.parts("records", "pending")
        self._decided = pa.array(log.items(), pa.string())
        self.controls = Controls(self._records(), self.models)
        self._worst: dict[str, int] = {}
        self.held_units: dict[str, str] = {}
        """For each unit that is held, the id of a row that holds it."""
        for records in self._records():
            if "unit" not in records.column_names:
                break
            self._note_units(self._alone(records))

    @classmethod
    def of(cls, run: Run) -> Standing:
        """With the rules and the decisions that the run has now."""
        return cls(run, DecisionLog(run), run.grading)

    def parts(self) -> Iterator[Items]:
        """In the manifest's order."""
        for items in map(self._alone, self._records()):
            for place, unit in enumerate(items.units if self._worst else ()):
                if unit in self._worst:
                    items.verdicts[place] = self._worst[unit]
                    items.held[place] |= unit in self.held_units
            yield items

    def _records(self) -> Iterator[pa.Table]:
        return self._run.accounted(self.numbers)

    def _note_units(self, items: Items) -> None:
        for place in np.flatnonzero(items.held | (items.own < PASS)).tolist():
            if (unit := items.units[place]) is not None:
                self._worst[unit] = min(self._worst.get(unit, PASS), items.own[place])
                if items.held[place]:
                    self.held_units.setdefault(unit, items.records["id"][place].as_py())

    def _alone(self, records: pa.Table) -> Items:
        """As if no rows shared a unit."""
        goods = np.ones(len(records), bool)
        if "control" in records.column_names:
            goods = records["control"].is_null().to_numpy()
        own = pc.index_in(records["verdict"], pa.array(VERDICTS)).to_numpy().copy()
        decided = pc.is_in(records["id"], self._decided).to_numpy()
        overwrote = detail_field(records, "held_since").is_valid().to_numpy()
        notable = dict(rows_at(records, goods & (decided | (own < ERROR) | overwrote)))
        decisions, lapsed = {}, np.full(len(records), None)
        for place, record in notable.items():
            if own[place] < ERROR and self.grading.pass_smaller and self._small(record):
                own[place] = PASS
            earlier = None
            if decided[place]:
                if found := self.log.latest(record["id"], basis := basis_of(record)):
                    decisions[place] = found
                earlier = self.log.last_but(record["id"], basis)
            lapsed[place] = _lapse(record, own[place], earlier)
        doubted = self.controls.in_doubt(records).to_numpy(zero_copy_only=False)
        return Items(records, goods, doubted, own, notable, decisions, lapsed)

    def _small(self, record: Record) -> bool:
        """An X-ray never passes for size, since the smallest needle matters."""
        scale, detail = record.get("mm_per_pixel"), record["detail"]
        boxes = found_boxes(record)
        if not (scale and boxes) or self.models[record["model_sha256"]]["kind"] != FABRIC.name:
            return False
        patches = [in_millimetres(box, scale) for box in boxes]
        return all_small(patches, scale * detail["height"], scale * detail["width"], self.grading)


def _lapse(record: Record, verdict: int, earlier: Decision | None) -> str | None:
    """Why an earlier scan still holds an item. `earlier` is the last decision on any of those."""
    if verdict == PASS and earlier and earlier.missed:
        return _MISSED
    if verdict == ERROR or not (flagged := record["detail"].get("held_since")):
        return None
    dismissed = earlier and earlier.decision == DISMISSED and datetime.fromisoformat(earlier.time)
    return None if dismissed and dismissed >= flagged else _OVERWRITTEN.format(flagged)


def in_millimetres(box: Box, scale: float, *sources: Any) -> Patch:
    """A box of a frame whose pixels are `scale` millimetres, from that frame's own top row."""
    ends = box.y, box.y + box.height, box.x, box.x + box.width
    start, end, left, right = (scale * each for each in ends)
    return Patch(start, end, left, right, box.label, sources)


def rows_at(records: pa.Table, chosen: np.ndarray) -> Iterator[tuple[int, Record]]:
    """The records where `chosen` is true, each with its place."""
    places = np.flatnonzero(chosen)
    found = records.take(places).to_pylist() if len(places) else []
    return zip(places.tolist(), found, strict=True)
