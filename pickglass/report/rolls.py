"""Rolls, from the items that give their `roll`, `position_mm` and `mm_per_pixel`."""

import statistics
from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from pickglass.models import grading
from pickglass.models.grading import Grading, Patch
from pickglass.schemas.candidates import flagged

COLUMNS = ("roll", "position_mm", "mm_per_pixel")


class Rolls:
    def __init__(self, settings: Grading) -> None:
        self._settings = settings
        self._frames: dict[str, list[Patch]] = defaultdict(list)
        self._findings: dict[str, list[Patch]] = defaultdict(list)
        self._unseen: Counter[str] = Counter()

    def add(self, records: pa.Table) -> None:
        if not set(COLUMNS) <= set(records.column_names):
            return
        for record in (
            records.filter(records["roll"].is_valid())
            .select([*COLUMNS, "error", "inspected_area", "detail"])
            .to_pylist()
        ):
            roll = str(record["roll"])
            start = record["position_mm"]
            scale = record["mm_per_pixel"]
            detail = record["detail"]
            frames = self._frames[roll]
            if record["error"] or start is None or not scale:
                self._unseen[roll] += 1
                continue
            frames.append(
                Patch(
                    start,
                    start + scale * detail["height"],
                    0,
                    scale * record["inspected_area"] / detail["height"],
                )
            )
            self._findings[roll] += [
                Patch(
                    start + scale * each["y"],
                    start + scale * (each["y"] + each["height"]),
                    scale * each["x"],
                    scale * (each["x"] + each["width"]),
                    each["label"],
                )
                for each in flagged(detail)
            ]

    def finish(self) -> list[dict[str, Any]]:
        return [self._grade(roll) for roll in sorted(self._frames)]

    def _grade(self, roll: str) -> dict[str, Any]:
        frames = self._frames[roll]
        defects = grading.merge(self._findings[roll], self._settings.gap_mm)
        length = grading.covered(frames)
        width = statistics.median([frame.right for frame in frames] or [0])
        points = grading.points(defects, self._settings)
        rate = (
            grading.per_100_square_yards(points, length / grading.YARD, width / grading.INCH)
            if frames
            else None
        )
        over = rate is not None and rate > self._settings.limit
        return {
            "roll": roll,
            "grade": "reject" if over else "incomplete" if self._unseen[roll] else "accept",
            "points": points,
            "points_per_100_square_yards": rate,
            "length_mm": length,
            "width_mm": width,
            "start_mm": min((frame.start for frame in frames), default=0),
            "end_mm": max((frame.end for frame in frames), default=0),
            "frames_not_inspected": self._unseen[roll],
            "defects": [asdict(defect) for defect in defects],
        }
