"""Scores in logarithmic bins, which merge by adding, and the curves that follow from them.

Throughout, `clean` and `defect` are counts of shape (bins,), in ascending order of score.
"""

import zlib

import cv2
import numpy as np

_LOWEST, _OCTAVES = 2.0**-6, 16  # the first is added to scores, which then span the second
_MANTISSA = 23  # bits of a float32
_BAND = 2_000_000  # pixels that are binned at a time, to bound the memory
PIXEL_BITS, ITEM_BITS = 7, 14
"""A doubling of the score spans 2 to this power bins."""
PIXEL_BINS = _OCTAVES << PIXEL_BITS
CLEAN, DEFECT, OVERLAP = range(3)
"""The rows of a pixel histogram. In OVERLAP, each true region weighs 1 whatever its size."""


def to_bin(scores: np.ndarray, bits: int) -> np.ndarray:
    """The bin of each score, as int32, with 2 ** `bits` bins to a doubling.

    A float's exponent and leading bits stand in for its logarithm.
    """
    raw = (scores.astype(np.float32, copy=False) + np.float32(_LOWEST)).view(np.int32)
    return np.minimum(
        (raw - np.float32(_LOWEST).view(np.int32)) >> (_MANTISSA - bits), (_OCTAVES << bits) - 1
    )


def lowest_score(index: int, bits: int) -> float:
    """The score at which the bin `index` begins: the inverse of `to_bin`."""
    raw = np.float32(_LOWEST).view(np.int32) + (index << (_MANTISSA - bits))
    return float(np.int32(raw).view(np.float32)) - _LOWEST


def pixel_histogram(scores: np.ndarray, mask: np.ndarray) -> tuple[bytes, int]:
    """Count a score map's pixels by bin, in the rows `CLEAN`, `DEFECT` and `OVERLAP`.

    Args:
        scores: float32 (H, W).
        mask: bool (H, W), true on defects.

    Returns:
        The histogram, compressed; and how many connected regions the mask has.
    """
    histogram = np.zeros((3, PIXEL_BINS))
    for band in np.array_split(scores, 1 + scores.size // _BAND):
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
    """The histogram that `pixel_histogram` compressed, float32 (3, PIXEL_BINS)."""
    return np.frombuffer(zlib.decompress(packed), "<f4").reshape(3, PIXEL_BINS)


def _from_top(counts: np.ndarray) -> np.ndarray:
    """How many lie at or above each bin, from above the highest down to the lowest."""
    return np.concatenate([[0], counts[::-1].cumsum()])


def roc(clean: np.ndarray, defect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates, (bins + 1,) each, as the threshold falls."""
    return _from_top(clean) / clean.sum(), _from_top(defect) / defect.sum()


def precision_recall(clean: np.ndarray, defect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall, (bins,) each, as the threshold falls."""
    false, true = _from_top(clean)[1:], _from_top(defect)[1:]
    return true / np.maximum(true + false, 1), true / defect.sum()


def auroc(clean: np.ndarray, defect: np.ndarray) -> float:
    """The area under the `roc` curve."""
    false, true = roc(clean, defect)
    return float(np.trapezoid(true, false))


def average_precision(clean: np.ndarray, defect: np.ndarray, *, tied: bool) -> float:
    """The precision at each defect's score, averaged over the defects.

    If the scores within a bin are not `tied`, its precision is taken half way through it.
    """
    false, true = _from_top(clean)[1:], _from_top(defect)[1:]
    if not tied:
        inner = np.arange(len(clean)) < len(clean) - 1  # the lowest bin holds the zeros, all tied
        false, true = false - inner * clean[::-1] / 2, true - inner * (defect[::-1] - 1) / 2
    return float((defect[::-1] * true / np.maximum(true + false, 1)).sum() / defect.sum())


def aupro(clean: np.ndarray, overlap: np.ndarray, limit: float = 0.3) -> float:
    """The area under the per-region overlap curve, from 0 to 1.

    Args:
        clean: a pixel histogram's `CLEAN` row.
        overlap: its `OVERLAP` row.
        limit: the false positive rate at which the curve is cut off. The area is divided by it.
    """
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
