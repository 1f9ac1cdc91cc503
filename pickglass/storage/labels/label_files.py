"""Reading all the label files among a folder's scans, and giving each scan what they say of it."""

import contextlib
import csv
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import ParseError

from pickglass.schemas import Box, InputError, ScanError
from pickglass.storage import files, images
from pickglass.storage.labels import from_csv, from_json, from_xml, yolo
from pickglass.storage.labels.entry import Entry
from pickglass.storage.labels.pairing import Scans, stem

MOST_BYTES = 500_000_000
_READERS = {"json": from_json.read, "xml": from_xml.read, "csv": from_csv.read}
_FAULTS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(StopIteration, RecursionError, ParseError, csv.Error),
)
_HEAD_BYTES = 1 << 18  # in which most files say their size
_ROUNDING = 2  # pixels by which two exports of one box may differ


@dataclass
class Labels:
    """Of one scan."""

    source: str
    label: int | None = None
    boxes: tuple[Box, ...] | None = None
    split: str | None = None


class LabelFiles:
    """All paths are within `folder`."""

    def __init__(self, folder: str, scans: list[str], others: list[str]) -> None:
        self._folder, self._scans = folder, Scans(scans)
        self.used: set[str] = set()
        self.of: dict[str, Labels] = {}
        texts = [path for path in others if path.lower().endswith(".txt")]
        self._dataset = yolo.dataset_finder(others, self._read)
        entries = [*self._described(others), *self._from_yolo(texts)]
        paired = list(self._scans.paired(entries))
        self.absent = len(entries) - len(paired)
        """How many scans they speak of that are not here."""
        found = files.overlapped(lambda pair: self._labels(*pair), paired, folder)
        for (scan, entry), labels in zip(paired, found, strict=True):
            self.of[scan] = _merged(scan, self.of[scan], labels) if scan in self.of else labels
            self.used.add(entry.source)
        self._add_backgrounds(scans, [entry for _, entry in paired if entry.normalised])

    def _read(self, path: str) -> bytes:
        if files.stat(url := f"{self._folder}/{path}")[0] > MOST_BYTES:
            return b""
        return files.read_bytes(url)

    def _described(self, paths: list[str]) -> Iterator[Entry]:
        def entries(path: str) -> list[Entry]:
            if files.stat(f"{self._folder}/{path}")[0] > MOST_BYTES and _kind(path) != "csv":
                raise InputError(f"{path} is over the limit of {MOST_BYTES:,} bytes for labels")
            with _reading(path):
                return _READERS[_kind(path)](path, self._read(path)) or []

        readable = [path for path in paths if _kind(path) in _READERS]
        for found in files.overlapped(entries, readable, self._folder):
            yield from found

    def _from_yolo(self, texts: list[str]) -> Iterator[Entry]:
        """A text named after a scan may be the scanner's own, unless it lies among labels."""
        texts = [path for path in texts if self._scans.has_stem(stem(path))]
        read: dict[str, Entry | ValueError] = {}
        for path, data in zip(
            texts, files.overlapped(self._read, texts, self._folder), strict=True
        ):
            try:
                read[path] = yolo.read(path, data, self._dataset(files.parent(path)))
            except ValueError as error:
                read[path] = error
        labelled = {files.parent(p) for p, each in read.items() if getattr(each, "shapes", None)}
        for path, found in read.items():
            folder = files.parent(path)
            dataset = self._dataset(folder).source
            if folder in labelled or dataset or "labels" in folder.lower().split("/"):
                self.used.add(dataset or path)
                with _reading(path):
                    if isinstance(found, ValueError):
                        raise found
                yield found

    def _add_backgrounds(self, scans: list[str], labelled: list[Entry]) -> None:
        """In a YOLO dataset a scan with no objects has no file, in a folder where others have."""
        sources = {
            each.source for each in labelled if self._dataset(files.parent(each.source)).source
        }
        folders = {files.parent(scan) for scan, each in self.of.items() if each.source in sources}
        for scan in scans:
            if files.parent(scan) in folders and "images" in scan.lower().split("/"):
                self.of.setdefault(scan, Labels("", None, ()))

    def _labels(self, scan: str, entry: Entry) -> Labels:
        labels = Labels(
            entry.source, entry.label, None if entry.shapes is None else (), entry.split
        )
        if not entry.shapes:
            return labels
        if not (size := self._size(scan, entry.size)):  # its row will be an error
            return Labels(entry.source, 1, None, entry.split)
        with _reading(entry.source, f" for {scan}"):
            if entry.size and entry.size != size:
                raise ValueError(
                    "they were drawn on {}x{} pixels, and it has {}x{}: it has been resized, or "
                    "turned by its EXIF tag".format(*entry.size, *size)
                )
            labels.boxes = entry.boxes(*size)
        return labels

    def _size(self, scan: str, expected: tuple[int, int] | None) -> tuple[int, int] | None:
        """From the file's first bytes, if they give what is expected."""
        fs, path = files.locate(f"{self._folder}/{scan}")
        size = None
        for end in (_HEAD_BYTES, images.MOST_BYTES):
            with contextlib.suppress(ScanError, OSError):
                header = images.header(fs.cat_file(path, end=min(end, fs.size(path))))
                if expected in (None, size := (header.width, header.height)):
                    break
        return size


def _kind(path: str) -> str:
    return path.rpartition(".")[2].lower()


@contextlib.contextmanager
def _reading(path: str, scan: str = "") -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:300]
        raise InputError(f"cannot read the labels{scan} in {path}: {cause}") from error


def _merged(scan: str, one: Labels, other: Labels) -> Labels:
    """Two files may speak of a scan, as two exports do, if they agree."""
    first, second = (
        sorted((box.x, box.y, box.width, box.height) for box in each.boxes or ())
        for each in (one, other)
    )
    same = len(first) == len(second) and all(
        any(max(abs(a - b) for a, b in zip(box, its, strict=True)) <= _ROUNDING for its in second)
        for box in (first if first != second else ())
    )
    labels = {each.label if each.boxes is None else int(bool(each.boxes)) for each in (one, other)}
    if labels >= {0, 1} or (None not in (one.boxes, other.boxes) and not same):
        raise InputError(f"{one.source} and {other.source} label {scan} differently: remove one")
    return Labels(
        one.source,
        other.label if one.label is None else one.label,
        other.boxes if one.boxes is None else one.boxes,
        one.split or other.split,
    )
