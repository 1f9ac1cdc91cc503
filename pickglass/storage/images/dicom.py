"""DICOM and DICONDE, by pydicom. Nothing is taken from a file but its pixels and their spacing."""

import contextlib
import io
import math
import re
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import pixels, uid
from pydicom.pixels.utils import get_expected_length

from pickglass.schemas import ScanError
from pickglass.storage.images import jpeg
from pickglass.storage.images.picture import DAMAGED, Header, Picture, check_size, negative

_SQUARE = 0.01  # the most by which the spacings of rows and of columns may differ
_MOST_SPACING = 100.0  # millimetres

# pydicom has no decoder of its own for these, so this module is its plugin.
_CODECS = {
    **dict.fromkeys((uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit), "jpeg8"),
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1), "jpeg8"),
    **dict.fromkeys((uid.JPEGLSLossless, uid.JPEGLSNearLossless), "jpegls"),
    **dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2K), "jpeg2k"),
}
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(coded: bytes, runner: Any) -> bytes:
    if not coded.rstrip(b"\0\xff").endswith(b"\xff\xd9"):
        raise ValueError("a frame is cut short")
    if re.search(rb"\xff\xd9\0?\xff[\xd8\x4f]\xff", coded):
        raise ValueError("it holds more frames than it says")
    if runner.transfer_syntax == uid.JPEGBaseline8Bit:
        values = jpeg.decode(coded)
    else:
        values = getattr(imagecodecs, f"{_CODECS[runner.transfer_syntax]}_decode")(coded)
    if runner.samples_per_pixel == 3:  # which each of these codecs has made RGB
        runner.set_option("planar_configuration", 0)
        if _CODECS[runner.transfer_syntax] != "jpegls":
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return values.tobytes()


for _syntax in _CODECS:
    pixels.get_decoder(_syntax).add_plugin("pickglass", (__name__, "decode_frame"))


def _open(data: bytes, **options: Any) -> pydicom.Dataset:
    """A file with no preamble does not say how it is coded, and is then little-endian."""
    dataset = pydicom.dcmread(io.BytesIO(data), force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if "Rows" not in dataset:
        raise ScanError("not an image: a DICOM file with no pixels, or truncated before them")
    return dataset


def header(data: bytes) -> Header:
    dataset = _open(data, stop_before_pixels=True)
    size = dataset.Columns, dataset.Rows, int(dataset.get("NumberOfFrames") or 1)
    check_size(*size)
    unsigned = dataset.get("PixelRepresentation") == 0 and dataset.BitsAllocated <= 16
    return Header(*size, unsigned and _rescale(dataset, 0) == (1, 0))


def read(data: bytes, index: int) -> Picture:
    dataset = _open(data)
    plugin = "pickglass" if dataset.file_meta.TransferSyntaxUID in _CODECS else ""
    _check(dataset)
    values = pixels.pixel_array(dataset, index=index, decoding_plugin=plugin)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    colours, bits = dataset.PhotometricInterpretation, dataset.get("BitsStored") or 32
    if colours == "PALETTE COLOR":
        return Picture(
            pixels.apply_color_lut(values, dataset)[..., :3], None, _spacing(dataset, index)
        )
    if colours == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        values = negative(values, bits)
    slope, intercept = _rescale(dataset, index)
    if (slope, intercept) != (1, 0):
        values = values.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    return Picture(values, bits if values.dtype == np.uint16 else None, _spacing(dataset, index))


def _check(dataset: pydicom.Dataset) -> None:
    """pydicom would drop further frames, and take the wrong bits."""
    bits = dataset.get("BitsStored")
    if bits and dataset.get("HighBit", bits - 1) != bits - 1:
        raise ScanError("unsupported layout: a DICOM file whose stored bits are not the lowest")
    if "PixelData" in dataset and not dataset.file_meta.TransferSyntaxUID.is_compressed:
        expected, frames = get_expected_length(dataset), int(dataset.get("NumberOfFrames") or 1)
        if len(dataset.PixelData) >= expected + expected // frames > 2:
            raise ScanError(f"{DAMAGED}: it holds more frames than it says")


def _holders(dataset: pydicom.Dataset, index: int, macro: str) -> list[pydicom.Dataset]:
    """Where a frame's attributes may be: in its own `macro`, the shared one, or the file itself."""
    own = list(dataset.get("PerFrameFunctionalGroupsSequence") or ())[index : index + 1]
    groups = [*own, *(dataset.get("SharedFunctionalGroupsSequence") or ())]
    return [*(each for group in groups for each in group.get(macro) or ()), dataset]


def _rescale(dataset: pydicom.Dataset, index: int) -> tuple[float, float]:
    holder = _holders(dataset, index, "PixelValueTransformationSequence")[0]
    return float(holder.get("RescaleSlope") or 1), float(holder.get("RescaleIntercept") or 0)


def _spacing(dataset: pydicom.Dataset, index: int) -> float | None:
    """At the goods, if the file says so, and otherwise at the detector. None unless square."""
    with contextlib.suppress(ValueError, TypeError, ZeroDivisionError):
        given = _holders(dataset, index, "PixelMeasuresSequence")[0].get("PixelSpacing")
        factor = 1 if given else dataset.get("EstimatedRadiographicMagnificationFactor") or 1
        down, across = map(float, given or dataset.get("ImagerPixelSpacing"))
        if math.isclose(down, across, rel_tol=_SQUARE) and 0 < down / factor <= _MOST_SPACING:
            return down / float(factor)
    return None
