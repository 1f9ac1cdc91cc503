"""Arrow schemas of the run folder.

A *record* is one row of `RECORD` as a dict: all that is kept about an item. `items/` holds the
records without `detail`, and `findings/` their candidates at or above the review threshold.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.schemas.inspection import Verdict
from pickglass.schemas.rows import Row

type Record = dict[str, Any]

_PLACE = [(name, pa.int64()) for name in ("x", "y", "width", "height")]
BOX = pa.struct([*_PLACE, ("label", pa.string())])

_FINDING = [*_PLACE, ("area", pa.int64()), ("score", pa.float64()), ("label", pa.string())]
_WHEN = [("run_name", pa.string()), ("inspected_at", pa.timestamp("ms", "UTC"))]
_MILLIMETRES = ("across_mm", "along_mm", "width_mm", "height_mm", "area_mm2")
FINDING = pa.schema(
    [("id", pa.string()), *_FINDING, *((name, pa.float64()) for name in _MILLIMETRES), *_WHEN]
)

# `mask` is the box's pixels, row by row, through numpy.packbits and zlib; null means the whole box.
CANDIDATE = pa.struct([*_FINDING, ("mask", pa.binary())])

# What the labels say of a scan, in a form that holds at any threshold.
TRUTH = pa.struct(
    [
        ("label", pa.int8()),
        ("touched_at", pa.float64()),  # the best score of a candidate that touches any true defect
        ("object_scores", pa.list_(pa.float64())),  # for each object, of the best candidate on it
        ("false_scores", pa.list_(pa.float64())),  # of each candidate on no object
        ("false_candidates", pa.list_(pa.int64())),  # and its place in `candidates`
        ("proposals", pa.int64()),  # how many a filter handed on,
        ("false_proposals", pa.int64()),  # how many of them were on no object,
        ("objects_proposed", pa.int64()),  # and how many objects they reached
        ("true_area", pa.int64()),
        ("true_pixels", pa.list_(pa.int64())),  # that each candidate adds to the worse ones'
        ("false_pixels", pa.list_(pa.int64())),
        ("regions", pa.int64()),  # of the true mask
        ("histogram", pa.binary()),  # of the score map; see `models.metrics.histograms`
    ]
)

IMAGE_STATISTICS = ("brightness", "focus", "noise", "scale")

SHADE = ("shade_delta_l", "shade_delta_e", "shade_side_to_side", "shade_side_to_centre")

DETAIL = pa.struct(
    [
        ("url", pa.string()),
        ("stamp", pa.string()),  # changes when the file may have
        ("request", pa.string()),  # changes when the row asks for something else
        ("width", pa.int64()),
        ("height", pa.int64()),
        ("review", pa.float64()),  # the thresholds that gave the verdict
        ("reject", pa.float64()),
        ("segmented", pa.bool_()),  # whether the detector outlines defects, and so writes masks
        ("candidates", pa.list_(CANDIDATE)),
        ("tiles", pa.list_(pa.string())),  # what the item's evidence sheet shows, if it has one
        ("truth", TRUTH),
        ("fitted_on", pa.bool_()),  # the model has seen this very scan
        ("vitals", pa.struct([(name, pa.float64()) for name in IMAGE_STATISTICS])),
        ("pixel_hash", pa.string()),  # the same for the same pixels in one format
        ("sides", pa.list_(pa.int64())),  # see `Inspection.sides`
        ("objects", pa.list_(BOX)),  # as labelled, in the order of the truth's `object_scores`
        ("mm_per_pixel", pa.float64()),  # as the scan's own file gives it
        # In a stream, when an earlier scan of its name was last flagged, or found to be lost.
        ("held_since", pa.timestamp("ms", "UTC")),
    ]
)

ITEM = pa.schema(
    [
        ("id", pa.string()),
        ("image_path", pa.string()),
        ("model", pa.string()),
        ("verdict", pa.string()),
        ("score", pa.float64()),
        ("error", pa.string()),
        ("defect_mask_path", pa.string()),
        ("inspected_area", pa.int64()),
        ("warning", pa.string()),
        ("scan_sha256", pa.string()),
        ("model_sha256", pa.string()),
        ("manifest_row", pa.int64()),
        *((name, pa.float64()) for name in SHADE),
        *_WHEN,
    ]
)

RECORD = ITEM.append(pa.field("detail", DETAIL))


NO_ITEM, _NO_DETAIL = dict.fromkeys(ITEM.names), dict.fromkeys(DETAIL.names)

NOT_REACHED = "not reached: the run ended before its turn"


def uninspected(row: Row, url: str, error: str | None) -> Record:
    """The record of a row with no verdict. `url` is its own, without any credentials."""
    return NO_ITEM | {
        "id": row.id,
        "image_path": row.image_path,
        "model": row.model,
        "verdict": Verdict.ERROR.value,
        "error": error,
        "manifest_row": row.number or None,
        "inspected_at": datetime.now(UTC).replace(microsecond=0),
        "detail": _NO_DETAIL | {"url": url, "candidates": [], "review": 1.0, "reject": 1.0},
    }


def as_records(table: pa.Table) -> pa.Table:
    """Stored records as `RECORD`, with nulls in the fields that an earlier format lacked."""
    columns = [
        _filled(table[each.name], each.type)
        if each.name in table.column_names
        else pa.nulls(len(table), each.type)
        for each in RECORD
    ]
    return pa.table(columns, RECORD.names).cast(RECORD)


def _filled(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """A column of structs with all the fields of `kind`, at any depth. Others are as they were."""
    if column.type == kind or not pa.types.is_struct(kind):
        return column
    stored = dict(zip((each.name for each in column.type), column.flatten(), strict=True))
    fields = [
        _filled(stored[each.name], each.type).combine_chunks().cast(each.type)
        if each.name in stored
        else pa.nulls(len(column), each.type)
        for each in kind
    ]
    absent = column.is_null().combine_chunks()
    return pa.chunked_array([pa.StructArray.from_arrays(fields, fields=list(kind), mask=absent)])


def findings_of(records: pa.Table) -> pa.Table:
    """The candidates that reach their item's review threshold, as `FINDING`."""
    detail = records["detail"].combine_chunks()
    candidates = detail.field("candidates").flatten()
    owner = pc.list_parent_indices(detail.field("candidates"))
    reaching = pc.greater_equal(candidates.field("score"), detail.field("review").take(owner))
    candidates, owner = candidates.filter(reaching), owner.filter(reaching)

    def of_item(name: str, kind: pa.DataType) -> pa.Array:
        known = name in records.column_names
        return records[name].take(owner).cast(kind) if known else pa.nulls(len(owner), kind)

    scale, position = (of_item(name, pa.float64()) for name in ("mm_per_pixel", "position_mm"))
    x, y, width, height, area = (
        pc.multiply(candidates.field(name), scale) for name in FINDING.names[1:6]
    )
    columns = [records["id"].take(owner), *(candidates.field(name) for name, _ in _FINDING)]
    columns += [x, pc.add(position, y), width, height, pc.multiply(area, scale)]
    return pa.table([*columns, *(of_item(*each) for each in _WHEN)], FINDING)


def column_of(records: pa.Table, name: str) -> pa.Array | pa.ChunkedArray:
    """Nulls if there is no such column."""
    return records[name] if name in records.column_names else pa.nulls(len(records))


def detail_field(records: pa.Table, name: str) -> pa.ChunkedArray:
    """One field of each record's `detail`; nulls if their format lacked it."""
    if records["detail"].type.get_field_index(name) < 0:
        return pa.chunked_array([pa.nulls(len(records), DETAIL.field(name).type)])
    return pc.struct_field(records["detail"], name)


def with_file_scales(records: pa.Table) -> pa.Table:
    """With `mm_per_pixel` from the scans' files, wherever the manifest gives none."""
    own = detail_field(records, "mm_per_pixel")
    if own.null_count == len(own):
        return records
    if (place := records.schema.get_field_index("mm_per_pixel")) < 0:
        return records.append_column("mm_per_pixel", own)
    return records.set_column(place, "mm_per_pixel", pc.coalesce(records["mm_per_pixel"], own))


def latest(records: pa.Table) -> pa.Table:
    """The last record of each id."""
    last = {item: n for n, item in enumerate(records["id"].to_pylist())}
    return records if len(last) == len(records) else records.take(sorted(last.values()))


def renamed(columns: Sequence[str], ours: Sequence[str]) -> list[str]:
    """A user's column names, with `manifest_` before those that clash with `ours`."""

    def free(name: str) -> str:
        name = f"manifest_{name}"
        return free(name) if name in columns else name

    return [free(name) if name in ours else name for name in columns]


def among(table: pa.Table, values: Iterable[str], column: str = "id") -> pa.Table:
    """The rows that have one of these values."""
    return table.filter(pc.is_in(table[column], pa.array(values, pa.string())))


def goods(records: pa.Table) -> pa.Table:
    """The records or items that are not controls."""
    if "control" not in records.column_names:
        return records
    return records.filter(records["control"].is_null())


def frame_number(cell: Any) -> int | None:
    """An item's `frame`, which is stored as it was written, if that is a whole number."""
    found = None if cell is None else re.fullmatch(r"\s*([0-9]{1,15})([.,]0+)?\s*", str(cell))
    return int(found[1]) if found else None
