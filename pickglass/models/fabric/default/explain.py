"""The default method's stages, and what it learned, drawn."""

from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import cv2
import numpy as np

from pickglass.models import drawing
from pickglass.models.fabric.default import DefaultFabricDetector, Scored
from pickglass.models.fabric.default.camera import Camera
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lattice import Lattice, find_lattice
from pickglass.models.fabric.default.marks import CELL, NOTABLE
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.fabric.default.pattern import Pattern
from pickglass.models.fabric.default.scoring import Responses
from pickglass.models.fabric.default.style import Appearance, Style
from pickglass.models.fabric.explain import outcome
from pickglass.models.fabric.regions import regions
from pickglass.models.levels import to_bytes, to_grey
from pickglass.schemas import Box, Pixels, Step, Thresholds

_MOST_SHOWN = 48  # pictures of marks
_MOST_LISTED = 24  # scans whose marks are named; a model's figures have them all
_TYPICAL = 0.34  # the share trimmed from each end of a range, to leave the typical references


def cloth_step(pixels: Pixels, frame: Frame, camera: Camera) -> Step:
    """Draw the cloth's box, its edges and what is ignored on the scan."""
    box, picture = frame.box, drawing.boxed(to_bytes(pixels), [frame.box], drawing.GREEN)
    if frame.ignored is not None:
        picture[box.slices][frame.ignored] = drawing.BLUE
    share = frame.area / (frame.shape[0] * frame.shape[1])
    text = f"{box.width}x{box.height} from x {box.x}, y {box.y}: {share:.0%} of the frame."
    if frame.edges:
        for edge in frame.edges:
            x, y = edge.places(frame.view or box, np.arange(len(edge.path)), 0)
            picture[y, x] = drawing.AMBER
        text += " Its edges are followed, and the selvedge is inspected for damage."
    if sides := list(compress(("beside it", "above or below it"), camera.margins)):
        text += f" Background is looked for {', and '.join(sides)}."
    return Step("Cloth", text, picture)


def lattice_step(frame: Frame, lattice: Lattice) -> Step:
    """Draw the lattice's vectors on a corner of the cloth."""
    side = min(*frame.cloth.shape[:2], max(48, round(4 * lattice.period)))
    zoom = max(1, 480 // side)
    picture = cv2.resize(drawing.rgb(frame.cloth[:side, :side]), None, fx=zoom, fy=zoom)
    middle = np.array([len(picture) // 2] * 2)
    for vector in lattice.vectors:
        cv2.arrowedLine(
            picture,
            middle,
            (middle + zoom * np.array(vector)).astype(int),
            drawing.RED,
            2,
            cv2.LINE_AA,
        )
    return Step("Period", f"The cloth has {lattice}.", picture)


def motifs_step(pattern: Pattern | None) -> Step:
    """Draw some of the motifs, or say that there are none."""
    if not pattern:
        return Step(
            "Motifs", "None: the cloth is a plain weave, and each frame's own weave is subtracted."
        )
    motifs = pattern.bank.motifs
    text = f"{len(motifs):,} motifs of {pattern.bank.span} px."
    return Step("Motifs", text, drawing.mosaic(list(drawing.stretch(motifs[:36, 0]))))


@dataclass(frozen=True)
class Mark:
    """A place in a reference that would be flagged, had the model not been told it is clean."""

    box: Box
    """Its label is `camera` if most frames show it, and otherwise `flaw`."""
    score: float
    picture: np.ndarray

    @property
    def figures(self) -> dict[str, Any]:
        return asdict(self.box) | {"score": round(self.score, 2)}


def marks_in(frame: Frame, scores: np.ndarray, camera: np.ndarray) -> list[Mark]:
    """List the marks in one reference.

    Args:
        frame: Its cloth.
        scores: Shape (rows, columns): the highest score in each cell.
        camera: The same shape, from `calibration.recurring`.
    """
    found = []
    for place in regions((scores > NOTABLE).view(np.uint8), scores, 1.0):
        kind = "camera" if place.score < 2 * camera[place.slices].max() else "flaw"
        box = _in_pixels(place, kind)
        found.append(Mark(box, place.score, _close_up(frame, box)))
    return found


def _in_pixels(cells: Box, label: str) -> Box:
    return Box(cells.x * CELL, cells.y * CELL, cells.width * CELL, cells.height * CELL, label)


def _close_up(frame: Frame, box: Box) -> np.ndarray:
    side = min(max(96, box.width, box.height), *frame.cloth.shape[:2])
    x, y = box.centre
    centre = x - frame.box.x, y - frame.box.y
    return cv2.resize(cv2.getRectSubPix(frame.cloth, (side, side), centre), (96, 96))


def unlike_steps(references: dict[str, Appearance], patterned: bool) -> list[Step]:
    """Names the references that the others alone would reject whole."""
    if len(references) < 3:
        return []
    style = Style.of(list(references.values()), trimmed=_TYPICAL)
    reasons = {name: style.mismatch(each, patterned) for name, each in references.items()}
    listed = ", ".join(f"{name} ({reason})" for name, reason in reasons.items() if reason)
    text = f"{listed}. Frames like these will pass too. If they should not, fit again without them."
    return [Step("Unlike the other references", text)] if listed else []


def sensitivity_step(
    earlier: DefaultFabricDetector, model: DefaultFabricDetector, shape: tuple[int, ...]
) -> Step:
    """What learning the dismissed frames has cost, in scans of this `shape`."""
    shared = min(len(model.limits), len(earlier.limits))
    change = model.limits[:shared] / earlier.limits[:shared] - 1
    text = (
        f"The strength that a defect needs to be flagged has changed by {np.median(change):+.0%}, "
        f"or by {change.min():+.0%} to {change.max():+.0%} for some shapes. The model now "
        f"tolerates marks on {model.marks.share_of(shape):.0%} of the frame, against "
        f"{earlier.marks.share_of(shape):.0%} before."
    )
    return Step("Sensitivity", text)


def marks_steps(
    places: dict[str, list[Mark]], frame: Frame, camera: np.ndarray | None
) -> list[Step]:
    """Show the camera's marks, and then each reference's own.

    Args:
        places: The marks of each reference, by its name.
        frame: The frame from which the camera's marks are pictured.
        camera: From `calibration.recurring`, for frames of that size.
    """
    steps = []
    if camera is not None and camera.any():
        cells = regions((camera > 0).view(np.uint8), camera, 0)[:_MOST_SHOWN]
        boxes = [_in_pixels(each, "camera") for each in cells]
        text = (
            f"Most frames show something at {_listed(boxes)}. It passes there, unless it grows. "
            "If it is a running defect, fit again on frames without it."
        )
        pictures = drawing.mosaic([_close_up(frame, box) for box in boxes])
        steps.append(Step("Marks of the camera", text, pictures))
    flawed = {
        name: flaws
        for name, marks in places.items()
        if (flaws := [mark for mark in marks if mark.box.label == "flaw"])
    }
    if flawed:
        listed = [
            f"{name} at {_listed([mark.box for mark in marks])}" for name, marks in flawed.items()
        ]
        if len(listed) > _MOST_LISTED:
            listed[_MOST_LISTED:] = [f"Also in {len(listed) - _MOST_LISTED:,} more scans"]
        shown = [mark for marks in flawed.values() for mark in marks][:_MOST_SHOWN]
        text = (
            f"{'. '.join(listed)}. Each is taken for a harmless flaw or a mark of the camera, and "
            "passes at that place only. If one is a defect, fit again without its file."
        )
        captions = ["{:.0f},{:.0f}".format(*mark.box.centre) for mark in shown]
        pictures = drawing.mosaic([mark.picture for mark in shown], captions)
        steps.append(Step("Marks in the references", text, pictures))
    return steps


def _place(box: Box) -> str:
    x, y = box.centre
    if box.height > max(2 * box.width, 150):
        return f"x {x:.0f}, along the warp"
    return (
        f"y {y:.0f}, along the weft"
        if box.width > max(2 * box.height, 150)
        else f"x {x:.0f}, y {y:.0f}"
    )


def _listed(boxes: list[Box]) -> str:
    places = "; ".join(map(_place, boxes[:5]))
    return places + (f" and {len(boxes) - 5} more" if len(boxes) > 5 else "")


def explain(
    model: DefaultFabricDetector, pixels: Pixels, thresholds: Thresholds, at: tuple[int, int] | None
) -> list[Step]:
    """Draw each stage of inspecting a scan. `at` is an x, y in it to account for, or None."""
    frame = model.normalize(pixels)
    scored = model.score(frame)
    inspection = model.segment(scored)
    assert inspection.expected
    expected = "The cloth as it should look, in this frame's light, contrast and focus."
    if (pose := scored.residual.pose) and pose.degrees:
        expected += f" The pattern is turned by about {pose.degrees} degrees."
    return [
        cloth_step(pixels, frame, model.camera),
        lattice_step(frame, find_lattice(to_grey(frame.cloth))),
        motifs_step(model.pattern),
        Step(
            "Expected cloth",
            expected,
            inspection.expected(Box(0, 0, frame.shape[1], frame.shape[0])),
        ),
        Step(
            "Residual", _strongest(model, scored), drawing.stretch(scored.residual.planes["tone"])
        ),
        *outcome(to_bytes(pixels), inspection, thresholds, at),
    ]


def _strongest(model: DefaultFabricDetector, scored: Scored) -> str:
    responses = Responses.of(scored.residual)
    peaks = {
        matched.name: max(-values.min() / below, values.max() / above)
        for matched, values, (below, above) in zip(
            FILTERS, model.deviations(scored.frame, responses), model.limits, strict=False
        )
    }
    ranked = ", ".join(
        f"{name} {peak:.2f}" for name, peak in sorted(peaks.items(), key=lambda item: -item[1])
    )
    return f"The scan less the expected cloth. Each filter's highest score: {ranked}."
