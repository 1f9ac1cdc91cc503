"""A manifest from a folder of scans, with the labels that its layout and its other files give."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import pyarrow as pa

from pickglass.schemas import InputError, ScanError
from pickglass.schemas.tables import BOX
from pickglass.storage import files, images, scans
from pickglass.storage.labels.label_files import LabelFiles, Labels
from pickglass.storage.labels.mask_files import sort_pictures
from pickglass.storage.manifests.layout import class_of, place_of, style_folder
from pickglass.storage.manifests.sheet import Sheet
from pickglass.storage.sorting import is_litter, is_scan

_OURS = {"pickglass.json": ("masks/", "evidence/"), "model.json": ("learned/",)}
_ONE_PAGE = (".jpg", ".jpeg", ".bmp", ".png")  # as a rule, so they are not opened to count
_COLUMNS = {
    "page": pa.int64(),
    "model": pa.string(),
    "split": pa.string(),
    "label": pa.int64(),
    "defect_type": pa.string(),
    "mask_path": pa.string(),
    "more_mask_paths": pa.list_(pa.string()),
    "boxes": pa.list_(BOX),
}


def list_folder(
    folder: str, paths: list[str], *, split_pages: bool = False, styles: Collection[str] = ()
) -> Sheet:
    """Runs and models within the folder are left out.

    Args:
        folder: its URL.
        paths: of its files, relative to it.
        split_pages: whether a file of several pages gives a row for each.
        styles: the names of the models that the scans are for, if there is a folder of them.
    """
    paths = _own(paths)
    pictures = {path: None for path in paths if is_scan(folder, path)}
    if not pictures and not _OURS.keys().isdisjoint(paths):
        kind = "model" if "model.json" in paths else "run"
        raise InputError(f"{files.redact(folder)} is a {kind} folder: give the scans instead")
    found, masks = sort_pictures(folder, list(pictures))
    labels = LabelFiles(folder, found, [path for path in paths if path not in pictures])
    parents = set(map(files.parent, found))
    labelled = {files.parent(each) for each in parents if class_of(files.leaf(each)) == 0}
    by_style = any(each.partition("/")[0] in styles for each in parents)

    @cache
    def place(parent: str) -> dict[str, Any]:
        own, first = vars(place_of(parent, labelled)), parent.partition("/")[0] or None
        if by_style and (first in styles or own["model"] not in styles):
            return own | {"model": first}
        asked = style_folder(f"{parent}/scan") if len(styles) > 1 else None
        return own | {"model": own["model"] or asked or None}

    rows = []
    for scan in found:
        own = masks.get(scan, [])
        drawn = {"mask_path": own[0] if own else None, "more_mask_paths": own[1:] or None}
        row = place(files.parent(scan)) | drawn
        row = _with_labels(row, labels.of.get(scan))
        for page in _pages(folder, scan) if split_pages else [None]:
            name = f"{scan}#page={page}" if page else scan
            rows.append(row | {"id": name, "image_path": scan, "page": page})
    columns = {
        name: kind for name, kind in _COLUMNS.items() if any(row[name] is not None for row in rows)
    }
    schema = pa.schema({"id": pa.string(), "image_path": pa.string()} | columns)
    names = schema.names

    def lines() -> Iterator[tuple[int, list[Any]]]:
        return ((number, [row[name] for name in names]) for number, row in enumerate(rows, 1))

    used = {*found, *(mask for own in masks.values() for mask in own), *labels.used}
    skipped = [path for path in paths if path not in used]
    return Sheet(schema, [lines], folder, listed=True, skipped=skipped, absent=labels.absent)


def _own(paths: list[str]) -> list[str]:
    # A camera may write a `model.json` too, but not with weights beside it.
    weighted = {files.parent(path) for path in paths if path.endswith(".safetensors")}
    ours = tuple(
        f"{files.parent(path)}/"
        for path in paths
        if files.leaf(path) == "pickglass.json"
        or (files.leaf(path) == "model.json" and files.parent(path) in weighted)
    )
    # The folder itself may be a model or a run, whose pictures are not scans either.
    ours += tuple(inner for card in _OURS if card in paths for inner in _OURS[card])
    paths = [path for path in paths if not is_litter(path) and not path.startswith(ours)]
    if strange := next(
        (path for path in paths if not path.isascii() and re.search("[\ud800-\udfff]", path)), None
    ):
        raise InputError(f"the name {strange!a} is not Unicode: rename the file")
    return paths


def _with_labels(row: dict[str, Any], labels: Labels | None) -> dict[str, Any]:
    """Boxes outrank a folder's name. A file with none does not make a known defect clean."""
    if labels is None:
        return row | {"boxes": None}
    known = 1 if labels.boxes or labels.label else row["label"]
    if known is None and (labels.boxes is not None or labels.label == 0) and not row["mask_path"]:
        known = 0
    boxes = None if labels.boxes is None or (known != 0 and not labels.boxes) else labels.boxes
    return row | {
        "label": known,
        "split": labels.split or row["split"],
        "boxes": None if boxes is None else [vars(box) for box in boxes],
    }


def _pages(folder: str, scan: str) -> list[int | None]:
    if scan.lower().endswith(_ONE_PAGE):
        return [None]
    try:
        pages = images.header(scans.fetch(f"{folder}/{scan}").data).pages
    except ScanError:  # the audit will give it an error row
        return [None]
    return list(range(1, pages + 1)) if pages > 1 else [None]
