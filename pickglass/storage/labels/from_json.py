"""COCO, labelme, Label Studio and Create ML."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pickglass.storage.labels import brush
from pickglass.storage.labels.entry import Entry, Shape, size_of

_SIGNS = b'"annotations"', b'"shapes"', b'"annotation_id"'


def read(source: str, data: bytes) -> list[Entry] | None:
    """None if it is some other JSON."""
    if not any(sign in data.replace(b"\0", b"") for sign in _SIGNS):
        return None
    content = json.loads(data)
    if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
        return None if "image_info" in source else _coco(source, content)  # which has no labels
    if isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys():
        return [_labelme(source, content)]
    tasks = content if isinstance(content, list) else [content]
    if not all(isinstance(task, dict) for task in tasks):
        return None
    if all("data" in task for task in tasks):
        return [_label_studio(source, task) for task in tasks]
    if all("image" in task and "annotations" in task for task in tasks):
        return [_create_ml(source, task) for task in tasks]
    if any("annotation_id" in task for task in tasks):
        return [_label_studio_short(source, task) for task in tasks]
    return None


def _coco(source: str, coco: dict[str, Any]) -> list[Entry] | None:
    """Tools write an id as 1 in one place and "1" in another."""
    things = coco["annotations"]
    if things and not any("bbox" in thing or "segmentation" in thing for thing in things):
        return None  # captions, or panoptic segments
    kinds = {_id(kind["id"]): kind["name"] for kind in coco.get("categories", [])}
    found = defaultdict(list)
    for thing in things:
        kind = kinds.get(_id(thing.get("category_id")))
        if any(thing.get("bbox") or ()):
            shape = Shape.of(*thing["bbox"][:4], kind)  # type: ignore[call-arg]
        else:
            outline = [number for part in thing["segmentation"] for number in part]
            shape = Shape.around(zip(outline[::2], outline[1::2], strict=True), kind)
        found[_id(thing["image_id"])].append(shape)
    ids = [_id(image["id"]) for image in coco["images"]]
    if len(set(ids)) < len(ids):
        raise ValueError("two of its images have one id")
    if unknown := found.keys() - set(ids):
        raise ValueError(f"an annotation is for the image {min(unknown)}, which it does not list")
    return [
        Entry(
            source, each["file_name"], found[item], size_of(each.get("width"), each.get("height"))
        )
        for item, each in zip(ids, coco["images"], strict=True)
    ]


def _id(value: Any) -> str:
    return str(value).removesuffix(".0")


def _labelme(source: str, content: dict[str, Any]) -> Entry:
    def shape(drawn: dict[str, Any]) -> Shape:
        points = drawn["points"]
        if drawn.get("shape_type") == "circle":  # its centre, and a point on it
            (x, y), radius = points[0], math.dist(*points)
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        return Shape.around(points, drawn.get("label"))

    size = size_of(content.get("imageWidth"), content.get("imageHeight"))
    shapes = list(map(shape, content["shapes"]))
    entry = Entry(source, content["imagePath"], shapes, size, named_after_scan=True)
    return entry.with_tags(flag for flag, on in (content.get("flags") or {}).items() if on)


def _create_ml(source: str, task: dict[str, Any]) -> Entry:
    def shape(label: str, x: float, y: float, width: float, height: float) -> Shape:
        return Shape.of(x - width / 2, y - height / 2, width, height, label)

    shapes = [shape(each["label"], **each["coordinates"]) for each in task["annotations"]]
    return Entry(source, task["image"], shapes)


def _label_studio(source: str, task: dict[str, Any]) -> Entry:
    """The last annotation that was not skipped counts."""
    done = [each for each in task.get("annotations") or () if not each.get("was_cancelled")]
    regions = (
        [each | each["value"] for each in done[-1]["result"] if "value" in each] if done else None
    )
    return _from_regions(source, task["data"], regions)


def _label_studio_short(source: str, task: dict[str, Any]) -> Entry:
    """Its JSON-MIN."""
    lists = (value for value in task.values() if isinstance(value, list))
    regions = [each for value in lists for each in value if isinstance(each, dict)]
    if choice := task.get("choice"):
        regions.append(choice if isinstance(choice, dict) else {"choices": [choice]})
    return _from_regions(source, task, regions if task.get("annotation_id") else None)


def _from_regions(source: str, data: dict[str, Any], regions: list[dict[str, Any]] | None) -> Entry:
    address = data.get("image") or next(each for each in data.values() if "/" in str(each))
    entry = Entry(source, unquote(address.partition("?d=")[2] or address.partition("?")[0]))
    if regions is None:
        return entry
    drawn = [each for each in regions if each.keys() & {"x", "points", "rle"}]
    entry.size = size_of(drawn[0]["original_width"], drawn[0]["original_height"]) if drawn else None
    entry.shapes = list(_shapes(drawn))
    paths = [
        path for each in regions for path in (each.get("choices", ()), *each.get("taxonomy", ()))
    ]
    return entry.with_tags(tag for path in paths for tag in path)


def _shapes(regions: list[dict[str, Any]]) -> Iterator[Shape]:
    """Places are in percent. A region and its labels may come as two results with one id."""
    merged: dict[Any, dict[str, Any]] = defaultdict(dict)
    for number, region in enumerate(regions):
        merged[region.get("id", number)] |= region
    for region in merged.values():
        across, down = region["original_width"] / 100, region["original_height"] / 100
        label = next(
            (each[0] for key, each in region.items() if key.endswith("labels") and each), None
        )
        if "rle" in region:
            size = region["original_width"], region["original_height"]
            yield from brush.patches(region["rle"], *size, label)
            continue
        if "points" in region:
            yield Shape.around(((x * across, y * down) for x, y in region["points"]), label)
            continue
        x, y = region["x"] * across, region["y"] * down
        if "radiusX" in region:
            width, height = 2 * region["radiusX"] * across, 2 * region["radiusY"] * down
            shape = Shape.of(x - width / 2, y - height / 2, width, height, label)
        elif "height" in region:
            shape = Shape.of(x, y, region["width"] * across, region["height"] * down, label)
        else:
            shape = Shape.of(x, y, 0, 0, label)
        yield shape.turned(region.get("rotation"), (x, y))
