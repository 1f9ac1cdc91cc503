"""A model's sensitivity: in sentences, as JSON, and as a page that prints."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

import cv2
import numpy as np

import pickglass
from pickglass.models import drawing
from pickglass.models.levels import to_bytes
from pickglass.models.sensitivity.curves import CONFIDENCE, DETECTION, Curve
from pickglass.models.sensitivity.trials import GRID, Rig, shrunk
from pickglass.report.templating import data_url, templates
from pickglass.schemas import Sample
from pickglass.schemas.wording import listed
from pickglass.storage.models import Model

SIMULATED = "The objects are simulated. This does not replace a physical test piece."
_FEW_SCANS = 10
_PICTURE_WIDTH = 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 290, 8, 128  # of a chart's axes, in its own units


@dataclass(frozen=True)
class Sensitivity:
    model: Model
    rig: Rig
    curves: list[Curve]
    mm_per_pixel: float | None
    scans: int
    """How many had objects planted in them."""
    not_clean: int
    """How many of those have findings or labels of their own, which were kept clear of."""
    trained_on: int
    """How many of those the model was fitted on."""
    left_out: dict[str, str]
    """Why each of the other scans could not be used."""
    seed: int

    @property
    def _strongest(self) -> dict[str, Curve]:
        """By zone, the curve of the first shape at its greatest strength."""
        first = self.curves[0].shape, self.curves[0].strength
        return {each.zone: each for each in self.curves if (each.shape, each.strength) == first}

    @property
    def smallest_px(self) -> float | None:
        """The least dense ball on the goods, or dark hole in the cloth, that is surely found."""
        curve = self._strongest.get(next(iter(self.rig.zones)))
        return curve.smallest_px if curve else None

    def millimetres(self, pixels: float | None) -> float | None:
        return pixels and self.mm_per_pixel and round(pixels * self.mm_per_pixel, 6)

    def size(self, pixels: float) -> str:
        if millimetres := self.millimetres(pixels):
            return f"{millimetres:.3g} mm ({pixels:g} px)"
        return f"{pixels:g} px"

    @property
    def answer(self) -> list[str]:
        """The smallest object that is found, and then each zone in which the line does worse."""
        (main, where), *_ = self.rig.zones.items()
        thing = f"{self.curves[0].strength} {self.curves[0].shape}"
        often = f"{DETECTION:.0%} of the time with {CONFIDENCE:.0%} confidence"
        if self.smallest_px:
            sentences = [f"A {thing} of {self.size(self.smallest_px)}, {where}, is found {often}."]
        else:
            sentences = [f"No size of {thing}, {where}, was shown to be found {often}."]
        for zone, curve in self._strongest.items():
            if not curve.smallest_px:
                worst = min(curve.points[-3:], key=lambda point: point.rate)
                state = "Blind spot" if worst.rate < DETECTION else "Too few trials to be sure"
                sentences.append(
                    f"{state}, {zone}: {worst.found} of {worst.planted} were found at "
                    f"{self.size(worst.size_px)}."
                )
            elif zone != main and curve.smallest_px > (self.smallest_px or 0):
                sentences.append(f"{zone.capitalize()}: it takes {self.size(curve.smallest_px)}.")
        falls = [
            (best.rate - curve.points[-1].rate, curve, best)
            for curve in self.curves
            for best in [max(curve.points, key=lambda point: point.rate)]
            if best.low > curve.points[-1].high
        ]
        if falls:
            _, curve, best = max(falls, key=lambda each: each[0])
            last = curve.points[-1]
            sentences.append(
                f"Larger is not always easier. {curve.zone.capitalize()}: a {curve.strength} "
                f"{curve.shape} is found {best.rate:.0%} of the time at {self.size(best.size_px)}, "
                f"and {last.rate:.0%} at {self.size(last.size_px)}."
            )
        return sentences

    @property
    def cautions(self) -> list[str]:
        """What makes the figures less sure."""
        absent = ", ".join(zone for zone in self.rig.zones if zone not in self._strongest)
        unused = listed([f"{name} ({why})" for name, why in self.left_out.items()], 5)
        cautions = {
            f"Only {self.scans} of the scans could show how the goods vary: give {_FEW_SCANS} or "
            "more.": self.scans < _FEW_SCANS,
            f"The model was fitted on {self.trained_on} of the scans, which flatters it: give "
            "others.": self.trained_on,
            f"Findings or labels are in {self.not_clean} of the scans already. Nothing was "
            "planted near them.": self.not_clean,
            f"Scans that could not be used: {unused}.": self.left_out,
            f"Not tested, since no scan shows it: {absent}.": absent,
        }
        return [text for text, applies in cautions.items() if applies]

    @property
    def figures(self) -> dict[str, Any]:
        """What `sensitivity.json` holds."""

        def smallest(pixels: float | None) -> dict[str, float | None]:
            return {"smallest_px": pixels, "smallest_mm": self.millimetres(pixels)}

        counted = ("mm_per_pixel", "scans", "not_clean", "trained_on", "left_out", "seed")
        return {
            **smallest(self.smallest_px),
            "simulated": True,
            "pickglass": pickglass.__version__,
            "model": {"name": self.model.name, "sha256": self.model.sha256},
            "review_threshold": self.rig.review,
            **{name: getattr(self, name) for name in counted},
            "curves": [asdict(curve) | smallest(curve.smallest_px) for curve in self.curves],
        }

    def page(self, zones: dict[str, bytes]) -> str:
        """The HTML, given the result of `zone_picture`."""
        return (
            templates()
            .get_template("sensitivity.html")
            .render(
                found=self,
                by_kind={(each.zone, each.shape, each.strength): each for each in self.curves},
                pictures={zone: data_url(picture) for zone, picture in zones.items()},
                simulated=SIMULATED,
                today=date.today(),
                version=pickglass.__version__,
                left=_LEFT,
                right=_RIGHT,
                across=_across,
                down=lambda rate: round(_BOTTOM + (_TOP - _BOTTOM) * rate, 1),
            )
        )


def _across(size: float, sizes: tuple[float, ...]) -> float:
    """Where a size lies on a chart's logarithmic axis."""
    return round(
        _LEFT + (_RIGHT - _LEFT) * np.log(size / sizes[0]) / np.log(sizes[-1] / sizes[0]), 1
    )


def zone_picture(rig: Rig, sample: Sample) -> dict[str, bytes]:
    """A JPEG of the scan for each of its zones, with that zone tinted."""
    small, pictures = drawing.rgb(shrunk(to_bytes(sample.pixels)).astype(np.uint8)), {}
    scale = _PICTURE_WIDTH / max(small.shape)
    size = [max(round(scale * side), 1) for side in small.shape[1::-1]]
    for zone, places in rig.places(sample)[0].items():
        tinted, (x, y) = small.copy(), places.T // GRID
        tinted[y, x] = tinted[y, x] // 2 + np.array(drawing.BLUE, np.uint8) // 2
        shown = cv2.resize(tinted[..., ::-1], size, interpolation=cv2.INTER_AREA)
        pictures[zone] = cv2.imencode(".jpg", shown)[1].tobytes()
    return pictures
