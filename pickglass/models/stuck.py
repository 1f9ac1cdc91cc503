"""Telling a stuck camera: a frame with the very pixels of an earlier one."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from pickglass.schemas import Pixels, Verdict
from pickglass.schemas.rows import Predecessor
from pickglass.schemas.tables import SHADE, TRUTH, Record

STUCK = "stuck camera"
_BLOCK = 4096  # bytes
_MOST_CAMERAS = 1000


def pixel_hash(pixels: Pixels) -> str:
    """A checksum of every pixel, whatever the file's format and metadata.

    The bytes are laid out in blocks, and only the sums along and across the blocks are hashed,
    which is ten times as fast as hashing them all.
    """
    data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    whole = len(data) - len(data) % _BLOCK
    words = data[:whole].view(np.uint64).reshape(-1, _BLOCK // 8)
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
    for part in (words.sum(axis=0), words.sum(axis=1), data[whole:]):
        digest.update(part.data)
    return digest.hexdigest()[:16]


def stuck_error(original: str) -> str:
    return f"{STUCK}: it is identical to {original}"


class Frame(NamedTuple):
    id: str
    roll: str | None
    model: str | None
    pixel_hash: str
    file: str
    """The same for every row that lists one page of one file."""
    control: bool


def repeats(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Frame]]:
    """Each frame that repeats the one before it, with the first frame that had those pixels.

    `frames` are sorted by roll and model. The first frame's own file, listed again, is no repeat.
    """
    for _, alike in groupby(frames, lambda frame: (frame.roll, frame.model, frame.pixel_hash)):
        first = next(alike)
        yield from ((frame, first) for frame in alike if frame.file != first.file)  # noqa: B031


def camera_of(path: str) -> str | None:
    """In a watched folder, a scan's first subfolder."""
    return path.partition("/")[0] if "/" in path else None


class Cameras:
    """Which of a stream's scans came before which. Each first subfolder is a camera of its own."""

    def __init__(self, one_model: bool) -> None:
        self._one_model = one_model
        self._latest: dict[str | None, deque[Predecessor]] = {}  # two of each camera, newest first

    def add(self, scan: Predecessor) -> Predecessor | None:
        """Returns the scan before it. A file that is given again does not follow itself."""
        camera = camera_of(scan.id)
        latest = self._latest.pop(camera, None)
        if latest is None:  # with one model, a new subfolder may be the same camera's next lot
            latest = deque(next(reversed(self._latest.values()), ()) if self._one_model else (), 2)
        if latest and latest[0].id == scan.id:
            latest.popleft()
        before = latest[0] if latest else None
        latest.appendleft(scan)
        self._latest[camera] = latest
        if len(self._latest) > _MOST_CAMERAS:
            del self._latest[next(iter(self._latest))]
        return before


def as_stuck(record: Record, original: str) -> Record:
    """The record of a frame whose verdict was about another frame's cloth: not inspected."""
    detail = record["detail"]
    return (
        record
        | dict.fromkeys(("score", "defect_mask_path", "inspected_area", *SHADE))
        | {
            "verdict": Verdict.ERROR.value,
            "error": stuck_error(original),
            "detail": detail
            | dict.fromkeys(("segmented", "tiles", "vitals"))
            | {"candidates": [], "truth": detail["truth"] and _nothing_found(detail["truth"])},
        }
    )


def _nothing_found(truth: dict[str, Any]) -> dict[str, Any]:
    blank: dict[str, Any] = dict.fromkeys(TRUTH.names) | {"label": truth["label"]}
    if truth["object_scores"] is not None:
        missed = [0.0] * len(truth["object_scores"])
        blank |= {"touched_at": 0.0, "object_scores": missed, "false_scores": []}
    if truth["true_area"]:
        blank |= {"true_area": truth["true_area"], "true_pixels": [], "false_pixels": []}
    return blank
