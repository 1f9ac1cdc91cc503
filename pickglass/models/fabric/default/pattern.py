"""What a model knows of a pattern, and that pattern as a frame should show it."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from pickglass.models.fabric.default.adaptation import adapt
from pickglass.models.fabric.default.bank import Match, MotifBank
from pickglass.models.fabric.default.frame import Frame, Window
from pickglass.models.fabric.default.pose import UPRIGHT, Pose, find_pose, posed
from pickglass.models.fabric.default.tolerance import Tolerance

_ALLOWANCE = 0.14  # limits rise by this share for each halving of the motifs
# The pose is searched for only if the misfit is over this many times the usual, plus a margin.
_SEARCH_FACTOR, _SEARCH_MARGIN = 1.2, 0.005


@dataclass(frozen=True)
class Rendering:
    """Part of a frame, and the cloth expected there. Planes are at the scan's size."""

    seen: list[np.ndarray]
    expected: list[np.ndarray]
    """Without the frame's lighting. Plain cloth has no planes of hue."""
    match: Match | None = None
    pose: Pose | None = None


@dataclass(frozen=True)
class Pattern:
    """A pattern's motifs, and how well clean cloth fits them."""

    bank: MotifBank
    misfit: float = 0.0
    """The usual `Match.misfit` of clean cloth that the motifs were not drawn from."""
    tolerance: Tolerance = field(default_factory=Tolerance)

    @property
    def allowance(self) -> float:
        """A factor on the limits, which is higher for a large repeat.

        The same stretch moves the edges of a large repeat by more pixels than those of a small one.
        """
        return 1 + _ALLOWANCE * math.log2(self.bank.shrink)

    def render(self, frame: Frame, window: Window, pose: Pose | None = None) -> Rendering:
        """Work out the expected cloth from the motifs.

        Args:
            frame: The cloth.
            window: The rows and columns of it to work on.
            pose: How the pattern lies. By default it is searched for.
        """
        shrink = self.bank.shrink
        small = frame.planes(window, shrink)
        bank = posed(self.bank, pose or UPRIGHT)
        match = bank.match(small)
        # Most frames lie as the references do, and need no search.
        searching = pose is None and match.usual > _SEARCH_FACTOR * self.misfit + _SEARCH_MARGIN
        pose = find_pose(bank, small) if searching else pose or UPRIGHT
        if searching and pose != UPRIGHT:
            bank = posed(bank, pose)
            match = bank.match(small)
        expected = adapt(small, bank.render(match), bank.side)
        if shrink == 1:
            return Rendering(small, expected, match, pose)
        seen = frame.planes(window)
        height, width = seen[0].shape
        large = [
            cv2.resize(plane, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_CUBIC)
            for plane in expected
        ]
        return Rendering(seen, [plane[:height, :width] for plane in large], match, pose)
