"""Naming a finding's kind, from its shape and from what it does to the cloth."""

from dataclasses import replace

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.residual import Residual
from pickglass.schemas import Finding

_LONG, _SHORTEST = 3.5, 24  # a line is this many times longer than wide, and this many pixels long
_ALONG = 15  # degrees; within this, a line follows the warp or the weft
_SMALL = 14  # pixels; a knot is no wider
_STARK = 0.45  # in log brightness, the least by which a hole differs from the cloth
_WIDEST = 512  # pixels; of a larger finding, only the middle is looked at


def with_kinds(findings: list[Finding], frame: Frame, residual: Residual) -> list[Finding]:
    """Each labelled hole, stain, knot, warp line, weft bar, slanted line or unknown."""

    def tile(finding: Finding) -> int:
        x, y = finding.centre
        return residual.tiles.number_at(x - frame.box.x, y - frame.box.y)

    # Tile by tile, since only the last few tiles are kept.
    kinds = {each: _kind(each, frame, residual) for each in sorted(findings, key=tile)}
    return [replace(each, label=kinds[each]) for each in findings]


def _kind(finding: Finding, frame: Frame, residual: Residual) -> str:
    """The warp runs down the first reference, and turns with the pattern."""
    assert finding.mask is not None
    length, width, degrees = _axes(finding.mask)
    if length >= max(_LONG * width, _SHORTEST):
        degrees -= residual.pose.warp_turn if residual.pose else 0
        from_weft = abs((degrees + 90) % 180 - 90)
        if from_weft <= _ALONG:
            return "weft bar"
        return "warp line" if from_weft >= 90 - _ALONG else "slanted line"
    shift, even, kept = _effect(finding, frame, residual)
    solid = finding.area > 0.6 * np.pi / 4 * length * width
    if length <= _SMALL and (shift > 0 or abs(shift) < _STARK):
        return "knot"
    if solid and abs(shift) >= _STARK and kept < 0.6:
        return "hole"
    return "stain" if even and (solid or shift < 0) else "unknown"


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


def _effect(finding: Finding, frame: Frame, residual: Residual) -> tuple[float, bool, float]:
    """Within the finding: the change of log brightness; whether a change of tone or hue goes one
    way throughout; and how much of the cloth's texture still shows, from 0 to about 1."""
    assert finding.mask is not None
    down, across = (max(side - _WIDEST, 0) // 2 for side in finding.mask.shape)
    mask = finding.mask[down : down + _WIDEST, across : across + _WIDEST]
    top, left = finding.y - frame.box.y + down, finding.x - frame.box.x + across
    window = np.s_[top : top + mask.shape[0], left : left + mask.shape[1]]
    inner = cv2.erode(mask.view(np.uint8), None, iterations=2, borderValue=0).view(bool)
    inner = inner if np.count_nonzero(inner) >= 12 else mask if mask.any() else ~mask
    seen, expected = frame.planes(window), residual.tiles.expected(window)
    changes = [cv2.blur(a - b, (5, 5))[inner] for a, b in zip(seen, expected, strict=True)]
    even = any(abs(change.mean()) > max(change.std(), 0.02) for change in changes)
    own, due = ((each[0] - cv2.blur(each[0], (7, 7)))[inner] for each in (seen, expected))
    return float(changes[0].mean()), even, float(own @ due / (due @ due + 1e-6))
