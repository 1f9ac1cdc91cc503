"""TIFF, by tifffile. Every full-size image that a file holds is a page."""

import io
import itertools
import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from pickglass import process
from pickglass.schemas import ScanError
from pickglass.storage.images import jpeg
from pickglass.storage.images.picture import (
    MOST_PAGES,
    Header,
    Picture,
    check_size,
    negative,
    upright,
    upright_header,
)

_GREY = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE
# By Pillow's names for them.
_CONVERTED = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_JPEGS = COMPRESSION.JPEG, COMPRESSION.OJPEG
_ORIENTATION = 274
_MOST_DECODED = 2_000_000_000  # bytes, of one directory's planes or of one tile

if process.is_ours():
    logging.getLogger("tifffile").disabled = True  # what it warns of becomes a ScanError


class _Page(NamedTuple):
    directory: TiffPage
    frame: int = 0
    """In a stack that follows one directory, as ImageJ writes."""
    depth: int = 0
    sample: int = 0
    """Of a grey image with further planes."""


def _pages(file: TiffFile) -> list[_Page]:
    directories = [each.aspage() for each in itertools.islice(file.pages, MOST_PAGES + 1)]
    check_size(1, 1, len(directories))
    file.filehandle.seek(file.pages.next_page_offset)
    if struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))[0]:
        raise ValueError("its list of pages is broken")
    # A raw file puts its thumbnail first, and the picture below. Smaller ones there are previews.
    below = [
        each
        for above in directories
        for each in above.pages or ()
        if above.is_reduced or each.shape == above.shape
    ]
    whole = [each for each in (*directories, *below) if not (each.is_reduced or each.is_mask)]
    whole = whole or directories
    frames = _stacked(file) if len(whole) == 1 else 1
    check_size(
        1, 1, sum(frames * each.imagedepth * each.samplesperpixel for each in whole) // 4 + 1
    )
    return [
        _Page(each, *place)
        for each in whole
        for place in itertools.product(range(frames), range(each.imagedepth), _planes(each))
    ]


def _stacked(file: TiffFile) -> int:
    """How many images the description says follow the one directory."""
    if file.is_imagej:
        return max(int((file.imagej_metadata or {}).get("images", 1)), 1)
    if file.is_shaped and file.series[0].is_truncated:
        return file.series[0].size // file.pages.first.size
    return 1


def _planes(directory: TiffPage) -> list[int]:
    """The samples that are pictures of their own, as alpha is not."""
    extra = enumerate(directory.extrasamples if directory.photometric in _GREY else (), 1)
    alpha = {number for number, kind in extra if kind != EXTRASAMPLE.UNSPECIFIED}
    count = directory.samplesperpixel if directory.photometric in _GREY else 1
    return [number for number in range(count) if number not in alpha]


@contextmanager
def _open(data: bytes) -> Iterator[TiffFile]:
    """Its pages refer to one another, so an unclosed stream would keep `data` in memory."""
    with io.BytesIO(data) as stream, TiffFile(stream) as file:
        yield file


def header(data: bytes) -> Header:
    with _open(data) as file:
        pages = _pages(file)
        first = pages[0].directory
        size = first.imagewidth, first.imagelength
        described = upright_header(*size, first.tags.valueof(_ORIENTATION), len(pages))
        return replace(described, unsigned=first.dtype in (bool, np.uint8, np.uint16))


def read(data: bytes, index: int) -> Picture:
    with _open(data) as file:
        page = _pages(file)[index]
        directory = page.directory
        _check(directory, data)
        if page.frame:
            start = directory.dataoffsets[0] + page.frame * directory.nbytes
            if not directory.is_final:
                raise ValueError("pages of its stack are missing")
            stored = np.frombuffer(
                data, file.byteorder + directory.dtype.char, directory.size, start
            )
            stored = stored.astype(directory.dtype).reshape(directory.shaped)
        else:
            stored = directory.asarray(squeeze=False, maxworkers=1)
        # The axes are separate samples, depth, rows, columns, and interleaved samples.
        planes = stored[:, page.depth]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        values, bits = _shown(samples, page), directory.bitspersample
        return Picture(
            upright(values, directory.tags.valueof(_ORIENTATION)),
            bits if directory.dtype == np.uint16 and bits in range(9, 16) else None,
        )


def _check(directory: TiffPage, data: bytes) -> None:
    """tifffile fills a missing strip with black, and libjpeg a broken one with grey."""
    check_size(directory.imagewidth, directory.imagelength)
    if directory.dtype is None:
        raise ScanError(f"unsupported layout: a TIFF of {directory.bitspersample} bits a sample")
    if max(directory.nbytes, math.prod(directory.chunks) * 4) > _MOST_DECODED:
        raise ScanError(f"too large: the limit is {_MOST_DECODED:,} bytes of pixels in a TIFF page")
    pieces = list(zip(directory.dataoffsets, directory.databytecounts, strict=True))
    present = sum(0 < start < start + size <= len(data) for start, size in pieces)
    if present < max(len(pieces), math.prod(directory.chunked)):
        raise ValueError("some of its strips or tiles are missing")
    if directory.compression == COMPRESSION.JPEG and directory.bitspersample == 8:
        tables = (directory.jpegtables or b"\xff\xd8\xff\xd9")[:-2]
        for start, size in pieces:
            jpeg.decode(tables + data[start + 2 : start + size])


def _shown(samples: np.ndarray, page: _Page) -> np.ndarray:
    """Grey or RGB, from (H, W, samples)."""
    directory = page.directory
    kind, bits = directory.photometric, directory.bitspersample
    if kind in _GREY:
        grey = samples[..., page.sample]
        # With no such tag tifffile assumes white for 0, where viewers assume black.
        inverted = kind == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in directory.tags
        grey = negative(grey, bits) if inverted else grey
        return (grey * (255 / (2**bits - 1))).round().astype(np.uint8) if bits < 8 else grey
    if kind == PHOTOMETRIC.PALETTE:
        colours = directory.colormap.T
        return (colours if colours.max() > 255 else colours.astype(np.uint8))[samples[..., 0] * 1]
    if kind == PHOTOMETRIC.RGB or (kind == PHOTOMETRIC.YCBCR and directory.compression in _JPEGS):
        return samples[..., [0, 1, 2]] if samples.shape[2] != 3 else samples
    if kind in _CONVERTED and bits == 8:
        mode, size = _CONVERTED[kind], samples.shape[1::-1]
        bands = samples[..., : Image.getmodebands(mode)]
        return np.asarray(Image.frombytes(mode, size, bands.tobytes()).convert("RGB"))
    raise ScanError(f"unsupported layout: a TIFF in {getattr(kind, 'name', kind)} of {bits} bits")


def encode(values: np.ndarray) -> bytes:
    """(H, W) or (H, W, 3), of any type."""
    colours = "rgb" if values.ndim == 3 else "minisblack"
    tifffile.imwrite(file := io.BytesIO(), values, photometric=colours, metadata=None)
    return file.getvalue()
