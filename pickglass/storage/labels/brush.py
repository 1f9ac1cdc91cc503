"""Label Studio's brush strokes: an RGBA picture, in runs that are packed bit by bit."""

import io
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from pickglass.storage.images.picture import MOST_PIXELS
from pickglass.storage.labels.entry import Shape


def patches(rle: list[int], width: int, height: int, label: Any) -> list[Shape]:
    """The bounds of each separate patch of paint."""
    if not isinstance(rle, list):
        raise ValueError("a brush stroke has no data")
    if width * height > MOST_PIXELS:
        raise ValueError(f"a brush stroke is on a scan of over {MOST_PIXELS:,} pixels")
    painted = np.zeros((height, width), np.uint8)
    for start, end, value in _runs(bytes(rle), 4 * painted.size):
        if value:  # every fourth value is a pixel's alpha
            painted.ravel()[start // 4 : end // 4] = 1
    bounds = cv2.connectedComponentsWithStats(painted)[2][1:, :4].tolist()
    return [Shape.of(x, y, across, down, label) for x, y, across, down in bounds]


def _runs(data: bytes, count: int) -> Iterator[tuple[int, int, int]]:
    """The start, end and value of each run, in a stream of `count` values."""
    bits = io.BytesIO((np.unpackbits(np.frombuffer(data, np.uint8)) + ord("0")).tobytes())

    def take(size: int) -> int:
        if len(digits := bits.read(size)) < size:
            raise ValueError("a brush stroke is cut short")
        return int(digits, 2)

    if take(32) != count:
        raise ValueError("a brush stroke is not of its scan's size")
    value_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    start = 0
    while start < count:
        repeated, end = take(1), start + 1 + take(length_bits[take(2)])
        if repeated:
            yield start, end, take(value_bits)
        else:
            yield from ((place, place + 1, take(value_bits)) for place in range(start, end))
        start = end
