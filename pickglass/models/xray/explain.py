"""The steps that both methods' explanations end with."""

import numpy as np

from pickglass.models import drawing
from pickglass.models.xray.places import cut
from pickglass.schemas import Inspection, Step, Thresholds

NEAR = 10
"""`--at` reports on what lies within this many pixels of its point."""

_SHOWN = 48  # crops: four rows of the mosaic


def classified(
    scan: np.ndarray, inspection: Inspection, thresholds: Thresholds, side: int
) -> list[Step]:
    """Two steps: the best crops with their scores, and the findings drawn on the scan.

    Args:
        scan: uint8 (H, W).
        inspection: what the detector made of the scan.
        thresholds: the model's.
        side: of each crop that is shown, in pixels of the scan.
    """
    shown = inspection.candidates[:_SHOWN]
    centres = np.array([candidate.centre for candidate in shown], int).reshape(-1, 2)
    tiles = cut(scan, centres, side, np.arange(256, dtype=np.float32)).astype(np.uint8)
    captions = [f"{each.score:.2f} {x},{y}" for each, (x, y) in zip(shown, centres, strict=True)]
    findings = inspection.reaching(thresholds.review)
    return [
        Step(
            "Crops and CNN scores",
            f"The worst {len(shown)} of "
            f"{len(inspection.candidates)} candidates, with score and x,y. "
            f"Review is at {thresholds.review:.2f} and reject at {thresholds.reject:.2f}.",
            drawing.mosaic(list(tiles), captions),
        ),
        Step(
            "Findings",
            f"{len(findings)} reach the review threshold.",
            drawing.boxed(scan, findings),
        ),
    ]


def spot(
    scan: np.ndarray,
    at: tuple[int, int],
    inspection: Inspection,
    thresholds: Thresholds,
    dropped: str,
) -> Step:
    """The step for `--at`: the CNN's score there, or the text `dropped` if it saw no crop there."""
    there = (
        each
        for each in inspection.candidates
        if each.holds(*at) or np.hypot(*np.subtract(each.centre, at)) <= NEAR
    )
    if candidate := next(there, None):
        dropped = f"The CNN saw it. {thresholds.account(candidate.score)}"
    return Step(f"At {at[0]},{at[1]}", dropped, drawing.close_up(scan, at))
