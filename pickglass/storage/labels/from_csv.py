"""Roboflow's TensorFlow CSV, and VisA's list of splits."""

import csv

from pickglass.storage import files
from pickglass.storage.labels.entry import Entry, Shape, size_of
from pickglass.storage.manifests import cells

_BOXES = b"filename,width,height,class,xmin,ymin,xmax,ymax"
_VISA = b"object,split,label,image,mask"


def read(source: str, data: bytes) -> list[Entry] | None:
    """None if it is some other table."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    if not data.startswith((_BOXES, _VISA)):
        return None
    rows = csv.DictReader(data.decode().splitlines())
    if data.startswith(_VISA):
        if files.leaf(source) != "1cls.csv":  # its other lists divide the same scans otherwise
            return None
        return [
            Entry(source, row["image"], label=cells.label(row["label"]), split=row["split"])
            for row in rows
        ]
    shapes: dict[tuple[str, tuple[int, int] | None], list[Shape]] = {}
    for row in rows:
        own = shapes.setdefault((row["filename"], size_of(row["width"], row["height"])), [])
        if row["xmin"]:
            corners = (row["xmin"], row["ymin"]), (row["xmax"], row["ymax"])
            own.append(Shape.around(corners, row["class"]))
    return [Entry(source, name, own, size) for (name, size), own in shapes.items()]
