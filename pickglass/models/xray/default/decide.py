"""From the classifier's outputs to one box for each object."""

import numpy as np

from pickglass.models.xray.default.network import REACH

_SLACK = 2  # pixels outside a box at which a weaker peak still belongs to it
_PEERS = 2.0  # peaks this close in logit to an object's best stretch its box


def merge(
    points: np.ndarray, outputs: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's best peak, worst object first, and its box as (N, 4) x, y, width, height."""
    logits = outputs[:, 0]
    edges = np.maximum(outputs[:, 1:5] * REACH, 1)
    near, far = points + 0.5 - edges[:, :2], points + 0.5 + edges[:, 2:]
    free = np.ones(len(points), bool)
    leaders, corners = [], []
    for leader in np.argsort(-logits, kind="stable"):
        if not free[leader]:
            continue
        inside = ((points >= near[leader] - _SLACK) & (points <= far[leader] + _SLACK)).all(axis=1)
        peers = free & inside & (logits >= logits[leader] - _PEERS)
        free &= ~inside
        leaders.append(leader)
        corners.append([near[peers].min(axis=0), far[peers].max(axis=0)])
    near, far = (
        np.round(corners).reshape(-1, 2, 2).clip(0, shape[::-1]).astype(int).transpose(1, 0, 2)
    )
    return np.array(leaders, int), np.hstack([near, far - near])
