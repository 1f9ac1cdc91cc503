"""Finding the repeated frames among an audit's stored records.

Workers take rows in any order, so neighbours can be compared only afterwards. A stream knows each
scan's predecessor as it arrives: see `storage.arrivals`.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.stuck import Frame, as_stuck, repeats
from pickglass.schemas.tables import column_of, frame_number
from pickglass.storage import files
from pickglass.storage.manifests.cells import text
from pickglass.storage.runs import Run, evidence_path, mask_path

_LISTED = 100
_COLUMNS = [
    *("id", "roll", "model", "position_mm", "frame", "manifest_row"),
    *("detail.pixel_hash", "scan_sha256", "detail.url", "page", "control"),
]


def mark_stuck(run: Run) -> dict[str, Any]:
    """Make an error of each frame that repeats an earlier one on its roll.

    Rows with no roll may be copies that someone made, so they keep their verdicts. Returns the
    `count` of those, and the first `items`.
    """
    stuck, copies, count = dict[str, str](), list[dict[str, str]](), 0
    for frame, first in _repeated_goods(run):
        if frame.roll is not None:
            stuck.setdefault(frame.id, first.id)
        elif (count := count + 1) <= _LISTED:
            copies.append({"id": frame.id, "identical_to": first.id})
    for part in run.parts() if stuck else ():
        _mark(run, part, stuck)
    return {"count": count, "items": copies}


def _repeated_goods(run: Run) -> Iterator[tuple[Frame, Frame]]:
    """Each frame that repeats earlier goods, or an earlier control; with that."""
    with closing(sqlite3.connect("")) as db:  # sorted on disk, so that memory stays flat
        db.execute(f"CREATE TABLE frames ({', '.join(Frame._fields)}, position, frame, row)")
        for records in run.records([*_COLUMNS, "detail.height"]):
            db.executemany("INSERT INTO frames VALUES (?,?,?,?,?,?,?,?,?)", _frames(records))
        yield from repeats(_in_order(db, "NOT control"))
        with_controls = _in_order(db, "roll IN (SELECT roll FROM frames WHERE control)")
        yield from (pair for pair in repeats(with_controls) if not pair[0].control)


def _in_order(db: sqlite3.Connection, among: str) -> Iterator[Frame]:
    query = f"SELECT {', '.join(Frame._fields)} FROM frames WHERE {among}"
    # On a roll, all frames with the same pixels come together: a camera may cycle its old buffers.
    order = "roll, model, iif(roll IS NULL, NULL, pixel_hash), position, frame, row"
    return map(Frame._make, db.execute(f"{query} ORDER BY {order}"))


def _frames(records: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Those whose scans were decoded."""
    records = records.flatten()
    records = records.filter(records["detail.height"].is_valid())
    columns = (column_of(records, name).to_pylist() for name in _COLUMNS)
    for item, roll, model, position, frame, row, pixels, sha256, url, page, control in zip(
        *columns, strict=True
    ):
        pixels = pixels or f"{sha256}#{page or 1}"  # format 1 hashed only the file
        scan = model, pixels, f"{os.path.normpath(url)}#{page or 1}", bool(control)
        if (roll := text(roll)) is None:
            yield item, None, *scan, None, None, row
        else:
            yield item, roll, *scan, position, frame_number(frame), row


def _mark(run: Run, part: int, stuck: dict[str, str]) -> None:
    """A frame that is an error already keeps its own cause."""
    records = files.read_table(run.part_url(part))
    repeated = pa.array([item in stuck for item in records["id"].to_pylist()], pa.bool_())
    repeated = pc.and_(repeated, records["error"].is_null())
    if not (old := records.filter(repeated).to_pylist()):
        return
    new = pa.Table.from_pylist([as_stuck(each, stuck[each["id"]]) for each in old], records.schema)
    kept = records.filter(pc.invert(repeated))
    run.publish(part, pa.concat_tables([kept, new]).sort_by("manifest_row"))
    for record in old:
        if record["detail"]["tiles"] or record["defect_mask_path"]:
            files.remove(f"{run.url}/{mask_path(record['id'])}")
            files.remove(f"{run.url}/{evidence_path(record['id'])}")
