"""CSV and Excel files that a spreadsheet opens correctly and safely."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_FORMULA = re.compile(r"'* *[=+\-@\t\r\n]")  # or text that would look like a guarded one
_WIDEST = 400  # pixels, of a column


def guarded(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    """The inverse of `guarded`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def to_csv(rows: Iterable[Iterable[Any]], *, first: bool = True) -> bytes:
    """The `first` rows of a file carry the mark by which Excel knows UTF-8."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(guarded, row) for row in rows)
    return text.getvalue().encode("utf-8-sig" if first else "utf-8")


def to_xlsx(sheets: Mapping[str, Sequence[Sequence[Any]]]) -> bytes:
    """A workbook, from each sheet's rows under their header. Text stays text: `007`, or `=1`."""
    import xlsxwriter

    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        header, text = book.add_format({"bold": True}), book.add_format({"num_format": "@"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for down, row in enumerate(rows):
                for across, cell in enumerate(row):
                    if isinstance(cell, str):
                        sheet.write_string(down, across, cell, text if down else header)
                    elif cell is not None:
                        sheet.write_number(down, across, cell)
                if down == min(len(rows) - 1, 100):  # measuring every row would be slow
                    sheet.autofit(_WIDEST)
            sheet.freeze_panes(1, 0)
    return file.getvalue()
