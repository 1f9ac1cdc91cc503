"""Each patch's Manhattan distance to its nearest motif (the paper's equation 8), on bytes."""

import cv2
import numpy as np

from pickglass.models.kernels import kernel

LEVELS = 56.0
"""Bytes to a standard deviation. An equalised image spans 3.5 of them, and a byte holds 4.5."""

_LANES = 64  # motifs are padded to a multiple of this many bytes, for whole SIMD registers


def quantise(values: np.ndarray) -> np.ndarray:
    """Values of mean 0 and deviation 1 as uint8, with 0 at 128."""
    return np.clip(np.rint(values * LEVELS + 128), 0, 255).astype(np.uint8)


def nearest_distances(image: np.ndarray, motifs: np.ndarray) -> np.ndarray:
    """Each patch's mean absolute difference from its nearest motif.

    Args:
        image: uint8 (H, W).
        motifs: uint8 (M, side, side), with an odd side.

    Returns:
        float32 (H, W), from 0 to 1, at each patch's centre; 0 where no patch fits.
    """
    count, side, _ = motifs.shape
    padded = np.zeros((count, -(-(side**2) // _LANES) * _LANES), np.uint8)
    padded[:, : side**2] = motifs.reshape(count, -1)
    sums = _nearest(image, padded, side)
    return cv2.copyMakeBorder(
        sums / np.float32(255 * side**2), *[side // 2] * 4, cv2.BORDER_CONSTANT
    )


@kernel()
def _nearest(image: np.ndarray, motifs: np.ndarray, side: int) -> np.ndarray:
    sums = np.empty((image.shape[0] - side + 1, image.shape[1] - side + 1), np.float32)
    patch = np.zeros(motifs.shape[1], np.uint8)
    for x in range(sums.shape[1]):
        # In a strip one patch wide, every patch is a contiguous stretch.
        strip = image[:, x : x + side].copy().ravel()
        for y in range(sums.shape[0]):
            stretch = strip[y * side : (y + side) * side]
            for i in range(len(stretch)):
                patch[i] = stretch[i]
            best = np.int32(2**31 - 1)
            for m in range(len(motifs)):
                total = np.int32(0)
                for i in range(len(patch)):  # in 32 bits, so that it is one SIMD instruction
                    gap = np.int32(np.int32(patch[i]) - np.int32(motifs[m, i]))
                    total = np.int32(total + np.int32(abs(gap)))
                best = min(best, total)
            sums[y, x] = best
    return sums
