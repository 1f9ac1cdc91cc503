"""Fitting the default fabric method, from one clean image or several."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from pickglass.models import drawing
from pickglass.models.detector import Fitted
from pickglass.models.fabric.default import Model
from pickglass.models.fabric.default.calibration import FALSE_ALARMS
from pickglass.models.fabric.default.explain import lattice_step, motifs_step
from pickglass.models.fabric.default.frame import Frame, camera_border, to_frame
from pickglass.models.fabric.default.lattice import Lattice, find_lattice
from pickglass.models.fabric.default.lesson import Lesson, learn
from pickglass.models.fabric.default.style import Style
from pickglass.models.levels import to_bytes, to_grey, white_level
from pickglass.schemas import Box, Finding, InputError, Pixels, Step, Thresholds
from pickglass.schemas.progress import Progress, quietly

_FINEST = 12  # a shorter period is the weave itself, which needs no motifs
_PATCH = 1.15  # periods; smaller patches would reproduce a defect
_LARGEST, _MOST_PIXELS = 9_000_000, 40_000_000  # learned from one reference, and from all
_RARER = 1e4  # false rejects are this many times rarer than false alarms


@dataclass(frozen=True)
class Reference:
    frame: Frame
    white: int
    border: list[int]


@dataclass(frozen=True)
class Recipe:
    false_alarms: float = FALSE_ALARMS
    """The false findings to allow in a megapixel of clean cloth."""
    trusted: tuple[int, ...] = ()
    """Which references a person has passed, so that nothing in them is taken for a flaw."""
    seed: int = 0

    def normalize(self, pixels: Pixels) -> Reference:
        white = white_level(pixels)
        border = camera_border(to_bytes(pixels, white))
        return Reference(to_frame(pixels, white, True, border, 0), white, border)

    def detect_period(self, frame: Reference) -> Lattice:
        return find_lattice(to_grey(frame.frame.cloth))

    def fit(
        self, frames: Sequence[Reference], periods: Sequence[Lattice], progress: Progress = quietly
    ) -> Fitted:
        colour = all(reference.frame.cloth.ndim == 3 for reference in frames)
        cloths = [
            _middle_of(reference.frame, colour, _MOST_PIXELS // len(frames)) for reference in frames
        ]
        lattice = sorted(periods, key=lambda each: each.period)[len(periods) // 2]
        room = min(
            min(min(size) // 2, max(size) // 3)
            for size in (each.cloth.shape[:2] for each in cloths)
        )
        side = min(round(_PATCH * lattice.period), room) if lattice.period >= _FINEST else 0

        lesson = learn(cloths, [[] for _ in cloths], side, self.seed)
        flaws = [
            [] if number in self.trusted else found for number, found in enumerate(lesson.flaws())
        ]
        if any(flaws):
            lesson = learn(cloths, flaws, side, self.seed)
        limits, rarer = (
            lesson.calibration.limits(self.false_alarms / times) for times in (1, _RARER)
        )
        thresholds = Thresholds(1.0, max(rarer[name] / limits[name] for name in limits))
        model = Model(
            white=max(reference.white for reference in frames),
            colour=colour,
            border=np.max([reference.border for reference in frames], axis=0).tolist(),
            bank=lesson.bank,
            spreads=lesson.calibration.spreads,
            limits=limits,
            style=_style(frames, cloths, lesson),
        )
        places = [_in_scan(found, cloth) for found, cloth in zip(flaws, cloths, strict=True)]
        calibrated = (
            f"Review at 1.00, set for {self.false_alarms:g} false "
            "alarms in a megapixel of clean cloth; "
            f"reject at {thresholds.reject:.2f}."
        )
        steps = [
            lattice_step(cloths[0], lattice),
            motifs_step(lesson.bank, lesson.dropped),
            Step("Thresholds", calibrated),
            *(
                _flaw_step(number, cloths[number], found)
                for number, found in enumerate(places)
                if found
            ),
        ]
        figures = {
            "lattice": lattice.vectors,
            "motifs": len(lesson.bank.motifs) if lesson.bank else 0,
            "flaws": [[asdict(box) for box in found] for found in places],
        }
        return Fitted(model, thresholds, steps, figures)


def _middle_of(frame: Frame, colour: bool, pixels: int) -> Frame:
    height = min(frame.box.height, math.isqrt(min(pixels, _LARGEST)))
    width = min(frame.box.width, min(pixels, _LARGEST) // height)
    top, left = (frame.box.height - height) // 2, (frame.box.width - width) // 2
    cloth = frame.cloth[top : top + height, left : left + width]
    if np.ptp(cloth, axis=(0, 1)).max() < 3:
        raise InputError("a reference is blank: it shows no cloth")
    return Frame(
        cloth if colour else to_grey(cloth),
        Box(frame.box.x + left, frame.box.y + top, width, height),
        frame.shape,
    )


def _style(references: Sequence[Reference], cloths: list[Frame], lesson: Lesson) -> Style:
    styles = [
        Style.of(cloth, left, lesson.calibration.spreads)
        for cloth, left in zip(cloths, lesson.residuals, strict=True)
    ]
    return Style(
        share=min(reference.frame.share for reference in references),
        light=np.mean([each.light for each in styles], axis=0).tolist(),
        grain=float(np.mean([each.grain for each in styles])),
        spot=styles[0].spot,
        misfit=max(each.misfit for each in styles),
    )


def _in_scan(flaws: list[Finding], cloth: Frame) -> list[Box]:
    return [
        Box(cloth.box.x + 2 * flaw.x, cloth.box.y + 2 * flaw.y, 2 * flaw.width, 2 * flaw.height)
        for flaw in flaws
    ]


def _flaw_step(number: int, cloth: Frame, flaws: list[Box]) -> Step:
    centres = "; ".join("x {:.0f}, y {:.0f}".format(*flaw.centre) for flaw in flaws[:8])
    inside = [
        Box(flaw.x - cloth.box.x, flaw.y - cloth.box.y, flaw.width, flaw.height) for flaw in flaws
    ]
    return Step(
        f"Flaws in reference {number + 1}",
        f"{len(flaws)} found, and left out of the model: at {centres}.",
        drawing.boxed(cloth.cloth, inside),
    )
