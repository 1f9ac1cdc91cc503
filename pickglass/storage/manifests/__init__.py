"""INPUT to rows: a Parquet or CSV manifest, a folder, a glob, or one image."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
from fsspec.utils import glob_translate

from pickglass.schemas import InputError, Row
from pickglass.schemas.tables import BOX, RECORD
from pickglass.storage import files
from pickglass.storage.manifests import cells, folders, tables
from pickglass.storage.manifests.sheet import Sheet

_OWN = ("id", "image_path", "model")
_LENGTHS = ("position_mm", "mm_per_pixel", "roll_length_mm")
_TYPES = {
    "label": pa.int64(),
    "page": pa.int64(),
    "boxes": pa.list_(BOX),
    "control": pa.string(),
} | dict.fromkeys(_LENGTHS, pa.float64())
_KNOWN = {
    *_OWN,
    *_TYPES,
    "split",
    "label_index",
    "mask_path",
    "points",
    "defect_type",
    "lot",
    "roll",
    "frame",
    "decision",
}


@dataclass(frozen=True)
class Manifest:
    url: str
    sheet: Sheet
    split: str | None = None

    @cached_property
    def _names(self) -> list[str]:
        """The sheet's columns as items name them: ours in their usual spelling, clashes renamed."""
        names = [
            known if (known := cells.word(name)) in _KNOWN else name
            for name in self.sheet.schema.names
        ]
        names = [
            f"manifest_{name}" if name in RECORD.names and name not in _OWN else name
            for name in names
        ]
        if "image_path" not in names:
            raise InputError(
                f"{self.url} has no `image_path` column: add one. It has {', '.join(names)}"
            )
        if twice := [name for name, count in Counter(names).items() if count > 1 and name]:
            raise InputError(f"{self.url} has the column `{twice[0]}` twice: rename one")
        if self.split is not None and "split" not in names:
            raise InputError(f"{self.url} has no `split` column to choose {self.split!r} from")
        return names

    @cached_property
    def columns(self) -> pa.Schema:
        """The columns that pass through to the items."""
        types = dict(zip(self._names, self.sheet.schema.types, strict=True))
        if "points" in types:
            types["boxes"] = types.pop("points")
        if "label_index" in types or "boxes" in types:
            types.setdefault("label", pa.int64())
        return pa.schema(
            [
                (name, _TYPES.get(name, kind))
                for name, kind in types.items()
                if name and name not in _OWN and not name.startswith("__index_level_")
            ]
        )

    def rows(self) -> Iterator[Row]:
        """Raises `InputError`, with the row and the fix, at the first that makes no sense."""
        splits, count = set(), 0
        for number, line in self.sheet.lines():
            values = dict(zip(self._names, line, strict=True))
            if all(value is None for value in line):
                continue
            if self.split is not None and cells.word(values["split"]) != cells.word(self.split):
                splits.add(str(values["split"]))
                continue
            try:
                yield self._row(number, values)
            except ValueError as error:
                raise InputError(f"{self.url}, row {number}: {error}") from error
            count += 1
        if splits and not count:
            raise InputError(
                f"{self.url} has no rows in the split {self.split!r}; it "
                f"has {', '.join(sorted(splits)[:10])}"
            )
        if not count:
            raise InputError(f"{self.url} is empty: it has no scans to inspect")

    def _row(self, number: int, values: dict[str, Any]) -> Row:
        name, path, model = (cells.text(values.pop(column, None)) for column in _OWN)
        if path is None:
            raise ValueError("`image_path` is empty: fill it in or delete the row")
        written = files.redact(path) if "://" in path else path
        row = Row(name or written, written, self._url(path), model, number=number, columns=values)
        if "page" in values:
            row.page = values["page"] = cells.page(values["page"])
            row.id += f"#page={row.page}" if row.page and not name else ""
        if "label" in values or "label_index" in values:
            row.label = cells.label(values.get("label_index", values.get("label")))
        if "boxes" in values or "points" in values:
            given = [
                found
                for column in ("boxes", "points")
                if (found := cells.boxes(values.get(column))) is not None
            ]
            row.boxes = sum(given, ()) if given else None
            values["boxes"] = None if row.boxes is None else [vars(box) for box in row.boxes]
            if row.boxes and row.label == 0:
                raise ValueError(
                    "it is labelled clean but has boxes: change the label or remove them"
                )
            if row.label is None and row.boxes is not None:
                row.label = int(bool(row.boxes))
        if mask := cells.text(values.get("mask_path")):
            row.mask_url, values["mask_path"] = self._url(mask), files.redact(mask)
        if "control" in values:
            values["control"] = cells.control(values["control"], row.label)
        values |= {name: cells.millimetres(values[name]) for name in _LENGTHS if name in values}
        values["label"] = row.label
        return row

    def _url(self, path: str) -> str:
        return (
            f"{self.sheet.folder}/{path}"
            if self.sheet.listed
            else files.resolve(self.sheet.folder, path)
        )


def open_manifest(
    source: files.PathLike, split: str | None = None, *, split_pages: bool = False
) -> Manifest:
    url = files.absolute(source)
    try:
        return Manifest(files.redact(url), _sheet(url, split_pages), split)
    except OSError as error:
        raise InputError(files.redact(f"cannot read {url}: {error}")) from error


def _sheet(url: str, split_pages: bool) -> Sheet:
    if files.is_folder(url):
        paths = files.walk(url)
        data = [path for path in paths if not files.leaf(path).startswith((".", "_"))]
        if data and all(path.endswith(".parquet") for path in data):
            return tables.read_parquet(url, data)
        return folders.list_folder(url, paths, split_pages=split_pages)
    if files.exists(url):
        name = url.lower()
        if name.endswith((".parquet", ".pq")):
            return tables.read_parquet(url)
        if name.endswith((".csv", ".tsv", ".txt")):
            return tables.read_csv(url)
        if name.endswith((".xlsx", ".xls", ".ods", ".json")):
            raise InputError(
                f"{url} is not a kind of manifest that can be read: save it as CSV or Parquet"
            )
        return Sheet(
            pa.schema([("image_path", pa.string())]),
            lambda: [(1, [files.leaf(url)])],
            files.parent(url),
            listed=True,
        )
    if glob.has_magic(url):
        root = files.parent(re.split(r"[*?[]", url)[0])
        while not glob.has_magic(step := url[len(root) + 1 :].partition("/")[0]) or files.is_folder(
            f"{root}/{step}"
        ):
            root = f"{root}/{step}"  # a folder with brackets in its name is not a pattern
        pattern = re.compile(glob_translate(url[len(root) + 1 :]))
        if files.is_folder(root) and (
            paths := [path for path in files.walk(root) if pattern.match(path)]
        ):
            return folders.list_folder(root, paths, split_pages=split_pages)
        raise InputError(f"nothing matches {files.redact(url)}")
    raise InputError(f"{files.redact(url)} does not exist")
