"""Cutting square patches out of an image."""

import numpy as np

from pickglass.models.kernels import kernel


@kernel()
def gather(image: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    """(N, side * side): the square patches whose top left x, y are `corners`."""
    patches = np.empty((len(corners), side * side), image.dtype)
    for n in range(len(corners)):
        x, y = corners[n, 0], corners[n, 1]
        for i in range(side):
            source, target = image[y + i, x : x + side], patches[n, i * side : (i + 1) * side]
            for j in range(side):
                target[j] = source[j]
    return patches
