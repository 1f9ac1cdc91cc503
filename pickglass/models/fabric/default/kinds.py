"""Naming a finding's kind, from its shape and from what it does to the cloth."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame, Window
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.ranks import quantile
from pickglass.schemas import Finding

_LONG, _LONGER = 3.5, 6.0  # length over width: of a thin line, and of a broad one that stops short
_ALONG = 15  # degrees; within this, a line follows the warp or the weft
_SMALL = 14  # pixels; a knot, or a thin line, is no wider
_STARK = 1.6  # a hole is at least this many times darker or brighter than the cloth
_KEPT = 0.75  # through a stain, at least this share of the cloth's texture shows
_TORN = 0.1  # in log brightness, the least by which a tear is both darker and lighter
_WIDEST = 512  # pixels; of a larger finding, only the middle is looked at
_SURROUND = 12  # pixels of cloth around a finding, with which it is compared
_CROSSING = 0.9  # a finding over this share of the cloth's width or height crosses it
_SOLID = 0.7  # a compact finding fills this share of its ellipse
_BLACK = 0.55  # a small spot this dark shows no texture, whether or not it is a hole
_LEAST_CORE = 12  # pixels; if a finding's core is smaller, all of it is measured
_EXTREMES = (0.03, 0.97)  # the quantiles that stand for its darkest and lightest, without noise
_BALANCE = 0.4  # in a tear, the lesser of those is at least this share of the greater
_LEAST_CHANGE = 0.02  # in logs; a smaller even change is no stain
_LEAST_TEXTURE = 0.2  # cloth around that shows less of the expected texture is no standard


@dataclass(frozen=True)
class _Effect:
    """What a finding does to the cloth."""

    brightness: float
    """Its brightness, over that of the expected cloth."""
    even: bool
    """Whether a change of tone or hue goes one way throughout."""
    torn: bool
    """Whether it has parts both much darker and much lighter, as a gap among loose yarns does."""
    kept: float
    """How much of the cloth's texture still shows in it, from 0 to about 1."""


def with_kinds(findings: list[Finding], frame: Frame, residual: Residual) -> list[Finding]:
    """Label each finding: hole, stain, knot, warp line, weft bar, slanted line or unknown."""

    def tile(finding: Finding) -> int:
        x, y = finding.centre
        return residual.tiles.number_at(x - frame.box.x, y - frame.box.y)

    # Tile by tile, since only the last few tiles are kept.
    kinds = {each: _kind(each, frame, residual) for each in sorted(findings, key=tile)}
    return [replace(each, label=kinds[each]) for each in findings]


def _kind(finding: Finding, frame: Frame, residual: Residual) -> str:
    """One finding's kind. The warp runs down the first reference, and turns with the pattern."""
    assert finding.mask is not None
    length, width, degrees = _axes(finding.mask)
    crosses = (
        finding.width > _CROSSING * frame.box.width or finding.height > _CROSSING * frame.box.height
    )
    if length >= max((_LONG if width <= _SMALL or crosses else _LONGER) * width, 2 * _SMALL):
        degrees -= residual.pose.warp_turn if residual.pose else 0
        from_weft = abs((degrees + 90) % 180 - 90)
        if from_weft <= _ALONG:
            return "weft bar"
        return "warp line" if from_weft >= 90 - _ALONG else "slanted line"
    effect = _effect(finding, frame, residual)
    solid = finding.area > _SOLID * np.pi / 4 * length * width
    if length <= _SMALL and effect.brightness > 1 / _STARK:
        return "knot"
    empty = effect.kept < _KEPT or (length < 2 * _SMALL and effect.brightness < _BLACK)
    if solid and (effect.torn or (empty and not 1 / _STARK < effect.brightness < _STARK)):
        return "hole"
    soaked = effect.kept >= _KEPT and effect.brightness < 1
    return "stain" if effect.even and not effect.torn and (solid or soaked) else "unknown"


def _axes(mask: np.ndarray) -> tuple[float, float, float]:
    """The length, width and clockwise angle of the ellipse with the mask's moments."""
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    xx, xy, yy = (moments[name] / moments["m00"] for name in ("mu20", "mu11", "mu02"))
    mean, gap = (xx + yy) / 2 + 1 / 12, np.hypot((xx - yy) / 2, xy)
    return (
        4 * (mean + gap) ** 0.5,
        4 * (mean - gap) ** 0.5,
        np.degrees(np.arctan2(2 * xy, xx - yy)) / 2,
    )


def _effect(finding: Finding, frame: Frame, residual: Residual) -> _Effect:
    window, mask = _surroundings(finding, frame)
    inner = cv2.erode(mask, None, iterations=3)
    inner = inner if cv2.countNonZero(inner) >= _LEAST_CORE else mask
    outer = 1 - cv2.dilate(mask, None, iterations=3)
    seen, expected = frame.planes(window), residual.tiles.expected(window)
    changes = [cv2.blur(a - b, (5, 5)) for a, b in zip(seen, expected, strict=True)]
    tones = changes[0][mask > 0] if mask.any() else changes[0]
    darkest, lightest = (quantile(tones, share) for share in _EXTREMES)
    torn = min(-darkest, lightest) > max(_TORN, _BALANCE * max(-darkest, lightest))
    even = any(
        abs(mean.item()) > max(spread.item(), _LEAST_CHANGE)
        for mean, spread in (cv2.meanStdDev(change, mask=inner) for change in changes)
    )
    own, due = (frame.levels(planes[0]) for planes in (seen, expected))
    brightness = (cv2.mean(own, inner)[0] + 1) / (cv2.mean(due, inner)[0] + 1)
    own, due = (each - cv2.blur(each, (5, 5)) for each in (own, due))
    inside, outside = (
        cv2.mean(own * due, where)[0] / (cv2.mean(due * due, where)[0] + 1e-6)
        for where in (inner, outer)
    )
    return _Effect(
        brightness, even, torn, inside / brightness / (outside if outside > _LEAST_TEXTURE else 1)
    )


def _surroundings(finding: Finding, frame: Frame) -> tuple[Window, np.ndarray]:
    """A window of the cloth around the finding, and the finding's uint8 mask within it."""
    x, y = finding.x - frame.box.x, finding.y - frame.box.y
    rows, columns = (
        slice(max(start + cut - _SURROUND, 0), min(start + side - cut + _SURROUND, end))
        for start, side, end in zip(
            (y, x), (finding.height, finding.width), frame.cloth.shape, strict=False
        )
        for cut in [max(side - _WIDEST, 0) // 2]
    )
    shift = np.array([[1, 0, x - columns.start], [0, 1, y - rows.start]], np.float32)
    size = columns.stop - columns.start, rows.stop - rows.start
    mask = cv2.warpAffine(np.uint8(finding.pixels), shift, size, flags=cv2.INTER_NEAREST)
    return (rows, columns), mask
