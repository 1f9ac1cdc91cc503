"""Any region of a scan, of its expected cloth or of its heat, for the viewer."""

import threading
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from pickglass.models import drawing
from pickglass.models.levels import to_bytes
from pickglass.models.threads import one_thread
from pickglass.schemas import Box, InputError, Inspection, Pixels
from pickglass.schemas.candidates import flagged, unpack
from pickglass.schemas.tables import Record
from pickglass.storage import files, images
from pickglass.storage.models import ModelStore
from pickglass.storage.pictures import Pictures
from pickglass.storage.runs import Run

LAYERS = ("scan", "expected", "heat")
_MOST_EXPECTED = 16_000_000  # pixels
_KEPT = 3  # scans, and as many inspections


class Layers:
    """A run keeps no score maps, so a scan is inspected again for its heat and expected cloth."""

    def __init__(self, run: Run, model: files.PathLike | None) -> None:
        """`model` is where the run's models are now; by default, where they were."""
        self._run, self._store = run, None if model is None else ModelStore.open(model)
        self._scans, self._inspections = _Recent(), _Recent()

    def draw(self, record: Record, layer: str, region: Box, size: int) -> bytes:
        """A PNG of the region, reduced if either side is over `size`.

        Raises:
            InputError, ScanError: with the reason why it cannot be shown.
        """
        if layer == "scan":
            picture = _reduced(self._scan(record)[1][region.slices], size)
        else:
            inspection = self._inspections.get(record, self._inspect)
            if layer == "heat" and inspection.score_map is not None:
                scores = _reduced(inspection.score_map[region.slices], size, peaks=True)
                picture = drawing.heat(scores, record["detail"]["review"])
            elif layer == "heat" or inspection.expected is None:
                raise InputError(f"its detector has no {layer} layer for this scan")
            elif region.width * region.height > _MOST_EXPECTED:
                raise InputError("zoom in to see the cloth as it should look")
            else:
                picture = _reduced(inspection.expected(region), size)
        return images.encode(picture)

    def _scan(self, record: Record) -> tuple[Pixels, np.ndarray]:
        """As it was inspected, and as uint8."""

        def read(record: Record) -> tuple[Pixels, np.ndarray]:
            pixels = Pictures(self._run).read(record)
            return pixels, to_bytes(pixels)

        return self._scans.get(record, read)

    def _inspect(self, record: Record) -> Inspection:
        where = self._store or self._run.summary.get("settings", {}).get("model")
        try:
            store = ModelStore.open(where) if where else None
        except InputError:
            store = None
        hashes = store.hashes.items() if store else ()
        name = next((name for name, sha in hashes if sha == record["model_sha256"]), None)
        if store is None or name is None:
            raise InputError(
                f"this layer needs the very model {record['model']} that made the run: "
                "give its folder to pickglass review as --model"
            )
        with one_thread():
            return store.model(name).detector.inspect(self._scan(record)[0])


class _Recent:
    """What was worked out for the last few scans. One is worked out at a time, to bound memory."""

    def __init__(self) -> None:
        self._values, self._lock = dict[Any, Any](), threading.Lock()

    def get[T](self, record: Record, work_out: Callable[[Record], T]) -> T:
        key = record["scan_sha256"], record.get("page"), record["model_sha256"]
        with self._lock:
            value = self._values.pop(key) if key in self._values else work_out(record)
            self._values = dict([*self._values.items(), (key, value)][-_KEPT:])
            return value


def _reduced(picture: np.ndarray, size: int, peaks: bool = False) -> np.ndarray:
    """With `peaks`, each pixel is the highest of those that it stands for, not their mean."""
    height, width = picture.shape[:2]
    if (factor := max(height, width) / size) <= 1:
        return picture
    shape = max(round(width / factor), 1), max(round(height / factor), 1)
    if peaks:
        picture = cv2.dilate(picture, np.ones((int(factor) + 1,) * 2, np.uint8))
    return cv2.resize(picture, shape, interpolation=cv2.INTER_NEAREST if peaks else cv2.INTER_AREA)


def outlines(record: Record) -> list[str]:
    """An SVG path for each finding; an empty one where it has only a box."""

    def path(contour: np.ndarray) -> str:
        return "M" + "L".join(f"{x + 0.5} {y + 0.5}" for x, y in contour[:, 0].tolist()) + "z"

    findings = map(unpack, flagged(record["detail"]))
    return [
        "" if each.mask is None else "".join(map(path, drawing.outlines(each))) for each in findings
    ]
