"""From an inspected scan to its verdict and all that is stored about it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import numpy as np

from pickglass.models import evidence, vitals
from pickglass.schemas import Box, Row, ScanError, Verdict
from pickglass.schemas.candidates import pack, paint
from pickglass.schemas.inspection import LOWEST_KEPT
from pickglass.schemas.tables import DETAIL, ITEM, Record
from pickglass.storage import files, images, runs, scans
from pickglass.transforms.stage import Scan, attempt, count

_LOWEST, _MOST_SHORT = min(LOWEST_KEPT.values()), 50  # of the candidates that fall short
_NO_ITEM, _NO_DETAIL = dict.fromkeys(ITEM.names), dict.fromkeys(DETAIL.names)


@dataclass
class Result:
    record: Record
    files: dict[str, bytes] = field(default_factory=dict)
    """Its mask and evidence, by their paths within a run."""
    counts: Counter[str] = field(default_factory=Counter)
    """What its scan added to Beam's counters."""


@dataclass
class Decide(beam.PTransform):
    """Gives one `Result` for every scan.

    With `evaluating`, it also compares each with its labels.
    """

    evaluating: bool = False
    pictures: bool = True

    def expand(self, scans: beam.PCollection) -> beam.PCollection:
        return scans | beam.Map(self.run)

    def run(self, scan: Scan) -> Result:
        """The stage without Beam."""
        result = None
        if scan.error is None:
            with attempt("Decide", scan):
                result = self._inspected(scan)
        if result is None:
            result = Result(_record(scan))
            self._assess(replace(scan, inspection=None), result.record)
        result.counts = scan.counts
        count(result.counts, f"verdict/{result.record['verdict']}")
        scan.pixels = scan.work = scan.inspection = None  # the stages before still hold the scan
        return result

    def _inspected(self, scan: Scan) -> Result:
        inspection, model, pixels = scan.inspection, scan.model, scan.pixels
        if (
            inspection is None
            or model is None
            or pixels is None
            or not np.isfinite(inspection.score)
        ):
            raise ScanError("no detector gave it a score")
        thresholds = model.thresholds
        # Sorted again, since a custom stage may have added some.
        ranked = inspection.candidates = sorted(inspection.candidates, key=lambda each: -each.score)
        findings = inspection.reaching(thresholds.review)
        short = inspection.reaching(_LOWEST)[len(findings) :][:_MOST_SHORT]
        inspection.candidates = findings + short
        score = ranked[0].score if ranked else min(inspection.score, 0.999 * thresholds.review)

        result = Result(record := _record(scan))
        record |= {
            "verdict": thresholds.verdict(score).value,
            "score": score,
            "inspected_area": inspection.inspected_area,
            **inspection.shade,
        }
        record["detail"] |= {
            "segmented": inspection.score_map is not None,
            "candidates": [pack(each) for each in inspection.candidates],
            "vitals": vitals.measure(pixels, model.detector.kind, model.detector.full_scale),
        }
        missed = self._assess(scan, record)
        if self.pictures and findings and inspection.score_map is not None:
            record["defect_mask_path"] = runs.mask_path(scan.row.id)
            result.files[record["defect_mask_path"]] = images.encode_mask(
                paint(findings, inspection.score_map.shape)
            )
        if self.pictures and (
            drawn := evidence.evidence(pixels, inspection, thresholds.review, missed)
        ):
            result.files[runs.evidence_path(scan.row.id)] = images.encode(drawn[0], ".jpg")
            record["detail"]["tiles"] = drawn[1]
        return result

    def _assess(self, scan: Scan, record: Record) -> list[Box]:
        """Put what the labels say into the record, and return the objects that were missed."""
        record["detail"]["request"] = scans.request_of(scan.row, self.evaluating)
        if not self.evaluating:
            return []
        from pickglass.models.metrics import assess, true_objects

        row = scan.row
        mask, record["warning"] = _true_mask(row, scan.pixels)
        label = row.label if row.label is not None or mask is None else int(mask.any())
        if label is None:
            return []
        objects = true_objects(row.boxes, mask, label)
        truth = record["detail"]["truth"] = assess(scan.inspection, label, objects, mask)
        scores = zip(objects or [], truth.get("object_scores", []), strict=True)
        return [box for box, score in scores if score < record["detail"]["review"]]


def _record(scan: Scan) -> Record:
    """The record of a scan that was not inspected."""
    row, model = scan.row, scan.model
    height, width = (None, None) if scan.pixels is None else scan.pixels.shape[:2]
    detail: dict[str, Any] = _NO_DETAIL | {
        "url": files.redact(row.url) if "://" in row.url else row.url,
        "stamp": scan.stamp,
        "pixel_hash": scan.pixel_hash,
        "width": width,
        "height": height,
        "candidates": [],
    }
    record: Record = _NO_ITEM | {
        "id": row.id,
        "image_path": row.image_path,
        "manifest_row": row.number,
        "detail": detail,
    }
    record |= {
        "verdict": Verdict.ERROR.value,
        "error": scan.error and files.redact(scan.error),
        "scan_sha256": scan.sha256,
    }
    detail |= (
        vars(model.thresholds) | {"fitted_on": scan.sha256 in model.fitted_on}
        if model
        else {"review": 1.0, "reject": 1.0}
    )
    return record | ({"model": model.name, "model_sha256": model.sha256} if model else {})


def _true_mask(row: Row, pixels: np.ndarray | None) -> tuple[np.ndarray | None, str | None]:
    """The row's mask, unless something is wrong with it or the boxes; and what is."""
    height, width = (np.inf, np.inf) if pixels is None else pixels.shape[:2]
    if not row.mask_url:
        outside = any(box.x >= width or box.y >= height for box in row.boxes or ())
        return None, f"a box lies outside the {width}x{height} scan" if outside else None
    try:
        mask = images.decode_mask(scans.fetch(row.mask_url).data)
    except ScanError as error:
        return None, files.redact(f"the mask was not used: {error}")
    if pixels is not None and mask.shape != (height, width):
        return (
            None,
            "the mask was not used: its size is "
            f"{mask.shape[1]}x{mask.shape[0]}, and the scan's is {width}x{height}",
        )
    if row.label is not None and row.label != mask.any():
        return None, "the mask was not used: " + (
            "it is empty, on a defective row" if row.label else "it marks a defect, on a clean row"
        )
    return mask, None
