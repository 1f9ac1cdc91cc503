"""Comparing one inspection with its labels."""

from typing import Any

import cv2
import numpy as np
from scipy.ndimage import find_objects

from pickglass.models.matching import on_objects, within
from pickglass.models.metrics.histograms import pixel_histogram
from pickglass.schemas import Box, Finding, Inspection

_SPECKLE = np.ones((9, 9), np.uint8)  # specks of a mask that this joins are one object


def true_objects(
    boxes: tuple[Box, ...] | None, mask: np.ndarray | None, label: int | None
) -> list[Box] | None:
    """The objects that a scan is known to hold.

    Args:
        boxes: its labelled boxes, which are used if there are any.
        mask: bool (H, W). Each region is an object, with specks under 9 px apart taken as one.
        label: 0 for clean, 1 for defective, or None.

    Returns:
        Their boxes; or None if the labels do not say where they are.
    """
    if boxes or (mask is None and boxes is not None and not label):
        return list(boxes)
    if mask is None:
        return [] if label == 0 else None
    count, regions = (
        cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), _SPECKLE))
        if mask.any()
        else (1, mask)
    )
    spans = find_objects(regions * mask, count - 1) if count > 1 else []
    return [Box(x.start, y.start, x.stop - x.start, y.stop - y.start) for y, x in spans]


def assess(
    inspection: Inspection | None,
    label: int,
    objects: list[Box] | None,
    mask: np.ndarray | None,
    frame_area: int,
) -> dict[str, Any]:
    """Compare one scan's candidates with its labels.

    Args:
        inspection: None for a scan that was not inspected, which has found nothing.
        label: 0 for clean, 1 for defective.
        objects: from `true_objects`.
        mask: bool (H, W), true on defects; or None.
        frame_area: the scan's pixels.

    Returns:
        A value of `tables.TRUTH`, without the fields that the labels cannot fill.
    """
    candidates = inspection.candidates if inspection else []
    truth: dict[str, Any] = {"label": label}
    placed: np.ndarray = np.zeros(len(candidates), bool)
    if objects is not None:
        on = on_objects(candidates, objects, mask, frame_area)
        scores, placed = np.array([each.score for each in candidates]), on.sum(axis=1) > 0
        truth |= {
            "object_scores": (on * scores[:, None]).max(axis=0, initial=0).tolist(),
            "false_scores": scores[~placed].tolist(),
            "false_candidates": np.flatnonzero(~placed).tolist(),
            "touched_at": float(scores[placed].max(initial=0)),
        }
    if objects is not None and inspection and inspection.proposals is not None:
        on = within(inspection.proposals[:, :2] + inspection.proposals[:, 2:] / 2, objects)
        truth |= {
            "proposals": len(on),
            "false_proposals": int((~on.any(axis=1)).sum()),
            "objects_proposed": int(on.any(axis=0).sum()),
        }
    if inspection and inspection.score_map is not None and (mask is not None or label == 0):
        mask = np.zeros(inspection.score_map.shape, bool) if mask is None else mask
        truth["histogram"], truth["regions"] = pixel_histogram(inspection.score_map, mask)
        truth |= _overlaps(candidates, placed, mask)
    elif mask is not None and not inspection:
        truth |= _overlaps([], placed, mask)
    return truth


def _overlaps(candidates: list[Finding], placed: np.ndarray, mask: np.ndarray) -> dict[str, Any]:
    """The figures by pixel. `placed` says which candidates are on an object."""
    taken, true, false = np.zeros_like(mask), [], []
    for each in candidates:
        new = ~taken[each.slices] & each.pixels
        taken[each.slices] |= new
        true.append(int(np.count_nonzero(new & mask[each.slices])))
        false.append(int(np.count_nonzero(new)) - true[-1])
    touching = (
        each.score for each, hit, on in zip(candidates, true, placed, strict=True) if hit and on
    )
    return {
        "true_area": int(np.count_nonzero(mask)),
        "true_pixels": true,
        "false_pixels": false,
        "touched_at": max(touching, default=0.0),
    }
