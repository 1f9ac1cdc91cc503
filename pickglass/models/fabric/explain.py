"""The steps that each method's explanation ends with."""

import numpy as np

from pickglass.models import drawing
from pickglass.schemas import Inspection, Step, Thresholds


def outcome(
    scan: np.ndarray, inspection: Inspection, thresholds: Thresholds, at: tuple[int, int] | None
) -> list[Step]:
    """Draw the score map and the findings.

    Args:
        scan: uint8, (H, W) or (H, W, 3).
        inspection: Its result, with a score map.
        thresholds: The model's.
        at: An x, y in the scan. If given, a last step says why it was or was not flagged.
    """
    assert inspection.score_map is not None
    findings = inspection.reaching(thresholds.review)
    reasons = "".join(
        f" Whole frame: {each.label}."
        for each in findings
        if each.is_whole(scan.shape) and each.label
    )
    steps = [
        Step(
            "Score map",
            "Black is 0, and the review threshold is the middle of the scale.",
            drawing.heat(inspection.score_map, thresholds.review),
        ),
        Step(
            "Findings",
            f"{len(findings)} reach the review threshold.{reasons}",
            drawing.outlined(scan, findings),
        ),
    ]
    if at:
        x, y = at
        nearby = float(inspection.score_map[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4].max())
        if region := next((each for each in inspection.candidates if each.holds(x, y)), None):
            text = thresholds.account(region.score)
        elif nearby == 0:
            text = "Not inspected: it lies in a margin, or is ignored."
        elif nearby >= thresholds.review:
            text = f"It scores {nearby:.2f}, but too few pixels around it do for an outline."
        else:
            text = thresholds.account(nearby)
        steps.append(Step(f"At {x},{y}", text, drawing.close_up(scan, at)))
    return steps
