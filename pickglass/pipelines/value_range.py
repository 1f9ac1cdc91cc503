"""The range of values for a model that is fitted on signed or float scans."""

import contextlib
from collections.abc import Iterator

import numpy as np

from pickglass.models.detector import spread_over
from pickglass.models.levels import Range, range_for
from pickglass.schemas import Row, ScanError
from pickglass.storage import images, scans

_TYPED, _MEASURED = 5, 40  # how many scans show the type of the values, and their range


def range_of(rows: list[Row]) -> Range | None:
    """None for the usual unsigned scans. One that cannot be read is left for the fit to name."""

    def unsigned(row: Row) -> bool:
        try:
            return images.header(scans.read(row).data).unsigned
        except ScanError:
            return True

    def values() -> Iterator[np.ndarray]:
        for row in (rows[n] for n in spread_over(len(rows), _MEASURED)):
            with contextlib.suppress(ScanError):
                found = images.read(scans.read(row).data, row.page).values
                if np.isfinite(found).all():
                    yield found

    if all(unsigned(rows[n]) for n in spread_over(len(rows), _TYPED)):
        return None
    return range_for(values())
