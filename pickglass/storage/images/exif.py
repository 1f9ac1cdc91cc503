"""The one EXIF tag that matters here."""

import struct

from PIL import ExifTags, Image


def orientation_in(block: bytes | None) -> int | None:
    """None if there is none, or the block is broken: viewers then show the picture as stored."""
    try:
        (exif := Image.Exif()).load(block or b"")
        return exif.get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError, OSError, struct.error:
        return None
