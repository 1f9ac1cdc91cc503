"""JPEG, by libjpeg-turbo at its strictest. Lenient decoders fill in what is missing with grey."""

import io
import re
import struct
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import JpegImagePlugin, MpoImagePlugin

from pickglass.schemas import ScanError
from pickglass.storage.images.exif import orientation_in
from pickglass.storage.images.picture import (
    Header,
    Picture,
    check_size,
    upright,
    upright_header,
    without_alpha,
)

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that begin a segment with a length
_FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _SCAN, _JFIF, _EXIF = (0xC0, 0xC1), 0xDA, 0xE0, 0xE1
_END = b"\xff\xd9"
_PICTURES = 0xB002  # the tag that lists those of a multi-picture file


class _Layout(NamedTuple):
    segments: list[bytes]
    """Up to the first scan's, each with its marker."""
    coded: int
    """Where the scan's data begins."""

    @classmethod
    def of(cls, data: bytes) -> _Layout:
        segments, end = list[bytes](), 2
        while not segments or segments[-1][1] != _SCAN:
            if not (marker := _MARKER.search(data, end)):
                raise ValueError("it ends before its pixels")
            end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
            segments.append(data[marker.start() : end])
        return cls(segments, end)

    @property
    def frame(self) -> bytes:
        return next((each for each in self.segments if each[1] in _FRAMES), b"")

    @property
    def orientation(self) -> int | None:
        blocks = (each[4:] for each in self.segments if each[1] == _EXIF)
        return orientation_in(next((each for each in blocks if each.startswith(b"Exif")), None))


def header(data: bytes) -> Header:
    layout = _Layout.of(data)
    height, width = struct.unpack_from(">HH", layout.frame, 5)
    return upright_header(width, height, layout.orientation, len(_starts(data, layout)))


def read(data: bytes, index: int) -> Picture:
    data = data[_starts(data, _Layout.of(data))[index] :] if index else data
    return Picture(upright(without_alpha(decode(data)), _Layout.of(data).orientation))


def _starts(data: bytes, layout: _Layout) -> list[int]:
    """Where each page begins. A multi-picture file's previews and gain maps are not pages."""
    if not any(each[4:8] == b"MPF\0" for each in layout.segments):
        return [0]
    image = JpegImagePlugin.jpeg_factory(io.BytesIO(data))
    starts, mode, area = [0], image.mode, image.width * image.height
    if isinstance(image, MpoImagePlugin.MpoImageFile) and image.mpinfo:
        first, *others = image.mpinfo[_PICTURES]
        for number, entry in enumerate(others, 1):
            if "Thumbnail" in entry["Attribute"]["MPType"]:
                continue
            try:
                image.seek(number)
            except ValueError, SyntaxError:
                if 4 * entry["Size"] > first["Size"]:
                    raise
                continue  # an editor may strip a preview, and leave it listed
            if image.mode == mode and 2 * image.width * image.height >= area:
                starts.append(image.offset)
    return starts


def decode(data: bytes) -> np.ndarray:
    """As stored, (H, W, 1) or RGB. Any warning that might mean damage is an error."""
    layout = _Layout.of(data)
    if (bits := layout.frame[4]) != 8:
        raise ScanError(f"unsupported layout: a JPEG of {bits} bits")
    check_size(*struct.unpack_from(">HH", layout.frame, 5))
    colours = "GRAY" if layout.frame[9] == 1 else "RGB"
    try:
        return simplejpeg.decode_jpeg(data, colours, strict=True)
    except ValueError:
        data = _tidied(data, layout)
    try:
        return simplejpeg.decode_jpeg(data, colours, strict=True)
    except ValueError as error:
        extra = re.search(r"(\d+) extraneous bytes before marker 0xd9", str(error))
        end = data.find(_END, _Layout.of(data).coded)
        if not extra or any(data[(start := end - int(extra[1])) : end]):
            raise
        return simplejpeg.decode_jpeg(data[:start] + _END, colours, strict=True)  # it was padding


def _tidied(data: bytes, layout: _Layout) -> bytes:
    """Without the slips of cameras and phones that no pixel depends on.

    Those are bytes between segments, an unknown JFIF version, fields that only a progressive
    file uses, and a missing end marker.
    """
    segments = [
        each[:9] + b"\1\1" + each[11:] if each[1] == _JFIF and each[4:8] == b"JFIF" else each
        for each in layout.segments
    ]
    coded, all_in_one_scan = data[layout.coded :], layout.segments[-1][4] == layout.frame[9]
    if layout.frame[1] in _SEQUENTIAL and all_in_one_scan:
        segments[-1] = segments[-1][:-3] + b"\0\x3f\0"
        coded += b"" if coded.endswith(b"\0") else _END  # a copy that stopped may end in zeros
    return b"".join([data[:2], *segments, coded])
