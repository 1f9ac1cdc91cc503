"""From a mask of defective pixels to findings."""

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.schemas import Finding

MOST_FINDINGS = 1000
"""A frame with more flagged regions than this is wrong all over."""


def regions(mask: np.ndarray, scores: np.ndarray, least: float) -> list[Finding]:
    """Make a finding of each 8-connected region of a mask.

    Args:
        mask: uint8 (H, W), not 0 where defective.
        scores: float (H, W). A region's score is its highest.
        least: Regions that score less are left out.

    Returns:
        Up to `MOST_FINDINGS` + 1 findings with masks, worst first.
    """
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return []
    window = np.s_[top : top + height, left : left + width]
    count, labels = cv2.connectedComponents(mask[window])
    peaks, extents = _peaks_and_extents(labels, np.ascontiguousarray(scores[window]), count)
    findings = []
    for label in np.argsort(-peaks, kind="stable")[: MOST_FINDINGS + 1]:
        if peaks[label] < least:
            break
        x, y, end_x, end_y = extents[label].tolist()
        pixels = labels[y:end_y, x:end_x] == label
        place = left + x, top + y, end_x - x, end_y - y
        findings.append(
            Finding(
                *place, area=int(np.count_nonzero(pixels)), score=float(peaks[label]), mask=pixels
            )
        )
    return findings


@kernel()
def _peaks_and_extents(
    labels: np.ndarray, scores: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's highest score, and its left, top, right and bottom."""
    peaks = np.full(count, -1.0)
    extents = np.zeros((count, 4), np.int64)
    extents[:, :2] = 1 << 40
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            n = labels[y, x]
            if n:
                peaks[n] = max(peaks[n], scores[y, x])
                extents[n, 0], extents[n, 1] = min(extents[n, 0], x), min(extents[n, 1], y)
                extents[n, 2], extents[n, 3] = max(extents[n, 2], x + 1), y + 1
    return peaks, extents
