"""What the references show of the cloth's width and edges, and the findings of a frame there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from pickglass.models.fabric.default.edge import Edge
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.regions import regions
from pickglass.models.registry import FABRIC
from pickglass.schemas import Finding

_DAMAGE, _MORE_DAMAGE = 0.32, 1.3  # in log brightness; or this many times the references'
_STRIPE, _MORE_STRIPE = 0.33, 0.2  # the same for a line along the selvedge; or this much more
_SMOOTH, _MORE_SMOOTH = 0.2, 0.09  # the same for a smooth line, in `Edge.smooth_stripes`
_DISTINCT = 0.045  # a selvedge that is less distinct would not be missed
_PLAIN = 0.35  # nor would an edge of less contrast
_ANY_STRIPE = 0.9  # for a selvedge that the references do not show
# The share of its width that cloth may lack: as a rule; with one edge in view, whose selvedge or
# rim shows that it has only wandered; and when an edge shows that the references never do.
_NARROWER, _WANDERED, _NEW_EDGE = 0.04, 0.09, 0.015


@dataclass(frozen=True)
class Outline:
    """A frame's edges in a few numbers."""

    shape: list[int]
    """The scan's width and height."""
    sides: list[int]
    """The cloth's left, top, right and bottom, or the view's where the cloth runs past it."""
    seen: list[bool]
    """Whether each of those is an edge of the cloth."""
    damage: float
    darker: float
    lighter: float
    distinctness: float
    """The least `Edge.distinctness`."""
    contrast: float = 0.0
    """The least `Edge.contrast`."""
    rim: float = 0.0
    """The least `Edge.rim`."""
    outer: float = 0.0
    """The most in `Edge.outer_stripes`."""
    smoother: float = 0.0
    """The most in `Edge.smooth_stripes`."""

    @classmethod
    def of(cls, frame: Frame) -> Outline:
        view = frame.view or frame.box
        sides = [view.x, view.y, view.x + view.width, view.y + view.height]
        for edge in frame.edges:
            sides[edge.side] += int(np.median(edge.path)) * (1 if edge.side < 2 else -1)
        return cls(
            list(frame.shape[::-1]),
            sides,
            [any(edge.side == side for edge in frame.edges) for side in range(4)],
            max((float(edge.damage.max()) for edge in frame.edges), default=0.0),
            max((float(-edge.stripes.min()) for edge in frame.edges), default=0.0),
            max((float(edge.stripes.max()) for edge in frame.edges), default=0.0),
            min((edge.distinctness for edge in frame.edges), default=0.0),
            min((edge.contrast for edge in frame.edges), default=0.0),
            min((edge.rim for edge in frame.edges), default=0.0),
            max((float(edge.outer_stripes.max()) for edge in frame.edges), default=0.0),
            max((float(edge.smooth_stripes.max()) for edge in frame.edges), default=0.0),
        )

    def span(self, axis: int) -> int:
        return self.sides[axis + 2] - self.sides[axis]


@dataclass(frozen=True)
class Selvedge:
    narrowest: list[Outline] = field(default_factory=list)
    """Of the references: for each size of scan and set of edges in view, those with least cloth."""
    damage: float = _DAMAGE
    """What scores 1 in `Edge.damage`."""
    darker: float = _ANY_STRIPE
    """What scores 1 in `Edge.stripes`, below the cloth and above it."""
    lighter: float = _ANY_STRIPE
    distinctness: float = 0.0
    """An edge with less `Edge.distinctness` than this has lost its selvedge."""
    contrast: float = 0.0
    """One with less `Edge.contrast` is not the cloth's own edge, but a smudge's or a tear's."""
    least_share: float = 0.0
    """How much of the scan must be cloth, for a model of format 1, which knows no more of it."""
    rim: float = 0.0
    """An edge with less `Edge.rim` than this has been cut."""
    outer: float = _ANY_STRIPE
    """What scores 1 in `Edge.outer_stripes`."""
    smoother: float = _ANY_STRIPE
    """What scores 1 in `Edge.smooth_stripes`."""

    @classmethod
    def learn(cls, outlines: Sequence[Outline], believed: Sequence[bool]) -> Selvedge:
        """From references, and from production, of which the worst fifth is not `believed`."""

        def usual(values: list[float]) -> np.ndarray:
            """bool: which frames are references, or are among the lowest in these values."""
            return (values <= np.quantile(values, 0.8, method="higher")) | np.array(believed)

        def most(name: str, sign: int = 1) -> float:
            values = [sign * getattr(each, name) for each in outlines]
            return sign * max(compress(values, usual(values)))

        distinct, contrast, rim = (most(name, -1) for name in ("distinctness", "contrast", "rim"))
        wide = [usual([-each.span(axis) for each in outlines]) for axis in (0, 1)]
        narrowest = {
            (axis, each.shape[axis], *each.seen[axis::2]): each
            for axis in (0, 1)
            for each in sorted(compress(outlines, wide[axis]), key=lambda o: -o.span(axis))
        }
        kept = list({id(each): each for each in narrowest.values()}.values())
        if not any(any(each.seen) for each in outlines):
            return cls(kept)
        return cls(
            kept,
            max(_DAMAGE, _MORE_DAMAGE * most("damage")),
            max(_STRIPE, _MORE_STRIPE + most("darker")),
            max(_STRIPE, _MORE_STRIPE + most("lighter")),
            0.3 * distinct * (distinct >= _DISTINCT),
            0.3 * contrast * (contrast >= _PLAIN),
            rim=0.3 * rim * (rim >= _PLAIN),
            # A selvedge's own stripes may lie nearer the edge in the next frame.
            outer=_MORE_STRIPE + max(map(most, ("outer", "darker", "lighter"))),
            smoother=max(_SMOOTH, _MORE_SMOOTH + most("smoother")),
        )

    @classmethod
    def from_state(cls, settings: dict[str, Any]) -> Selvedge:
        kept = cls(**settings)
        return replace(kept, narrowest=[Outline(**each) for each in settings["narrowest"]])

    def findings(self, frame: Frame) -> list[Finding]:
        found = [each for edge in frame.edges for each in self._along(edge, frame)]
        if frame.area < self.least_share * frame.shape[0] * frame.shape[1]:
            found.append(Finding.whole_frame(frame.shape, "too little cloth"))
        if frame.edges:
            outline = Outline.of(frame)
            found += filter(None, (self._missing(outline, axis) for axis in (0, 1)))
        return found

    def _along(self, edge: Edge, frame: Frame) -> list[Finding]:
        """Tears, holes and stains, and lines that run all along."""
        lines = np.max(
            [
                edge.stripes / self.lighter,
                -edge.stripes / self.darker,
                edge.outer_stripes / self.outer,
                edge.smooth_stripes / self.smoother,
            ],
            axis=0,
        )
        damage, found = edge.damage / self.damage, []
        if (
            edge.distinctness < self.distinctness
            or edge.contrast < self.contrast
            or edge.rim < self.rim
        ):
            damage = np.maximum(damage, 2)
        for label, scores in (
            ("damaged edge", damage),
            ("weft bar" if edge.side % 2 else "warp line", np.tile(lines, (len(edge.path), 1))),
        ):
            if (peak := scores.max()) >= FABRIC.lowest_kept:
                inside = (scores >= max(0.4 * peak, 0.7)).view(np.uint8)
                for each in regions(inside, scores.astype(np.float32), FABRIC.lowest_kept):
                    found.append(_in_scan(replace(each, label=label), edge, frame))
        return found

    def _missing(self, outline: Outline, axis: int) -> Finding | None:
        """The band where cloth should be. A scan of another size says nothing of the width."""
        known = [each for each in self.narrowest if each.shape[axis] == outline.shape[axis]]
        if not known:
            return None
        usual = min(known, key=lambda each: each.span(axis))
        seen = outline.seen[axis::2]
        if any(seen[n] and not any(each.seen[axis + 2 * n] for each in known) for n in (0, 1)):
            allowed = _NEW_EDGE
        elif all(seen) or not (self.distinctness or self.rim):
            allowed = _NARROWER
        else:
            allowed = _WANDERED
        lacking = usual.span(axis) - outline.span(axis)
        if (score := lacking / usual.span(axis) / allowed) < 1:
            return None
        # It is missing from the side that has moved further in.
        near, far = np.subtract(outline.sides, usual.sides)[axis::2]
        start = max(outline.sides[axis] - lacking, 0) if near >= -far else outline.sides[axis + 2]
        size = min(lacking, outline.shape[axis] - start)
        across, length = outline.sides[1 - axis], outline.span(1 - axis)
        box = (across, start, length, size) if axis else (start, across, size, length)
        return Finding(*box, "missing width", area=size * length, score=min(score, 100.0))


def _in_scan(finding: Finding, edge: Edge, frame: Frame) -> Finding:
    """A finding in an edge's straightened strip, where it lies in the scan."""
    assert finding.mask is not None
    along, inward = np.nonzero(finding.mask)
    x, y = edge.places(frame.view or frame.box, along + finding.y, inward + finding.x)
    mask = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), bool)
    mask[y - y.min(), x - x.min()] = True
    return replace(
        finding,
        x=int(x.min()),
        y=int(y.min()),
        width=mask.shape[1],
        height=mask.shape[0],
        area=int(mask.sum()),
        mask=mask,
    )
