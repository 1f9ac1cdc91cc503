"""Which findings are on which labelled objects."""

from collections.abc import Sequence

import numpy as np

from pickglass.schemas import Box
from pickglass.schemas.inspection import TOUCH


def within(points: np.ndarray, boxes: Sequence[Box], margin: float = TOUCH) -> np.ndarray:
    """Which points lie in which boxes.

    Args:
        points: (N, 2) x, y. Further columns are not read.
        boxes: M of them.
        margin: pixels by which each box is widened all round.

    Returns:
        bool (N, M).
    """
    corners = np.array([(box.x, box.y, box.width, box.height) for box in boxes]).reshape(-1, 4)
    offsets = points[:, None, :2] - corners[:, :2]
    return ((offsets >= -margin) & (offsets <= corners[:, 2:] + margin)).all(axis=2)


def match(
    centres: np.ndarray, scores: np.ndarray, objects: Sequence[Box], missed: float
) -> tuple[np.ndarray, np.ndarray]:
    """Match findings to objects. A finding is on an object if its centre is `within` the box.

    Args:
        centres: (N, 2), the x, y of each finding.
        scores: (N,).
        objects: M labelled boxes.
        missed: the score of an object that no finding is on. No higher than any of `scores`.

    Returns:
        The best score on each object, (M,); and the scores of the findings that are on none.
    """
    on = within(centres, objects)
    best = np.where(on, scores[:, None], missed).max(axis=0, initial=missed)
    return best, scores[~on.any(axis=1)]
