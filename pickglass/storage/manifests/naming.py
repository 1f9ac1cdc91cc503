"""Columns that come from each scan's path, and the scale: `--names` and `--mm-per-pixel`."""

import posixpath
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.stuck import camera_of
from pickglass.schemas import InputError, Row
from pickglass.schemas.tables import RECORD
from pickglass.storage.manifests import cells
from pickglass.storage.manifests.rows import KNOWN, parse_row, passed_columns

_FIELD = re.compile(r"\{([^{}]*)\}|(\*)")
_NUMBER = r"\d+(?:\.\d+)?"
_SHAPES = {"frame": r"\d+", "page": r"\d+"} | dict.fromkeys(cells.LENGTHS, _NUMBER)
_TAKEN = {*RECORD.names, "image_bytes", "mask_path", "more_mask_paths", "boxes", "points"} - {
    "model"
}
_MOST_OPEN = 6  # parts of one name that can hold anything; matching more could take very long


@dataclass(frozen=True)
class Naming:
    names: str | None = None
    """Such as `{model}/{roll}_{frame}.png`. It is matched against the end of each path."""
    mm_per_pixel: float | None = None
    """For the rows that give none."""

    def __post_init__(self) -> None:
        if self.mm_per_pixel is not None and not 0 < self.mm_per_pixel <= cells.MOST_MM_PER_PIXEL:
            raise InputError(
                f"--mm-per-pixel must be above 0, and at most {cells.MOST_MM_PER_PIXEL}"
            )
        if self.names is None:
            return
        bare = _FIELD.sub("", self.names)
        if not self.fields or "{" in bare or "}" in bare:
            raise InputError("--names needs columns in braces, as in '{model}/{roll}_{frame}.png'")
        if wrong := [
            name for name in self.fields if name in _TAKEN or not re.fullmatch(r"[\w -]+", name)
        ]:
            raise InputError(f"--names cannot give a column named {wrong[0]!r}")
        open_parts = (
            sum(cells.word(each[1]) not in _SHAPES for each in _FIELD.finditer(step))
            for step in self._steps
        )
        if max(open_parts) > _MOST_OPEN:
            raise InputError(f"--names may have {_MOST_OPEN} text columns or stars in one name")
        if len(set(self.fields)) < len(self.fields) or "}{" in self.names:
            raise InputError("--names needs each column once, with something between any two")

    def __bool__(self) -> bool:
        return self.names is not None or self.mm_per_pixel is not None

    @cached_property
    def fields(self) -> list[str]:
        written = [found[1] for found in _FIELD.finditer(self.names or "") if not found[2]]
        return [word if (word := cells.word(name)) in KNOWN else name for name in written]

    @property
    def columns(self) -> list[str]:
        """The names of all that it gives."""
        return list(dict.fromkeys(self.fields + ["mm_per_pixel"] * bool(self.mm_per_pixel)))

    def of(self, path: str) -> dict[str, Any]:
        """A path's fields. Raises ValueError if it does not fit, or does so in two ways."""
        if self.names is None:
            return {}
        path = self._end_of(path)
        if not re.search(r"(\.\w+|\.\{[^{}]*\}|\*)$", self._steps[-1]):  # it gives no extension
            path = posixpath.splitext(path)[0]
        short, long = (pattern.fullmatch(path) for pattern in self._patterns[:2])
        if not (short and long):
            raise ValueError(f"its path does not fit --names {self.names!r}")
        pairs = zip(self.fields, short.groups(), long.groups(), strict=True)
        for name, one, other in pairs:
            if one != other:
                raise ValueError(f"by --names, its {name} could be {one!r} or {other!r}")
        return dict(zip(self.fields, short.groups(), strict=True))

    def _end_of(self, path: str) -> str:
        return "/".join(path.replace("\\", "/").split("/")[-len(self._steps) :])

    def _guess(self, path: str) -> dict[str, Any]:
        """For a path that only begins as it should, so that its roll is known to lack it."""
        found = self._patterns[2].match(self._end_of(path))
        return dict(zip(self.fields, found.groups(), strict=True)) if found else {}

    @cached_property
    def _steps(self) -> list[str]:
        return (self.names or "").replace("\\", "/").strip("/").split("/")

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], ...]:
        """With fields that take as little as they can; as much; and with no extension."""
        whole = "/".join(self._steps)

        def pattern(lazy: str, text: str) -> re.Pattern[str]:
            fields, parts, end = iter(self.fields), [], 0
            for found in _FIELD.finditer(text):
                field = "[^/]*?" if found[2] else f"({_SHAPES.get(next(fields), f'[^/]+{lazy}')})"
                parts += [re.escape(text[end : found.start()]), field]
                end = found.end()
            return re.compile("".join([*parts, re.escape(text[end:])]), re.I)

        return pattern("?", whole), pattern("", whole), pattern("", re.sub(r"\.\w+$", "", whole))

    def extend(self, values: dict[str, Any], url: str, listed: bool) -> str | None:
        """Fill in a row's empty cells, or all if it is only `listed`. Returns any problem."""
        try:
            given, problem = self.of(url), None
        except ValueError as error:
            given, problem = self._guess(url), f"bad name: {error}"
        for name in self.columns:
            if listed or values.get(name) in (None, ""):
                values[name] = given.get(
                    name, self.mm_per_pixel if name == "mm_per_pixel" else None
                )
        return problem

    def row(self, path: str, url: str, number: int) -> Row:
        """For a scan in a watched folder, whose first subfolder is by default its style."""
        values: dict[str, Any] = {"image_path": path, "model": camera_of(path)}
        problem = self.extend(values, url, listed=True)
        try:
            row = parse_row(list(values), list(values.values()), number, lambda _: url)
        except ValueError as error:
            row, problem = Row(path, path, url, number=number), f"bad name: {error}"
        return replace(row, id=path, image_path=path, problem=problem)

    def extended(self, records: pa.Table) -> pa.Table:
        """A watched run's records, with the columns that their paths give."""
        if not self:
            return records
        urls = pc.struct_field(records["detail"], "url").to_pylist()
        rows = [self.row("scan", url, 0).columns for url in urls]
        names = pa.schema((name, pa.string()) for name in ("image_path", *self.columns))
        for column in passed_columns(names):
            cells = pa.array([row.get(column.name) for row in rows], column.type)
            records = records.append_column(column, cells)
        return records
