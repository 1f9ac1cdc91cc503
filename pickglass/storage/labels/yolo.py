"""YOLO's text files, as Darknet, Ultralytics and the labelling tools write them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

import yaml

from pickglass.storage import files
from pickglass.storage.labels.entry import Entry, Shape

_LISTS = ("classes.txt", "obj.names", "_darknet.labels")
_SLACK = 0.1  # by which a share of the scan may lie outside it


@dataclass(frozen=True)
class Dataset:
    """What a file of class names says."""

    source: str | None = None
    names: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False


def is_class_list(path: str) -> bool:
    return files.leaf(path) in _LISTS or path.lower().endswith((".yaml", ".yml"))


def dataset_finder(paths: list[str], read: Callable[[str], bytes]) -> Callable[[str], Dataset]:
    """A function that gives the class names in a folder, or else the nearest above it."""
    lists = [path for path in paths if is_class_list(path)]

    @cache
    def find(folder: str) -> Dataset:
        here = (_dataset(path, read(path)) for path in lists if files.parent(path) == folder)
        return next(filter(None, here), None) or (
            find(files.parent(folder)) if folder else Dataset()
        )

    return find


def _dataset(path: str, data: bytes) -> Dataset | None:
    text = data.decode("utf-8-sig", "replace")
    if files.leaf(path) in _LISTS:
        return Dataset(path, dict(enumerate(map(str.strip, text.splitlines()))))
    try:
        content = yaml.safe_load(text)
        names = content["names"]
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        plain = {int(n): str(name) for n, name in numbered if not isinstance(name, list | dict)}
        return Dataset(path, plain, "kpt_shape" in content)
    except yaml.YAMLError, TypeError, KeyError, ValueError, RecursionError:  # another's settings
        return None


def read(source: str, data: bytes, dataset: Dataset) -> Entry:
    """Raises ValueError unless every line is an object."""
    lines = filter(None, map(str.split, data.decode("utf-8-sig").splitlines()))
    return Entry(source, None, list(_shapes(lines, dataset)), normalised=True)


def _shapes(lines: Iterator[list[str]], dataset: Dataset) -> Iterator[Shape]:
    """A class, then a centre and a size, or else a polygon. A confidence may follow either."""
    for kind, *rest in lines:
        number, values = float(kind), list(map(float, rest))
        tracked = len(rest) == 6 and rest[-1].isdigit() and values[-1] > 1
        is_box = len(values) < 6 or tracked or dataset.has_keypoints
        values = values[:4] if is_box else values[: len(values) // 2 * 2]
        if len(values) < 4 or number < 0 or not number.is_integer():
            raise ValueError("a line is not a class and four numbers or more")
        if not all(-_SLACK <= each <= 1 + _SLACK for each in values):
            raise ValueError("its numbers are not shares of the scan, from 0 to 1")
        label = dataset.names.get(int(number), str(int(number)))
        if is_box:
            x, y, width, height = values
            yield Shape.of(x - width / 2, y - height / 2, width, height, label)
        else:
            yield Shape.around(zip(values[::2], values[1::2], strict=True), label)
