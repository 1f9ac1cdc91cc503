"""The paper's multi-threshold filter (its section 3.2): shape, density and growth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pickglass.models.xray.places import MOST_CROPS, thin
from pickglass.models.xray.published.stack import Objects, threshold, threshold_stack

OUTCOMES = ("area", "axis ratio", "solidity", "density", "growth", "kept")
"""The tests in order. An object's outcome is the index of the first that it fails."""
DENSITY, KEPT = OUTCOMES.index("density"), OUTCOMES.index("kept")

_NEIGHBOURS = 3  # density is the mean distance to this many
_SAME_OBJECT = 8.0  # pixels between centroids at different thresholds


@dataclass(frozen=True)
class Layer:
    """What became of the objects at threshold `k`."""

    k: int
    objects: Objects
    outcome: np.ndarray
    """int (N,): each object's index in `OUTCOMES`."""
    spacing: np.ndarray
    """float (N,): the mean distance in pixels to the nearest others that passed the shape tests."""


def growth(objects: Objects, above: Objects) -> np.ndarray:
    """(N, 2): the factors by which area and major axis grow at the next threshold."""
    longer = np.maximum(above.major[objects.parent], 1) / np.maximum(objects.major, 1)
    return np.stack([above.area[objects.parent] / objects.area, longer], axis=1)


@dataclass(frozen=True)
class Filter:
    """The calibrated tests."""

    first: int
    last: int
    """The range of k, inclusive."""
    closing: int
    """The side of the square that the dark mask is closed with, in pixels."""
    intervals: list[list[list[float]]]
    """For each kind of object, the low and high ends of its area, axis ratio and solidity."""
    spacing: float
    """The least `Layer.spacing` that passes the density test, in pixels."""
    growth: list[float]
    """The greatest factors by which area and major axis may grow at the next threshold."""

    def layers(self, grey: np.ndarray, white: int) -> Iterator[Layer]:
        """Test the objects at each threshold, in a (H, W) scan whose full scale is `white`."""
        ks = range(self.first, self.last + 2)
        stack = threshold_stack(grey, [threshold(k, white) for k in ks], self.closing)
        for k, objects, above in zip(ks, stack, stack[1:], strict=False):
            outcome = self._shape_outcome(objects)
            shaped = np.flatnonzero(outcome == DENSITY)
            spacing = np.full(len(outcome), np.inf)
            if len(shaped) > 1:
                points = objects.centroid[shaped]
                nearest = range(2, min(_NEIGHBOURS + 1, len(shaped)) + 1)
                spacing[shaped] = KDTree(points).query(points, list(nearest))[0].mean(axis=1)
            outcome += (outcome == DENSITY) & (spacing >= self.spacing)
            outcome += (outcome > DENSITY) & (growth(objects, above) <= self.growth).all(axis=1)
            yield Layer(k, objects, outcome, spacing)

    def _shape_outcome(self, objects: Objects) -> np.ndarray:
        """How many shape tests each object passes in a row, as the kind that suits it best."""
        low, high = np.transpose(self.intervals, (2, 1, 0))

        def inside(values: np.ndarray, test: int) -> np.ndarray:
            return (values[:, None] >= low[test]) & (values[:, None] <= high[test])

        sized = inside(objects.area, 0)
        fits = sized & inside(objects.ratio, 1)
        outcome = sized.any(axis=1).astype(int) + fits.any(axis=1)
        rest = np.flatnonzero(outcome == 2)
        outcome[rest] += (fits[rest] & inside(objects.solidity(rest), 2)).any(axis=1)
        return outcome

    def candidates(self, grey: np.ndarray, white: int) -> tuple[np.ndarray, np.ndarray]:
        """The objects that are kept, each at the lowest threshold that keeps it.

        Returns:
            Their boxes, int (N, 4) x, y, width, height; and their areas in pixels, int (N,).
        """
        kept = [(layer.objects, layer.outcome == KEPT) for layer in self.layers(grey, white)]
        boxes = np.concatenate([objects.box[keep] for objects, keep in kept])
        areas = np.concatenate([objects.area[keep] for objects, keep in kept])
        distinct = thin(centres(boxes), _SAME_OBJECT, MOST_CROPS + 1)
        return boxes[distinct], areas[distinct]


def centres(boxes: np.ndarray) -> np.ndarray:
    """int (N, 2) x, y, of boxes given as int (N, 4) x, y, width, height."""
    return boxes[:, :2] + boxes[:, 2:] // 2
