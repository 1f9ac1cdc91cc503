"""The default method's stages, drawn."""

import cv2
import numpy as np

from pickglass.models import drawing
from pickglass.models.fabric.default import Model, Scored, probes
from pickglass.models.fabric.default.bank import Bank
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lattice import Lattice, find_lattice
from pickglass.models.fabric.explain import outcome
from pickglass.models.levels import to_bytes, to_grey
from pickglass.schemas import Box, Pixels, Step, Thresholds


def lattice_step(frame: Frame, lattice: Lattice) -> Step:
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


def motifs_step(bank: Bank | None, dropped: int = 0) -> Step:
    if not bank:
        return Step(
            "Motifs", "None: the cloth is a plain weave, and each frame's own weave is subtracted."
        )
    text = f"{len(bank.motifs):,} motifs of {bank.span} px" + (
        f"; {dropped} with few supporters were dropped." if dropped else "."
    )
    return Step("Motifs", text, drawing.mosaic(list(drawing.stretch(bank.motifs[:36, 0]))))


def explain(
    model: Model, pixels: Pixels, thresholds: Thresholds, at: tuple[int, int] | None
) -> list[Step]:
    scan, frame = to_bytes(pixels, model.white), model.normalize(pixels)
    scored = model.score(frame)
    inspection = model.segment(scored)
    assert inspection.expected
    cloth = (
        f"{frame.box.width}x{frame.box.height} from x {frame.box.x}, y "
        f"{frame.box.y}: {frame.share:.0%} of the frame."
    )
    return [
        Step("Cloth", cloth, drawing.boxed(scan, [frame.box], drawing.GREEN)),
        lattice_step(frame, find_lattice(to_grey(frame.cloth))),
        motifs_step(model.bank),
        Step(
            "Expected cloth",
            "The cloth as it should look, under this frame's lighting.",
            inspection.expected(Box(0, 0, frame.shape[1], frame.shape[0])),
        ),
        Step(
            "Residual", _strongest(model, scored), drawing.stretch(scored.residual.planes["tone"])
        ),
        *outcome(scan, inspection, thresholds, at),
    ]


def _strongest(model: Model, scored: Scored) -> str:
    peaks = {
        probe.name: probes.standardised(
            size, spread, model.spreads[probe.name], model.limits[probe.name]
        ).max()
        for probe, size, spread in probes.responses(scored.residual)
    }
    ranked = ", ".join(
        f"{name} {peak:.2f}" for name, peak in sorted(peaks.items(), key=lambda item: -item[1])
    )
    return f"The scan less the expected cloth. Each probe's highest score: {ranked}."
