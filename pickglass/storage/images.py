"""Image files to pixels and back.

The content decides the format, never the name. EXIF orientation is applied, so all coordinates are
those that a viewer shows. Alpha is ignored.
"""

import io
import struct
from collections.abc import Callable

import cv2
import kornia_rs
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile

from pickglass import process
from pickglass.schemas import Pixels, ScanError

MOST_PIXELS = 200_000_000
MOST_BYTES = 2_000_000_000
FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")

if process.is_ours():
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

_FLAGS = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
_DAMAGED = "truncated or corrupt"
_PNG_LAYOUTS = {"L": "mono", "I;16B": "mono", "RGB": "rgb", "RGB;16B": "rgb"}  # by Pillow's names


def header(data: bytes) -> ImageFile.ImageFile:
    """The file's format and size, checked against the limit, with nothing decoded."""
    if not data:
        raise ScanError("empty file: 0 bytes")
    # In another program's process, Pillow's limit is that program's, and may be the lower.
    most = min(MOST_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MOST_PIXELS))
    too_large = f"too large: the limit is {most:,} pixels"
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except Image.DecompressionBombError as error:
        raise ScanError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise ScanError(
            f"not an image ({', '.join(FORMATS)}), or truncated before its header"
        ) from error
    except (OSError, ValueError) as error:
        raise ScanError(f"{_DAMAGED}: {error}") from error
    if image.width * image.height > MOST_PIXELS:
        raise ScanError(f"{too_large}, and it claims {image.width}x{image.height}")
    return image


def count_pages(image: Image.Image) -> int:
    """A JPEG's further images are only previews."""
    try:
        return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    except (OSError, ValueError, TypeError, SyntaxError) as error:
        raise ScanError(f"{_DAMAGED}: its list of pages is broken") from error


def decode(data: bytes, page: int | None = None) -> Pixels:
    """However they were saved: grey if they have no colour, and uint8 if 8 bits hold them."""
    image = header(data)
    pages = count_pages(image)
    if page is None and pages > 1:
        raise ScanError(
            f"it has {pages} pages: give each its own row with a "
            "`page` column, as `pickglass manifest` does"
        )
    if (page or 1) > pages:
        raise ScanError(f"no page {page}: it has {pages}")
    if image.format in ("JPEG", "MPO"):
        pixels = _decode_jpeg(data, image)
    elif image.format == "PNG" and pages == 1 and _is_plain_png(data, image):
        pixels = _decode_png(data, image)
    else:
        pixels = _decode_other(data, image, (page or 1) - 1)
    return from_array(pixels)


def from_array(pixels: object) -> Pixels:
    """An array of shape (H, W) or (H, W, 3), as it would be if it were saved and decoded."""
    if not isinstance(pixels, np.ndarray):
        raise ScanError(f"not an image: it is a {type(pixels).__name__}")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ScanError(
            f"unsupported pixels: {pixels.dtype}, where 8 or 16 unsigned bits are needed"
        )
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)):
        raise ScanError(f"unsupported shape: {pixels.shape}, where (H, W) or (H, W, 3) is needed")
    return _plainest(pixels)


def _decode_jpeg(data: bytes, image: Image.Image) -> np.ndarray:
    """Other decoders fill in what is missing from a JPEG with grey, and carry on."""
    try:
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if image.mode == "L" else "RGB", strict=True)
    except ValueError as error:
        raise ScanError(f"{_DAMAGED}: {error}") from error
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, OSError, struct.error):  # viewers show it as it is stored
        orientation = None
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def _is_plain_png(data: bytes, image: ImageFile.ImageFile) -> bool:
    """Grey or RGB, as cameras write them, and with no EXIF, which may follow the pixels."""
    chunk = 8
    while chunk < len(data) and data[chunk + 4 : chunk + 8] != b"eXIf":
        chunk += 12 + int.from_bytes(data[chunk : chunk + 4])
    return chunk >= len(data) and any(tile.args in _PNG_LAYOUTS for tile in image.tile)


def _decode_png(data: bytes, image: ImageFile.ImageFile) -> np.ndarray:
    """About three times as fast as OpenCV."""
    layout = str(image.tile[0].args)
    read = kornia_rs.io.decode_image_png_u16 if "16" in layout else kornia_rs.io.decode_image_png_u8
    try:
        pixels = read(data, image.size[::-1], _PNG_LAYOUTS[layout])
    except Exception as error:  # it has no narrower class
        raise ScanError(f"{_DAMAGED}: the PNG data cannot be decoded") from error
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def _decode_other(data: bytes, image: Image.Image, index: int) -> np.ndarray:
    buffer = np.frombuffer(data, np.uint8)
    try:
        if image.format == "TIFF":  # OpenCV passes over a broken strip, and Pillow does not
            image.seek(index)
            if image.width * image.height > MOST_PIXELS:
                raise ScanError(f"too large: the limit is {MOST_PIXELS:,} pixels")
            image.load()
            image.close()
        if index:
            pixels = next(
                iter(cv2.imdecodemulti(buffer, _FLAGS, range=(index, index + 1))[1]), None
            )
        else:
            pixels = cv2.imdecode(buffer, _FLAGS)
    except (OSError, ValueError, cv2.error) as error:
        raise ScanError(f"{_DAMAGED}: {error}") from error
    if pixels is None:
        raise ScanError(f"{_DAMAGED}: the {image.format} data cannot be decoded")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def _plainest(pixels: np.ndarray) -> Pixels:
    def throughout(test: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Band by band, since the first usually settles it."""
        return all(test(pixels[top : top + 8]).all() for top in range(0, len(pixels), 8))

    if pixels.ndim == 3 and throughout(
        lambda band: (
            (band[..., 0] == band[..., -1]) & (band[..., 0] == band[..., band.shape[2] // 2])
        )
    ):
        pixels = pixels[..., 0]
    if pixels.dtype == np.uint16 and (
        throughout(lambda band: band >> 8 == band & 255) or throughout(lambda band: band & 255 == 0)
    ):
        pixels = (pixels >> 8).astype(np.uint8)
    return np.ascontiguousarray(pixels)


def could_be_mask(pixels: Pixels) -> bool:
    """A mask is drawn, so it is mostly flat, and black somewhere unless it is all one level."""
    flat = np.mean(pixels[:, 1:] == pixels[:, :-1]) if pixels.shape[1] > 1 else 1
    return bool(flat > 0.7 and (pixels.min() == 0 or flat > 0.97))


def decode_mask(data: bytes) -> np.ndarray:
    """bool (H, W), from 0/1, 0/255, class ids or colours, or an anti-aliased drawing."""
    levels = decode(data)
    levels = levels if levels.ndim == 2 else levels.max(axis=2)
    full = 255 if levels.dtype == np.uint8 else 65535
    mask = levels > full // 2
    faint = (levels > 0) & ~mask
    values = np.unique(levels[faint])
    if not mask.any():
        return faint
    if 0 < len(values) <= 16:  # a class has areas of its own, where a soft edge only hugs others
        away = cv2.dilate(mask.view(np.uint8), np.ones((3, 3)))[faint] == 0
        mask |= np.isin(
            levels, [value for value in values if away[levels[faint] == value].mean() > 0.5]
        )
    return mask


def encode(pixels: np.ndarray, extension: str = ".png") -> bytes:
    """A grey or RGB picture as a file."""
    bgr = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(
        extension, bgr, [cv2.IMWRITE_JPEG_QUALITY, 82] if extension == ".jpg" else []
    )[1].tobytes()


def encode_mask(mask: np.ndarray) -> bytes:
    return encode(mask * np.uint8(255))
