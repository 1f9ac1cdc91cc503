import contextlib
import gc
import io
import struct
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage.color import rgb2lab

from pickglass.models.levels import to_bytes
from pickglass.schemas import ScanError
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage.images import decode, header, read
from pickglass.storage.masks import decode_mask
from tests.helpers import dicom

GREY = simulate_fabric(0, shape=(96, 128)).pixels
COLOUR = np.dstack([GREY, GREY // 2, 255 - GREY])
LOSSLESS = ["PNG", "BMP", "TIFF", "WEBP"]


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, kind, **{"lossless": True} | options)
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
        (saved(GREY.astype("f4") / 7, "TIFF"), "out of range"),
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


def test_masks_with_a_background_colour_a_void_or_only_alpha():
    truth = np.zeros((60, 60), bool)
    truth[10:20, 10:30] = True
    ids = truth.astype("u1")
    ids[40:50, :9] = 255
    palette = Image.fromarray(ids)
    palette.putpalette([0, 0, 0, 128, 0, 0] + [0, 0, 0] * 253 + [224, 224, 192])
    coloured = np.where(truth[..., None], np.uint8([0, 255, 0]), np.uint8([140, 120, 40]))
    layer = np.dstack([np.full((60, 60, 3), 255, "u1"), truth * np.uint8(128)])
    for drawing in (palette, palette.convert("RGB"), coloured, layer, truth + np.uint8(1)):
        np.testing.assert_array_equal(decode_mask(saved(drawing)), truth)
    for drawing, doubt in ((ids, "255 may mean"), (~truth, "black on white")):
        with pytest.raises(ScanError, match=doubt):
            decode_mask(saved(drawing))


@given(st.integers(0, 10_000), st.sampled_from(["L", "RGB", "RGBA", "P"]))
def test_a_png_damaged_under_valid_crcs_is_never_misread(seed, mode):
    rng, data = np.random.default_rng(seed), bytearray(saved(Image.fromarray(GREY).convert(mode)))
    start = data.index(b"IDAT")
    end = start + 4 + int.from_bytes(data[start - 4 : start])
    data[rng.integers(start + 200, end)] ^= 1 << rng.integers(8)
    data[end : end + 4] = zlib.crc32(data[start:end]).to_bytes(4)
    with pytest.raises(ScanError, match="corrupt"):
        decode(bytes(data))


def test_a_jpegs_further_pictures_are_pages_unless_they_are_previews():
    def joined(second):
        return saved(Image.fromarray(GREY), "MPO", save_all=True, append_images=[second])

    views = joined(Image.fromarray(255 - GREY))
    assert header(views).pages == 2
    assert np.array_equal(decode(views, 2), decode(saved(Image.fromarray(255 - GREY), "JPEG")))
    with pytest.raises(ScanError, match="truncated"):
        decode(views[: views.index(b"\xff\xd9") + 2])
    previewed = joined(Image.fromarray(GREY[::8, ::8]))
    stripped = previewed[: previewed.index(b"\xff\xd9") + 2]
    assert decode(previewed).shape == decode(stripped).shape == GREY.shape


@pytest.mark.parametrize("lossless", [False, True])
def test_a_webp_whose_end_was_never_copied_is_an_error(lossless):
    data = saved(simulate_fabric(1).pixels, "WEBP", lossless=lossless)
    with pytest.raises(ScanError, match="truncated"):
        decode(data[: len(data) // 2].ljust(len(data), b"\0"))
    belt = np.pad(GREY, ((0, 2000), (0, 1000)), constant_values=255)
    sound = saved(Image.fromarray(belt), "WEBP", lossless=True, method=0, quality=0)
    assert sound.endswith(bytes(32))
    assert np.array_equal(decode(sound), belt)


def test_a_tiff_in_cielab():
    lab = (rgb2lab(COLOUR) * [2.55, 1, 1]).round().astype(int).astype(np.uint8)
    assert np.abs(decode(tiff(lab, photometric="cielab")) - COLOUR.astype(int)).mean() < 4


def test_a_phones_slips_cost_a_jpeg_nothing():
    data = saved(COLOUR, "JPEG")
    scan = data.index(b"\xff\xda")
    unused = scan + int.from_bytes(data[scan + 2 : scan + 4])
    slipped = data[:unused] + b"\0" + data[unused + 1 :]
    padded = data[:-2] + bytes(40) + data[-2:]
    for variant in (slipped, padded, data[:-2], data[:scan] + b"\0\0" + data[scan:]):
        np.testing.assert_array_equal(decode(variant), decode(data))
    for broken in (slipped[: len(data) // 2] + b"\xff\xd9", data[:-20] + bytes(20)):
        with pytest.raises(ScanError, match="corrupt"):
            decode(broken)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


@given(
    st.integers(0, 99),
    st.sampled_from(["u1", "u2", "i2", "i4", "f4"]),
    st.sampled_from(["minisblack", "miniswhite", "rgb"]),
    st.sampled_from([None, "lzw", "zlib", "zstd", "lzma", "packbits"]),
    st.tuples(*[st.booleans()] * 5),
)
def test_tiffs_in_any_layout(seed, dtype, colours, compression, choices):
    alpha, planar, tiled, big, motorola = choices
    values = np.random.default_rng(seed).integers(0, 250, (40, 50, 3 if colours == "rgb" else 1))
    stored = values.astype(dtype)
    if colours == "miniswhite":
        stored = -stored if dtype == "f4" else ~stored
    stored = np.dstack([stored, np.full((40, 50), 9, dtype)]) if alpha else stored
    layout = {"planarconfig": "separate" if planar else "contig"} if stored.shape[2] > 1 else {}
    data = tiff(
        (np.moveaxis(stored, 2, 0) if planar else stored).squeeze(),
        photometric=colours,
        extrasamples=["unassalpha"] * alpha,
        compression=compression,
        tile=(16, 32) if tiled else None,
        bigtiff=big,
        byteorder=">" if motorola else "<",
        **layout,
    )
    np.testing.assert_array_equal(read(data).values, values.squeeze())


def test_a_file_of_twelve_bits_suits_a_model_of_twelve_or_sixteen():
    values = GREY.astype("u2") * 16 + 1
    picture = read(tiff(values, bitspersample=12))
    np.testing.assert_array_equal(picture.pixels(white=4095), values)
    np.testing.assert_array_equal(picture.pixels(white=65535), values * 16)


def test_a_thumbnail_is_no_page():
    for order in (1, -1):
        with tifffile.TiffWriter(file := io.BytesIO()) as writer:
            for values, kind in [(GREY, 0), (GREY[::8, ::8], 1)][::order]:
                writer.write(values, subfiletype=kind)
        np.testing.assert_array_equal(decode(file.getvalue()), GREY)


STACK = np.stack([GREY, 255 - GREY, GREY // 2, GREY // 3, GREY // 4])


@pytest.mark.parametrize(
    "data",
    [
        tiff(STACK, imagej=True),
        tiff(STACK, imagej=True, truncate=True),
        tiff(STACK, truncate=True),
        tiff(STACK, volumetric=True, tile=(16, 16, 16)),
        tiff(STACK, photometric="minisblack", planarconfig="separate"),
        dicom(STACK),
        *(
            saved(GREY, kind, save_all=True, append_images=list(map(Image.fromarray, STACK[1:])))
            for kind in ("WEBP", "PNG")
        ),
    ],
    ids=range(8),
)
def test_every_image_of_a_stack_is_a_page(data):
    with pytest.raises(ScanError, match="5 pages"):
        decode(data)
    np.testing.assert_array_equal([decode(data, page) for page in range(1, 6)], STACK)


CODERS = {
    pydicom.uid.ImplicitVRLittleEndian: None,
    pydicom.uid.RLELossless: None,
    pydicom.uid.JPEGLosslessSV1: lambda v: imagecodecs.jpeg8_encode(
        v, lossless=True, bitspersample=16
    ),
    pydicom.uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    pydicom.uid.JPEG2000Lossless: lambda v: imagecodecs.jpeg2k_encode(v, 0, codecformat="j2k"),
}


@given(st.sampled_from(list(CODERS)), st.sampled_from([10, 12, 14, 16]), st.booleans())
def test_dicom_as_x_ray_systems_write_it(syntax, bits, negative):
    values = GREY.astype("u2") * 2 ** (bits - 8) + 1
    stored = 2**bits - 1 - values if negative else values
    polarity = "MONOCHROME1" if negative else "MONOCHROME2"
    tags = {"BitsStored": bits, "PhotometricInterpretation": polarity}
    picture = read(dicom(stored, syntax, CODERS[syntax], ImagerPixelSpacing=[0.4, 0.4], **tags))
    np.testing.assert_array_equal(picture.pixels(), values, strict=True)
    assert picture.mm_per_pixel == 0.4


def test_dicom_with_unused_bits_signs_a_rescale_or_no_preamble():
    values = GREY.astype("u2") * 16 + 1
    signed = (values - 2048).astype("i2")
    for data in (
        dicom(values | 0x8000, BitsStored=12),
        dicom(signed, BitsStored=12, RescaleSlope=1, RescaleIntercept=2048),
        dicom(values)[132:],
    ):
        np.testing.assert_array_equal(decode(data), values, strict=True)
    assert read(dicom(values, PixelSpacing=[0.4, 0.8])).mm_per_pixel is None


def test_dicom_with_more_frames_than_it_says_is_an_error():
    with pytest.raises(ScanError, match="more frames"):
        decode(dicom(STACK, NumberOfFrames=1))


SOUND = [
    *(saved(COLOUR, kind) for kind in [*LOSSLESS, "JPEG"]),
    *(tiff(GREY, compression=each, rowsperstrip=16) for each in (None, "lzw", "zstd", "jpeg")),
    *(dicom(GREY.astype("u2") * 9, syntax, coder) for syntax, coder in CODERS.items()),
]


@pytest.mark.parametrize("data", SOUND, ids=range(len(SOUND)))
def test_a_file_is_let_go_once_it_is_read(data):
    """And not only when garbage is next collected, by when a worker would hold dozens."""
    gc.disable()
    try:
        before = sys.getrefcount(data)
        read(data, 1)
        assert sys.getrefcount(data) == before
    finally:
        gc.enable()


@pytest.mark.parametrize("data", SOUND, ids=range(len(SOUND)))
def test_a_file_cut_anywhere_is_an_error_or_whole(data):
    for end in np.linspace(1, len(data) - 1, 60).astype(int):
        with contextlib.suppress(ScanError):
            np.testing.assert_array_equal(decode(data[:end]), decode(data))
    with pytest.raises(ScanError):
        decode(data[: len(data) // 2])


@pytest.mark.parametrize("data", SOUND, ids=range(len(SOUND)))
@pytest.mark.filterwarnings("ignore")
def test_a_garbled_header_raises_only_scan_errors(data):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        garbled = np.frombuffer(data, "u1").copy()
        garbled[rng.integers(0, 500, 4)] = rng.integers(0, 256, 4)
        try:
            if (size := header(bytes(garbled))).width * size.height < 1e7:
                decode(bytes(garbled))
        except ScanError:
            refused += 1
    assert refused
