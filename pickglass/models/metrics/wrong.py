"""What an evaluated record got wrong, at its own threshold."""

from typing import Any

from pickglass.schemas import Box


def missed_objects(detail: dict[str, Any]) -> list[tuple[Box | None, float]]:
    """The objects that no finding is on, largest first, each with the best score on it.

    A record of format 1 does not say where they are, and gives None for their boxes.
    """
    scores = (detail["truth"] or {}).get("object_scores") or []
    boxes = [
        Box(**each) if each else None for each in detail.get("objects") or [None] * len(scores)
    ]
    missed = [pair for pair in zip(boxes, scores, strict=True) if pair[1] < detail["review"]]
    return sorted(missed, key=lambda pair: -pair[0].width * pair[0].height if pair[0] else 0)


def false_findings(detail: dict[str, Any]) -> list[int]:
    """The places in `candidates` of the findings that are on no object, worst first."""
    truth, scores = detail["truth"] or {}, [each["score"] for each in detail["candidates"]]
    numbers = truth.get("false_candidates")
    if numbers is None:  # format 1 kept only their scores
        numbers = [
            n for n, score in enumerate(scores) if score in (truth.get("false_scores") or ())
        ]
    return [number for number in numbers if scores[number] >= detail["review"]]
