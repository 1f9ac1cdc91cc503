import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from pickglass.models.levels import to_bytes
from pickglass.schemas import ScanError
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage.images import decode, decode_mask

GREY = simulate_fabric(0, shape=(96, 128)).pixels
COLOUR = np.dstack([GREY, GREY // 2, 255 - GREY])
LOSSLESS = ["PNG", "BMP", "TIFF", "WEBP"]


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, kind, lossless=True, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", LOSSLESS)
@pytest.mark.parametrize("mode", ["L", "RGB", "P", "RGBA", "LA"])
def test_the_same_grey_however_saved(kind, mode):
    image = Image.fromarray(GREY).convert("RGBA" if (kind, mode) == ("BMP", "LA") else mode)
    np.testing.assert_array_equal(decode(saved(image, kind)), GREY, strict=True)


@pytest.mark.parametrize("kind", LOSSLESS)
def test_colour_keeps_its_order(kind):
    np.testing.assert_array_equal(decode(saved(COLOUR, kind)), COLOUR, strict=True)


@pytest.mark.parametrize("extension", [".png", ".tiff"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_sixteen_bits(extension, pixels):
    def through_file(factor):
        return decode(
            cv2.imencode(
                extension, (pixels if pixels.ndim == 2 else pixels[..., ::-1]).astype("u2") * factor
            )[1].tobytes()
        )

    for factor in (256, 257):
        np.testing.assert_array_equal(through_file(factor), pixels, strict=True)
    assert np.abs(to_bytes(through_file(16)).astype(int) - pixels).max() <= 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = saved(GREY, kind, exif=exif)
    np.testing.assert_array_equal(
        decode(data), ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("L")
    )


@given(
    st.integers(0, 99), st.sampled_from([1, 3]), st.sampled_from(["u1", "u2"]), st.integers(0, 9)
)
def test_pngs_decode_as_opencv_does(seed, channels, depth, level):
    rng = np.random.default_rng(seed)
    noise = rng.integers(0, np.iinfo(depth).max, (*rng.integers(2, 90, 2), channels), depth)
    file = cv2.imencode(".png", cv2.blur(noise, (2, 2)), [cv2.IMWRITE_PNG_COMPRESSION, level])[1]
    expected = cv2.imdecode(file, cv2.IMREAD_UNCHANGED)
    expected = expected if channels == 1 else expected[..., ::-1]
    np.testing.assert_array_equal(decode(file.tobytes()), expected, strict=True)


def test_exif_after_a_pngs_pixels_is_applied():
    exif = Image.Exif()
    exif[274] = 3
    chunk = b"eXIf" + exif.tobytes()[6:]
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    data = saved(GREY)
    np.testing.assert_array_equal(decode(data[:-12] + chunk + data[-12:]), GREY[::-1, ::-1])


def test_no_page_is_dropped():
    data = saved(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.raises(ScanError, match="2 pages"):
        decode(data)
    np.testing.assert_array_equal(decode(data, 2), 255 - GREY)
    with pytest.raises(ScanError, match="no page 3"):
        decode(data, 3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in [*LOSSLESS, "JPEG"]),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("JPEG", {"progressive": True}),
    ],
)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.95])
def test_truncated_files_are_errors(kind, options, share):
    data = saved(GREY, kind, **options)
    with pytest.raises(ScanError, match="truncated"):
        decode(data[: int(share * len(data))])


def test_a_half_jpeg_with_a_proper_ending_is_an_error():
    data = saved(GREY, "JPEG")
    with pytest.raises(ScanError, match="truncated"):
        decode(data[: len(data) // 2] + b"\xff\xd9")


def test_a_flipped_bit_in_a_png_is_an_error():
    data = bytearray(saved(GREY))
    data[-40] ^= 1
    with pytest.raises(ScanError, match="corrupt"):
        decode(bytes(data))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (saved(GREY.astype("f4"), "TIFF"), "unsupported"),
    ],
)
def test_other_files_say_what_they_are(data, cause):
    with pytest.raises(ScanError, match=cause):
        decode(data)


@pytest.mark.parametrize("side", [15_000, 90_000])
def test_the_pixel_limit_is_checked_from_the_header(side):
    data = bytearray(saved(GREY))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ScanError, match="too large"):
        decode(bytes(data))


def test_masks_however_drawn():
    classes = np.zeros((60, 60), "u1")
    classes[10:20, 10:30], classes[40:50, 20:30] = 1, 2
    truth = classes > 0
    palette = Image.fromarray(classes)
    palette.putpalette([0, 0, 0, 128, 0, 0, 0, 0, 90])
    soft = cv2.blur(truth * np.uint8(255), (3, 1))
    for drawing in (
        truth,
        truth.astype("u1"),
        truth * np.uint8(255),
        truth * np.uint16(65535),
        classes,
        classes * 100,
        palette,
        soft,
    ):
        np.testing.assert_array_equal(decode_mask(saved(drawing)), truth)
    np.testing.assert_array_equal(decode_mask(saved(truth * np.uint8(255), "JPEG")), truth)
