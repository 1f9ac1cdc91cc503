"""An evaluation's worst mistakes, each with its place and a picture of that place."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models import evidence
from pickglass.report.templating import data_url
from pickglass.schemas import Box, Finding
from pickglass.schemas.candidates import unpack
from pickglass.schemas.tables import Record, goods
from pickglass.storage import files, images
from pickglass.storage.pictures import Pictures
from pickglass.storage.runs import Run

_MOST = {"misses": 12, "false_alarms": 12, "missed_objects": 6, "strays": 6}


@dataclass(frozen=True)
class Mistake:
    """The worst of one kind in one item."""

    id: str
    file: str
    """As written in the manifest."""
    page: int | None
    model: str
    score: float
    """Of the false finding, or the best on what was missed."""
    review: float
    box: Box | None
    """None if the labels do not say where the defect is."""
    at: tuple[int, int] | None
    """An x, y on it, as `explain --at` takes."""
    kind: str | None
    others: int
    """How many more such the item has."""
    picture: str | None
    """A data URL: of the place, or with no `box` of the whole scan. None if nothing is left."""


@dataclass(frozen=True)
class Listed:
    """One kind of mistake."""

    count: int
    """Of the items that have one."""
    worst: list[Mistake]


class Mistakes(NamedTuple):
    """Each kind is listed apart, so that none crowds out another."""

    misses: Listed
    """Defective items that passed, lowest score first."""
    false_alarms: Listed
    """Clean items that were flagged, highest score first."""
    missed_objects: Listed
    """On items that were flagged all the same: first those flagged for none of their objects."""
    strays: Listed
    """Findings on no object of a defective item, highest score first."""


class _Case(NamedTuple):
    """A mistake that is not drawn yet."""

    rank: tuple[float, ...]
    """The lowest is the worst."""
    record: Record
    box: Box | None
    score: float
    others: int
    candidate: int | None = None
    """Which one, if it is a false finding."""


def worst_mistakes(run: Run) -> Mistakes:
    """Those of an evaluated run. Controls and items that were not inspected are left out."""
    counts = dict.fromkeys(_MOST, 0)
    worst: dict[str, list[_Case]] = {kind: [] for kind in _MOST}
    for records in map(goods, run.records()):
        for record in _suspects(records).to_pylist():
            for kind, case in _cases(record):
                counts[kind] += 1
                worst[kind].append(case)
        worst = {
            kind: heapq.nsmallest(_MOST[kind], cases, key=lambda case: case.rank)
            for kind, cases in worst.items()
        }
    pictures = Pictures(run)

    def listed(kind: str) -> Listed:
        drawn = files.overlapped(lambda case: _mistake(case, pictures), worst[kind], run.url, 4)
        return Listed(counts[kind], list(drawn))

    return Mistakes(*map(listed, Mistakes._fields))


def _suspects(records: pa.Table) -> pa.Table:
    """The labelled records that were inspected, less the clean ones that passed."""
    label = pc.struct_field(records["detail"], ["truth", "label"])
    suspect = pc.or_(pc.equal(label, 1), pc.not_equal(records["verdict"], "pass"))
    return records.filter(pc.and_(suspect, records["error"].is_null()))


def _cases(record: Record) -> Iterator[tuple[str, _Case]]:
    from pickglass.models.metrics import false_findings, missed_objects

    detail = record["detail"]
    review, truth = detail["review"], detail["truth"]
    missed, false = missed_objects(detail), false_findings(detail)
    box, score = missed[0] if missed else (None, record["score"])
    area, others = box.width * box.height if box else 0, max(len(missed) - 1, 0)
    if record["verdict"] == "pass":
        yield "misses", _Case((record["score"] / review, -area), record, box, score, others)
    elif missed:
        located = len(missed) < len(truth["object_scores"])
        yield "missed_objects", _Case((located, -area), record, box, score, others)
    if false:
        finding = unpack(detail["candidates"][false[0]])
        yield (
            "strays" if truth["label"] else "false_alarms",
            _Case(
                (-finding.score / review,), record, finding, finding.score, len(false) - 1, false[0]
            ),
        )


def _mistake(case: _Case, pictures: Pictures) -> Mistake:
    record, box = case.record, case.box
    kind = box.label if box else None
    if not kind and not isinstance(box, Finding):
        kind = record.get("defect_type")
    picture = _picture(case, pictures)
    return Mistake(
        record["id"],
        files.public(record["image_path"]),
        record.get("page"),
        record["model"],
        case.score,
        record["detail"]["review"],
        box,
        evidence.spot(box) if box else None,
        kind,
        case.others,
        None if picture is None else data_url(images.encode(picture, ".jpg")),
    )


def _picture(case: _Case, pictures: Pictures) -> np.ndarray | None:
    """Drawn from the scan; or failing that, the stored tile of that very place."""
    record, box = case.record, case.box
    if box is None and (strip := pictures.strip(record)) and "missed" in strip.names:
        return np.hstack(strip.tiles("scan") + strip.tiles("missed"))  # all that format 1 kept
    if (pixels := pictures.scan(record)) is not None:
        if box is None:
            return evidence.overview(pixels, [], [])
        return evidence.close_up(pixels, box, not record["detail"]["segmented"])
    if box is None or not (strip := pictures.strip(record)):
        return None
    tiles = strip.tiles("missed" if case.candidate is None else "finding")[case.candidate or 0 :]
    return tiles[0] if tiles else None
