"""The blur and the closing that run over every pixel of every scan.

Each gives exactly what OpenCV gives, in less time, since its size is known when it is compiled.
"""

import numpy as np

from pickglass.models.kernels import kernel


def blur_3x3(image: np.ndarray) -> np.ndarray:
    """`cv2.GaussianBlur(image, (3, 3), 0)`, for uint8 or uint16 (H, W) of at least 2x2."""
    twice_as_deep = np.uint16 if image.dtype == np.uint8 else np.uint32
    return _blur(image, np.empty(image.shape[1] + 2, twice_as_deep))


def close_9x9(image: np.ndarray) -> np.ndarray:
    """The grey closing of a uint8 or uint16 (H, W) image, by a square of 9 pixels a side."""
    # An erosion is the negative of the dilated negative, so one kernel does both halves.
    return _negative_of_dilation(_negative_of_dilation(image))


@kernel()
def _blur(image: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Weights of 1, 2, 1 down and then across. `sums` is room for one row and its border."""
    height, width = image.shape
    blurred = np.empty_like(image)
    for y in range(height):
        above, row = _row(image, abs(y - 1)), image[y]
        below = _row(image, y + 1 if y + 1 < height else y - 1)
        for x in range(width):
            sums[x + 1] = above[x] + 2 * row[x] + below[x]
        sums[0], sums[-1] = sums[2], sums[-3]  # the border is mirrored
        for x in range(width):
            blurred[y, x] = sums.dtype.type(sums[x] + 2 * sums[x + 1] + sums[x + 2] + 8) >> 4
    return blurred


@kernel()
def _negative_of_dilation(image: np.ndarray) -> np.ndarray:
    """Each way, the maximum of nine pixels is taken as the maximum of three maxima of three."""
    height, width = image.shape
    result = np.empty_like(image)
    down_3 = np.zeros((7, width), image.dtype)  # a ring buffer, for the rows y - 3 to y + 3
    down_9, across_3 = np.zeros(width + 8, image.dtype), np.empty(width + 6, image.dtype)
    for y in range(-4, height):
        first, second, third = _row(image, y + 2), _row(image, y + 3), _row(image, y + 4)
        _maximum(first, second, third, down_3[(y + 3) % 7])
        if y >= 0:
            _maximum(down_3[(y - 3) % 7], down_3[y % 7], down_3[(y + 3) % 7], down_9[4:-4])
            _maximum(down_9, down_9[1:], down_9[2:], across_3)
            for x in range(width):
                result[y, x] = ~max(across_3[x], across_3[x + 3], across_3[x + 6])
    return result


@kernel(inline="always")
def _row(image: np.ndarray, y: int) -> np.ndarray:
    return image[min(max(y, 0), len(image) - 1)]


@kernel(inline="always")
def _maximum(first: np.ndarray, second: np.ndarray, third: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = max(first[x], second[x], third[x])
