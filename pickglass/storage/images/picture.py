"""What every format's reader gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pickglass.models import levels
from pickglass.models.stuck import pixel_hash
from pickglass.schemas import Pixels, ScanError

MOST_PIXELS, MOST_PAGES = 200_000_000, 100_000
DAMAGED = "truncated or corrupt"


@dataclass(frozen=True)
class Header:
    """The size is the first page's, as a viewer shows it."""

    width: int
    height: int
    pages: int = 1
    unsigned: bool = True
    """Whether its values are surely whole numbers from 0 to 65,535."""


@dataclass(frozen=True)
class Picture:
    """One page of a file: upright, with no alpha, and with higher values brighter."""

    values: np.ndarray
    """(H, W), or (H, W, 3) for RGB, of any integer or float type."""
    bits: int | None = None
    """How many of a uint16's bits the file says that it uses."""
    mm_per_pixel: float | None = None
    format: str = ""

    def pixels(self, value_range: levels.Range | None = None, white: int | None = None) -> Pixels:
        """As a detector takes them: grey if they have no colour, and uint8 if 8 bits hold them.

        Args:
            value_range: the model's, if it was fitted on signed or float scans.
            white: the model's full scale. At 65,535, a file of fewer bits is scaled up to that.
        """
        if value_range:
            return levels.within_range(self._least_channels, value_range)
        values = self._plainest
        if values.dtype not in (np.uint8, np.uint16):
            return Picture(levels.as_unsigned(values)).pixels()
        if values.dtype == np.uint16 and self.bits and white == 65535:
            return values << (16 - self.bits)
        return values

    @property
    def hash(self) -> str:
        """The same for the same pixels in the same format, which is what a stuck camera writes."""
        return self.format + pixel_hash(self._plainest)

    @cached_property
    def _least_channels(self) -> np.ndarray:
        values = self.values
        return values[..., 0] if values.ndim == 3 and _throughout(values, _is_grey) else values

    @cached_property
    def _plainest(self) -> np.ndarray:
        values = self._least_channels
        if values.dtype == np.uint16 and (
            _throughout(values, lambda band: band >> 8 == band & 255)
            or _throughout(values, lambda band: band & 255 == 0)
        ):
            values = (values >> 8).astype(np.uint8)
        return np.ascontiguousarray(values)


def _is_grey(band: np.ndarray) -> np.ndarray:
    return (band[..., 0] == band[..., 1]) & (band[..., 0] == band[..., 2])


def _throughout(values: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Band by band, since the first usually settles it."""
    return all(test(values[top : top + 8]).all() for top in range(0, len(values), 8))


def check_size(width: int, height: int, pages: int = 1) -> None:
    if width * height > MOST_PIXELS:
        raise ScanError(
            f"too large: the limit is {MOST_PIXELS:,} pixels, and it claims {width}x{height}"
        )
    if pages > MOST_PAGES:
        raise ScanError(f"too large: the limit is {MOST_PAGES:,} pages")
    if min(width, height, pages) < 1:
        raise ScanError(f"{DAMAGED}: it has no pixels")


def upright_header(width: int, height: int, orientation: int | None, pages: int = 1) -> Header:
    """From the size as it is stored, and the EXIF orientation."""
    check_size(width, height, pages)
    return Header(*((height, width) if orientation in (5, 6, 7, 8) else (width, height)), pages)


def upright(values: np.ndarray, orientation: int | None) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    down, across = (-1 if orientation in turns else 1 for turns in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return values[::down, ::across]


def without_alpha(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2:
        return values
    return values[..., 0] if values.shape[2] < 3 else values[..., :3]


def negative(values: np.ndarray, bits: int) -> np.ndarray:
    """For a file in which the lowest value is white."""
    if values.dtype.kind == "u":
        return values.dtype.type(2**bits - 1) - values
    return ~values if values.dtype.kind in "ib" else -values
