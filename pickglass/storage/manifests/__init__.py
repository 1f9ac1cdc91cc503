"""INPUT to rows: a manifest's file, a folder, a glob, one image, or what a program holds."""

import bisect
import glob
import itertools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
from fsspec.utils import glob_translate

from pickglass.schemas import InputError, Row
from pickglass.storage import files
from pickglass.storage.manifests import cells, tables
from pickglass.storage.manifests.naming import Naming
from pickglass.storage.manifests.numbers import decimal_mark
from pickglass.storage.manifests.rows import column_names, parse_row, passed_columns
from pickglass.storage.manifests.sheet import Sheet

type Source = files.PathLike | Any
"""A path; or an array, a list of arrays, paths or dicts, or an Arrow or pandas table."""


@dataclass(frozen=True)
class Manifest:
    url: str
    sheet: Sheet
    split: str | None = None
    stamp: tuple[str, str] | None = None
    """The URL of its file, and what `files.stat` gave for that when it was opened."""
    naming: Naming = field(default_factory=Naming)

    @cached_property
    def _written(self) -> tuple[str, ...]:
        """The sheet's own columns, by the names that they have here."""
        try:
            return column_names(tuple(self.sheet.schema.names))
        except ValueError as error:
            raise InputError(f"{self.url} {error}") from error

    @cached_property
    def _names(self) -> tuple[str, ...]:
        names = (
            *self._written,
            *(each for each in self.naming.columns if each not in self._written),
        )
        if self.split is not None and "split" not in names:
            raise InputError(f"{self.url} has no `split` column to choose {self.split!r} from")
        return names

    @cached_property
    def columns(self) -> pa.Schema:
        """The columns that pass through to the items."""
        types = itertools.zip_longest(self._names, self.sheet.schema.types, fillvalue=pa.string())
        own = self.naming.fields
        return passed_columns(
            pa.schema((name, pa.string() if name in own else kind) for name, kind in types)
        )

    @cached_property
    def mark(self) -> str | None:
        """Its decimal mark, which takes a pass over it if it has lengths as text."""
        kinds = enumerate(zip(self._written, self.sheet.schema.types, strict=True))
        places = [n for n, (name, kind) in kinds if name in cells.LENGTHS and kind == pa.string()]
        lines = self.sheet.lines() if places else ()
        try:
            found = decimal_mark(
                (f"row {number}", line[n]) for number, line in lines for n in places
            )
        except ValueError as error:
            raise InputError(f"{self.url}: {error}") from error
        return found or self.sheet.mark

    @property
    def embedded(self) -> bool:
        """Whether it holds the scans themselves."""
        return "image_bytes" in self._names

    def rows(self, piece: int | None = None) -> Iterator[Row]:
        """Those of one of the sheet's pieces, or else all.

        Raises `InputError`, with the row and the fix, at the first that makes no sense.
        """
        self.mark  # noqa: B018  Its error is the file's, and not one row's.
        splits, count = set(), int(piece is not None)  # a piece may have none
        for number, line in self.sheet.lines() if piece is None else self.sheet.pieces[piece]():
            if all(value is None for value in line) and not self.embedded:
                continue
            line, problem = self._named(line)
            if self.split is not None:
                split = line[self._names.index("split")]
                if cells.word(split) != cells.word(self.split):
                    splits.add(str(split))
                    continue
            try:
                row = parse_row(self._names, line, number, self._url, self.mark)
            except ValueError as error:
                raise InputError(f"{self.url}, row {number}: {error}") from error
            row.problem = problem
            yield row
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

    def _named(self, line: Sequence[Any]) -> tuple[Sequence[Any], str | None]:
        """The line with what `naming` gives, and any problem with that."""
        if not self.naming:
            return line, None
        values = dict(zip(self._written, line, strict=True))
        values |= {name: cells.text(values.get(name)) for name in self.naming.fields}
        url = self._url(cells.text(values.get("image_path")) or "")
        problem = self.naming.extend(values, files.public(url), self.sheet.listed)
        return [values[name] for name in self._names], problem

    def _url(self, path: str) -> str:
        return (
            f"{self.sheet.folder}/{path}"
            if self.sheet.listed
            else files.resolve(self.sheet.folder, path)
        )


def open_manifest(
    source: Source,
    split: str | None = None,
    *,
    split_pages: bool = False,
    names: str | None = None,
    mm_per_pixel: float | None = None,
    styles: Collection[str] = (),
) -> Manifest:
    """Open what `audit` would take as its source. Its rows are read as they are asked for.

    Args:
        source: a manifest's file, a folder, a glob or one image; or arrays, paths or a table.
        split: keeps the rows of one split.
        split_pages: in a folder, whether a file of several pages gives a row for each.
        names: a pattern that takes columns from each path, such as "{model}/{roll}_{frame}.png".
        mm_per_pixel: the scale of the rows that give none.
        styles: the models' names, by which a folder's subfolders are told for styles.
    """
    naming = Naming(names, mm_per_pixel)
    if not isinstance(source, str | os.PathLike):
        from pickglass.storage.manifests.memory import sheet_of

        return Manifest("what was given", sheet_of(source), split, None, naming)
    url = files.absolute(source)
    try:
        sheet = _sheet(url, {"split_pages": split_pages, "styles": styles})
        stamp = None if sheet.listed or files.is_folder(url) else (url, files.stat(url)[1])
        return Manifest(files.redact(url), sheet, split, stamp, naming)
    except OSError as error:
        raise InputError(files.redact(f"cannot read {url}: {error}")) from error


def _sheet(url: str, listing: dict[str, Any]) -> Sheet:
    if files.is_folder(url):
        paths = files.walk(url)
        data = [path for path in paths if not files.leaf(path).startswith((".", "_"))]
        if data and all(path.endswith(".parquet") for path in data):
            return tables.read_parquet(url, data)
        return _listed(url, paths, listing)
    if files.exists(url):
        name = url.lower()
        if name.endswith((".parquet", ".pq")):
            return tables.read_parquet(url)
        if name.endswith((".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".json")):
            return tables.read_table(url)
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
            return _listed(root, paths, listing)
        raise InputError(f"nothing matches {files.redact(url)}")
    raise InputError(f"{files.redact(url)} does not exist")


def _listed(folder: str, paths: list[str], listing: dict[str, Any]) -> Sheet:
    from pickglass.storage.manifests.folders import list_folder  # whose readers use this package

    return list_folder(folder, paths, **listing)
