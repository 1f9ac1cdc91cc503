"""BMP and WebP, by Pillow."""

import io

import numpy as np
from PIL import BmpImagePlugin, ImageFile, WebPImagePlugin

from pickglass.storage.images.exif import orientation_in
from pickglass.storage.images.picture import Header, Picture, upright, upright_header

_ZEROS = 32  # bytes


def _open(data: bytes) -> ImageFile.ImageFile:
    """Not by `Image.open`, whose limit on pixels is that of whatever program this runs in."""
    kind = BmpImagePlugin.BmpImageFile if data[:2] == b"BM" else WebPImagePlugin.WebPImageFile
    return kind(io.BytesIO(data))


def header(data: bytes) -> Header:
    image = _open(data)
    orientation = orientation_in(image.info.get("exif"))
    return upright_header(*image.size, orientation, getattr(image, "n_frames", 1))


def read(data: bytes, index: int) -> Picture:
    image = _open(data)
    image.seek(index)
    values = np.array(image if image.mode in ("L", "RGB") else image.convert("RGBA").convert("RGB"))
    if image.format == "WEBP" and _ends_unwritten(data, values):
        raise ValueError("it ends in zeros")
    return Picture(upright(values, orientation_in(image.info.get("exif"))))


def _ends_unwritten(data: bytes, values: np.ndarray) -> bool:
    """A copy that stopped may end in zeros, which WebP decodes with no complaint.

    A sound file ends so only if it is lossless, and its last rows are blank.
    """
    if not data.endswith(bytes(_ZEROS)):
        return False
    return not (b"VP8L" in data and (values[-2:] == values[-1, -1]).all())
