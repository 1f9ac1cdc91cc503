"""Checking the cloth's width and edges against the references'."""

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

# Each limit is the greater of a fixed one, in log brightness, and the references' worst value
# with some room: times a factor for damage, and plus a margin for the others.
_DAMAGE, _DAMAGE_FACTOR = 0.32, 1.3
_STRIPE, _STRIPE_MARGIN = 0.33, 0.2
_SMOOTH, _SMOOTH_MARGIN = 0.2, 0.09
_ANY_STRIPE = 0.9  # a lenient limit, for a selvedge that the references do not show
# A selvedge less distinct than this, or an edge of less contrast, is too faint to be required.
_LEAST_DISTINCTNESS, _LEAST_CONTRAST = 0.045, 0.35
_REQUIRED_SHARE = 0.3  # a frame must show this share of the references' distinctness or contrast
_LOST_EDGE_SCORE = 2  # the score of an edge that does not
_CLEAN_SHARE = 0.8  # of unlabelled production, at least this share is clean
_OUTLINE_SHARE, _OUTLINE_LEAST = 0.4, 0.7  # a finding ends at this share of its peak, or this score
_TOP_WIDTH_SCORE = 100.0
# The share of its width that cloth may lack: as a rule; with one edge in view, whose selvedge or
# rim shows that it has only wandered; and when an edge shows that the references never do.
_NARROWER, _WANDERED, _NEW_EDGE = 0.04, 0.09, 0.015


def outer_sides(frame: Frame) -> list[int]:
    """The cloth's left, top, right and bottom, or the view's where the cloth runs past it."""
    view = frame.view or frame.box
    sides = [view.x, view.y, view.x + view.width, view.y + view.height]
    for edge in frame.edges:
        sides[edge.side] += int(np.median(edge.path)) * (1 if edge.side < 2 else -1)
    return sides


@dataclass(frozen=True)
class EdgeSummary:
    """Where a frame's edges lie, in pixels, and the worst of each measure over those edges."""

    shape: list[int]
    """The scan's width and height."""
    sides: list[int]
    """See `outer_sides`."""
    seen: list[bool]
    """Whether each of those is an edge of the cloth."""
    damage: float
    """The most in `Edge.damage`."""
    darker: float
    """The most by which `Edge.stripes` is below 0."""
    lighter: float
    """The most by which it is above."""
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
    def of(cls, frame: Frame) -> EdgeSummary:
        return cls(
            list(frame.shape[::-1]),
            outer_sides(frame),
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
        """The cloth's width for `axis` 0, or its height for 1, in pixels."""
        return self.sides[axis + 2] - self.sides[axis]


@dataclass(frozen=True)
class Selvedge:
    """The limits on a frame's edges and width."""

    narrowest: list[EdgeSummary] = field(default_factory=list)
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
    def learn(cls, summaries: Sequence[EdgeSummary], is_reference: Sequence[bool]) -> Selvedge:
        """Learn the limits from clean frames.

        Args:
            summaries: One for each frame.
            is_reference: For each, whether the user said that it is clean. Of the other frames,
                the worst fifth in each measure is left out.
        """

        def usual(values: list[float]) -> np.ndarray:
            """bool: which frames are references, or are among the lowest in these values."""
            highest = np.quantile(values, _CLEAN_SHARE, method="higher")
            return (values <= highest) | np.array(is_reference)

        def most(name: str, sign: int = 1) -> float:
            """The greatest usual value of a measure; with a `sign` of -1, the least."""
            values = [sign * getattr(each, name) for each in summaries]
            return sign * max(compress(values, usual(values)))

        distinct, contrast, rim = (most(name, -1) for name in ("distinctness", "contrast", "rim"))
        wide = [usual([-each.span(axis) for each in summaries]) for axis in (0, 1)]
        narrowest = {
            (axis, each.shape[axis], *each.seen[axis::2]): each
            for axis in (0, 1)
            for each in sorted(compress(summaries, wide[axis]), key=lambda o: -o.span(axis))
        }
        kept = list({id(each): each for each in narrowest.values()}.values())
        if not any(any(each.seen) for each in summaries):
            return cls(kept)
        return cls(
            kept,
            max(_DAMAGE, _DAMAGE_FACTOR * most("damage")),
            max(_STRIPE, _STRIPE_MARGIN + most("darker")),
            max(_STRIPE, _STRIPE_MARGIN + most("lighter")),
            _REQUIRED_SHARE * distinct * (distinct >= _LEAST_DISTINCTNESS),
            _REQUIRED_SHARE * contrast * (contrast >= _LEAST_CONTRAST),
            rim=_REQUIRED_SHARE * rim * (rim >= _LEAST_CONTRAST),
            # A selvedge's own stripes may lie nearer the edge in the next frame.
            outer=_STRIPE_MARGIN + max(map(most, ("outer", "darker", "lighter"))),
            smoother=max(_SMOOTH, _SMOOTH_MARGIN + most("smoother")),
        )

    @classmethod
    def from_state(cls, settings: dict[str, Any]) -> Selvedge:
        kept = cls(**settings)
        return replace(kept, narrowest=[EdgeSummary(**each) for each in settings["narrowest"]])

    def findings(self, frame: Frame) -> list[Finding]:
        """Damaged edges, lines along the selvedge, and missing width, in the scan's pixels."""
        found = [each for edge in frame.edges for each in self._edge_findings(edge, frame)]
        if frame.area < self.least_share * frame.shape[0] * frame.shape[1]:
            found.append(Finding.whole_frame(frame.shape, "too little cloth"))
        if frame.edges:
            summary = EdgeSummary.of(frame)
            found += filter(None, (self._missing_width(summary, axis) for axis in (0, 1)))
        return found

    def _edge_findings(self, edge: Edge, frame: Frame) -> list[Finding]:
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
            damage = np.maximum(damage, _LOST_EDGE_SCORE)
        for label, scores in (
            ("damaged edge", damage),
            ("weft bar" if edge.side % 2 else "warp line", np.tile(lines, (len(edge.path), 1))),
        ):
            if (peak := scores.max()) >= FABRIC.lowest_kept:
                inside = (scores >= max(_OUTLINE_SHARE * peak, _OUTLINE_LEAST)).view(np.uint8)
                for each in regions(inside, scores.astype(np.float32), FABRIC.lowest_kept):
                    found.append(_in_scan(replace(each, label=label), edge, frame))
        return found

    def _missing_width(self, summary: EdgeSummary, axis: int) -> Finding | None:
        """The band where cloth should be. A scan of another size says nothing of the width."""
        known = [each for each in self.narrowest if each.shape[axis] == summary.shape[axis]]
        if not known:
            return None
        usual = min(known, key=lambda each: each.span(axis))
        seen = summary.seen[axis::2]
        if any(seen[n] and not any(each.seen[axis + 2 * n] for each in known) for n in (0, 1)):
            allowed = _NEW_EDGE
        elif all(seen) or not (self.distinctness or self.rim):
            allowed = _NARROWER
        else:
            allowed = _WANDERED
        lacking = usual.span(axis) - summary.span(axis)
        if (score := lacking / usual.span(axis) / allowed) < 1:
            return None
        # It is missing from the side that has moved further in.
        near, far = np.subtract(summary.sides, usual.sides)[axis::2]
        start = max(summary.sides[axis] - lacking, 0) if near >= -far else summary.sides[axis + 2]
        size = min(lacking, summary.shape[axis] - start)
        across, length = summary.sides[1 - axis], summary.span(1 - axis)
        box = (across, start, length, size) if axis else (start, across, size, length)
        return Finding(
            *box, "missing width", area=size * length, score=min(score, _TOP_WIDTH_SCORE)
        )


def _in_scan(finding: Finding, edge: Edge, frame: Frame) -> Finding:
    """Move a finding from an edge's straightened strip to its place in the scan."""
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
