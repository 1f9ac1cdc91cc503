"""Which columns an evaluation is sliced by."""

from collections.abc import Iterable, Sequence
from typing import Any

from pickglass.schemas import InputError

_USUAL = ("model", "defect_type")
_MOST_VALUES = 500


class Slices:
    """Those asked for; and by model and by defect type, where they vary."""

    def __init__(self, asked: Sequence[str]) -> None:
        self._asked = asked
        self.values: dict[str, set[str]] = {name: set() for name in (*_USUAL, *asked)}

    def add(self, column: str, values: Iterable[Any]) -> None:
        """Take in what some goods have in one of the columns."""
        if len(self.values[column]) <= _MOST_VALUES:
            self.values[column].update(map(str, values))

    def chosen(self) -> tuple[str, ...]:
        for name in self._asked:
            if not 0 < len(self.values[name]) <= _MOST_VALUES:
                raise InputError(
                    f"cannot slice by {name!r}: it must be a column of the "
                    f"items, with at most {_MOST_VALUES} values"
                )
        return tuple(
            name
            for name, found in self.values.items()
            if name in self._asked or 1 < len(found) <= _MOST_VALUES
        )
