"""Whether a scan is whole and sharp: no dead or stalled lines, and all of the product in view."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pickglass.models import image_statistics
from pickglass.models.repeats import longest_run
from pickglass.models.xray.focus import Focus, focus, noise_anisotropy, noise_level, speckle
from pickglass.models.xray.lines import Lines
from pickglass.models.xray.pyramid import Pyramid
from pickglass.models.xray.splices import jump, splice
from pickglass.schemas import ScanError
from pickglass.schemas.wording import counted

type Faults = dict[str, tuple[float, str]]
"""For each measure, its value and the error to give if that is too high."""

# For each measure: the lowest limit that it may have, and the factor from the highest value in
# training to its limit. The names are stored in models.
_LINE_LIMITS = {
    "dead": (0, 1.0),  # lines that show nothing
    "repeated": (4, 1.5),  # lines that are copies of others
    "burnt": (12, 1.5),  # how much whiter a band through the product is than the bare belt
    "break": (0.65, 1.15),  # the product's thickness where it ends abruptly, over the usual
    "edge": (0.45, 1.15),  # the same at the frame's edge
    "stub": (0.0, 1.2),  # `break` over the share of the lines that show the product
    "still": (0.05, 3.5),  # the share of the lines over which the product stands still
    "seam": (6, 1.6),  # samples along one line at which the picture steps
    "tile": (2, 1.6),  # the same, at which a flat bright patch ends
    "jump": (17, 1.3),  # how sharply, and over how much of the goods, the picture steps at all
    "splice": (4.5, 1.4),  # how sharply the grain breaks from one line to the next
    "stutter": (0.75, 1.5),  # a band's change in one line over that in ten, which is 1 in a stall
    "smooth": (2.6, 1.5),  # the usual band's noise over the smoothest band's
    "straight": (4.0, 2.2),  # the same for coarser detail, which varies more with the goods
    "echo": (0.13, 1.5),  # fine detail's correlation with that further on, as in a ghost
}
_LIMITS = _LINE_LIMITS | {
    "softness": (2.15, 1.28),
    "streak": (2.5, 1.8),
    "veil": (0.4, 1.75),  # the share of the beam that passes the darkest parts
    "denoised": (0.0, 2.3),  # the belt's level over the mean `speckle`
}
# These are measured only where the product is broad enough.
_BANDS = ("jump", "splice", "stutter", "smooth", "straight", "echo")
_NEEDS_TRAINING = (
    "still",
    "seam",
    "tile",
    *_BANDS,
    "veil",
    "denoised",
    "blur",
    "smear",
    "softness",
    "streak",
    "noise",
)

LIKE_AN_OBJECT = ("seam", "tile", *_BANDS, "denoised")
"""The faults that a large object mimics: by a straight edge, a featureless inside or a mesh."""

# Goods that keep clear of the frame are allowed less than the lowest limit for "edge": the first
# of these, and the second times what training has there. On faint goods, that is the belt's noise.
_FLAP, _FLAP_FACTOR = 0.3, 3
_DARKEST = 0.02  # the share of a scan that is its darkest parts: more than trims cover
_VEIL_SAMPLES = 64  # about how many pixels a side those are found from

# What may be added, in quadrature, to the usual value. Blur, in both directions or in one, is a
# Gaussian's deviation in pixels. Noise is a share of the belt's level.
_ADDED = {"blur": 0.85, "smear": 1.2, "noise": 0.02}
_NOISIER = 2.2  # besides, noise may grow by this factor
# These limits also clear the highest value in N training scans, by a factor of the first plus the
# second over N.
_HEADROOM, _FEW_SCANS = 1.12, 2
_NO_LIMIT = 1e9  # for a measure that the goods give no value of

_VERY_SOFT = 2.2  # pixels of blur both ways, above which blur is named before any other fault
# A model with no limit for blur stops a scan only if it is soft and has also lost its noise.
_SOFT, _NOISE_LEFT = 1.5, 0.4  # pixels of blur; a share of the usual noise


def faults(pyramid: Pyramid, belt: float, ignore: np.ndarray | None) -> Faults:
    """Take every measure of a scan, whether or not it is too high.

    Args:
        pyramid: the scan.
        belt: the grey level of its bare belt.
        ignore: bool (H, W), true where lines are not checked; or None.

    Returns:
        The measures, with those that name a cause most surely first.
    """
    grey = pyramid.images[0]
    found: Faults = {}
    rows = _line_faults(grey, belt, ignore, "row")
    columns = _line_faults(grey.T, belt, None if ignore is None else ignore.T, "column")
    # A tile shows both ways, unlike the belt between two sharp lines.
    rows["tile"] = columns["tile"] = min(rows["tile"], columns["tile"])
    for name in _LINE_LIMITS:
        found |= {f"{name} rows": rows[name], f"{name} columns": columns[name]}
    edges = [each for each in focus(pyramid) if each.width] or [Focus()]
    (blur, softness), smear = np.mean(edges, axis=0).tolist(), max(edges).width
    noise, passed = noise_level(pyramid, belt), _darkest_level(grey) / belt
    found |= {
        "noise": (noise, f"noisy: its noise is {noise:.1%} of the belt's level"),
        "blur": (blur, f"out of focus: its sharpest edges are blurred by {blur:.1f} px"),
        "smear": (smear, f"out of focus: its edges are smeared by {smear:.1f} px in one direction"),
        "softness": (softness, "out of focus: some of its edges have lost their finest detail"),
        "streak": (
            noise_anisotropy(pyramid, belt),
            "out of focus: its noise is smeared in one direction",
        ),
        "veil": (passed, f"faint: {passed:.0%} of the beam passes even its darkest parts"),
        "denoised": (
            belt / detail if (detail := speckle(pyramid, belt)) else 0.0,
            "smoothed: it has lost its finest detail, as under a filter for noise",
        ),
    }
    # A scan that is far out of focus both ways has lost its noise, and looks stalled or dead too.
    # Heavy noise on the belt looks like goods at the frame's edge.
    order = {"blur": -2 if min(edges).width > _VERY_SOFT else 0, "noise": -1, "still": 1}
    return dict(sorted(found.items(), key=lambda item: order.get(item[0].split()[0], 0)))


def _darkest_level(grey: np.ndarray) -> float:
    down, across = (max(side // _VEIL_SAMPLES, 1) for side in grey.shape)
    sample = np.sort(grey[::down, ::across], axis=None, kind="stable")
    return float(sample[int(_DARKEST * len(sample))])


def _line_faults(grey: np.ndarray, belt: float, ignore: np.ndarray | None, line: str) -> Faults:
    lines = Lines.of(grey, belt, ignore)

    def count(marked: np.ndarray, message: str) -> tuple[float, str]:
        total = int(np.count_nonzero(marked))
        return total, message.format(f"{counted(total, line)} from {marked.argmax()}")

    def band(worst: tuple[float, int], message: str) -> tuple[float, str]:
        return worst[0], f"{message} around {line} {worst[1]}"

    still, standing = count(longest_run(lines.still), "stalled: the product stands still over {}")
    (overhang, side), breaks, seam = lines.overhang, lines.breaks, lines.seams.argmax() + 1
    (echo, lag), tiles = lines.echo, lines.tiles
    place, abrupt = int(breaks.argmax()), float(breaks.max())
    broken = f"{'dead lines' if lines.resumes(place) else 'cut off'}: the product breaks off"
    # Goods with a straight hem always end abruptly. Then they are cut off only if they are short.
    stub = abrupt / max(lines.extent, 0.01) * (abrupt > _LINE_LIMITS["break"][0])
    return {
        "dead": count(lines.dead, "dead lines: {} show nothing of what is there"),
        "repeated": count(lines.repeated, "stalled: {} repeat one another"),
        "edge": (overhang, f"cut off: the product runs out of the frame at {line} {side}"),
        "break": (abrupt, f"{broken} at {line} {place}"),
        "stub": (stub, f"{broken} at {line} {place}"),
        "burnt": band(lines.burnt, "dead lines: a band is burnt out to white"),
        "still": (still / len(breaks), standing),
        "seam": (int(lines.seams.max()), f"dead lines: the picture jumps at {line} {seam}"),
        "tile": band((int(tiles.max()), int(tiles.argmax())), "dead lines: a blank tile ends"),
        "jump": band(jump(grey, belt, lines.shown), "dead lines: some were lost"),
        "splice": band(splice(grey, belt, lines.shown), "dead lines: some were lost"),
        "echo": (echo, f"ghosted: the picture comes again {lag} {line}s on"),
        "stutter": band(lines.stutter, "stalled: only the noise changes"),
        "straight": band(lines.straightness, "dead lines: the picture is filled in or blurred"),
        "smooth": band(lines.smoothness, "dead lines: the picture is filled in or blurred"),
    }


def _learned(name: str, values: list[float]) -> float:
    """A measure's limit, from its `values` on the training scans."""
    kind = name.partition(" ")[0]
    usual, most, high = np.quantile(values, [0.5, 0.9, 0.99], method="lower").tolist()
    if kind in (*_ADDED, *_BANDS, "softness", "denoised") and not usual:
        return _NO_LIMIT  # these goods show too little to tell by
    if kind in _ADDED:
        grown = np.hypot(most * (_NOISIER if kind == "noise" else 1), _ADDED[kind])
        return max(float(grown), high * (_HEADROOM + _FEW_SCANS / len(values)))
    least, margin = _LIMITS[kind]
    if kind in ("dead", "repeated") and not usual:  # tolerated only if most training scans have it
        return least
    if kind == "edge":
        least = min(least, _FLAP + _FLAP_FACTOR * high)
    return max(least, margin * high)


@dataclass(frozen=True)
class Integrity:
    """The limits that a scan's `faults` are held to."""

    limits: dict[str, float] = field(default_factory=dict)
    """By the measure's name. A model of format 1 has none, and gets the lowest that are allowed."""
    noise: float = 0.0
    """The usual noise of a model of format 1, from `image_statistics`, by which it tells blur."""

    @classmethod
    def learn(cls, scans: Sequence[dict[str, float]]) -> Integrity:
        """Set the limits from the values of each training scan's `faults`.

        The 99th percentile stands for the highest value, so one scan in a hundred may be broken.
        """
        limits = {name: _learned(name, [scan[name] for scan in scans]) for name in scans[0]}
        for name in ("break", "stub"):  # goods may lie either way round
            pair = f"{name} rows", f"{name} columns"
            limits |= dict.fromkeys(pair, max(limits[each] for each in pair))
        return cls(limits)

    def first_error(self, pyramid: Pyramid, found: Faults) -> str | None:
        """The message of the first measure in `found` that is past its limit, or None."""
        past = (
            text
            for name, (value, text) in found.items()
            if value > self._limit(name, pyramid, value)
        )
        return next(past, None)

    def check(self, pyramid: Pyramid, found: Faults) -> None:
        """Raise a `ScanError` if a measure in `found` is past its limit."""
        if error := self.first_error(pyramid, found):
            raise ScanError(error)

    def _limit(self, name: str, pyramid: Pyramid, value: float) -> float:
        if name in self.limits:
            return self.limits[name]
        if (kind := name.split()[0]) not in _NEEDS_TRAINING:
            return _LINE_LIMITS[kind][0]
        if kind == "blur" and value > _SOFT:
            noise = image_statistics.measure(pyramid.images[0], "xray", pyramid.white)["noise"]
            return _SOFT if noise < _NOISE_LEFT * self.noise else np.inf
        return np.inf


class Unchecked(Integrity):
    """Limits that stop no scan: for warming up, or to measure what the checks are worth."""

    def first_error(self, pyramid: Pyramid, found: Faults) -> None:
        pass
