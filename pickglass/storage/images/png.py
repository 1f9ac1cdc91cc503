"""PNG. kornia-rs is three times as fast as libpng, which takes the layouts that it lacks."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import kornia_rs
from isal import igzip_lib, isal_zlib

from pickglass.schemas import ScanError
from pickglass.storage.images.exif import orientation_in
from pickglass.storage.images.picture import Header, Picture, upright, upright_header, without_alpha

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_PLAIN = {0: "mono", 2: "rgb"}
_STORED_BLOCK = 65535


class _Chunk(NamedTuple):
    kind: bytes
    whole: memoryview

    @property
    def body(self) -> memoryview:
        return self.whole[8:-4]


def _chunks(data: bytes) -> Iterator[_Chunk]:
    """Up to the closing one, or to the first that is cut short."""
    start = 8
    while (end := start + 12 + int.from_bytes(data[start : start + 4])) <= len(data):
        if (kind := data[start + 4 : start + 8]) == b"IEND":
            return
        yield _Chunk(kind, memoryview(data)[start:end])
        start = end


def _described(data: bytes, chunks: list[_Chunk]) -> tuple[Header, int | None]:
    """With its EXIF orientation."""
    bodies = {chunk.kind: chunk.body for chunk in chunks}
    orientation = orientation_in(bytes(bodies.get(b"eXIf", b"")))
    pages = int.from_bytes(bodies.get(b"acTL", b"")[:4]) or 1
    width, height = struct.unpack_from(">II", data, 16)
    return upright_header(width, height, orientation, pages), orientation


def header(data: bytes) -> Header:
    return _described(data, list(_chunks(data)))[0]


def read(data: bytes, index: int) -> Picture:
    chunks = list(_chunks(data))
    described, orientation = _described(data, chunks)
    width, height, depth, colour = struct.unpack_from(">IIBB", data, 16)
    kinds = [chunk.kind for chunk in chunks]
    if b"fcTL" in kinds and kinds.index(b"fcTL") > kinds.index(b"IDAT"):
        raise ScanError("unsupported layout: an animated PNG with a still picture besides")
    if described.pages > 1:
        values = imagecodecs.apng_decode(data, index=index)
    elif depth >= 8 and colour in _PLAIN:
        decode = getattr(kornia_rs.io, f"decode_image_png_u{depth}")
        values = decode(_verified(data, chunks), (height, width), _PLAIN[colour])
    else:
        values = imagecodecs.png_decode(_verified(data, chunks))
    return Picture(upright(without_alpha(values), orientation))


def _verified(data: bytes, chunks: list[_Chunk]) -> bytes:
    """The same picture, with its rows inflated and checked, and nothing that a decoder can skip.

    Decoders pass over the checksum of the rows, which alone shows damage that was done before the
    chunks' CRCs were written. The rows are handed on uncompressed, so they are inflated only once.
    """
    width, height, depth, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, 16)
    kept = [chunk for chunk in chunks if chunk.kind in (b"IHDR", b"PLTE", b"IDAT")]
    for chunk in kept:
        if isal_zlib.crc32(chunk.whole[4:-4]) != int.from_bytes(chunk.whole[-4:]):
            raise ValueError("a chunk does not match its CRC")
    stream = b"".join(chunk.body for chunk in kept if chunk.kind == b"IDAT")
    size = height * (1 + (width * depth * _SAMPLES[colour] + 7) // 8)
    room = size + 8 * height * interlaced  # each pass has filter bytes and padding of its own
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    rows = memoryview(inflater.decompress(stream, room + 1))
    if not inflater.eof or not size <= len(rows) <= room:
        raise ValueError("its data does not fill its rows exactly")
    pieces: list[bytes | memoryview] = [b"IDAT\x78\x01"]
    for start in range(0, len(rows), _STORED_BLOCK):
        block, last = rows[start : start + _STORED_BLOCK], start + _STORED_BLOCK >= len(rows)
        pieces += [struct.pack("<?HH", last, len(block), len(block) ^ 0xFFFF), block]
    pieces.append(isal_zlib.adler32(rows).to_bytes(4))
    crc = 0
    for piece in pieces:
        crc = isal_zlib.crc32(piece, crc)
    before: list[bytes | memoryview] = [
        data[:8],
        *(chunk.whole for chunk in kept if chunk.kind != b"IDAT"),
    ]
    length = (sum(map(len, pieces)) - 4).to_bytes(4)
    return b"".join([*before, length, *pieces, crc.to_bytes(4), b"\0\0\0\0IEND\xaeB`\x82"])
