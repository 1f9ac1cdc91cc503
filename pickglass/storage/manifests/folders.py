"""A manifest from a folder of scans, with the labels that its layout gives."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa

from pickglass.schemas import InputError, ScanError
from pickglass.schemas.tables import BOX
from pickglass.storage import files, images
from pickglass.storage.manifests.annotations import Annotations
from pickglass.storage.manifests.cells import CLEAN_WORDS, DEFECT_WORDS, word
from pickglass.storage.manifests.sheet import Sheet
from pickglass.storage.sorting import is_litter, is_scan

_OURS = {"pickglass.json": ("masks/", "evidence/"), "model.json": ("learned/",)}
_MASK_FOLDERS = {"ground_truth", "groundtruth", "masks", "mask", "gt"}
_MASK_SUFFIX = re.compile(r"[_-](mask|gt)$", re.I)
_SPLITS = {"train", "test", "val", "valid", "validation", "reference"}
_COLUMNS = {
    "page": pa.int64(),
    "model": pa.string(),
    "split": pa.string(),
    "label": pa.int64(),
    "defect_type": pa.string(),
    "mask_path": pa.string(),
    "boxes": pa.list_(BOX),
}


@dataclass(frozen=True)
class Place:
    """What the folders above a scan say of it."""

    model: str | None
    split: str | None
    label: int | None
    defect_type: str | None


def list_folder(folder: str, paths: list[str], *, split_pages: bool = False) -> Sheet:
    """`paths` are relative to `folder`. Runs and models among them are left out."""
    ours = tuple(f"{files.parent(path)}/" for path in paths if files.leaf(path) in _OURS)
    # The folder itself may be a model or a run, whose pictures are not scans either.
    ours += tuple(inner for card in _OURS if card in paths for inner in _OURS[card])
    paths = [path for path in paths if not is_litter(path) and not path.startswith(ours)]
    if strange := next(
        (path for path in paths if not path.isascii() and re.search("[\ud800-\udfff]", path)), None
    ):
        raise InputError(f"the name {strange!a} is not Unicode: rename the file")
    pictures = {path: None for path in paths if is_scan(folder, path)}
    if not pictures and not _OURS.keys().isdisjoint(paths):
        kind = "model" if "model.json" in paths else "run"
        raise InputError(f"{files.redact(folder)} is a {kind} folder: give the scans instead")
    scans, masks = _pair_masks(list(pictures))
    if goods := _not_masks(folder, list(masks.values())):
        masks = {scan: mask for scan, mask in masks.items() if mask not in goods}
        scans = sorted([*scans, *goods])
    annotations = Annotations(folder, [path for path in paths if path not in pictures])
    labelled = {
        files.parent(parent)
        for parent in map(files.parent, scans)
        if word(files.leaf(parent)) in CLEAN_WORDS
    }
    place = cache(lambda parent: _place(parent, labelled))
    rows = []
    for scan in scans:
        boxes = annotations.boxes(scan)
        row = vars(place(files.parent(scan))) | {"mask_path": masks.get(scan), "boxes": None}
        if boxes is not None:
            row |= {
                "label": 1 if boxes else row["label"] or 0,
                "boxes": [vars(box) for box in boxes],
            }
        for page in _pages(folder, scan) if split_pages else [None]:
            rows.append(
                row
                | {"id": f"{scan}#page={page}" if page else scan, "image_path": scan, "page": page}
            )
    columns = {
        name: kind for name, kind in _COLUMNS.items() if any(row[name] is not None for row in rows)
    }
    schema = pa.schema({"id": pa.string(), "image_path": pa.string()} | columns)
    names = schema.names

    def lines() -> Iterator[tuple[int, list[Any]]]:
        return ((number, [row[name] for name in names]) for number, row in enumerate(rows, 1))

    used = {*scans, *masks.values(), *annotations.used}
    return Sheet(
        schema, [lines], folder, listed=True, skipped=[path for path in paths if path not in used]
    )


def style_folder(path: str) -> str | None:
    """The style that a listed scan's first folder names, unless that is a class or a split."""
    first, _, rest = path.partition("/")
    ours = CLEAN_WORDS | DEFECT_WORDS | _SPLITS | {"images"}
    return first if rest and word(first) not in ours else None


def _pages(folder: str, scan: str) -> list[int | None]:
    if not scan.lower().endswith((".tif", ".tiff")):
        return [None]
    try:
        pages = images.count_pages(images.header(files.read_bytes(f"{folder}/{scan}")))
    except (ScanError, OSError):  # the audit will give it an error row
        return [None]
    return list(range(1, pages + 1)) if pages > 1 else [None]


def _place(parent: str, labelled: set[str]) -> Place:
    """`[model/][split/]class/`, where a class is a usual word or lies beside a clean one."""
    parts = parent.split("/")
    words = [word(part) for part in parts]
    split = next((n for n, name in enumerate(words) if name in _SPLITS), None)
    classes = (
        n
        for n, name in enumerate(words)
        if name in CLEAN_WORDS | DEFECT_WORDS
        or (name and name not in _SPLITS and "/".join(parts[:n]) in labelled)
    )
    kind = next(classes, None)
    first = min((n for n in (split, kind) if n is not None), default=0)
    label = None if kind is None else int(words[kind] not in CLEAN_WORDS)
    return Place(
        model=parts[first - 1] if first and words[first - 1] != "images" else None,
        split=None if split is None else parts[split],
        label=label,
        defect_type=parts[-1] if label and words[-1] not in DEFECT_WORDS else None,
    )


def _not_masks(folder: str, named_so: list[str]) -> set[str]:
    """Those in the folders whose first, middle or last one is plainly a scan, as of face masks."""
    by_parent = defaultdict(list)
    for path in named_so:
        by_parent[files.parent(path)].append(path)

    def is_goods(path: str) -> bool:
        try:
            return not images.could_be_mask(images.decode(files.read_bytes(f"{folder}/{path}")))
        except (ScanError, OSError):
            return False

    return {
        path
        for paths in by_parent.values()
        if any(is_goods(paths[n]) for n in {0, len(paths) // 2, len(paths) - 1})
        for path in paths
    }


def _pair_masks(pictures: list[str]) -> tuple[list[str], dict[str, str]]:
    """The scans, and each one's mask.

    A picture is a mask only if there is a scan that it belongs to.
    """

    def stem(path: str) -> str:
        return posixpath.splitext(files.leaf(path))[0]

    in_mask_folder = cache(
        lambda parent: not _MASK_FOLDERS.isdisjoint(map(word, parent.split("/")))
    )
    maybe = {
        path
        for path in pictures
        if in_mask_folder(files.parent(path)) or _MASK_SUFFIX.search(stem(path))
    }
    by_stem = defaultdict(list)
    for path in pictures if maybe else []:
        if path not in maybe:
            by_stem[stem(path)].append(path)
    masks: dict[str, str] = {}
    for mask in sorted(maybe):
        folders = set(mask.split("/")[:-1])

        def kinship(scan: str, folders: set[str] = folders) -> tuple[int, bool]:
            above = scan.split("/")[:-1]
            return len(folders.intersection(above)), CLEAN_WORDS.isdisjoint(map(word, above))

        if owners := by_stem.get(_MASK_SUFFIX.sub("", stem(mask))) or by_stem.get(stem(mask)):
            masks[max(owners, key=kinship)] = mask
    taken = set(masks.values())
    return [path for path in pictures if path not in taken], masks
