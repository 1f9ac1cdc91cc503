"""Telling a folder's masks from its scans, and giving each scan its own."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from pickglass.schemas import ScanError
from pickglass.storage import files, images
from pickglass.storage.labels.pairing import Scans, stem
from pickglass.storage.manifests.layout import is_mask_folder, tokens
from pickglass.storage.masks import could_be_mask

_SUFFIX = re.compile(r"[_.-](mask|gt|label|seg)[_-]?\d*$", re.I)


def sort_pictures(folder: str, pictures: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The scans, and each one's masks. What is neither is a tool's preview, or a stray mask.

    A picture is taken for a mask only if its name says so, its folder's pixels do too, and some
    scan has a mask from there. Anything else is inspected.
    """
    pictures = list(_without_previews(pictures))
    in_mask_folder = cache(lambda parent: any(map(is_mask_folder, parent.split("/"))))
    present = set(pictures)
    named = [
        path
        for path in pictures
        if in_mask_folder(files.parent(path))
        or _SUFFIX.search(stem(path))
        or (files.leaf(path) == "label.png" and f"{path[:-9]}img.png" in present)
    ]
    if not named:
        return pictures, {}
    scans, masks = Scans(present.difference(named)), defaultdict(list)
    groups = defaultdict(list)
    for path in named:
        groups[files.parent(path)].append(path)
    taken = set[str]()
    for parent, paths in groups.items():
        if not any(scans.has_stem(name) for path in paths for _, name in _meanings(path)):
            continue
        if not _look_drawn(folder, paths):
            continue
        for path in paths:
            owners = (scans.of_mask(path, *meaning) for meaning in _meanings(path))
            if owner := next(filter(None, owners), None):
                masks[owner].append(path)
            if owner or in_mask_folder(parent):
                taken.add(path)
    return [path for path in pictures if path not in taken], masks


def _meanings(mask: str) -> Iterator[tuple[str, str]]:
    """The folder and stem of the scan that a mask may be for, likeliest first."""
    parent = files.parent(mask)
    if files.leaf(mask) == "label.png":  # labelme's
        yield parent, "img"
    if any(map(is_mask_folder, files.parent(parent).split("/"))):  # a folder for each scan
        yield files.parent(parent), files.leaf(parent)
    yield parent, _SUFFIX.sub("", stem(mask))
    yield parent, stem(mask)


def _without_previews(pictures: list[str]) -> Iterator[str]:
    """labelme and CVAT write the same labels again, by object and drawn over the scans."""
    folders, present = set(map(files.parent, pictures)), set(pictures)
    tops = {
        "/".join(each.split("/")[: n + 1]) for each in folders for n in range(each.count("/") + 1)
    }

    @cache
    def repeats(folder: str) -> bool:
        above, name = folder[: len(folder) - len(files.leaf(folder))], files.leaf(folder)
        if name == "SegmentationObject":
            return f"{above}SegmentationClass" in tops
        preview = "visualization" in tokens(name) and f"{above}JPEGImages" in tops
        return preview or (bool(above) and repeats(above[:-1]))

    for path in pictures:
        preview = files.leaf(path) == "label_viz.png" and f"{path[:-8]}.png" in present
        if not (preview or repeats(files.parent(path))):
            yield path


def _look_drawn(folder: str, paths: list[str]) -> bool:
    """Not if the first, middle or last is plainly a scan, as of a face mask."""

    def drawn(path: str) -> bool:
        try:
            return could_be_mask(images.read(files.read_bytes(f"{folder}/{path}")).values)
        except ScanError, OSError:
            return True

    return all(drawn(paths[n]) for n in {0, len(paths) // 2, len(paths) - 1})
