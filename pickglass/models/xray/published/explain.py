"""The published method's stages, drawn."""

import numpy as np

from pickglass.models import drawing
from pickglass.models.levels import to_bytes
from pickglass.models.xray.explain import NEAR, classified, spot
from pickglass.models.xray.published import PublishedXrayDetector, network
from pickglass.models.xray.published.filter import KEPT, OUTCOMES, Layer
from pickglass.models.xray.published.stack import threshold
from pickglass.schemas import Pixels, Step, Thresholds


def explain(
    model: PublishedXrayDetector, pixels: Pixels, thresholds: Thresholds, at: tuple[int, int] | None
) -> list[Step]:
    """See `Detector.explain`."""
    objects = model.segment(pixels)
    inspection = model.classify(model.crop(objects))
    grey, white = objects.scan.pyramid.images[0], objects.scan.pyramid.white
    scan = to_bytes(grey, model.full_scale)
    layers = list(model.filter.layers(grey, white))
    steps = [
        *(_draw(scan, layer) for layer in layers),
        *classified(scan, inspection, thresholds, network.SIDE),
    ]
    if at:
        outcomes = [
            f"at threshold {layer.k} by {OUTCOMES[outcome]}"
            for layer in layers
            if (outcome := _outcome_at(layer, at)) is not None
        ]
        dropped = (
            f"Dropped {', '.join(outcomes)}."
            if outcomes
            else f"No threshold isolates an object within {NEAR} px."
        )
        steps.append(spot(scan, at, inspection, thresholds, dropped))
    return steps


def _draw(scan: np.ndarray, layer: Layer) -> Step:
    picture = drawing.rgb(scan)
    for y, first, end, _ in layer.objects.runs.tolist():
        picture[y, first:end] = drawing.BLUE
    counts = np.bincount(layer.outcome, minlength=len(OUTCOMES))
    drops = ", ".join(
        f"{count:,} by {test}" for test, count in zip(OUTCOMES[:KEPT], counts, strict=False)
    )
    return Step(
        f"Threshold {layer.k} (grey level {threshold(layer.k):.0f})",
        f"{len(layer.outcome):,} objects. Dropped: {drops}. Kept, and ringed: {counts[KEPT]}.",
        drawing.dotted(picture, layer.objects.centroid[layer.outcome == KEPT]),
    )


def _outcome_at(layer: Layer, at: tuple[int, int]) -> int | None:
    near = np.hypot(*(layer.objects.centroid - at).T) <= NEAR
    return int(layer.outcome[near].max()) if near.any() else None
