"""Numbers in text. Only the rest of its file can tell whether `1.384` is over a thousand."""

import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

_GROUPED = {".": r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", ",": r"[1-9]\d{0,2}(\.\d{3})+(,\d*)?"}
_MARK_NAMES = {".": "point", ",": "comma"}


def readings(cell: Any) -> dict[str, float]:
    """What a cell means, by each decimal mark with which it is a number."""
    if isinstance(cell, Real | Decimal):
        return dict.fromkeys(".,", float(cell))
    text, found = re.sub(r"[\s'\u2019]|mm$", "", str(cell).lower()), {}
    for mark, other in (".,", ",."):
        plain = text.replace(other, "") if re.fullmatch(_GROUPED[mark], text) else text
        if re.fullmatch(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?", plain[:50], re.ASCII):
            found[mark] = float(plain[:50].replace(",", ".")) if len(plain) <= 50 else float("inf")
    return found


def decimal_mark(cells: Iterable[tuple[str, Any]]) -> str | None:
    """The one that a file's cells show; None if none does. Each comes with where it is.

    Raises:
        ValueError: if they show both.
    """
    shown: dict[str, str] = {}
    for where, cell in cells:
        if (
            isinstance(cell, str)
            and ("." in cell or "," in cell)
            and len(found := readings(cell)) == 1
        ):
            shown.setdefault(min(found), f"{cell!r} ({where})")
            if len(shown) > 1:
                both = (f"{each} has a decimal {_MARK_NAMES[mark]}" for mark, each in shown.items())
                raise ValueError(f"{', and '.join(both)}: write all its numbers one way")
    return next(iter(shown), None)


def number(cell: Any, mark: str | None) -> float | None:
    """None if it is no number. Raises ValueError if it could be two, and no `mark` says which.

    Where nothing is known of the file, `mark` is empty: a lone point is then a decimal one.
    """
    found = readings(cell)
    if mark in found:
        return found[mark]
    if len(set(found.values())) > 1 and (mark is None or "," in cell):
        raise ValueError(
            f"the number {cell!r} is ambiguous: write it with no thousands separator, "
            "or with other than three decimals"
        )
    return next(iter(found.values()), None)
