"""A manifest's raw table, whatever it was read from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Sheet:
    schema: pa.Schema
    lines: Callable[[], Iterable[tuple[int, list[Any] | tuple[Any, ...]]]]
    """Gives each row's number and its cells, in the schema's order."""
    folder: str
    """What its paths are relative to."""
    listed: bool = False
    """Whether it is a listing of files rather than something a person wrote."""
    skipped: list[str] = field(default_factory=list)
    """Files in a listed folder that are not scans."""
