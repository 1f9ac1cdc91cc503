"""A manifest's raw table, whatever it was read from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

TITLE_LINES = 30
"""The most that may come before a header."""

type Line = tuple[int, Sequence[Any]]
"""A row's number, and its cells in the schema's order."""


@dataclass(frozen=True)
class Sheet:
    schema: pa.Schema
    pieces: Sequence[Callable[[], Iterable[Line]]]
    """Each gives some of the lines. A cluster's workers read them side by side."""
    folder: str
    """What its paths are relative to."""
    listed: bool = False
    """Whether it is a listing of files rather than something a person wrote."""
    skipped: list[str] = field(default_factory=list)
    """Files in a listed folder that are not scans."""
    starts: Sequence[int] = (1,)
    """The number of each piece's first line, or a lower one."""
    absent: int = 0
    """How many scans a listed folder has labels for, and lacks."""
    mark: str | None = ""
    """The decimal mark where no cell shows it, as `numbers.number` takes it."""

    def lines(self) -> Iterator[Line]:
        return (line for piece in self.pieces for line in piece())
