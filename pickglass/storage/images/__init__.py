"""Image files to pixels and back.

The content decides the format, never the name, and each format has its own module. Orientation is
applied, so all coordinates are those that a viewer shows. Alpha is ignored.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import cv2
import numpy as np

from pickglass import process
from pickglass.schemas import Pixels, ScanError
from pickglass.storage.images.picture import (
    DAMAGED,
    Header,
    Picture,
    check_size,
    without_alpha,
)

MOST_BYTES = 2_000_000_000

# Each format's first bytes, and its module. A DICOM file may begin as a TIFF does.
_FORMATS = {
    "DICOM": (
        rb".{128}DICM|\x02\0\0\0UL|\x08\0[\0\x05\x08\x12\x16]\0(CS|UL|UI|DA|.\0\0\0)",
        "dicom",
    ),
    "PNG": (rb"\x89PNG\r\n\x1a\n", "png"),
    "JPEG": (rb"\xff\xd8\xff", "jpeg"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "tiff"),
    "BMP": (rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", "pillow"),
    "WebP": (rb"RIFF....WEBP", "pillow"),
}

if process.is_ours():
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def format_of(data: bytes) -> str | None:
    """From a file's first 132 bytes."""
    return next(
        (name for name, (start, _) in _FORMATS.items() if re.match(start, data, re.S)), None
    )


@contextlib.contextmanager
def _reader(data: bytes) -> Iterator[Any]:
    """The format's module. Whatever its library raises within the block becomes a `ScanError`."""
    if not data:
        raise ScanError("empty file: 0 bytes")
    if not (name := format_of(data)):
        raise ScanError(f"not an image ({', '.join(_FORMATS)}), or truncated before its header")
    module = import_module(f"{__name__}.{_FORMATS[name][1]}")
    try:
        yield module
    except ScanError:
        raise
    except Exception as error:
        # A DICOM library's message may quote the file's own tags.
        detail = "" if name == "DICOM" else f" ({str(error)[:200]})"
        raise ScanError(f"{DAMAGED}: the {name} data cannot be decoded{detail}") from error


def header(data: bytes) -> Header:
    """Checked against the limits, with nothing decoded."""
    with _reader(data) as reader:
        return reader.header(data)


def read(data: bytes, page: int | None = None) -> Picture:
    """Pages count from 1. With no `page`, the file must have only one."""
    with _reader(data) as reader:
        pages = reader.header(data).pages
        if page is None and pages > 1:
            raise ScanError(
                f"it has {pages} pages: give each its own row with a "
                "`page` column, as `pickglass manifest` does"
            )
        if (page or 1) > pages:
            raise ScanError(f"no page {page}: it has {pages}")
        return replace(reader.read(data, (page or 1) - 1), format=format_of(data))


def decode(data: bytes, page: int | None = None) -> Pixels:
    """A file's pixels, where no model says how to take its values."""
    return read(data, page).pixels()


def from_array(values: object) -> Picture:
    """An array of shape (H, W) or (H, W, channels), as it would be if it were saved and read."""
    if not isinstance(values, np.ndarray):
        raise ScanError(f"not an image: it is a {type(values).__name__}")
    if np.ma.is_masked(values):
        raise ScanError("unsupported pixels: some are masked")
    if values.dtype.kind not in "uif":
        raise ScanError(f"unsupported pixels: {values.dtype}, where integers or floats are needed")
    if values.ndim < 2 or values.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ScanError(f"unsupported shape: {values.shape}, where (H, W) or (H, W, 3) is needed")
    check_size(*values.shape[1::-1])
    return Picture(without_alpha(np.asarray(values, values.dtype.newbyteorder("="))))


def encode(pixels: np.ndarray, extension: str = ".png") -> bytes:
    """A grey or RGB picture as a file."""
    bgr = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(
        extension, bgr, [cv2.IMWRITE_JPEG_QUALITY, 82] if extension == ".jpg" else []
    )[1].tobytes()


def encode_mask(mask: np.ndarray) -> bytes:
    return encode(mask * np.uint8(255))
