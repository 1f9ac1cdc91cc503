"""The default method's stages, drawn."""

import numpy as np

from pickglass.models import drawing
from pickglass.models.ignore import inspected
from pickglass.models.levels import to_bytes
from pickglass.models.xray.default import DefaultXrayDetector
from pickglass.models.xray.default.peaks import find_peaks
from pickglass.models.xray.explain import NEAR, classified, spot
from pickglass.schemas import Pixels, Step, Thresholds

_CROP_SIDE = 48  # pixels that are shown around each candidate


def explain(
    model: DefaultXrayDetector, pixels: Pixels, thresholds: Thresholds, at: tuple[int, int] | None
) -> list[Step]:
    """See `Detector.explain`."""
    objects = model.segment(pixels)
    pyramid, kept, blobs = objects.scan.pyramid, objects.points, objects.blobs.points
    inspection = model.classify(model.crop(objects))
    scan = to_bytes(pyramid.images[0], model.full_scale)
    peaks, _, octaves = find_peaks(pyramid, model.filter.floors)
    steps = [
        Step(
            f"Peaks under {9 << octave} px wide",
            f"{(octaves == octave).sum():,} places are darker than their "
            f"surroundings by the floor of {floor:.3f}.",
            drawing.dotted(scan, peaks[octaves == octave], drawing.BLUE),
        )
        for octave, floor in enumerate(model.filter.floors)
    ]
    prefiltered = (
        f"The prefilter drops {len(peaks) - len(kept):,} of "
        f"{len(peaks):,} peaks, and these {len(kept)} go on."
    )
    broad = (
        f"{len(blobs):,} broad places are darker than their surroundings, and "
        + ("have classifiers of their own." if model.large else "only a refit would classify them.")
        + f" Opaque or blank areas: {'some' if objects.scan.opaque else 'none'}."
    )
    steps += [
        Step("Prefilter", prefiltered, drawing.dotted(scan, kept, drawing.AMBER)),
        Step("Large objects", broad, drawing.dotted(scan, blobs, drawing.AMBER)),
        *classified(scan, inspection, thresholds, _CROP_SIDE),
    ]
    if at:
        logits = model.filter.rank(pyramid, peaks[np.hypot(*(peaks - at).T) <= NEAR])[1]
        if not inspected(model.scanner.ignore, np.array([at]))[0]:
            dropped = "It is not inspected: the model's mask is white there."
        elif not len(logits):
            dropped = (
                f"No peak within {NEAR} px: nothing there is enough darker than its surroundings."
            )
        elif logits[0] < model.filter.min_logit:
            dropped = (
                f"The prefilter dropped it: its logit is {logits[0]:.1f}, "
                f"and {model.filter.min_logit:.1f} is needed."
            )
        else:
            dropped = "It passed the prefilter, and was merged with a stronger candidate beside it."
        steps.append(spot(scan, at, inspection, thresholds, dropped))
    return steps
