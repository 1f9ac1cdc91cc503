"""What either method knows of its scanner and its goods, and the checks run on every scan."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pickglass.models.ignore import check_size, pack, unpack
from pickglass.models.levels import scale_of, to_grey
from pickglass.models.xray.exposure import Exposure, belt_of, check_extent, levels_of
from pickglass.models.xray.integrity import LIKE_AN_OBJECT, Integrity, faults
from pickglass.models.xray.lines import BLACK
from pickglass.models.xray.opacity import Opacity, blank_places, densest
from pickglass.models.xray.pyramid import Pyramid
from pickglass.schemas import Box, Finding, Pixels, Sample

_MOST_PADDING = 0.15  # of a scan's height
_PADDING_SAMPLES = 64  # about how many pixels of a row are looked at, to tell padding

# Dead lines are named before exposure if the rest of the scan looks like a belt with goods on it.
_MOSTLY_BELT = 0.7  # of the belt's level, which the median of what is not black must exceed
_DIMMEST_BELT = 0.5  # of the dimmest belt in training, which the scan's own must exceed


@dataclass(frozen=True)
class Checked:
    """A scan that has passed the checks."""

    pyramid: Pyramid
    visible: Pyramid
    """The same, with bare belt in place of padding and of what is ignored."""
    opaque: list[Finding]
    """Its opaque and blank areas."""
    seam_error: str | None = None
    """Set if the picture steps along a line, as where lines were lost, or has lost its detail.

    A large flat object looks so too, so this is raised only if none is flagged.
    """


@dataclass(frozen=True)
class Survey:
    """What `levels_of`, `faults`, `densest` and `blank_places` measure of one training scan."""

    levels: tuple[int, np.ndarray]
    faults: dict[str, float]
    densest: list[float]
    blanks: int

    @classmethod
    def of(cls, sample: Sample, ignore: np.ndarray | None) -> Survey:
        """Measure a scan. Its labelled objects are left out of what the goods may look like."""
        check_size(ignore, sample.pixels.shape)
        grey = to_grey(sample.pixels)
        check_extent(grey)
        white, belt = scale_of(grey, 255), belt_of(grey)
        found = faults(Pyramid.of(visible(grey, belt, None), white), belt, ignore)
        goods = Pyramid.of(visible(grey, belt, ignore, sample.boxes), white)
        values = {name: value for name, (value, _) in found.items()}
        return cls(
            levels_of(grey), values, densest(goods, belt), int(blank_places(goods, belt).sum())
        )


@dataclass(frozen=True)
class Scanner:
    """The limits that were learned from a line's training scans."""

    exposure: Exposure
    integrity: Integrity
    opacity: Opacity
    ignore: np.ndarray | None = None
    """bool, the size of a scan: where no object is reported."""

    @classmethod
    def learn(cls, surveys: Sequence[Survey], ignore: np.ndarray | None) -> Scanner:
        """Set the limits from a `Survey` of each training scan."""
        return cls(
            Exposure.learn([each.levels for each in surveys]),
            Integrity.learn([each.faults for each in surveys]),
            Opacity.learn([each.densest for each in surveys], [each.blanks for each in surveys]),
            ignore,
        )

    def check(self, pixels: Pixels) -> Checked:
        """Check that a scan is well exposed, whole and sharp, and find its opaque areas.

        Raises:
            ScanError: which names the cause, if it cannot be inspected.
        """
        check_size(self.ignore, pixels.shape)
        grey, white, levels = self.exposure.measure(pixels)
        pyramid, belt = Pyramid.of(grey, white), belt_of(grey)

        def reduced(image: np.ndarray) -> Pyramid:
            return pyramid if image is grey else Pyramid.of(image, white)

        found = faults(whole := reduced(visible(grey, belt, None)), belt, self.ignore)
        # Many black lines would otherwise be reported as an inverted scan.
        lit = levels[levels > BLACK * levels[-2]]
        bright = levels[-2] > _DIMMEST_BELT * self.exposure.belt[0]
        if bright and len(lit) and np.median(lit) > _MOSTLY_BELT * levels[-2]:
            self.integrity.check(whole, {n: found[n] for n in ("dead rows", "dead columns")})
        self.exposure.check(levels)
        seams = {name: found.pop(name) for name in list(found) if name.startswith(LIKE_AN_OBJECT)}
        self.integrity.check(whole, found)
        goods = whole if self.ignore is None else reduced(visible(grey, belt, self.ignore))
        return Checked(
            pyramid,
            goods,
            self.opacity.findings(goods, belt),
            self.integrity.first_error(whole, seams),
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its part of `Detector.state`."""
        names = ("exposure", "integrity", "opacity")
        return {name: asdict(getattr(self, name)) for name in names}, pack(self.ignore)

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Scanner:
        return cls(
            Exposure(**settings["exposure"]),
            Integrity(**settings["integrity"]),
            Opacity(**settings["opacity"]),
            unpack(arrays),
        )


def from_format_1(card: dict[str, Any]) -> dict[str, Any]:
    """The settings of a `Scanner` that a model card of format 1 lacks, guessed from the rest."""
    return {
        "integrity": asdict(Integrity(noise=card["fit"]["vitals"]["noise"][0])),
        "opacity": asdict(Opacity.guess(card["settings"]["exposure"]["levels"])),
    }


def visible(
    grey: np.ndarray, belt: float, ignore: np.ndarray | None, boxes: Sequence[Box] = ()
) -> np.ndarray:
    """The scan with bare belt painted over its padding, `ignore` and `boxes`.

    Scanners pad a short scan with black rows at its end. That hides nothing if the product has
    ended by then, and if it has not, it is seen to break off.

    Args:
        grey: uint8 or uint16 (H, W).
        belt: the grey level to paint with.
        ignore: bool (H, W), or None.
        boxes: such as labelled objects.

    Returns:
        A copy; or `grey` itself, if there is nothing to paint.
    """
    most = int(_MOST_PADDING * len(grey))
    black = (
        grey[: -most - 2 : -1, :: 1 + grey.shape[1] // _PADDING_SAMPLES].max(axis=1) < BLACK * belt
    )
    padding = int(black.argmin())  # 0 if all of them are black, which is too many
    if not (padding or boxes) and ignore is None:
        return grey
    shown = grey.copy()
    if padding:
        shown[-padding - 2 :] = belt  # two more, which resizing may have darkened
    if ignore is not None:
        shown[ignore] = belt
    for box in boxes:
        shown[box.slices] = belt
    return shown
