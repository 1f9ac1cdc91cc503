"""Scores in logarithmic bins, which merge by adding, and the curves that follow from them."""

import zlib

import cv2
import numpy as np

_LOWEST, _OCTAVES = 2.0**-6, 16
PIXEL_BITS, ITEM_BITS = 7, 14
"""A doubling of the score spans 2 to this power bins."""
PIXEL_BINS = _OCTAVES << PIXEL_BITS
CLEAN, DEFECT, OVERLAP = range(3)
"""The rows of a pixel histogram. In OVERLAP, each true region weighs 1 whatever its size."""


def to_bin(scores: np.ndarray, bits: int) -> np.ndarray:
    """A float's exponent and leading bits are its logarithm, near enough."""
    raw = (scores.astype(np.float32, copy=False) + np.float32(_LOWEST)).view(np.int32)
    return np.minimum(
        (raw - np.float32(_LOWEST).view(np.int32)) >> (23 - bits), (_OCTAVES << bits) - 1
    )


def lowest_score(index: int, bits: int) -> float:
    """The score at which a bin begins."""
    return (
        float(
            np.int32(np.float32(_LOWEST).view(np.int32) + (index << (23 - bits))).view(np.float32)
        )
        - _LOWEST
    )


def pixel_histogram(scores: np.ndarray, mask: np.ndarray) -> tuple[bytes, int]:
    """The packed (3, PIXEL_BINS) histogram of a score map, and how many regions its mask has."""
    histogram = np.zeros((3, PIXEL_BINS))
    for band in np.array_split(scores, 1 + scores.size // 2_000_000):
        histogram[CLEAN] += np.bincount(to_bin(band, PIXEL_BITS).ravel(), minlength=PIXEL_BINS)
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    window, count = np.s_[y : y + height, x : x + width], 1
    if width:
        count, regions = cv2.connectedComponents(mask[window].view(np.uint8))
        region, bins = regions[mask[window]], to_bin(scores[window][mask[window]], PIXEL_BITS)
        histogram[DEFECT] = np.bincount(bins, minlength=PIXEL_BINS)
        histogram[OVERLAP] = np.bincount(bins, 1 / np.bincount(region)[region], PIXEL_BINS)
        histogram[CLEAN] -= histogram[DEFECT]
    return zlib.compress(histogram.astype("<f4").tobytes(), 1), count - 1


def unpack(packed: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), "<f4").reshape(3, PIXEL_BINS)


def _from_top(counts: np.ndarray) -> np.ndarray:
    """How many lie at or above each bin, from above the highest down to the lowest."""
    return np.concatenate([[0], counts[::-1].cumsum()])


def roc(clean: np.ndarray, defect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, from counts in ascending bins."""
    return _from_top(clean) / clean.sum(), _from_top(defect) / defect.sum()


def precision_recall(clean: np.ndarray, defect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    false, true = _from_top(clean)[1:], _from_top(defect)[1:]
    return true / np.maximum(true + false, 1), true / defect.sum()


def auroc(clean: np.ndarray, defect: np.ndarray) -> float:
    false, true = roc(clean, defect)
    return float(np.trapezoid(true, false))


def average_precision(clean: np.ndarray, defect: np.ndarray, *, tied: bool) -> float:
    """If the scores within a bin are not `tied`, its precision is taken half way through it."""
    false, true = _from_top(clean)[1:], _from_top(defect)[1:]
    if not tied:
        inner = np.arange(len(clean)) < len(clean) - 1  # the lowest bin holds the zeros, all tied
        false, true = false - inner * clean[::-1] / 2, true - inner * (defect[::-1] - 1) / 2
    return float((defect[::-1] * true / np.maximum(true + false, 1)).sum() / defect.sum())


def aupro(clean: np.ndarray, overlap: np.ndarray, limit: float = 0.3) -> float:
    """The area under per-region overlap, up to a false positive rate of `limit`, over `limit`."""
    false, covered = roc(clean, overlap)
    below = false < limit
    return float(
        np.trapezoid([*covered[below], np.interp(limit, false, covered)], [*false[below], limit])
        / limit
    )


def best_f1(clean: np.ndarray, defect: np.ndarray) -> tuple[float, int]:
    """The highest F1 of any threshold, and the index of the bin that it begins at."""
    precision, recall = precision_recall(clean, defect)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return float(f1.max()), len(f1) - 1 - int(f1.argmax())
