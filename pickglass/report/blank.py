"""Frames that were flagged without their goods having been seen."""

from typing import Any

from pickglass.schemas.candidates import flagged
from pickglass.schemas.tables import Record

_DARK = 0.25  # of the references' brightness
_GLARE = 0.98  # of full scale


def blank_reason(record: Record, models: dict[str, dict[str, Any]]) -> str | None:
    """Such as "too dark"; None if the goods were seen. `models` are the run's, by hash.

    A whole-frame reason that ends in "all over" is a defect of the goods. Any other is not.
    """
    detail = record["detail"]
    findings = flagged(detail)
    for each in findings:
        whole = each["mask"] is None and each["area"] == detail["width"] * detail["height"]
        if whole and each["label"] and not each["label"].endswith("all over"):
            return each["label"]
    model = models[record["model_sha256"]]
    # The paper's method equalises each frame, and so takes a dark frame's noise for a defect.
    if findings and (model["kind"], model["method"]) == ("fabric", "published"):
        brightness, usual = detail["vitals"]["brightness"], model["vitals"]["brightness"][0]
        if brightness < _DARK * usual:
            return "too dark"
        if brightness > _GLARE and usual < 0.9 * _GLARE:
            return "too bright"
    return None
