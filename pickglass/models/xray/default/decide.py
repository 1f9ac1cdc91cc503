"""From the classifier's outputs to one box for each object."""

import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.xray.default.network import EDGES, REACH

_SLACK = 2  # pixels outside a box at which a weaker peak still belongs to it
_PEERS = 2.0  # peaks this close in logit to an object's best stretch its box


def merge(
    points: np.ndarray, outputs: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Group the peaks into objects: a peak within a better one's box belongs to that one.

    Args:
        points: int (N, 2), the x, y of each peak.
        outputs: float32 (N, outputs), as `CropClassifier` gives them.
        shape: the scan's, (H, W).

    Returns:
        The index of each object's best peak, int (M,), highest logit first; and its box, int
        (M, 4) x, y, width, height.
    """
    logits = outputs[:, 0]
    edges = np.maximum(outputs[:, EDGES] * REACH, 1)
    near, far = points + 0.5 - edges[:, :2], points + 0.5 + edges[:, 2:]
    leaders = _group(points, logits, np.argsort(-logits, kind="stable"), near, far)
    near, far = (np.round(each[leaders]).clip(0, shape[::-1]).astype(int) for each in (near, far))
    return leaders, np.hstack([near, far - near])


@kernel()
def _group(
    points: np.ndarray, logits: np.ndarray, order: np.ndarray, near: np.ndarray, far: np.ndarray
) -> np.ndarray:
    """The best peak of each group. Its corners in `near` and `far` are stretched in place."""
    free = np.ones(len(points), np.bool_)
    for rank, best in enumerate(order):
        if not free[best]:
            continue
        left, top = near[best, 0] - _SLACK, near[best, 1] - _SLACK
        right, bottom = far[best, 0] + _SLACK, far[best, 1] + _SLACK
        for n in order[rank + 1 :]:
            if free[n] and left <= points[n, 0] <= right and top <= points[n, 1] <= bottom:
                free[n] = False
                if logits[n] >= logits[best] - np.float32(_PEERS):
                    for axis in range(2):
                        near[best, axis] = min(near[best, axis], near[n, axis])
                        far[best, axis] = max(far[best, axis], far[n, axis])
    return order[free[order]]
