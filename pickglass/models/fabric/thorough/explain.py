"""The thorough method's stages, drawn: the default's, and the network's opinion."""

import cv2

from pickglass.models import drawing
from pickglass.models.fabric.default import explain as default
from pickglass.models.fabric.thorough import ThoroughFabricDetector
from pickglass.schemas import Pixels, Step, Thresholds


def explain(
    model: ThoroughFabricDetector,
    pixels: Pixels,
    thresholds: Thresholds,
    at: tuple[int, int] | None,
) -> list[Step]:
    """Draw each stage of inspecting a scan. `at` is an x, y in it to account for, or None."""
    steps = default.explain(model, pixels, thresholds, at)
    scored = model.score(model.normalize(pixels))
    scores = scored.by_network
    text = (
        f"How much each place looks like a defect, or unlike any clean cloth. Its highest score is "
        f"{scores.max():.2f}, and the filters' is {scored.by_filters.max():.2f}."
    )
    picture = drawing.heat(cv2.resize(scores, None, fx=2, fy=2), thresholds.review)
    steps.insert([step.title for step in steps].index("Score map"), Step("Network", text, picture))
    return steps
