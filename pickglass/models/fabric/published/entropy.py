"""Two-dimensional maximum-entropy thresholding (the paper's equations 10 to 14)."""

import cv2
import numpy as np
from scipy.special import xlogy


def entropy_mask(probability: np.ndarray) -> np.ndarray:
    """Threshold a map by each pixel's level and by the mean of its 3x3 neighbourhood.

    Args:
        probability: float32 (H, W), not all 0.

    Returns:
        uint8 (H, W): 1 where both reach their thresholds, and otherwise 0.
    """
    levels = cv2.convertScaleAbs(probability, alpha=255 / probability.max())
    means = cv2.blur(levels, (3, 3))
    s, t = max_entropy(cv2.calcHist([levels, means], [0, 1], None, [256, 256], [0, 256, 0, 256]))
    return ((levels >= s) & (means >= t)).view(np.uint8)


def max_entropy(histogram: np.ndarray) -> tuple[int, int]:
    """The (s, t) that gives `histogram[:s, :t]` and `histogram[s:, t:]` most entropy together."""

    def entropies(counts: np.ndarray) -> np.ndarray:
        total, mass = (
            cv2.integral(part, sdepth=cv2.CV_64F)[1:-1, 1:-1]
            for part in (counts, xlogy(counts, counts))
        )
        filled = np.maximum(total, 1)
        return np.where(total > 0, np.log(filled) - mass / filled, -np.inf)

    counts = histogram.astype(float)
    both = entropies(counts) + entropies(counts[::-1, ::-1].copy())[::-1, ::-1]
    s, t = np.unravel_index(both.argmax(), both.shape)
    return int(s) + 1, int(t) + 1
