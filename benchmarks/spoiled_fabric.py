"""Spoiled frames of real cloth: damaged edges, and each fault of the camera by degree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.cloth import styles
from benchmarks.common import parser, table
from pickglass.models.fabric.default import DefaultFabricDetector
from pickglass.models.fabric.default.condition import Condition
from pickglass.models.levels import to_grey
from pickglass.models.threads import one_thread
from pickglass.simulate import spoilers
from pickglass.storage.images import decode
from tests.helpers import fit_arrays

Spoil = Callable[[np.ndarray], np.ndarray]
_CLEAR = 2600  # columns at the right of a strip that hold no margin
_FRAMES = 6  # clean ones of each style, and twice as many defective


@dataclass(frozen=True, eq=False)
class Style:
    name: str
    model: DefaultFabricDetector
    clean: list[np.ndarray]
    """Frames that pass, and were not fitted on."""
    defective: list[np.ndarray]
    """Frames that are flagged."""

    @classmethod
    def of(cls, name: str, rows: list[dict], references: int) -> Style:
        clean, defective = (
            [
                to_grey(decode(Path(row["image_path"]).read_bytes()))
                for row in rows
                if row["label"] == n
            ]
            for n in (0, 1)
        )
        model = fit_arrays(*clean[:references]).detector
        passing = [frame for frame in clean[references:] if passes(model, frame)]
        flagged = [frame for frame in defective if not passes(model, frame)]
        return cls(name, model, passing[:_FRAMES], flagged[: 2 * _FRAMES])


def passes(model: DefaultFabricDetector, frame: np.ndarray) -> bool:
    return model.inspect(frame).score < 1


def _stained(frame: np.ndarray, width: int) -> np.ndarray:
    height, length = frame.shape
    return spoilers.with_soft_stain(
        frame, (length * 3 // 5, height // 2), min(width, length / 2), 0.35
    )


def _stretched(frame: np.ndarray, factor: float) -> np.ndarray:
    """Along the roll alone. Squeezed cloth gives a shorter frame."""
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(frame, None, fx=1, fy=factor, interpolation=method)[: len(frame)]


def _noise_patch(frame: np.ndarray, rng: np.random.Generator, sigma: float = 0.01) -> np.ndarray:
    """A square of noise with the brightness and spread of the cloth that it replaces."""
    side, left, spoiled = min(200, frame.shape[1] * 3 // 8), frame.shape[1] * 9 // 16, frame.copy()
    patch = spoiled[30 : 30 + side, left : left + side]
    even = spoilers.blurred(patch, 20)
    noise = cv2.GaussianBlur(rng.normal(size=patch.shape), (0, 0), sigma)
    patch[:] = (even + noise * np.std(patch - even.astype(float)) / noise.std()).clip(0, 255)
    return spoiled


def _bleached(frame: np.ndarray) -> np.ndarray:
    (height, width), disc = frame.shape, np.zeros(frame.shape, np.float32)
    cv2.circle(disc, (width * 3 // 5, height // 2), min(200, width // 4), 1, cv2.FILLED)
    return (frame * (1 + 0.3 * spoilers.blurred(disc, 12))).clip(0, 255).astype(np.uint8)


def _woven_as(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Another style's cloth, clear of its margin, at this one's brightness."""
    own, other = own[:, -_CLEAR:], other[:, -_CLEAR:]
    return cv2.multiply(other[: own.shape[0], : own.shape[1]], own.mean() / other.mean())


def _joined(frame: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The last quarter of the width is `other` cloth, at the same brightness."""
    spoiled = frame.copy()
    part = spoiled[:, frame.shape[1] * 3 // 4 :]
    more = [(0, side) for side in part.shape]
    part[:] = _woven_as(part, np.pad(other[:, -_CLEAR:], more, "symmetric")[:, :_CLEAR])
    return spoiled


def _columns_copied(frame: np.ndarray) -> np.ndarray:
    quarter = frame.shape[1] // 4
    return np.hstack([frame[:, :-quarter], frame[:, -2 * quarter : -quarter]])


def gross_faults() -> Iterator[tuple[str, Spoil]]:
    rng = np.random.default_rng(0)
    yield (
        "last quarter of the lines black",
        lambda f: spoilers.with_dead_lines(f, 0, len(f) * 3 // 4, 9999, 0),
    )
    yield (
        "8 lines at the cloth's level",
        lambda f: spoilers.with_dead_lines(f, 0, 99, 8, int(f[:, -200:].mean())),
    )
    yield "8 lines frozen", partial(spoilers.with_repeated_line, axis=0, start=99, count=8)
    yield (
        "last tenth of the width white",
        lambda f: spoilers.with_dead_lines(f, 1, f.shape[1] * 9 // 10, 9999, 255),
    )
    yield (
        "noise alone",
        lambda f: spoilers.noisy(np.full_like(f, f[:, -200:].mean()), f[:, -200:].std(), rng),
    )
    for factor, words in ((2, "twice"), (0.5, "half")):
        yield f"{words} the scale", partial(spoilers.rescaled, factor=factor)
        yield f"{words} the scale along the roll", partial(_stretched, factor=factor)
    yield "a patch of noise, 200 px wide or 3/8 of the frame", partial(_noise_patch, rng=rng)
    yield "the same, blurred by 0.7 px", partial(_noise_patch, rng=rng, sigma=0.7)
    yield (
        "twice the scale along the roll, then noise of 2 levels",
        lambda f: spoilers.noisy(_stretched(f, 2), 2, rng),
    )
    yield "smear of 15 px, then noise", lambda f: spoilers.noisy(spoilers.smeared(f, 0, 15), 3, rng)
    yield "last quarter of the columns copied from the one before", _columns_copied
    yield "a soft 35% stain, 600 px wide or half the frame", partial(_stained, width=600)
    yield "a disc 30% lighter, 400 px wide or half the frame", _bleached
    yield "a 40% stain over all", lambda f: cv2.multiply(f, 0.6)
    yield "blur of 3 px", partial(spoilers.blurred, sigma=3)
    yield (
        "blur of 2.5 px, then noise of 3 levels",
        lambda f: spoilers.noisy(spoilers.blurred(f, 2.5), 3, rng),
    )
    yield "smear of 15 px", partial(spoilers.smeared, axis=0, length=15)


def _at_edge(
    model: DefaultFabricDetector, frame: np.ndarray, fault: str, amount: float
) -> np.ndarray:
    """The strips' cloth begins at the left. What goes missing shows the background there."""
    edge, spoiled = int(np.median(model.normalize(frame).edges[0].path)), frame.copy()
    behind = np.pad(frame[:, : edge - 30], ((0, 0), (0, frame.shape[1])), "symmetric")
    y, x = np.ogrid[: len(frame), -edge : frame.shape[1] - edge]
    if fault == "line":
        spoiled[:, edge + int(amount) :][:, :4] //= 3
    elif fault == "slit":
        spoiled[:, edge + int(amount) :][:, :16] = frame[:, 100:116]
    elif fault == "hole":
        spoiled[np.hypot(x - amount, y - 128) < 15] //= 4
    else:
        gone = x < (amount * x.max() if fault == "width" else amount - abs(y - 128) * 1.5)
        gone = np.broadcast_to(
            gone & (x > -30 if fault == "width" else abs(y - 128) < amount), frame.shape
        )
        spoiled[gone] = behind[:, : frame.shape[1]][gone]
    return spoiled


EDGE_FAULTS = {
    "2% of the width gone": ("width", 0.02),
    "5% of the width gone": ("width", 0.05),
    "12% of the width gone": ("width", 0.12),
    "25% of the width gone": ("width", 0.25),
    "40% of the width gone": ("width", 0.4),
    "a tear 30 px deep": ("tear", 30),
    "a tear 60 px deep": ("tear", 60),
    "a 16 px slit all along, 15 px in": ("slit", 15),
    "a 16 px slit all along, 40 px in": ("slit", 40),
    "a 30 px hole, 40 px in": ("hole", 40),
    "a 30 px hole, 90 px in": ("hole", 90),
    "a dark warp line, 40 px in": ("line", 40),
    "a dark warp line, 90 px in": ("line", 90),
}


def by_degree() -> Iterator[tuple[str, Spoil]]:
    for sigma in (0.5, 0.8, 1.1, 1.5):
        yield f"blur of {sigma} px", partial(spoilers.blurred, sigma=sigma)
    for length in (3, 5, 9):
        yield f"smear of {length} px", partial(spoilers.smeared, axis=0, length=length)
    rng = np.random.default_rng(0)
    yield "smear of 9 px, then noise", lambda f: spoilers.noisy(spoilers.smeared(f, 0, 9), 3, rng)
    for factor in (0.5, 2):
        yield (
            f"{factor} times the scale along the roll, then noise",
            lambda f, fy=factor: spoilers.noisy(cv2.resize(f, None, fx=1, fy=fy), 2, rng),
        )
    for level in (3, 6, 12):
        noisy = partial(spoilers.noisy, deviation=level, rng=np.random.default_rng(0))
        yield f"noise of {level} levels", noisy


def _row(name: str, outcomes: dict[str, list[bool]]) -> list[object]:
    """How many frames passed, and in which styles."""
    passed, total = (sum(map(count, outcomes.values())) for count in (sum, len))
    return [
        name,
        f"{passed} of {total}",
        ", ".join(f"`{s}` {sum(o)}" for s, o in outcomes.items() if any(o)),
    ]


def gross(known: list[Style]) -> Iterator[list[object]]:
    for name, spoil in gross_faults():
        yield _row(name, {s.name: [passes(s.model, spoil(f)) for f in s.clean] for s in known})
    strips = [style for style in known if style.model.camera.margins[0]]
    for name, fault in EDGE_FAULTS.items():
        yield _row(
            name,
            {
                s.name: [passes(s.model, _at_edge(s.model, f, *fault)) for f in s.clean]
                for s in strips
            },
        )

    yield _row(
        "a quarter of the width is another style",
        {
            s.name: [passes(s.model, _joined(s.clean[0], o.clean[0])) for o in known if o is not s]
            for s in known
        },
    )

    for name, group in (("strips", strips), ("others", [s for s in known if s not in strips])):
        yield _row(
            f"another style's weave, at the same brightness: {name}",
            {
                s.name: [
                    passes(s.model, _woven_as(s.clean[0], o.clean[0])) for o in known if o is not s
                ]
                for s in group
            },
        )


def degrees(known: list[Style]) -> Iterator[list[object]]:
    for name, spoil in by_degree():
        spoiled = [(style, spoil(frame)) for style in known for frame in style.defective]
        unchecked = [passes(replace(s.model, condition=Condition()), f) for s, f in spoiled]
        checked = [
            passes(s.model, f) for (s, f), lost in zip(spoiled, unchecked, strict=True) if lost
        ]
        yield [name, *(f"{sum(each) / len(spoiled):.1%}" for each in (unchecked, checked))]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--references", type=int, default=1)
    settings = arguments.parse_args()
    with one_thread():
        known = [
            Style.of(name, rows, settings.references)
            for name, rows in styles(settings.data).items()
            if sum(row["label"] == 0 for row in rows) > 8
        ]
        table(["Spoiled", "Passed", "Of the styles"], gross(known))
        header = ["Spoiled", "Found defects that then pass, with no checks", "With them"]
        table(header, degrees(known))


if __name__ == "__main__":
    main()
