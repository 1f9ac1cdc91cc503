"""Turning one labelled scan into examples. The fitting pipeline maps these over the scans."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import cv2
import numpy as np

from pickglass.models.ignore import hides, inspected
from pickglass.models.levels import full_scale, to_grey
from pickglass.models.matching import within
from pickglass.models.xray.default import SAME_PEAK, Filter, network
from pickglass.models.xray.default.peaks import find_peaks
from pickglass.models.xray.default.projection import Plant, project
from pickglass.models.xray.exposure import SMALLEST
from pickglass.models.xray.places import outline_points, thin
from pickglass.models.xray.pyramid import Pyramid
from pickglass.schemas import Box, Sample

MARGIN = 14
"""Training crops are this much larger than the classifier's view, to leave room for zooming."""
STORED = network.SIDE + MARGIN

CLEAN, LABELLED, PLANTED, UNSURE = range(4)
"""The values of `Examples.source`."""

_BESIDE = 5  # pixels from a labelled box, within which a peak is not taken for clean
_MOST_ON_LABEL, _MOST_ON_PLANT = 8, 2  # peaks taken from one object, lest long ones dominate
_BUSY_SPACING, _MOST_BUSY = 12.0, 150  # pixels between the hard clean peaks to plant by; how many

# A scan is also turned a little and cut into tiles, to show goods that leave the frame.
_TILE, _TILES_A_SIDE, _TILE_TURN = 128, 4, 6  # pixels; at most; and a deviation in degrees
_AT_CUT, _CUT_SHARE = 6, 0.15  # pixels from a tile's border; such peaks, of the other clean ones

# On another day the belt may run faster, which shortens the goods and makes their edges steeper.
# So some scans are also mined in a squeezed copy, and have their objects planted there.
_SQUEEZED, _SQUEEZED_SHARE = 0.5, 0.6  # of the scans; and the copy's clean peaks, over the scan's
_SQUEEZES = 0.45, 0.8  # the range of its length, over the scan's

# A peak in a labelled box is on the object if it is nearly as deep as the deepest there. Its depth
# is from the upper quartile of a view of 15 pixels a side to the mean of the middle 3.
_DEPTH_VIEW, _DEPTH_MIDDLE, _NEARLY_DEEPEST = 15, slice(6, 9), 0.7


@dataclass
class Examples:
    """N peaks and what is known of them. The first axis of every field is the peak."""

    views: np.ndarray
    """float16: the input of the prefilter, or that of a classifier with a `MARGIN`."""
    source: np.ndarray
    """CLEAN, LABELLED, PLANTED, or UNSURE for a peak beside an object, which is not trained on."""
    scan: np.ndarray
    """The index of its scan."""
    object_index: np.ndarray
    """Which of its scan's objects, labelled or planted, the peak is on or beside; or -1."""
    points: np.ndarray
    """(N, 2) x, y."""
    edges: np.ndarray
    """(N, 4): pixels from the peak to its object's left, top, right and bottom."""
    prefiltered: np.ndarray
    """The prefilter's logit; or the peak's strength, before there is a prefilter."""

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
    """The examples from one scan, with its shape and its labelled boxes."""

    examples: Examples
    shape: tuple[int, ...]
    boxes: list[Box]
    planted: int
    """How many objects were planted, whether or not a peak was found on them."""
    peaks: int
    """How many the scan had before any were planted."""


@dataclass(frozen=True)
class _Scene:
    """A scan to mine, or a squeezed copy of it."""

    index: int
    grey: np.ndarray
    white: int
    boxes: list[Box]
    ignore: np.ndarray | None

    def squeezed(self, rng: np.random.Generator) -> _Scene:
        """A copy that is shorter along one axis or the other, since the belt may run either way."""
        before = np.array(self.grey.shape[::-1])
        factors = rng.permutation([rng.uniform(*_SQUEEZES), 1])
        size = np.maximum(before * factors, SMALLEST).astype(int)
        boxes = []
        for box in self.boxes:
            near = np.multiply((box.x, box.y), size) // before
            far = -(-np.multiply((box.x + box.width, box.y + box.height), size) // before)
            (x, y), (width, height) = near.tolist(), (far - near).tolist()
            boxes.append(Box(x, y, width, height, box.label))
        grey, ignore = cv2.resize(self.grey, size, interpolation=cv2.INTER_AREA), self.ignore
        if ignore is not None:
            ignore = cv2.resize(ignore * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
        return replace(self, grey=grey, boxes=boxes, ignore=ignore)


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
    """Whether the examples are for the classifiers, rather than for the prefilter."""
    seed: tuple[int, ...]
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray
    """What a simulated scanner does to a scan last, with or without planted objects."""
    ignore: np.ndarray | None = None
    """bool, the size of a scan: where an audit drops peaks, so they are no examples."""

    def __call__(self, index: int, sample: Sample) -> MinedCrops:
        rng = np.random.default_rng((*self.seed, index))
        grey = to_grey(sample.pixels)
        white = full_scale(grey, self.white)
        scene = own = _Scene(index, grey, white, outline_points(grey, sample.boxes), self.ignore)
        found, busy, peaks = self._unplanted(own, self.negatives, rng)
        parts = [found, self._at_cuts(own, rng)]
        if rng.random() < _SQUEEZED:
            scene = own.squeezed(rng)
            found, busy, _ = self._unplanted(scene, int(_SQUEEZED_SHARE * self.negatives), rng)
            found.prefiltered[:] = -np.inf  # thresholds are set on the scans as they are
            parts.append(found)
        found, plants = self._planted(scene, busy, rng)
        return MinedCrops(Examples.join([*parts, found]), grey.shape, own.boxes, plants, peaks)

    def _unplanted(
        self, scene: _Scene, negatives: int, rng: np.random.Generator
    ) -> tuple[Examples, np.ndarray, int]:
        """Clean and labelled peaks; the x, y of the busiest places; and how many peaks it has."""
        pyramid = Pyramid.of(self.finish(scene.grey), scene.white)
        points, ranks = self._rank(pyramid, scene.ignore)
        source, object_index = _match_labelled(pyramid, points, scene.boxes)
        clean = np.flatnonzero(source == CLEAN)
        # Four fifths of the clean peaks are the hardest, and the rest are drawn at random.
        hardest = clean[thin(points[clean], SAME_PEAK, negatives * 4 // 5)]
        others = rng.permutation(np.setdiff1d(clean, hardest))[: negatives // 5]
        # The classifier is calibrated on all that the prefilter would pass, unsure peaks too.
        beside = np.flatnonzero((source == LABELLED) | ((source == UNSURE) & self.for_classifier))
        beside = _best_of_each(
            beside[thin(points[beside], SAME_PEAK, len(beside))], object_index, _MOST_ON_LABEL
        )
        taken = np.concatenate([hardest, others, beside])
        known = (each[taken] for each in (points, ranks, source, object_index))
        busy = points[clean[thin(points[clean], _BUSY_SPACING, _MOST_BUSY)]]
        return self._examples(scene.index, pyramid, scene.boxes, *known), busy, len(points)

    def _planted(
        self, scene: _Scene, busy: np.ndarray, rng: np.random.Generator
    ) -> tuple[Examples, int]:
        """Peaks on objects that are planted in a copy of the scene; and how many those are."""
        grey, plants = project(scene.grey, scene.white, self.plants, busy, scene.boxes, rng)
        pyramid = Pyramid.of(self.finish(grey), scene.white)
        plants = [plant for plant in plants if not hides(scene.ignore, plant.box)]
        boxes = [plant.box for plant in plants]
        points, ranks = self._rank(pyramid, scene.ignore, boxes)
        source, object_index = np.full(len(points), PLANTED), _match_planted(points, plants)
        on = np.flatnonzero(object_index >= 0)
        taken = _best_of_each(
            on[thin(points[on], SAME_PEAK, len(on))], object_index, _MOST_ON_PLANT
        )
        known = (each[taken] for each in (points, ranks, source, object_index))
        return self._examples(scene.index, pyramid, boxes, *known), len(plants)

    def _at_cuts(self, scene: _Scene, rng: np.random.Generator) -> Examples:
        """The hardest clean peaks at the borders of tiles.

        The edge of a box that leaves the frame at a shallow angle looks like a sliver, and few
        training scans show one. No audit would meet these peaks, so none passes the prefilter.
        """
        grey, white = scene.grey, scene.white
        size = np.array(grey.shape[::-1])
        tiles = np.clip(size // _TILE, 1, _TILES_A_SIDE)
        middle = rng.uniform(0.3, 0.7, 2) * size
        turn = cv2.getRotationMatrix2D(middle.tolist(), rng.normal(0, _TILE_TURN), 1)
        turn[:, 2] += tiles * _TILE / 2 - middle
        turned = cv2.warpAffine(
            grey, turn, (tiles * _TILE).tolist(), None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT
        )
        found = []
        for corner in map(
            np.array, itertools.product(*(range(0, n * _TILE, _TILE) for n in tiles))
        ):
            tile = turned[corner[1] :, corner[0] :][:_TILE, :_TILE]
            pyramid = Pyramid.of(self.finish(np.minimum(tile, white)), white)
            points, ranks = self._rank(pyramid)
            before = (points + corner - turn[:, 2]) @ turn[:, :2]
            wanted = np.minimum(points, _TILE - 1 - points).min(axis=1) < _AT_CUT
            wanted &= ((before >= 0) & (before < size)).all(axis=1)
            wanted[wanted] = inspected(scene.ignore, before[wanted].astype(int))
            wanted &= ~within(before, scene.boxes, 2 * _BESIDE).any(axis=1)
            clean, nothing = np.full(wanted.sum(), CLEAN), np.full(wanted.sum(), -1)
            found.append(
                self._examples(
                    scene.index, pyramid, [], points[wanted], ranks[wanted], clean, nothing
                )
            )
        every = Examples.join(found)
        hardest = np.argsort(-every.prefiltered)[: int(_CUT_SHARE * self.negatives)]
        every.prefiltered[:] = -np.inf
        return Examples(*(values[hardest] for values in vars(every).values()))

    def _rank(
        self, pyramid: Pyramid, ignore: np.ndarray | None = None, inside: list[Box] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        points, ranks, _ = find_peaks(pyramid, self.floors)
        wanted = inspected(ignore, points)
        if inside is not None:
            wanted &= within(points, inside, 0).any(axis=1)
        points, ranks = points[wanted], ranks[wanted]
        if self.filter:
            return self.filter.rank(pyramid, points)
        order = np.argsort(-ranks, kind="stable")
        return points[order], ranks[order]

    def _examples(
        self,
        index: int,
        pyramid: Pyramid,
        boxes: list[Box],
        points: np.ndarray,
        ranks: np.ndarray,
        source: np.ndarray,
        object_index: np.ndarray,
    ) -> Examples:
        if self.for_classifier:
            views = network.crops(pyramid, points, STORED)
        else:
            views = network.patches(pyramid, points)
        return Examples(
            views.astype(np.float16),
            source,
            np.full(len(points), index),
            object_index,
            points,
            edges_of(points, boxes, object_index).astype(np.float32),
            ranks,
        )


def edges_of(points: np.ndarray, boxes: list[Box], object_index: np.ndarray) -> np.ndarray:
    """`Examples.edges`, for points that are each on the box of that index, or on none."""
    corners = [(box.x, box.y, box.x + box.width, box.y + box.height) for box in boxes]
    offsets = np.array([*corners, (0, 0, 0, 0)])[object_index] - np.tile(points + 0.5, 2)
    return offsets * [-1, -1, 1, 1]


def _match_labelled(
    pyramid: Pyramid, points: np.ndarray, boxes: list[Box]
) -> tuple[np.ndarray, np.ndarray]:
    """Each peak's source and object.

    A box holds background too, so only its deepest peaks count.
    """
    source, object_index = np.full(len(points), CLEAN), np.full(len(points), -1)
    for number, beside in enumerate(within(points, boxes, _BESIDE).T):
        source[beside], object_index[beside] = UNSURE, number
    for number, holds in enumerate(within(points, boxes, 0).T):
        inside = np.flatnonzero(holds)
        if len(inside):
            views = pyramid.view(points[inside], 0, _DEPTH_VIEW)
            middles = views[:, _DEPTH_MIDDLE, _DEPTH_MIDDLE].mean(axis=(1, 2))
            depths = np.quantile(views, 0.75, axis=(1, 2)) - middles
            deepest = inside[depths >= min(_NEARLY_DEEPEST * depths.max(), depths.max())]
            source[deepest], object_index[deepest] = LABELLED, number
    return source, object_index


def _match_planted(points: np.ndarray, plants: list[Plant]) -> np.ndarray:
    """The plant that each peak is on, or -1."""
    object_index = np.full(len(points), -1)
    for peak, number in np.argwhere(within(points + 0.5, [plant.box for plant in plants], 0)):
        plant = plants[number]
        if plant.body[points[peak, 1] - plant.box.y, points[peak, 0] - plant.box.x]:
            object_index[peak] = number
    return object_index


def _best_of_each(peaks: np.ndarray, object_index: np.ndarray, most: int) -> np.ndarray:
    """The first `most` of the ranked `peaks` on each object."""
    groups = [
        peaks[object_index[peaks] == number][:most] for number in np.unique(object_index[peaks])
    ]
    return np.concatenate([peaks[:0], *groups])
