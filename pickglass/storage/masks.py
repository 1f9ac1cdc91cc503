"""True masks, as labelling tools draw them."""

import io

import cv2
import numpy as np
from PIL import PngImagePlugin

from pickglass.schemas import Pixels, Row, ScanError
from pickglass.storage import images, scans

_VOID = 224, 224, 192  # Pascal VOC's colour for what is not to be counted,
_VOID_INDEX = 255  # and its class
_MOST_CLASSES = 16
_INVERTED = 0.9  # a mask that marks more than this, but not all, may have white for background


def mask_of(row: Row) -> np.ndarray:
    """bool (H, W): all of a row's masks together. Raises `ScanError` if any cannot be used."""
    masks = [decode_mask(scans.fetch(url).data, row.page) for url in row.mask_urls]
    if len({mask.shape for mask in masks}) > 1:
        raise ScanError("its masks differ in size")
    return np.logical_or.reduce(masks)


def could_be_mask(pixels: Pixels) -> bool:
    """A mask is drawn, so it is mostly flat, and black somewhere unless it is nearly all flat."""
    flat = np.mean(pixels[:, 1:] == pixels[:, :-1]) if pixels.shape[1] > 1 else 1
    return bool(flat > 0.7 and (pixels.min() == 0 or flat > 0.9))


def decode_mask(data: bytes, page: int | None = None) -> np.ndarray:
    """bool (H, W), from 0/1, 0/255, class ids or colours, alpha, or an anti-aliased drawing."""
    levels = _drawing(data, page if images.header(data).pages > 1 else None)
    if levels.ndim == 3:
        levels = _on_black(
            levels * (levels != _VOID).any(axis=2, keepdims=True) if levels.min() == 0 else levels
        )
    elif 0 < levels.min() < levels.max() and len(np.unique(levels)) <= _MOST_CLASSES:
        levels = _on_black(levels[..., None])
    mask = _marked(levels)
    if _INVERTED < mask.mean() < 1:
        raise ScanError("it marks nearly everything, so it may be black on white")
    return mask


def _drawing(data: bytes, page: int | None) -> np.ndarray:
    """Its pixels; or what a PNG keeps in its alpha or its palette's indices instead."""
    picture = images.read(data, page)
    if picture.values.dtype.kind == "f" and picture.values.max() <= 1:
        return (picture.values > 0.5) * np.uint8(255)
    pixels = picture.pixels()
    if images.format_of(data) != "PNG":
        return pixels
    try:
        (image := PngImagePlugin.PngImageFile(io.BytesIO(data))).load()
    except (SyntaxError, ValueError, OSError) as error:
        raise ScanError(f"corrupt: {error}") from error
    if image.size[::-1] != pixels.shape[:2]:
        return pixels
    if image.mode == "P":
        indices = np.asarray(image)
        used = np.unique(indices)
        if used[0] == 0 and used[-1] == _VOID_INDEX and 2 < len(used) <= _MOST_CLASSES:
            return ((indices > 0) & (indices != _VOID_INDEX)) * np.uint8(255)
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA"))[..., 3]
        if alpha.min() == 0 < alpha.max():  # drawn on a clear layer
            return alpha
    return pixels


def _on_black(colours: np.ndarray) -> np.ndarray:
    """Levels, from (H, W, channels). With no black, the commonest colour is the background."""
    levels = colours.max(axis=2)
    if levels.min() == 0:
        return levels
    values, counts = np.unique(
        colours[::4, ::4].reshape(-1, colours.shape[2]), axis=0, return_counts=True
    )
    if len(values) > _MOST_CLASSES or 2 * counts.max() < counts.sum():
        raise ScanError("it has no black, and no one colour is its background")
    return (colours != values[counts.argmax()]).any(axis=2) * np.uint8(255)


def _marked(levels: np.ndarray) -> np.ndarray:
    full = 255 if levels.dtype == np.uint8 else 65535
    mask = levels > full // 2
    faint = (levels > 0) & ~mask
    values = np.unique(levels[faint])
    if not mask.any():
        return faint
    if 0 < len(values) <= _MOST_CLASSES:  # a class has areas of its own; a soft edge hugs others
        away = cv2.dilate(mask.view(np.uint8), np.ones((3, 3)))[faint] == 0
        classes = [value for value in values if away[levels[faint] == value].mean() > 0.5]
        if classes == list(values) == list(range(1, len(values) + 1)) and levels[mask].min() == 255:
            raise ScanError("beside class numbers, 255 may mean a defect or what is to be ignored")
        mask |= np.isin(levels, classes)
    return mask
