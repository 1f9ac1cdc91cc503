"""The records that pass between layers. Their Arrow schemas are in `tables`."""

from pickglass.schemas.errors import InputError, PickglassError, RunError, ScanError
from pickglass.schemas.inspection import (
    Box,
    Finding,
    Inspection,
    Pixels,
    Sample,
    Step,
    Thresholds,
    Verdict,
)
from pickglass.schemas.rows import Row

__all__ = [
    "Box",
    "Finding",
    "InputError",
    "Inspection",
    "PickglassError",
    "Pixels",
    "Row",
    "RunError",
    "Sample",
    "ScanError",
    "Step",
    "Thresholds",
    "Verdict",
]
