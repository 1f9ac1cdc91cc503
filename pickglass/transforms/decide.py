"""From an inspected scan to its verdict and all that is stored about it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from pickglass.models import evidence, image_statistics
from pickglass.schemas import Box, Row, ScanError
from pickglass.schemas.candidates import flagged, pack, paint
from pickglass.schemas.tables import (
    FINDING,
    NO_ITEM,
    RECORD,
    Record,
    findings_of,
    renamed,
    uninspected,
)
from pickglass.storage import files, images, masks, runs, scans
from pickglass.transforms.chain import Chain
from pickglass.transforms.counters import count
from pickglass.transforms.scan import Scan
from pickglass.transforms.stage import attempt

_MOST_SHORT = 50  # of the candidates that fall short
_WITH_PLACE = pa.schema([*RECORD, ("mm_per_pixel", pa.float64()), ("position_mm", pa.float64())])


@dataclass(eq=False)
class Result(Mapping[str, Any]):
    """All that is kept about one scan.

    As a mapping it is the item: the columns of a run's `items/`, and then its row's own.
    """

    record: Record
    columns: dict[str, Any] = field(default_factory=dict)
    """Its row's own."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Its mask and evidence, by their paths within a run."""
    counts: Counter[str] = field(default_factory=Counter)
    """What its scan added to Beam's counters."""
    part: int | None = None
    """Its row's."""

    def __getitem__(self, column: str) -> Any:
        return (self.record if column in NO_ITEM else self.columns)[column]

    def __iter__(self) -> Iterator[str]:
        return iter(NO_ITEM | self.columns)

    def __len__(self) -> int:
        return len(NO_ITEM | self.columns)

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Worst first: the columns of a run's `findings/`, and then its row's own."""
        if not flagged(self.record["detail"]):
            return []
        names = renamed(list(self.columns), FINDING.names)
        own = dict(zip(names, self.columns.values(), strict=True))
        records = pa.Table.from_pylist([self.columns | self.record], _WITH_PLACE)
        return [each | own for each in findings_of(records).to_pylist()]


@dataclass
class Decide(beam.PTransform):
    """Gives one `Result` for every `Scan`, with its verdict at its model's thresholds.

    Args:
        evaluating: whether also to compare it with its row's labels, for `AggregateConfusion`.
        pictures: whether to draw the mask and the evidence of a flagged scan.
    """

    evaluating: bool = False
    pictures: bool = True

    def expand(self, scans: beam.PCollection) -> beam.PCollection:
        Chain.before(scans).require_inspected("Decide")
        return scans | beam.Map(self.run)

    def run(self, scan: Scan) -> Result:
        """The stage without Beam."""
        scan, result = scan.copy(), None
        if scan.error is None:
            with attempt("Decide", scan):
                result = self._inspected(scan)
        if result is None:
            result = Result(_record(scan))
            self._assess(replace(scan, inspection=None), result.record)
        result.columns, result.counts, result.part = scan.row.columns, scan.counts, scan.row.part
        if scan.mm_per_pixel and result.columns.get("mm_per_pixel") is None:
            result.columns = result.columns | {"mm_per_pixel": scan.mm_per_pixel}
        count(result.counts, f"verdict/{result.record['verdict']}")
        return result

    def _inspected(self, scan: Scan) -> Result:
        inspection, model, pixels = scan.inspection, scan.model, scan.pixels
        if inspection is None or model is None or pixels is None:
            raise ScanError("no detector gave it a score")
        thresholds = model.thresholds
        score = inspection.item_score(thresholds)
        # Sorted again, since a custom stage may have added some.
        ranked = sorted(inspection.candidates, key=lambda each: -each.score)
        inspection = scan.inspection = replace(inspection, candidates=ranked)
        findings = inspection.reaching(thresholds.review)
        short = inspection.reaching(model.kind.lowest_kept)[len(findings) :][:_MOST_SHORT]
        inspection.candidates = findings + short

        result = Result(record := _record(scan))
        record |= {
            "verdict": thresholds.verdict(score).value,
            "score": score,
            "inspected_area": inspection.inspected_area,
            **inspection.shade,
        }
        segmented = inspection.score_map is not None
        record["detail"] |= {
            "segmented": segmented,
            "sides": inspection.sides and list(inspection.sides),
            "candidates": [pack(each) for each in inspection.candidates],
            "vitals": image_statistics.measure(
                pixels, model.detector.kind, model.detector.full_scale
            ),
        }
        missed = self._assess(scan, record)
        if self.pictures and findings and inspection.score_map is not None:
            record["defect_mask_path"] = runs.mask_path(scan.row.id)
            result.files[record["defect_mask_path"]] = images.encode_mask(
                paint(findings, inspection.score_map.shape)
            )
        if self.pictures and (
            strip := evidence.evidence(pixels, inspection, thresholds.review, missed, segmented)
        ):
            result.files[runs.evidence_path(scan.row.id)] = images.encode(strip.picture, ".jpg")
            record["detail"]["tiles"] = strip.names
        return result

    def _assess(self, scan: Scan, record: Record) -> list[Box]:
        """Put what the labels say into the record, and return the objects that were missed."""
        record["detail"]["request"] = scans.request_of(scan.row, self.evaluating)
        if not self.evaluating:
            return []
        from pickglass.models.metrics import assess, missed_objects, true_objects

        row = scan.row
        mask, record["warning"] = _true_mask(row, scan.pixels)
        label = row.label if row.label is not None or mask is None else int(mask.any())
        if label is None:
            return []
        objects = true_objects(row.boxes, mask, label)
        detail = record["detail"]
        area = (detail["width"] or 0) * (detail["height"] or 0)
        detail["truth"] = assess(scan.inspection, label, objects, mask, area)
        detail["objects"] = [dict(vars(box)) for box in objects] if objects else None
        return [box for box, _ in missed_objects(detail) if box]


def _record(scan: Scan) -> Record:
    """The record of a scan that was not inspected."""
    row, model = scan.row, scan.model
    height, width = (None, None) if scan.pixels is None else scan.pixels.shape[:2]
    record = uninspected(row, files.public(row.url), scan.error and files.redact(scan.error))
    record["scan_sha256"], detail = scan.sha256, record["detail"]
    detail |= {"stamp": scan.stamp, "pixel_hash": scan.pixel_hash, "width": width, "height": height}
    detail["mm_per_pixel"] = scan.mm_per_pixel
    if scan.pixel_hash and row.arrived_as not in (None, scan.pixel_hash):
        detail["held_since"] = record["inspected_at"]  # the scan that arrived was never inspected
    if model:
        record |= {"model": model.name, "model_sha256": model.sha256}
        detail |= vars(model.thresholds) | {"fitted_on": scan.sha256 in model.fitted_on}
    return record


def _true_mask(row: Row, pixels: np.ndarray | None) -> tuple[np.ndarray | None, str | None]:
    """The row's mask, unless something is wrong with it or the boxes; and what is."""
    height, width = (np.inf, np.inf) if pixels is None else pixels.shape[:2]
    if not row.mask_url:
        outside = any(box.x >= width or box.y >= height for box in row.boxes or ())
        return None, f"a box lies outside the {width}x{height} scan" if outside else None
    try:
        mask = masks.mask_of(row)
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
