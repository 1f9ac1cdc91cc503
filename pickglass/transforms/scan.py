"""The element that travels from load to verdict."""

import pickle
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam

from pickglass.models.detector import Detector
from pickglass.schemas import Inspection, Pixels, Row
from pickglass.storage.models import Model


@dataclass
class Scan:
    """One scan, and what the stages have found out about it so far.

    No stage changes the scan that it is given: each gives a new one, which shares the arrays that
    did not change. Pickled, a scan holds its pixels and the name of its model, but not the model.
    """

    row: Row
    model: Model | None = None
    pixels: Pixels | None = None
    """Shape (H, W) or (H, W, 3) for RGB; uint8 or uint16."""
    stamp: str | None = None
    """Changes whenever the file may have."""
    sha256: str | None = None
    """Of the file."""
    work: Any = None
    """What one stage of a detector hands to the next. Only that detector reads it."""
    period: Any = None
    """From `DetectPeriod`."""
    inspection: Inspection | None = None
    """From the detector's last stage."""
    error: str | None = None
    """Once set, later stages leave the scan alone, and it becomes an `error` row."""
    counts: Counter[str] = field(default_factory=Counter)
    """What it has added to Beam's counters."""
    pixel_hash: str | None = None
    """The same for the same pixels in the same format, whatever else the file holds."""
    mm_per_pixel: float | None = None
    """As its file gives it."""

    @property
    def detector(self) -> Detector | None:
        return self.model.detector if self.model else None

    def copy(self) -> Scan:
        """A scan whose fields may be set without changing this one."""
        return replace(self, counts=self.counts.copy())


class _ScanCoder(beam.coders.Coder):
    """Pickles. Beam would do so just to measure a sample of elements, which pixels make costly."""

    def encode(self, value: Scan) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Scan:
        return pickle.loads(encoded)

    def estimate_size(self, value: Scan) -> int:
        """Between a detector's stages a scan is a few times this."""
        return 1000 + (0 if value.pixels is None else value.pixels.nbytes)


beam.coders.registry.register_coder(Scan, _ScanCoder)
