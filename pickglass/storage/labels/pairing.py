"""Which scan a mask or a label is for, by their paths. A name that could mean two is refused."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from pickglass.schemas import InputError
from pickglass.storage import files
from pickglass.storage.labels.entry import Entry
from pickglass.storage.manifests.layout import class_of, is_role, is_split

_UPLOADED = re.compile(r"^[0-9a-f]{8}(-|__)")  # what Label Studio puts before a file's name


def stem(path: str) -> str:
    return posixpath.splitext(files.leaf(path))[0]


@lru_cache(4096)
def _telling(folder: str) -> tuple[str, ...]:
    """The folders that say which scan it is, as `train` does and `images` or `masks` do not."""
    parts = (part for part in folder.split("/") if part not in ("", ".", ".."))
    return tuple(part.lower() for part in parts if not is_role(part))


def _places(path: str) -> tuple[str, ...]:
    return _telling(files.parent(path))


class Scans:
    """A folder's scans, by their paths within it."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_place: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
        for path in sorted(self._paths):
            self._by_stem[stem(path).lower()].append(path)
            self._by_place[_places(path), stem(path).lower()].append(path)
        self._folders = {part for places, _ in self._by_place for part in places}

    def has_stem(self, name: str) -> bool:
        return name.lower() in self._by_stem

    def of_mask(self, mask: str, folder: str, name: str) -> str | None:
        """The scan with the stem `name` that lies in each of the mask's `folder`'s telling parts.

        A scan that is filed as clean gives way to a namesake that is not.
        """
        found = self._by_place.get((_telling(folder), name.lower())) or [
            scan
            for scan in self._by_stem.get(name.lower(), ())
            if set(_telling(folder)) <= set(_places(scan))
        ]
        suspect = [scan for scan in found if 0 not in map(class_of, _places(scan))]
        return _one(mask, name, suspect or found)

    def paired(self, entries: list[Entry]) -> Iterator[tuple[str, Entry]]:
        """Those whose scans are here. In a file that knows their folders, all folders count."""

        def folder(entry: Entry) -> str | None:
            return next(reversed(_places((entry.name or "").replace("\\", "/"))), None)

        knowing = {each.source for each in entries if folder(each) in self._folders}
        for entry in entries:
            elsewhere = (
                entry.source in knowing and folder(entry) and folder(entry) not in self._folders
            )
            if not elsewhere and (scan := self._of_entry(entry)):
                yield scan, entry

    def _of_entry(self, entry: Entry) -> str | None:
        folder, written = files.parent(entry.source), (entry.name or "").replace("\\", "/")
        if not written or entry.named_after_scan:
            found = self._fitting(stem(entry.source), _telling(folder))
            named = [scan for scan in found if files.leaf(scan) == files.leaf(written)]
            if found or not written:
                return _one(entry.source, stem(entry.source), named or found)
        for path in (posixpath.join(folder, written), written):
            if (path := posixpath.normpath(path)) in self._paths and self._agrees(path, entry):
                return path
        name = stem(written) if self.has_stem(stem(written)) else _UPLOADED.sub("", stem(written))
        found = self._fitting(name, (*self._hints(entry), *_places(written)))
        ending = posixpath.splitext(written)[1].lower()
        same = [scan for scan in found if scan.lower().endswith(ending)]
        return _one(entry.source, written, same or found)

    def _hints(self, entry: Entry) -> tuple[str, ...]:
        """Its file's folders, and any of the scans' that its file is named for: `instances_val`."""
        own = "" if entry.named_after_scan else stem(entry.source).lower()
        endings = [own[found.end() :] for found in re.finditer(r"^|[_.-]", own)]
        named = [each for each in (*endings, *re.split(r"[_.-]", own)) if each in self._folders]
        return (*_places(entry.source), *named[:1], *map(str.lower, entry.folders))

    def _agrees(self, scan: str, entry: Entry) -> bool:
        """Whether the scan lies in the split that the entry's file is for, if it is for one."""
        splits = {part for part in self._hints(entry) if is_split(part) and part in self._folders}
        return splits <= set(_places(scan)) or "/" in (entry.name or "")

    def _fitting(self, name: str, places: Sequence[str]) -> list[str]:
        """The scans of that stem which nothing in `places` speaks against.

        A folder that no scan lies in, such as one on the labeller's machine, tells nothing.
        """
        known = [part for part in places if part in self._folders]
        if exact := self._by_place.get((tuple(dict.fromkeys(known)), name.lower())):
            found = exact
        else:
            found = self._by_stem.get(name.lower(), [])
            found = [scan for scan in found if set(known) <= set(_places(scan))]
        return [scan for scan in found if not _contradict(places, _places(scan))]


def _contradict(places: Sequence[str], others: Sequence[str]) -> bool:
    """Whether the two name different classes, or different splits."""
    classes = [set(map(class_of, each)) - {None} for each in (places, others)]
    splits = [{part[:3] for part in each if is_split(part)} for each in (places, others)]
    return any(one and other and one.isdisjoint(other) for one, other in (classes, splits))


def _one(source: str, name: str, found: list[str]) -> str | None:
    found = [scan for scan in found if stem(scan) == stem(name)] or found  # by case, if that tells
    if len(found) > 1:
        raise InputError(
            f"in {source}, {name!r} could mean {found[0]} or {found[1]}: give it the scan's "
            "folders, or rename one of them"
        )
    return found[0] if found else None
