"""INPUT to rows: a Parquet or CSV manifest, a folder, a glob, or one image."""

from __future__ import annotations

import bisect
import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from fsspec.utils import glob_translate

from pickglass.schemas import InputError, Row
from pickglass.storage import files
from pickglass.storage.manifests import cells, folders, tables
from pickglass.storage.manifests.rows import column_names, parse_row, passed_columns
from pickglass.storage.manifests.sheet import Sheet


@dataclass(frozen=True)
class Manifest:
    url: str
    sheet: Sheet
    split: str | None = None
    stamp: tuple[str, str] | None = None
    """The URL of its file, and what `files.stat` gave for that when it was opened."""

    @cached_property
    def _names(self) -> tuple[str, ...]:
        try:
            names = column_names(tuple(self.sheet.schema.names))
        except ValueError as error:
            raise InputError(f"{self.url} {error}") from error
        if self.split is not None and "split" not in names:
            raise InputError(f"{self.url} has no `split` column to choose {self.split!r} from")
        return names

    @cached_property
    def columns(self) -> pa.Schema:
        """The columns that pass through to the items."""
        return passed_columns(pa.schema(zip(self._names, self.sheet.schema.types, strict=True)))

    @property
    def embedded(self) -> bool:
        """Whether it holds the scans themselves."""
        return "image_bytes" in self._names

    def rows(self, piece: int | None = None) -> Iterator[Row]:
        """Those of one of the sheet's pieces, or else all.

        Raises `InputError`, with the row and the fix, at the first that makes no sense.
        """
        splits, count = set(), int(piece is not None)  # a piece may have none
        for number, line in self.sheet.lines() if piece is None else self.sheet.pieces[piece]():
            if all(value is None for value in line) and not self.embedded:
                continue
            if self.split is not None:
                split = line[self._names.index("split")]
                if cells.word(split) != cells.word(self.split):
                    splits.add(str(split))
                    continue
            try:
                yield parse_row(self._names, line, number, self._url)
            except ValueError as error:
                raise InputError(f"{self.url}, row {number}: {error}") from error
            count += 1
        if piece is not None and self.stamp and files.stat(self.stamp[0])[1] != self.stamp[1]:
            raise InputError(f"{self.url} was changed after it was checked")
        if splits and not count:
            raise InputError(
                f"{self.url} has no rows in the split {self.split!r}; it "
                f"has {', '.join(sorted(splits)[:10])}"
            )
        if not count:
            raise InputError(f"{self.url} is empty: it has no scans to inspect")

    def row(self, number: int) -> Row | None:
        """The one with this number. Only its piece is read."""
        rows = self.rows(bisect.bisect(self.sheet.starts, number) - 1)
        return next((row for row in rows if row.number == number), None)

    def _url(self, path: str) -> str:
        return (
            f"{self.sheet.folder}/{path}"
            if self.sheet.listed
            else files.resolve(self.sheet.folder, path)
        )


def open_manifest(
    source: files.PathLike, split: str | None = None, *, split_pages: bool = False
) -> Manifest:
    """Open what `audit` would take as its source. Its rows are read as they are asked for.

    Args:
        source: a Parquet or CSV manifest, a folder, a glob or one image.
        split: keeps the rows of one split.
        split_pages: in a folder, whether a file of several pages gives a row for each.
    """
    url = files.absolute(source)
    try:
        sheet = _sheet(url, split_pages)
        stamp = None if sheet.listed or files.is_folder(url) else (url, files.stat(url)[1])
        return Manifest(files.redact(url), sheet, split, stamp)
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
            [lambda: [(1, [files.leaf(url)])]],
            files.parent(url),
            listed=True,
        )
    if glob.has_magic(url):
        # A folder with brackets in its name is not a pattern.
        root, *steps = url.split("/")
        while len(steps) > 1 and (
            not glob.has_magic(steps[0]) or files.is_folder(f"{root}/{steps[0]}")
        ):
            root = f"{root}/{steps.pop(0)}"
        pattern = re.compile(glob_translate(url[len(root) + 1 :]))
        if files.is_folder(root) and (
            paths := [path for path in files.walk(root) if pattern.match(path)]
        ):
            return folders.list_folder(root, paths, split_pages=split_pages)
        raise InputError(f"nothing matches {files.redact(url)}")
    raise InputError(f"{files.redact(url)} does not exist")
