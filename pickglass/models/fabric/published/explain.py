"""The published method's stages, drawn."""

import numpy as np

from pickglass.models import drawing
from pickglass.models.fabric.explain import outcome
from pickglass.models.fabric.published import PublishedFabricDetector
from pickglass.models.fabric.published.preprocess import detect_period
from pickglass.models.levels import to_bytes
from pickglass.schemas import Pixels, Step, Thresholds

_SHOWN = 72  # motifs of each layer


def learned(model: PublishedFabricDetector) -> list[Step]:
    """Each layer's best-supported motifs, captioned with their supporters."""
    steps = []
    for depth, layer in enumerate(model.layers, 1):
        shown = np.argsort(-layer.supporters)[:_SHOWN]
        text = (
            f"{len(layer.motifs):,} motifs of {layer.side} px; the "
            f"anomaly threshold is {layer.threshold:.3f}."
        )
        captions = [str(count) for count in layer.supporters[shown]]
        steps.append(
            Step(
                f"Motifs of layer {depth}",
                text,
                drawing.mosaic(list(layer.motifs[shown]), captions),
            )
        )
    return steps


def explain(
    model: PublishedFabricDetector,
    pixels: Pixels,
    thresholds: Thresholds,
    at: tuple[int, int] | None,
) -> list[Step]:
    """Draw each stage of inspecting a scan. `at` is an x, y in it to account for, or None."""
    frame = model.normalize(pixels)
    maps = model.score(frame)
    return [
        Step(
            "Equalised",
            "This scan's period is {} px across and {} px down.".format(*detect_period(frame)),
            drawing.stretch(frame),
        ),
        *learned(model),
        Step(
            "Probability map",
            "The patches above the anomaly threshold, spread by a Gaussian.",
            drawing.stretch(maps.probability),
        ),
        *outcome(to_bytes(pixels, model.white), model.segment(maps), thresholds, at),
    ]
