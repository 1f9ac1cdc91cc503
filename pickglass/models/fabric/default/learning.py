"""Learning what clean cloth is like from a few frames: its pattern, and its usual misfit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pickglass.models.detector import spread_over
from pickglass.models.fabric.default import calibration, marks
from pickglass.models.fabric.default.condition import Measurements
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.fabric.default.pattern import Pattern
from pickglass.models.fabric.default.pose import UPRIGHT, Pose, find_pose
from pickglass.models.fabric.default.residual import Residual, residual
from pickglass.models.fabric.default.scoring import Responses
from pickglass.models.fabric.default.selection import MotifHalves, select_motifs
from pickglass.models.fabric.default.style import Appearance
from pickglass.models.fabric.default.tiles import TILE
from pickglass.models.fabric.default.tolerance import Tolerance
from pickglass.schemas import Box

# Motifs are used if they leave less than this share of the cloth's unevenness. Some motif
# resembles any patch, so they leave about two thirds even of cloth that has no pattern.
_USEFUL_SHARE = 0.56
_MOST_FRAMES = 8  # that motifs are drawn from
_LEAST_MOTIFS = 8  # the part that they are drawn from spans at least this many motifs each way


@dataclass(frozen=True)
class FrameStats:
    """What fitting measures of one frame, before there are any limits."""

    shape: tuple[int, ...]
    """The scan's height and width."""
    area: int
    """The pixels that are inspected."""
    appearance: Appearance
    peaks: np.ndarray
    """See `marks.peaks`."""
    units: np.ndarray
    """See `Responses.units`."""
    quality: Measurements

    @classmethod
    def of(cls, frame: Frame, remainder: Residual, spreads: Sequence[float]) -> FrameStats:
        responses = Responses.of(remainder)
        deviations = responses.deviations(spreads)
        appearance = Appearance.of(frame, remainder, responses)
        peaks, quality = marks.peaks(frame, deviations), Measurements.of(frame, remainder)
        return cls(frame.shape, frame.area, appearance, peaks, responses.units, quality)

    @property
    def prominence(self) -> np.ndarray:
        """See `calibration.prominence`."""
        return calibration.prominence(self.peaks, self.area)


@dataclass(frozen=True)
class CleanCloth:
    """What clean cloth of one style is like."""

    pattern: Pattern | None
    """None for plain cloth."""
    spreads: list[float]
    """Each filter's usual absolute response."""
    stats: list[FrameStats]
    """One for each frame. No part of a frame was matched to motifs drawn from that part."""


def learn(frames: Sequence[Frame], side: int, seed: int, source: int | None = None) -> CleanCloth:
    """Learn the pattern, if motifs explain the cloth better than its weave alone, and the spreads.

    Args:
        frames: Clean cloth.
        side: A motif's side in the scan's pixels; 0 for no motifs.
        seed: For the random choice of patches.
        source: The number of the one frame to draw motifs from. By default, several are used.
    """
    chosen = spread_over(len(frames), _MOST_FRAMES) if source is None else [source]
    learned = _learn(frames, chosen, [None] * len(frames), side, seed)
    if learned.pattern:  # a flaw must not become a motif, or it would pass anywhere
        flaws = [calibration.flaws(each.prominence).likely for each in learned.stats]
        if any(cells.any() for cells in flaws):
            return _learn(frames, chosen, flaws, side, seed)
    return learned


def _learn(
    frames: Sequence[Frame],
    chosen: list[int],
    flaws: Sequence[np.ndarray | None],
    side: int,
    seed: int,
) -> CleanCloth:
    parts = [_middle(frames[n], side) for n in chosen]
    pattern, halves = None, list[Pattern]()
    if side:
        unwanted = [_unwanted(part, flaws[n]) for part, n in zip(parts, chosen, strict=True)]
        selected, poses = _select(parts, unwanted, side, np.random.default_rng(seed))
        pattern, halves = _patterns(selected, parts, poses)

    def residual_of(number: int) -> Residual:
        if pattern and number in chosen:
            return _held_out(frames[number], halves, poses[chosen.index(number)])
        return residual(frames[number], pattern)

    residuals = {number: residual_of(number) for number in spread_over(len(frames), _MOST_FRAMES)}
    spreads = np.median(
        [Responses.of(remainder).spreads for remainder in residuals.values()], axis=0
    ).tolist()
    spreads = [
        max(each, matched.least_spread) for each, matched in zip(spreads, FILTERS, strict=False)
    ]
    stats = [
        FrameStats.of(frame, residuals.get(number) or residual_of(number), spreads)
        for number, frame in enumerate(frames)
    ]
    return CleanCloth(pattern, spreads, stats)


def _middle(frame: Frame, side: int) -> Frame:
    """The middle of a frame: one tile's worth, or more if the motifs are large."""
    pixels = max(TILE, (_LEAST_MOTIFS * side) ** 2)
    height = min(frame.box.height, max(math.isqrt(pixels), pixels // frame.box.width))
    width = min(frame.box.width, pixels // height)
    part = Box((frame.box.width - width) // 2, (frame.box.height - height) // 2, width, height)
    return replace(
        frame,
        cloth=frame.cloth[part.slices],
        box=replace(part, x=frame.box.x + part.x, y=frame.box.y + part.y),
        ignored=None if frame.ignored is None else frame.ignored[part.slices],
    )


def _unwanted(frame: Frame, flaws: np.ndarray | None) -> np.ndarray:
    """uint8, the size of the cloth: where no motif should be drawn from."""
    mask = np.zeros(frame.cloth.shape[:2], bool) if frame.ignored is None else frame.ignored
    if flaws is not None:
        rows, columns = (
            np.arange(span.start, span.stop) // marks.CELL for span in frame.box.slices
        )
        mask = mask | flaws[np.ix_(rows, columns)]
    return mask * np.uint8(255)


def _select(
    frames: list[Frame], unwanted: list[np.ndarray], side: int, rng: np.random.Generator
) -> tuple[MotifHalves, list[Pose]]:
    """Motifs from all frames, once the first one's have shown how each of the others lies."""
    selected, poses = select_motifs(frames[:1], unwanted[:1], [UPRIGHT], side, rng), [UPRIGHT]
    if len(frames) > 1:
        bank = selected.bank()
        poses += [find_pose(bank, each.planes(shrink=bank.shrink)) for each in frames[1:]]
        selected = select_motifs(frames, unwanted, poses, side, rng)
    return selected, poses


def _patterns(
    selected: MotifHalves, frames: list[Frame], poses: list[Pose]
) -> tuple[Pattern | None, list[Pattern]]:
    """The pattern, if motifs explain the cloth better than its weave does; and each half of it."""
    halves = [Pattern(selected.bank(half)) for half in (0, 1)]
    residuals = [_held_out(frame, halves, pose) for frame, pose in zip(frames, poses, strict=True)]
    gains = [
        _unevenness(each) / _unevenness(residual(frame, None))
        for each, frame in zip(residuals, frames, strict=True)
    ]
    if np.median(gains) >= _USEFUL_SHARE:
        return None, []
    pattern = Pattern(selected.bank(), float(np.median([each.misfit for each in residuals])))
    typical = int(np.argsort(gains)[(len(gains) - 1) // 2])
    expected = pattern.render(frames[typical], np.s_[:, :], poses[typical]).expected[0]
    tolerance = Tolerance.learn(
        residuals[typical].planes["grain"][::2, ::2].ravel(),
        expected[::4, ::4].ravel(),
        pattern.bank.shrink,
    )
    pattern = replace(pattern, tolerance=tolerance)
    return pattern, [replace(pattern, bank=half.bank) for half in halves]


def _held_out(frame: Frame, halves: list[Pattern], pose: Pose) -> Residual:
    """The residual of a frame, with each half matched to the motifs drawn from the other half."""
    by_first, by_second = (residual(frame, half, pose=pose) for half in halves)
    height, width = by_first.planes["tone"].shape
    first = np.s_[: height // 2] if frame.longer_axis else np.s_[:, : width // 2]
    for name, plane in by_first.planes.items():
        plane[first] = by_second.planes[name][first]
    return by_first


def _unevenness(remainder: Residual) -> float:
    """What remains of the tone and hues once the yarn is blurred away."""
    planes = (plane for name, plane in remainder.planes.items() if name != "grain")
    return 1e-9 + sum(float(np.abs(cv2.GaussianBlur(each, (0, 0), 1)).mean()) for each in planes)
