"""Where each item stands once the controls, the buyer's rules, units and decisions are applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.grading import Grading, Patch, all_small
from pickglass.models.registry import FABRIC
from pickglass.report.controls import Controls
from pickglass.schemas import Box
from pickglass.schemas.decisions import CONFIRMED, DISMISSED, Decision, basis_of, found_boxes
from pickglass.schemas.tables import Record
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.manifests.cells import text
from pickglass.storage.runs import Run

VERDICTS = np.array(["reject", "review", "error", "pass"])
"""Worst first. Arrays of verdicts hold their places in this."""
REJECT, REVIEW, ERROR, PASS = range(4)


@dataclass
class Items:
    """One part of a run. Each array has an element for each of `records`."""

    records: pa.Table
    goods: np.ndarray
    """bool: it is not a control."""
    own: np.ndarray
    """Its scan's verdict, or a pass if the buyer lets defects so small through."""
    verdicts: np.ndarray
    """The worst `own` in its unit."""
    doubted: np.ndarray
    """bool: a failed control puts it in doubt."""
    decisions: dict[int, Decision]
    """Those that stand, by their items' places in `records`. Some may leave it undecided."""
    held: np.ndarray
    """bool: it is on the hold list, for itself or for its unit."""

    def decided(self, decision: str) -> np.ndarray:
        """bool: which are `confirmed`, or which are `dismissed`."""
        found = np.zeros(len(self.records), bool)
        found[[n for n, each in self.decisions.items() if each.decision == decision]] = True
        return found

    @property
    def flagged(self) -> np.ndarray:
        """bool: goods that a person is asked to decide."""
        return self.goods & (self.own < ERROR)

    @property
    def unreviewed(self) -> np.ndarray:
        """bool: flagged, and not yet decided."""
        return self.flagged & ~self.decided(CONFIRMED) & ~self.decided(DISMISSED)


class Standing:
    """Reads a run one part at a time, so that memory grows only with the units that are held."""

    def __init__(
        self,
        parts: Callable[[], Iterable[pa.Table]],
        models: dict[str, dict[str, Any]],
        grading: Grading,
        log: DecisionLog,
    ) -> None:
        """`parts` gives the run's records, as `Run.accounted` does. `models` are its, by hash."""
        self._parts, self.models, self.grading, self._log = parts, models, grading, log
        self._decided = pa.array(log.items(), pa.string())
        self.controls = Controls(parts(), models)
        self._worst: dict[str, int] = {}
        self.held_units: dict[str, str] = {}
        """For each unit that is held, the id of a row that holds it."""
        for records in parts():
            if "unit" not in records.column_names:
                break
            self._note_units(self._alone(records))

    @classmethod
    def of(cls, run: Run) -> Standing:
        """With the rules and the decisions that the run has now."""
        return cls(run.accounted, run.models, run.grading, DecisionLog(run))

    def parts(self) -> Iterator[Items]:
        """In the manifest's order."""
        for items in map(self._alone, self._parts()):
            for place, unit in enumerate(units_of(items) if self._worst else ()):
                if unit in self._worst:
                    items.verdicts[place] = self._worst[unit]
                    items.held[place] = unit in self.held_units
            yield items

    def _note_units(self, items: Items) -> None:
        units = units_of(items)
        for place in np.flatnonzero(items.held | (items.own < PASS)).tolist():
            if (unit := units[place]) is not None:
                self._worst[unit] = min(self._worst.get(unit, PASS), items.own[place])
                if items.held[place]:
                    self.held_units.setdefault(unit, items.records["id"][place].as_py())

    def _alone(self, records: pa.Table) -> Items:
        """As if no rows shared a unit."""
        goods = np.ones(len(records), bool)
        if "control" in records.column_names:
            goods = records["control"].is_null().to_numpy()
        own = pc.index_in(records["verdict"], pa.array(VERDICTS)).to_numpy().copy()
        if self.grading.pass_smaller and "mm_per_pixel" in records.column_names:
            for place, record in rows_at(records, goods & (own < ERROR)):
                own[place] = PASS if self._small(record) else own[place]
        decisions = {}
        for place, record in rows_at(records, pc.is_in(records["id"], self._decided).to_numpy()):
            if goods[place] and (found := self._log.latest(record["id"], basis_of(record))):
                decisions[place] = found
        doubted = self.controls.in_doubt(records).to_numpy(zero_copy_only=False)
        items = Items(records, goods, own, own.copy(), doubted, decisions, doubted)
        items.held = doubted | items.decided(CONFIRMED) | items.unreviewed | goods & (own == ERROR)
        return items

    def _small(self, record: Record) -> bool:
        """An X-ray never passes for size: the smallest needle matters."""
        scale, detail = record["mm_per_pixel"], record["detail"]
        if not scale or self.models[record["model_sha256"]]["kind"] != FABRIC.name:
            return False
        patches = [in_millimetres(box, scale) for box in found_boxes(record)]
        return all_small(patches, scale * detail["height"], scale * detail["width"], self.grading)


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


def units_of(items: Items) -> list[str | None]:
    """Each item's unit. Controls have none."""
    if "unit" not in items.records.column_names:
        return [None] * len(items.records)
    cells = zip(items.records["unit"].to_pylist(), items.goods, strict=True)
    return [text(cell) if goods else None for cell, goods in cells]
