"""What one label file says of one scan, before it is known which scan that is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pickglass.schemas import Box
from pickglass.storage.manifests import cells

_NOT_OBJECTS = {"_ignore_", "_background_", *cells.CLEAN_WORDS}  # as `cells.word` gives them


class Shape(NamedTuple):
    """The bounds of a labelled object."""

    left: float
    top: float
    right: float
    bottom: float
    label: Any = None

    @classmethod
    def around(cls, points: Iterable[Sequence[Any]], label: Any) -> Shape:
        xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
        if not all(map(math.isfinite, xs + ys)):
            raise ValueError("a coordinate is not a number")
        return cls(min(xs), min(ys), max(xs), max(ys), label)

    @classmethod
    def of(cls, x: Any, y: Any, width: Any, height: Any, label: Any) -> Shape:
        return cls.around([(x, y), (float(x) + float(width), float(y) + float(height))], label)

    def turned(self, degrees: Any, about: tuple[float, float] | None = None) -> Shape:
        """Clockwise; by default about its centre."""
        x, y = about or ((self.left + self.right) / 2, (self.top + self.bottom) / 2)
        cos, sin = (f(math.radians(float(degrees or 0))) for f in (math.cos, math.sin))
        corners = [(a - x, b - y) for a in (self.left, self.right) for b in (self.top, self.bottom)]
        return self.around(
            ((x + a * cos - b * sin, y + a * sin + b * cos) for a, b in corners), self.label
        )


@dataclass
class Entry:
    source: str
    """The label file's path within the folder."""
    name: str | None = None
    """The scan's path as that file gives it. With none, the file is named after its scan."""
    shapes: list[Shape] | None = None
    """None if the objects were not labelled."""
    size: tuple[int, int] | None = None
    """The width and height that the file says the scan has."""
    normalised: bool = False
    """Whether the shapes are in shares of the scan's size, and not in pixels."""
    label: int | None = None
    split: str | None = None
    folders: list[str] = field(default_factory=list)
    """Further folders that the scan may lie in, such as its subset."""
    named_after_scan: bool = False
    """Whether the file's own name counts before `name`, which goes stale if both are renamed."""

    def boxes(self, width: int, height: int) -> tuple[Box, ...] | None:
        """In a scan of this size, and cut to it."""
        if self.shapes is None:
            return None
        across, down = (width, height) if self.normalised else (1, 1)
        boxes = []
        for shape in self.shapes:
            left, top = max(shape.left * across, 0), max(shape.top * down, 0)
            right, bottom = min(shape.right * across, width), min(shape.bottom * down, height)
            if cells.word(shape.label) in _NOT_OBJECTS:
                continue
            if right < left or bottom < top:
                raise ValueError(f"a box lies outside the {width}x{height} scan")
            x, y = min(left, width - 1), min(top, height - 1)
            boxes.append(cells.box(x, y, right - left, bottom - top, shape.label))
        return tuple(boxes)

    def with_tags(self, tags: Iterable[Any]) -> Entry:
        """Tags on the whole scan. With no shapes, a tag that is not understood leaves it open."""
        words = set(map(cells.word, tags))
        if words and not self.shapes and not words <= cells.CLEAN_WORDS:
            self.shapes, self.label = None, 1 if words & cells.DEFECT_WORDS else None
        return self


def size_of(width: Any, height: Any) -> tuple[int, int] | None:
    """Some tools leave it out, or write zeros."""
    size = round(float(width or 0)), round(float(height or 0))
    return size if min(size) > 0 else None
