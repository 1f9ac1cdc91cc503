"""Arrow schemas of the run folder.

A *record* is one row of `RECORD` as a dict: all that is kept about an item. `items/` holds the
records without `detail`, and `findings/` their candidates at or above the review threshold.
"""

from typing import Any, TypeAlias

import pyarrow as pa

Record: TypeAlias = dict[str, Any]

_PLACE = [(name, pa.int64()) for name in ("x", "y", "width", "height")]
BOX = pa.struct([*_PLACE, ("label", pa.string())])

_FINDING = [*_PLACE, ("area", pa.int64()), ("score", pa.float64()), ("label", pa.string())]
FINDING = pa.schema([("id", pa.string()), *_FINDING])

# `mask` is the box's pixels, row by row, through numpy.packbits and zlib; null means the whole box.
CANDIDATE = pa.struct([*_FINDING, ("mask", pa.binary())])

# What the labels say about a scan; see `models.metrics`.
TRUTH = pa.struct([("label", pa.int8())])

VITALS = ("brightness", "focus", "noise", "scale")

DETAIL = pa.struct(
    [
        ("stamp", pa.string()),  # changes when the file or its labels do
        ("width", pa.int64()),
        ("height", pa.int64()),
        ("review", pa.float64()),  # the thresholds that gave the verdict
        ("reject", pa.float64()),
        ("segmented", pa.bool_()),  # whether the detector outlines defects, and so writes masks
        ("candidates", pa.list_(CANDIDATE)),
        ("evidence_path", pa.string()),  # pictures for the report, relative to the run
        ("truth", TRUTH),
        ("fitted_on", pa.bool_()),  # the model has seen this very scan
        ("vitals", pa.struct([(name, pa.float64()) for name in VITALS])),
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
        ("drift", pa.string()),
        ("scan_sha256", pa.string()),
        ("model_sha256", pa.string()),
    ]
)

RECORD = ITEM.append(pa.field("detail", DETAIL))
