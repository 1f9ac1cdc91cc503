"""Pascal VOC, and CVAT for images."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import charset_normalizer

from pickglass.storage.labels.entry import Entry, Shape, size_of

_EDGES = "xmin", "ymin", "xmax", "ymax"


def read(source: str, data: bytes) -> list[Entry] | None:
    """None if it is some other XML."""
    if not re.search(rb"<annotations?[\s>/]", data[:4096].replace(b"\0", b"")):
        return None
    try:
        root = ElementTree.fromstring(data)
    except ElementTree.ParseError, ValueError:  # saved in a code page, as on Windows
        root = ElementTree.fromstring(str(charset_normalizer.from_bytes(data).best()))
    if root.tag == "annotation":
        return [_voc(source, root)]
    if root.tag != "annotations":
        return None
    if root.find("track") is not None:
        raise ValueError('it holds the tracks of a video: export it as "CVAT for images"')
    return [_cvat(source, image) for image in root.findall("image")]


def _voc(source: str, root: Element) -> Entry:
    """Corners count from 1, and both lie in the box; unless a 0 or a fraction shows otherwise."""
    things = root.findall("object")
    corners = [[float(each.findtext(f"bndbox/{edge}", "")) for edge in _EDGES] for each in things]
    first = int(all(each >= 1 and each.is_integer() for box in corners for each in box))
    shapes = [
        Shape.around([(left - first, top - first), (right, bottom)], thing.findtext("name"))
        for thing, (left, top, right, bottom) in zip(things, corners, strict=True)
    ]
    size = size_of(root.findtext("size/width"), root.findtext("size/height"))
    return Entry(source, root.findtext("filename"), shapes, size, named_after_scan=True)


def _cvat(source: str, image: Element) -> Entry:
    shapes = [_cvat_shape(each) for each in image if each.tag != "tag"]
    entry = Entry(source, image.attrib["name"], shapes)
    entry.size = size_of(image.get("width"), image.get("height"))
    entry.folders = [image.attrib["subset"]] if image.get("subset") else []
    return entry.with_tags(each.get("label") for each in image.findall("tag"))


def _cvat_shape(drawn: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(drawn.attrib[name]) for name in names]

    label = drawn.get("label")
    if drawn.tag == "box":
        shape = Shape.around([numbers("xtl", "ytl"), numbers("xbr", "ybr")], label)
    elif drawn.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        shape = Shape(x - across, y - down, x + across, y + down, label)
    elif drawn.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        shape = Shape.of(left, top, width, height, label)
    elif drawn.tag == "cuboid":
        corners = (f"{corner}{face}" for corner in ("tl", "bl", "tr", "br") for face in (1, 2))
        shape = Shape.around((numbers(f"x{each}", f"y{each}") for each in corners), label)
    else:  # a polygon, a line, points, or a skeleton of points
        points = ";".join(each.attrib["points"] for each in drawn.iter() if "points" in each.attrib)
        shape = Shape.around((each.split(",") for each in points.split(";")), label)
    return shape.turned(drawn.get("rotation"))
