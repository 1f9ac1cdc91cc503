"""Telling the clean frames of ordinary production from the rest, without labels."""

from collections.abc import Sequence

import numpy as np

from pickglass.models.fabric.default.calibration import Tails, calibrate
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lattice import Lattice
from pickglass.models.fabric.default.pattern import Pattern
from pickglass.models.fabric.default.style import Appearance, Style

_SUSPECT_SHARE = 0.25  # a little more than the share that may be defective
_ROUNDS = 4  # of setting limits, and choosing the frames that pass them


def most_typical(frames: Sequence[Frame], lattices: Sequence[Lattice]) -> int:
    """The number of the frame nearest the median in its period, brightness and contrast."""
    features = np.array(
        [
            [
                np.log(lattice.period + 1),
                np.log(frame.highlights),
                np.log(np.std(frame.cloth[::3, ::3]) + 1),
            ]
            for frame, lattice in zip(frames, lattices, strict=True)
        ]
    )
    return int(np.abs(features - np.median(features, axis=0)).sum(axis=1).argmin())


def clean_among(
    appearances: Sequence[Appearance], tails: Sequence[Tails], pattern: Pattern | None
) -> list[int]:
    """The numbers of the frames that seem clean, given each one's appearance and tails.

    The three quarters that score lowest are taken to be clean. Any other that passes their limits
    joins them, and the limits are worked out again.
    """
    style = Style.of(appearances, trimmed=_SUSPECT_SHARE)
    alike = [n for n, each in enumerate(appearances) if not style.mismatch(each, bool(pattern))]
    alike = alike or list(range(len(tails)))
    limits = calibrate([tails[n] for n in alike], pattern)
    ranked = sorted(alike, key=lambda n: tails[n].score(limits))
    clean = ranked[: int(np.ceil(len(ranked) * (1 - _SUSPECT_SHARE)))]
    for _ in range(_ROUNDS):
        limits = calibrate([tails[n] for n in clean], pattern)
        clean = [n for n in alike if tails[n].score(limits) < 1] or ranked[:1]
    return clean
