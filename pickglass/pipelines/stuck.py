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
from pickglass.schemas.tables import frame_number, goods
from pickglass.storage import files
from pickglass.storage.runs import Run, evidence_path, mask_path

_LISTED = 100
_COLUMNS = [
    *("id", "roll", "model", "position_mm", "frame", "manifest_row"),
    *("detail.pixel_hash", "scan_sha256", "detail.url", "page"),
]


def mark_stuck(run: Run) -> dict[str, Any]:
    """Make an error of each frame that repeats the one before it on its roll.

    Rows with no roll may be copies that someone made, so they keep their verdicts. Returns the
    `count` of those, and the first `items`. A resume inspects errors again, and so judges afresh.
    """
    stuck, copies, count = dict[str, str](), list[dict[str, str]](), 0
    for frame, first in repeats(_in_order(run)):
        if frame.roll is not None:
            stuck[frame.id] = first.id
        elif (count := count + 1) <= _LISTED:
            copies.append({"id": frame.id, "identical_to": first.id})
    for part in run.parts() if stuck else ():
        _mark(run, part, stuck)
    return {"count": count, "items": copies}


def _in_order(run: Run) -> Iterator[Frame]:
    """Sorted on disk, so that memory stays flat."""
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE frames (id, roll, model, pixel_hash, file, position, frame, row)")
        for records in run.records([*_COLUMNS, "control", "detail.height"]):
            db.executemany("INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?)", _frames(records))
        yield from map(
            Frame._make,
            db.execute(
                "SELECT id, roll, model, pixel_hash, file FROM frames "
                "ORDER BY roll, model, position, frame, row"
            ),
        )


def _frames(records: pa.Table) -> Iterator[tuple[Any, ...]]:
    """The goods whose scans were decoded."""
    records = goods(records).flatten()
    records = records.filter(records["detail.height"].is_valid())
    columns = (
        records[name].to_pylist() if name in records.column_names else [None] * len(records)
        for name in _COLUMNS
    )
    for item, roll, model, position, frame, row, pixels, sha256, url, page in zip(
        *columns, strict=True
    ):
        pixels = pixels or f"{sha256}#{page or 1}"  # format 1 hashed only the file
        file = f"{os.path.normpath(url)}#{page or 1}"
        if roll is None:
            yield item, None, model, pixels, file, None, None, row
        else:
            yield item, str(roll), model, pixels, file, position, frame_number(frame), row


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
