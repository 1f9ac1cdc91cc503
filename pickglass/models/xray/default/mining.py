"""Turning one labelled scan into examples. The fitting pipeline maps these over the scans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from pickglass.models.levels import full_scale, to_grey
from pickglass.models.matching import within
from pickglass.models.xray.default import Filter, network
from pickglass.models.xray.default.peaks import find_peaks
from pickglass.models.xray.default.projection import Plant, project
from pickglass.models.xray.places import outline_points, thin
from pickglass.models.xray.pyramid import Pyramid
from pickglass.schemas import Box, Sample

MARGIN = 14
"""Training crops are this much larger than the classifier's view, to leave room for zooming."""

CLEAN, LABELLED, PLANTED, UNSURE = range(4)


@dataclass
class Examples:
    """Peaks and what is known of them, one array a field."""

    views: np.ndarray
    source: np.ndarray
    """CLEAN, LABELLED, PLANTED, or UNSURE for a peak beside an object, which is not trained on."""
    scan: np.ndarray
    thing: np.ndarray
    """Which of its scan's objects, labelled or planted, the peak is on or beside."""
    points: np.ndarray
    edges: np.ndarray
    """Pixels from the peak to its object's left, top, right and bottom."""
    prefiltered: np.ndarray
    """The prefilter's logit."""

    @classmethod
    def join(cls, parts: Sequence[Examples]) -> Examples:
        return cls(
            *(
                np.concatenate([getattr(part, field.name) for part in parts])
                for field in fields(cls)
            )
        )


@dataclass
class MinedCrops:
    """All that one scan gave."""

    examples: Examples
    shape: tuple[int, ...]
    boxes: list[Box]
    planted: int
    """How many objects were planted, whether or not a peak was found on them."""
    peaks: int


@dataclass(frozen=True)
class Miner:
    """Takes from each scan `negatives` clean peaks, its labelled objects, and `plants` more."""

    white: int
    floors: list[float]
    filter: Filter | None
    """Ranks the peaks, so that the hardest are taken. Without it, strength does."""
    negatives: int
    plants: int
    for_classifier: bool
    seed: tuple[int, ...]

    def __call__(self, index: int, sample: Sample) -> MinedCrops:
        rng = np.random.default_rng((*self.seed, index))
        grey = to_grey(sample.pixels)
        white = full_scale(grey, self.white)
        boxes = outline_points(grey, sample.boxes)

        pyramid = Pyramid.of(grey, white)
        points, ranks = self._rank(pyramid)
        source, thing = _match_labelled(pyramid, points, boxes)
        clean = np.flatnonzero(source == CLEAN)
        hardest = clean[thin(points[clean], 4.0, self.negatives * 4 // 5)]
        others = rng.permutation(np.setdiff1d(clean, hardest))[: self.negatives // 5]
        # The classifier is calibrated on all that the prefilter would pass, unsure peaks too.
        beside = np.flatnonzero((source == LABELLED) | ((source == UNSURE) & self.for_classifier))
        beside = _best_of_each(beside[thin(points[beside], 4.0, len(beside))], thing, 8)
        taken = np.concatenate([hardest, others, beside])
        parts = [
            self._examples(
                index, pyramid, points[taken], ranks[taken], source[taken], thing[taken], boxes
            )
        ]
        peaks = len(points)

        busy = points[clean[thin(points[clean], 12.0, 150)]]
        planted, plants = project(grey, white, self.plants, busy, boxes, rng)
        pyramid = Pyramid.of(planted, white)
        planted_boxes = [plant.box for plant in plants]
        points, ranks = self._rank(pyramid, planted_boxes)
        thing = _match_planted(points, plants)
        on = np.flatnonzero(thing >= 0)
        taken = _best_of_each(on[thin(points[on], 4.0, len(on))], thing, 2)
        source = np.full(len(taken), PLANTED)
        parts.append(
            self._examples(
                index, pyramid, points[taken], ranks[taken], source, thing[taken], planted_boxes
            )
        )
        return MinedCrops(Examples.join(parts), grey.shape, boxes, len(plants), peaks)

    def _rank(
        self, pyramid: Pyramid, inside: list[Box] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        points, ranks, _ = find_peaks(pyramid, self.floors)
        if inside is not None:
            wanted = within(points, inside, 0).any(axis=1)
            points, ranks = points[wanted], ranks[wanted]
        if self.filter:
            return self.filter.rank(pyramid, points)
        order = np.argsort(-ranks, kind="stable")
        return points[order], ranks[order]

    def _examples(
        self,
        index: int,
        pyramid: Pyramid,
        points: np.ndarray,
        ranks: np.ndarray,
        source: np.ndarray,
        thing: np.ndarray,
        boxes: list[Box],
    ) -> Examples:
        if self.for_classifier:
            views = network.crops(pyramid, points, network.SIDE + MARGIN)
        else:
            views = network.glances(pyramid, points)
        corners = np.array(
            [(b.x, b.y, b.x + b.width, b.y + b.height) for b in boxes] + [(0, 0, 0, 0)]
        )
        edges = (corners[thing] - np.tile(points + 0.5, 2)) * [-1, -1, 1, 1]
        return Examples(
            views.astype(np.float16),
            source,
            np.full(len(points), index),
            thing,
            points,
            edges.astype(np.float32),
            ranks,
        )


def _match_labelled(
    pyramid: Pyramid, points: np.ndarray, boxes: list[Box]
) -> tuple[np.ndarray, np.ndarray]:
    """Each peak's source and object.

    A box holds background too, so only its deepest peaks count.
    """
    source, thing = np.full(len(points), CLEAN), np.full(len(points), -1)
    for number, beside in enumerate(within(points, boxes, 5).T):
        source[beside], thing[beside] = UNSURE, number
    for number, holds in enumerate(within(points, boxes, 0).T):
        inside = np.flatnonzero(holds)
        if len(inside):
            views = pyramid.view(points[inside], 0, 15)
            depths = np.quantile(views, 0.75, axis=(1, 2)) - views[:, 6:9, 6:9].mean(axis=(1, 2))
            deepest = inside[depths >= min(0.7 * depths.max(), depths.max())]
            source[deepest], thing[deepest] = LABELLED, number
    return source, thing


def _match_planted(points: np.ndarray, plants: list[Plant]) -> np.ndarray:
    """The plant that each peak is on, or -1."""
    thing = np.full(len(points), -1)
    for peak, number in np.argwhere(within(points + 0.5, [plant.box for plant in plants], 0)):
        plant = plants[number]
        if plant.body[points[peak, 1] - plant.box.y, points[peak, 0] - plant.box.x]:
            thing[peak] = number
    return thing


def _best_of_each(peaks: np.ndarray, thing: np.ndarray, most: int) -> np.ndarray:
    """The first `most` of the ranked `peaks` on each object."""
    groups = [peaks[thing[peaks] == number][:most] for number in np.unique(thing[peaks])]
    return np.concatenate([peaks[:0], *groups])
