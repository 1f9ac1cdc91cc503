"""What a manifest's columns mean: from one line of it to a `Row`."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from pickglass.schemas import Row
from pickglass.schemas.rows import EMBEDDED
from pickglass.schemas.tables import BOX, RECORD
from pickglass.storage import files
from pickglass.storage.manifests import cells, numbers

_OWN = ("id", "image_path", "image_bytes", "model")
_TYPES = {
    "label": pa.int64(),
    "page": pa.int64(),
    "boxes": pa.list_(BOX),
    "control": pa.string(),
    "more_mask_paths": pa.list_(pa.string()),
} | dict.fromkeys(cells.LENGTHS, pa.float64())
KNOWN = {
    *_OWN,
    *_TYPES,
    *("split", "label_index", "mask_path", "points", "defect_type"),
    *("lot", "roll", "frame", "unit", "shipment", "decision"),
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,\s]\d{3})+")
# What other tools call the scan: Hugging Face's datasets, and Spark's `binaryFile`.
_ALIASES = ({"image": "image_bytes"}, {"content": "image_bytes", "path": "image_path"})


@lru_cache(maxsize=64)
def column_names(written: tuple[str, ...]) -> tuple[str, ...]:
    """The columns as items name them: ours in their usual spelling, and clashes renamed.

    Raises ValueError if none of them gives the scan, or if one is there twice.
    """
    names = [known if (known := cells.word(name)) in KNOWN else name for name in written]
    names = [
        f"manifest_{name}" if name in RECORD.names and name not in _OWN else name for name in names
    ]
    if not {"image_path", "image_bytes"} & {*names}:
        aliases = next((each for each in _ALIASES if each.keys() <= {*names}), None)
        if aliases is None:
            found = ", ".join(names) or "no columns"
            raise ValueError(
                f"has no `image_path` column: add one, or `image_bytes`. It has {found}"
            )
        names = [aliases.get(name, name) for name in names]
    if twice := [name for name, count in Counter(names).items() if count > 1 and name]:
        raise ValueError(f"has the column `{twice[0]}` twice: rename one")
    return tuple(names)


def passed_columns(schema: pa.Schema) -> pa.Schema:
    """Of a manifest's columns, those that pass through to the items, as they will be there."""
    if not schema.names:
        return schema
    types = dict(zip(column_names(tuple(schema.names)), schema.types, strict=True))
    if "points" in types:
        types["boxes"] = types.pop("points")
    if "label_index" in types or "boxes" in types:
        types.setdefault("label", pa.int64())
    return pa.schema(
        [(name, _TYPES.get(name, kind)) for name, kind in types.items() if _passes(name)]
    )


def _passes(name: str) -> bool:
    return bool(name) and name not in _OWN and not name.startswith("__index_level_")


def parse_row(
    names: Sequence[str],
    line: Sequence[Any],
    number: int,
    locate: Callable[[str], str],
    mark: str | None = "",
) -> Row:
    """Raises ValueError, with the fix, if the line makes no sense.

    Args:
        names: from `column_names`.
        line: the cells, in that order.
        number: the line's place in the manifest, or 0 if it has none.
        locate: gives the URL of a path as it is written there.
        mark: the file's decimal mark, as `numbers.number` takes it.
    """
    values = dict(zip(names, line, strict=True))
    row = _identify(values, number, locate)
    if row.data is None and not row.image_path:
        empty = "image_path" if "image_path" in values else "image_bytes"
        raise ValueError(f"`{empty}` is empty: fill it in or delete the row")
    row.columns = {name: value for name, value in values.items() if _passes(name)}
    _read_labels(row, locate)
    if "page" in values:
        row.page = row.columns["page"] = cells.page(values["page"])
        row.id += f"#page={row.page}" if row.page and not cells.text(values.get("id")) else ""
    if "control" in values:
        row.columns["control"] = cells.control(values["control"], row.label)
    for name in values.keys() & cells.LENGTHS:
        most = {"most": cells.MOST_MM_PER_PIXEL} if name == "mm_per_pixel" else {}
        try:
            row.columns[name] = cells.millimetres(values[name], mark, **most)
        except ValueError as error:
            raise ValueError(f"in `{name}`, {error}") from error
    if isinstance(frame := values.get("frame"), str) and _THOUSANDS.fullmatch(frame):
        number_meant = numbers.number(frame, mark) or 0.0
        row.columns["frame"] = cells.text(number_meant) if number_meant.is_integer() else frame
    return row


def as_columns(element: Any) -> Mapping[str, Any]:
    """A row's columns, from a dict, a named tuple or `beam.Row`, a path, or a file's bytes."""
    if isinstance(element, bytes):
        return {"image_bytes": element}
    if isinstance(element, str | os.PathLike):
        return {"image_path": os.fspath(element)}
    values = element._asdict() if hasattr(element, "_asdict") else element
    return {str(name): values[name] for name in values} if isinstance(values, Mapping) else {}


def loose_row(values: Mapping[str, Any]) -> tuple[Row, str | None]:
    """The row for a dict that comes with no manifest; and what is wrong with it, if anything."""
    try:
        names = column_names(tuple(values))
    except ValueError as error:
        return Row(cells.text(values.get("id")) or "", "", ""), f"it {error}"
    try:
        return parse_row(names, list(values.values()), 0, files.absolute), None
    except ValueError as error:
        named = dict(zip(names, values.values(), strict=True))
        row = _identify(named | {"image_bytes": None}, 0, files.absolute)
        # Our own columns are left empty, since they may not be of the type that items have.
        row.columns = {
            name: None if name in _TYPES else value
            for name, value in named.items()
            if _passes(name)
        }
        return row, str(error)


def _identify(values: Mapping[str, Any], number: int, locate: Callable[[str], str]) -> Row:
    """The row's scan, name and model."""
    name, path, model = (cells.text(values.get(key)) for key in ("id", "image_path", "model"))
    data, inner_path = cells.image(values.get("image_bytes"))
    if data is not None and not (name or path):  # a name within a cell is seldom unique
        name = f"row-{number}" if number else hashlib.sha256(data).hexdigest()[:16]
    path = path or inner_path or ""
    written = files.public(path)
    url = path and locate(path) if data is None else f"{EMBEDDED}{number or name or written}"
    return Row(name or written, written, url, model, number=number, data=data)


def _read_labels(row: Row, locate: Callable[[str], str]) -> None:
    values = row.columns
    if not values.keys().isdisjoint(("label", "label_index")):
        row.label = values["label"] = cells.label(values.get("label_index", values.get("label")))
    if not values.keys().isdisjoint(("boxes", "points")):
        lists = cells.boxes(values.get("boxes")), cells.boxes(values.pop("points", None))
        given = [each for each in lists if each is not None]
        row.boxes = sum(given, ()) if given else None
        values["boxes"] = None if row.boxes is None else [{**vars(box)} for box in row.boxes]
        if row.boxes and row.label == 0:
            raise ValueError("it is labelled clean but has boxes: change the label or remove them")
        if row.label is None and row.boxes is not None:
            row.label = int(bool(row.boxes))
        values["label"] = row.label
    if mask := cells.text(values.get("mask_path")):
        row.mask_url, values["mask_path"] = locate(mask), files.redact(mask)
    if "more_mask_paths" in values:
        more = cells.paths(values["more_mask_paths"])
        row.more_mask_urls = tuple(map(locate, more))
        if more and not row.mask_url:
            row.mask_url, row.more_mask_urls = row.more_mask_urls[0], row.more_mask_urls[1:]
        values["more_mask_paths"] = list(map(files.redact, more)) or None
