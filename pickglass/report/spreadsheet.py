"""CSV that a spreadsheet opens correctly and safely."""

import csv
import io
from collections.abc import Iterable
from typing import Any

_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def to_csv(rows: Iterable[Iterable[Any]], *, first: bool = True) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which keeps it text.

    The `first` rows of a file carry the mark by which Excel knows UTF-8.
    """
    text = io.StringIO()
    safe = (
        [
            f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA) else cell
            for cell in row
        ]
        for row in rows
    )
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return text.getvalue().encode("utf-8-sig" if first else "utf-8")
