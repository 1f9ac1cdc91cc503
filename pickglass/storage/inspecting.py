"""`Model.inspect`: an audit's verdict, with no pipeline and no run."""

from typing import Any

import numpy as np

from pickglass.models.outcome import Outcome
from pickglass.models.threads import one_thread
from pickglass.schemas import InputError, Pixels, Row, ScanError, Verdict
from pickglass.schemas.errors import as_scan_error
from pickglass.storage import files, images, scans
from pickglass.storage.manifests import memory, open_manifest
from pickglass.storage.models import Model
from pickglass.storage.sorting import has_scans_name


def inspect(model: Model, source: Any) -> Outcome | list[Outcome]:
    model.detector  # noqa: B018  It may import torch, whose threads are then limited too.
    with one_thread():
        if isinstance(source, np.ndarray) and memory.is_one_scan(source):
            try:
                pixels = model.pixels_of(images.from_array(source))
            except ScanError as error:
                raise InputError(f"the array cannot be inspected: {error}") from error
            return _outcome(model, pixels)
        outcomes = [_of_row(model, row) for row in open_manifest(source).rows()]
    one = (
        has_scans_name(str(source)) and "*" not in str(source)
        if memory.is_path(source)
        else memory.is_one_scan(source)
    )
    return outcomes[0] if one and len(outcomes) == 1 else outcomes


def _of_row(model: Model, row: Row) -> Outcome:
    try:
        return _outcome(model, model.pixels_of(images.read(scans.read(row).data, row.page)))
    except ScanError as error:
        return Outcome(Verdict.ERROR, error=files.redact(str(error)))


def _outcome(model: Model, pixels: Pixels) -> Outcome:
    try:
        found, thresholds = model.detector.inspect(pixels), model.thresholds
        score = found.item_score(thresholds)
    except Exception as error:
        return Outcome(Verdict.ERROR, error=as_scan_error(error, "inspection"), pixels=pixels)
    return Outcome(
        thresholds.verdict(score), score, found.reaching(thresholds.review), None, pixels
    )
