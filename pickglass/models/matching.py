"""Which findings are on which labelled objects."""

from collections.abc import Sequence

import numpy as np

from pickglass.schemas import Box
from pickglass.schemas.inspection import TOUCH


def within(points: np.ndarray, boxes: Sequence[Box], margin: float = TOUCH) -> np.ndarray:
    """bool (points, boxes): which x, y lie within `margin` of which box."""
    corners = np.array([(box.x, box.y, box.width, box.height) for box in boxes]).reshape(-1, 4)
    offsets = points[:, None, :2] - corners[:, :2]
    return ((offsets >= -margin) & (offsets <= corners[:, 2:] + margin)).all(axis=2)


def match(
    centres: np.ndarray, scores: np.ndarray, objects: Sequence[Box], missed: float
) -> tuple[np.ndarray, np.ndarray]:
    """The best score on each object, or `missed`; and the scores of the findings on none."""
    on = within(centres, objects)
    best = np.where(on, scores[:, None], missed).max(axis=0, initial=missed)
    return best, scores[~on.any(axis=1)]
