"""A frame's shade against its references', overall and across the cloth's width, in CIELAB."""

import cv2
import numpy as np

from pickglass.schemas.tables import SHADE


def to_lab(thirds: np.ndarray) -> np.ndarray:
    """Shape (N, 3): L*, a* and b*, from (N, 3) of sRGB red, green and blue in 0 to 1."""
    return cv2.cvtColor(np.float32(thirds[None]).clip(0, 1), cv2.COLOR_RGB2Lab)[0]


def shade(thirds: np.ndarray, standard: list[list[float]]) -> dict[str, float]:
    """Compare a frame's shade with the references'.

    Each third is set against the same third of the references, so the lens's own fall-off cancels.

    Args:
        thirds: Shape (3, 3): the mean red, green and blue, 0 to 1, of its left, middle and right.
        standard: Shape (3, 3): `to_lab` of the same in the references.

    Returns:
        The item's `shade_` columns, in CIELAB units.
    """
    left, centre, right = change = to_lab(thirds) - standard
    overall = change.mean(axis=0)
    values = (
        overall[0],
        np.linalg.norm(overall),
        right[0] - left[0],
        (left[0] + right[0]) / 2 - centre[0],
    )
    return {name: round(float(value), 2) for name, value in zip(SHADE, values, strict=True)}
