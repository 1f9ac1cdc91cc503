"""One run's goods, tallied by night, by style and by the columns that were asked for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models import grading
from pickglass.report.standing import ERROR, PASS, Items, Standing
from pickglass.report.trend_tally import DRIFT, STEPS, Tally
from pickglass.schemas import InputError
from pickglass.schemas.decisions import CONFIRMED, DISMISSED, found_boxes
from pickglass.schemas.tables import IMAGE_STATISTICS, SHADE, column_of
from pickglass.storage import files
from pickglass.storage.manifests.cells import text
from pickglass.storage.runs import Run

MOST_VALUES = 1000
"""Of a column, in one run."""
_DATE = re.compile(r"(?<!\d)(20\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


class Group(NamedTuple):
    """Goods of one run that are tallied together."""

    night: date
    model: str | None
    values: tuple[str | None, ...]
    """One for each column that was asked for."""


@dataclass
class RunTallies:
    name: str
    """Its folder's, with as much of its path as tells it from the others."""
    summary: dict[str, Any]
    """Its `run.json`; empty if it is unfinished."""
    began: datetime
    nights: list[date]
    groups: dict[Group, Tally]
    controls_failed: int


@dataclass
class _Share:
    """What one group has of one roll."""

    frames: int = 0
    defects: int = 0


def tally_run(run: Run, name: str, by: Sequence[str], night_starts: int) -> RunTallies:
    """Reads one part at a time. A night begins at the hour `night_starts`, in local time."""
    standing, summary = Standing.of(run), run.summary
    counter = _Counter(run, name, by, night_starts)
    for items in standing.parts():
        counter.add(items)
    for roll in summary.get("rolls", ()):
        counter.add_roll(roll, standing.grading)
    began = counter.first or _began(run, summary)
    night = _date_in(files.leaf(str(run))) or _night_of(began, night_starts)
    groups: dict[Group, Tally] = {}
    for (own, *rest), tally in counter.groups.items():
        group = Group(own or night, *rest)
        groups[group] = Tally.total([groups[group], tally]) if group in groups else tally
    nights = sorted({group.night for group in groups}) or [night]
    return RunTallies(name, summary, began, nights, groups, len(standing.controls.failed))


def _night_of(moment: datetime, night_starts: int) -> date:
    return (moment.astimezone().replace(tzinfo=None) - timedelta(hours=night_starts)).date()


def _date_in(name: str) -> date | None:
    found = _DATE.search(name)
    try:
        return date(*map(int, found.group(1, 3, 4))) if found else None
    except ValueError:
        return None


def _began(run: Run, summary: dict[str, Any]) -> datetime:
    """For a run whose items have no times."""
    if started := summary.get("timings", {}).get("started"):
        return datetime.fromisoformat(started)
    fs, path = files.locate(f"{run.url}/pickglass.json")
    return files.retrying(lambda: fs.modified(path)).astimezone()


_Key = tuple[Any, ...]  # a `Group`, whose night is None where it is the whole run's


@dataclass
class _Counter:
    run: Run
    name: str
    by: Sequence[str]
    night_starts: int
    groups: dict[_Key, Tally] = field(default_factory=lambda: defaultdict(Tally))
    first: datetime | None = None

    def __post_init__(self) -> None:
        self._models, self._watched = self.run.models, self.run.card.get("command") == "watch"
        self._values: dict[str, set[str | None]] = defaultdict(set)
        self._rolls: dict[str, dict[_Key, _Share]] = defaultdict(lambda: defaultdict(_Share))

    def add(self, items: Items) -> None:
        records = items.records
        if not len(records):
            return
        if (first := pc.min(column_of(records, "inspected_at")).as_py()) is not None:
            self.first = min(first, self.first or first)
        keys, members = self._keys(items), defaultdict(list)
        for place in np.flatnonzero(items.goods).tolist():
            members[keys[place]].append(place)
        marks, measures = _marks(items), dict(self._measures(records))
        for key, places in members.items():
            tally, chosen = self.groups[key], np.array(places)
            tally.counts.update({name: int(mark[chosen].sum()) for name, mark in marks.items()})
            for name, steps in measures.items():
                own = steps[chosen]
                tally.histograms[name].update(own[np.isfinite(own)].astype(int).tolist())
        judged = marks["passed"] | marks["flagged"]
        defects = dict(_kinds(items, judged))
        for place, kinds in defects.items():
            self.groups[keys[place]].kinds.update(set(kinds))
        if "roll" in records.column_names:
            seen = items.goods & ~items.doubted & (items.own != ERROR)
            for place, cell in enumerate(records["roll"].to_pylist()):
                if cell is not None and seen[place]:
                    share = self._rolls[_roll_name(cell)][keys[place]]
                    share.frames += 1
                    share.defects += len(defects.get(place, ()))

    def add_roll(self, roll: dict[str, Any], rules: grading.Grading) -> None:
        """Where its frames lie in several groups, they share it by their frames and findings."""
        shares, points = self._rolls.get(_roll_name(roll["roll"]), {}), roll["points"]
        frames = sum(share.frames for share in shares.values())
        defects = sum(share.defects for share in shares.values())
        area, weight = roll["length_mm"] * roll["width_mm"] / grading.YARD**2, _weight(roll, rules)
        for key, share in shares.items():
            own = points * (share.defects / defects if defects else share.frames / frames)
            self.groups[key].points += own
            self.groups[key].points_squared += own * weight
            self.groups[key].square_yards += area * share.frames / frames

    def _keys(self, items: Items) -> list[_Key]:
        records, nights = items.records, list[date | None]([None]) * len(items.records)
        if self._watched:
            times = column_of(records, "inspected_at").to_pylist()
            nights = [each and _night_of(each, self.night_starts) for each in times]
        columns = [self._cells(records, name) for name in self.by]
        rows = zip(nights, records["model"].to_pylist(), *columns, strict=True)
        return [(night, model, tuple(values)) for night, model, *values in rows]

    def _cells(self, records: pa.Table, name: str) -> list[str | None]:
        if name == "run_name":  # which old runs lack, and two runs may share
            return [self.name] * len(records)
        cells = [text(cell) for cell in column_of(records, name).to_pylist()]
        self._values[name].update(cells)
        if len(self._values[name]) > MOST_VALUES:
            raise InputError(
                f"cannot chart by {name!r}: it has over {MOST_VALUES:,} values in {self.run}"
            )
        return cells

    def _measures(self, records: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
        """Each item's shade and drift in whole `STEPS`, and NaN where it has none."""
        for name in SHADE:
            yield name, np.rint(_floats(column_of(records, name)) / STEPS[name])
        owners = pc.index_in(records["model_sha256"], pa.array([*self._models], pa.string()))
        owners = owners.fill_null(len(self._models)).to_numpy()
        for name, statistic in zip(DRIFT, IMAGE_STATISTICS, strict=True):
            usual = [card["vitals"][statistic][0] for card in self._models.values()]
            values = _floats(pc.struct_field(records["detail"], ["vitals", statistic]))
            with np.errstate(all="ignore"):
                steps = np.log(values / np.array([*usual, np.nan])[owners]) / STEPS[name]
            yield name, np.rint(steps)


def _floats(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _marks(items: Items) -> dict[str, np.ndarray]:
    """For each of `COUNTS`, which items it counts."""
    failed = items.verdicts == ERROR
    judged, confirmed = ~failed & ~items.doubted, items.decided(CONFIRMED)
    return {
        "items": items.goods,
        "passed": judged & (items.verdicts == PASS),
        "flagged": judged & (items.verdicts < ERROR),
        "in_doubt": ~failed & items.doubted,
        "not_inspected": failed,
        "confirmed": items.flagged & confirmed,
        "dismissed": items.flagged & items.decided(DISMISSED),
        "unreviewed": items.unreviewed,
        "missed": ~items.flagged & confirmed,
    }


def _kinds(items: Items, judged: np.ndarray) -> Iterator[tuple[int, list[str]]]:
    """The kinds of each item's defects, by its place, as the reviewers have left them."""
    defective = (items.flagged | items.decided(CONFIRMED)) & ~items.decided(DISMISSED)
    for place in np.flatnonzero(defective & judged).tolist():
        drawn = items.decisions[place].boxes if items.decision(place) else ()
        yield place, [box.label or "unknown" for box in drawn or found_boxes(items.notable[place])]


def _roll_name(cell: Any) -> str:
    """The same for a cell and for `run.json`, where a whole number may have kept its `.0`."""
    return str(cell).removesuffix(".0")


def _weight(roll: dict[str, Any], rules: grading.Grading) -> float:
    """The points of the defect that the roll's average point comes from."""
    defects = [
        grading.Patch(*(each[key] for key in ("start", "end", "left", "right", "label")))
        for each in roll["defects"]
    ]
    points = grading.points_of_each(defects, rules)
    return sum(each**2 for each in points) / sum(points) if any(points) else 1.0
