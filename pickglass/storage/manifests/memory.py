"""A manifest from what a Python program holds: arrays, paths, dicts or a table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps

from pickglass.schemas import InputError, ScanError
from pickglass.storage import files, images
from pickglass.storage.images import tiff
from pickglass.storage.manifests.sheet import Line, Sheet
from pickglass.storage.manifests.tables import plain_type

_SCAN_COLUMNS = ("image", "image_bytes")


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_one_scan(source: Any) -> bool:
    """Whether it is an array, a picture or a file's bytes. An array may also be a stack of them."""
    if isinstance(source, np.ndarray):
        return source.dtype.kind not in "OU" and source.shape[2:] in ((), (1,), (3,), (4,))
    return isinstance(source, bytes | Image.Image)


def sheet_of(source: Any) -> Sheet:
    """Paths are relative to the working folder. Raises `InputError` for what holds no scans."""
    columns = _columns(source)
    if "image_bytes" not in columns and any(map(is_one_scan, columns.get("image", ()))):
        columns["image_bytes"] = columns.pop("image")
    scans = {name: columns.pop(name) for name in ["image_bytes"] if name in columns}
    for cell in (each for column in scans.values() for each in column):
        if isinstance(cell, np.ndarray):
            _checked(cell)
    try:
        table = pa.table({name: _arrow(cells) for name, cells in columns.items()})
        table = table.cast(
            pa.schema((c.name, plain_type(c.type)) for c in table.schema), safe=False
        )
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"the given rows do not make a table: {error}") from error
    fields = [*table.schema, *((name, pa.binary()) for name in scans)]

    def lines() -> Iterator[Line]:
        own = [map(_as_file, column) for column in scans.values()]
        return enumerate(zip(*(each.to_pylist() for each in table.columns), *own, strict=True), 1)

    return Sheet(pa.schema(fields), [lines], files.absolute("."), mark="")


def _columns(source: Any) -> dict[str, Any]:
    if (
        hasattr(source, "isna") and hasattr(source, "items") and hasattr(source, "columns")
    ):  # pandas
        if any(name in ("id", "image_path") for name in source.index.names):
            source = source.reset_index()
        return {str(name): column for name, column in source.items()}
    if isinstance(source, pa.Table | pa.RecordBatch) or hasattr(source, "to_arrow"):
        table = pa.table(source)
        return {
            name: column.to_pylist() if name in _SCAN_COLUMNS else column
            for name, column in zip(table.column_names, table.columns, strict=True)
        }
    if is_one_scan(source):
        return {"image_bytes": [source]}
    if isinstance(source, Mapping):
        if source and all(map(is_one_scan, source.values())):
            return {"id": list(map(str, source)), "image_bytes": list(source.values())}
        return dict(source)
    if not hasattr(source, "__iter__") or hasattr(source, "detach"):
        raise InputError(
            f"a {type(source).__name__} holds no scans: give a path, NumPy arrays, a list of "
            "paths or a table"
        )
    rows = list(map(_row, source))
    names = dict.fromkeys(name for row in rows for name in row) or ["image_path"]
    return {name: [row.get(name) for row in rows] for name in names}


def _row(each: Any) -> Mapping[str, Any]:
    if isinstance(each, Mapping):
        return each
    if is_path(each) or is_one_scan(each) or isinstance(each, np.ndarray):
        return {"image_path" if is_path(each) else "image_bytes": each}
    raise InputError(f"a {type(each).__name__} is not a scan: give a path or a NumPy array")


def _arrow(cells: Any) -> Any:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if str(getattr(cells, "dtype", "object")) != "object":
        return pa.array(cells, from_pandas=True)
    return pa.array(
        [os.fspath(each) if is_path(each) else each for each in cells], from_pandas=True
    )


def _checked(values: np.ndarray) -> np.ndarray:
    try:
        return images.from_array(values).values
    except ScanError as error:
        raise InputError(f"an array cannot be inspected: {error}") from error


def _as_file(cell: Any) -> Any:
    """An array as a TIFF, which holds any type of value just as it is."""
    if isinstance(cell, Image.Image):
        if getattr(cell, "n_frames", 1) > 1 and cell.format != "MPO":
            raise InputError("an image has several frames: give each one, or the file's manifest")
        cell = ImageOps.exif_transpose(cell)
        plain = cell.mode in ("L", "RGB", "I", "F") or cell.mode.startswith("I;16")
        cell = np.asarray(cell if plain else cell.convert("RGBA"))
    return tiff.encode(_checked(cell)) if isinstance(cell, np.ndarray) else cell


def grouped(sources: Any) -> Sequence[Any]:
    """Several sources, each of which can be opened. Loose arrays and rows make one together."""
    if not isinstance(sources, list | tuple):
        return [sources]
    loose = [each for each in sources if is_one_scan(each) or _is_row(each)]
    whole = [each for each in sources if not (is_one_scan(each) or _is_row(each))]
    return [*whole, loose] if loose else whole


def _is_row(each: Any) -> bool:
    scans = (
        (each.get(name) for name in ("image_path", *_SCAN_COLUMNS))
        if isinstance(each, Mapping)
        else ()
    )
    return any(is_path(scan) or is_one_scan(scan) for scan in scans)
