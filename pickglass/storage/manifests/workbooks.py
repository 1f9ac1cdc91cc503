"""A manifest in an Excel workbook."""

import io
import itertools
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any

import pyarrow as pa

from pickglass.schemas import InputError
from pickglass.storage import files
from pickglass.storage.manifests import cells
from pickglass.storage.manifests.sheet import TITLE_LINES, Line, Sheet

MOST_BYTES, MOST_CELLS = 500_000_000, 20_000_000
"""Of a workbook once it is unzipped."""
_MOST_COLUMNS, _LAST_ROW = 1000, 1_048_576
_EXACT_DIGITS = 15
_NOT_WORKED_OUT = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>'
)
_MERGED = re.compile(rb'<mergeCell ref="(\w+:\w+)"')
_PADDED = re.compile(r'((?:"[^"]*"|\\.)*)(0+)((?:"[^"]*"|\\.)*)')  # a format such as "R-"000


def read_workbook(url: str, column: str = "image_path") -> Sheet:
    """The one sheet that has `column` in a header. Cells become the text that Excel shows."""
    import openpyxl

    try:
        archive = zipfile.ZipFile(file := io.BytesIO(files.read_bytes(url)))
        if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
            raise InputError(f"{url} unzips to over {MOST_BYTES:,} bytes: save it as CSV")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            found = {
                each.title: table for each in book.worksheets if (table := _table(each, column))
            }
    except InputError, OSError:
        raise
    except Exception as error:  # whatever the zip and XML libraries raise
        raise InputError(f"{url} cannot be read as a workbook: {error}") from error
    if len(found) != 1:
        raise InputError(
            f"{url} has `{column}` on the sheets {' and '.join(found)}: keep one"
            if found
            else f"{url} has no `{column}` column on any sheet: add one"
        )
    ((title, (names, lines)),) = found.items()
    markup = archive.read(
        book[title]._worksheet_path
    )  # openpyxl's quick reader drops both of these
    if formula := _NOT_WORKED_OUT.search(markup):
        raise InputError(
            f"{url}: the formula in {formula[1].decode()} has no value yet: open it, and save it"
        )
    _fill_merged(lines, (each.decode() for each in _MERGED.findall(markup)))
    schema = pa.schema([(name, pa.string()) for name in names])
    return Sheet(schema, [lambda: lines], files.parent(url))


def _table(sheet: Any, column: str) -> tuple[list[str], list[Line]] | None:
    sheet.reset_dimensions()  # which some writers state wrongly
    rows = enumerate(sheet.iter_rows(max_row=_LAST_ROW), 1)
    for _, row in itertools.islice(rows, TITLE_LINES):
        names = [_text(cell, 0) or "" for cell in row[:_MOST_COLUMNS]]
        if column in map(cells.word, names):
            break
    else:
        return None
    lengths = [cells.word(name) in cells.LENGTHS for name in names]
    lines = list[Line]()
    for number, row in rows:
        if len(lines) * len(names) > MOST_CELLS:
            raise ValueError(f"it has over {MOST_CELLS:,} cells; save it as CSV")
        line = [
            cell.value if length and isinstance(cell.value, int | float) else _text(cell, number)
            for cell, length in zip(row, lengths, strict=False)
        ]
        if any(each is not None for each in line):
            lines.append((number, line + [None] * (len(names) - len(line))))
    return names, lines


def _fill_merged(lines: list[Line], ranges: Iterable[str]) -> None:
    """A cell that is merged down several rows belongs to each."""
    from openpyxl.utils import range_boundaries

    numbers = [number for number, _ in lines]
    for left, top, _, bottom in map(range_boundaries, ranges):
        first, *others = lines[bisect_left(numbers, top) : bisect_right(numbers, bottom)] or [
            (0, [])
        ]
        for _, line in others if first[0] == top and left <= len(first[1]) else ():
            line[left - 1] = first[1][left - 1]  # type: ignore[index]


def _text(cell: Any, number: int) -> str | None:
    value = cell.value
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, int | float) and abs(value) >= 10**_EXACT_DIGITS:
        raise ValueError(f"in row {number}, {value:.0f} has lost digits; format its column as text")
    text = (cells.text(value) or "").strip()
    if type(value) is int and (padded := _PADDED.fullmatch(cell.number_format)):
        before, after = (re.sub(r'["\\]', "", padded[n]) for n in (1, 3))
        return before + text.zfill(len(padded[2])) + after
    return text or None
