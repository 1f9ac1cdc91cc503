"""Boxes from Pascal VOC, YOLO and COCO files that lie among the scans."""

import json
import posixpath
from collections import defaultdict
from functools import cached_property
from xml.etree import ElementTree

import yaml

from pickglass.schemas import Box, InputError, ScanError
from pickglass.storage import files, images
from pickglass.storage.manifests.cells import box

_SIDE_FOLDERS = {"images", "jpegimages", "labels", "annotations"}


def _key(path: str) -> str:
    """What a scan and its label file have in common: `images/a/1.png` and `labels/a/1.txt`."""
    return "/".join(
        part for part in posixpath.splitext(path)[0].split("/") if part.lower() not in _SIDE_FOLDERS
    )


class Annotations:
    """The label files among `paths`, which are relative to `folder`."""

    def __init__(self, folder: str, paths: list[str]) -> None:
        self._folder, self._paths = folder, paths
        self._sidecars = {
            _key(path): path for path in sorted(paths) if path.lower().endswith((".xml", ".txt"))
        }
        self.used: set[str] = set()

    def boxes(self, scan: str) -> tuple[Box, ...] | None:
        """None if no file speaks of this scan."""
        path = self._sidecars.get(_key(scan)) if self._sidecars else None
        try:
            if path is None:
                return self._from_coco(scan)
            found = self._voc(path) if path.lower().endswith(".xml") else self._yolo(path, scan)
        except (
            ValueError,
            TypeError,
            KeyError,
            IndexError,
            ElementTree.ParseError,
            ScanError,
        ) as error:
            raise InputError(
                f"cannot read the labels of {scan} from {path or 'the COCO file'}: {error}"
            ) from error
        if found is not None:
            self.used.add(path)
        return found

    def _read(self, path: str) -> bytes:
        return files.read_bytes(f"{self._folder}/{path}")

    def _voc(self, path: str) -> tuple[Box, ...] | None:
        root = ElementTree.fromstring(self._read(path))
        if root.tag != "annotation":
            return None
        found = []
        for thing in root.iter("object"):
            left, top, right, bottom = (
                float(thing.findtext(f"bndbox/{edge}", ""))
                for edge in ("xmin", "ymin", "xmax", "ymax")
            )
            found.append(box(left, top, right - left, bottom - top, thing.findtext("name")))
        return tuple(found)

    def _yolo(self, path: str, scan: str) -> tuple[Box, ...] | None:
        lines = [
            line.split()
            for line in self._read(path).decode("utf-8-sig", "replace").splitlines()
            if line.strip()
        ]
        if lines and not (lines[0][0].isdigit() and len(lines[0]) >= 5):  # a note, not labels
            return None
        rows, columns = images.decode(self._read(scan)).shape[:2] if lines else (0, 0)
        found = []
        for kind, *numbers in lines:
            values = [float(number) for number in numbers]
            if len(values) < 6:  # centre and size; more is a polygon
                x, y, width, height = values[:4]
                values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            xs, ys = [x * columns for x in values[::2]], [y * rows for y in values[1::2]]
            found.append(
                box(
                    min(xs),
                    min(ys),
                    max(xs) - min(xs),
                    max(ys) - min(ys),
                    self._classes.get(int(kind), kind),
                )
            )
        return tuple(found)

    @cached_property
    def _classes(self) -> dict[int, str]:
        for path in self._paths:
            if files.leaf(path) in ("classes.txt", "obj.names", "data.yaml", "dataset.yaml"):
                self.used.add(path)
                text = self._read(path).decode("utf-8-sig")
                names = (
                    yaml.safe_load(text).get("names", [])
                    if path.endswith(".yaml")
                    else text.splitlines()
                )
                return names if isinstance(names, dict) else dict(enumerate(names))
        return {}

    @cached_property
    def _coco(self) -> dict[str, list[tuple[str, tuple[Box, ...]]]]:
        """By file name: each path that a COCO file gives it, with its boxes."""
        by_name = defaultdict(list)
        for path in self._paths:
            data = self._read(path) if path.lower().endswith(".json") else b""
            if b'"annotations"' not in data or b'"images"' not in data:
                continue
            self.used.add(path)
            coco = json.loads(data)
            kinds = {kind["id"]: kind["name"] for kind in coco.get("categories", [])}
            found = defaultdict(list)
            for thing in coco["annotations"]:
                x, y, width, height = thing["bbox"]
                kind = kinds.get(thing.get("category_id"))
                found[thing["image_id"]].append(box(x, y, width, height, kind))
            for image in coco["images"]:
                name = image["file_name"].replace("\\", "/")
                by_name[files.leaf(name)].append(
                    (posixpath.join(files.parent(path), name), tuple(found[image["id"]]))
                )
        return by_name

    def _from_coco(self, scan: str) -> tuple[Box, ...] | None:
        entries = self._coco.get(files.leaf(scan), [])
        if len(entries) > 1:
            entries = [entry for entry in entries if _key(entry[0]) == _key(scan)]
            if len(entries) != 1:
                raise ValueError("several of its images have this name")
        return entries[0][1] if entries else None
