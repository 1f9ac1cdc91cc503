"""Calibrating the filter: the paper's trial and error (its section 4.1), by rule."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from pickglass.models.detector import Samples
from pickglass.models.levels import full_scale, to_grey
from pickglass.models.matching import within
from pickglass.models.xray.places import outline_points
from pickglass.models.xray.published.filter import KEPT, Filter, centres, growth
from pickglass.models.xray.published.stack import THRESHOLDS, threshold, threshold_stack
from pickglass.schemas import Box, InputError, Sample

_CLOSINGS = (1, 3, 5)  # the sides of the squares that are tried, in pixels
# The half-width of the shape intervals in deviations, from the paper's two outwards; each with the
# share of the labelled objects that the bounds on growth must allow.
_WIDENINGS = (
    (2.0, 0.9),
    (2.5, 0.95),
    (3.0, 0.97),
    (3.5, 0.98),
    (4.0, 0.99),
    (5.0, 1.0),
    (7.0, 1.0),
)
_FEWEST_OF_A_KIND = 8  # if any kind has fewer, all kinds share one set of intervals
_TRIAL_SCANS = 40  # about how many the filters are compared on
_SURROUNDINGS = 24  # pixels around a label, in which its object is followed
_OVERHANG = 8  # pixels by which an object may stick out of its label
_DENSITY_MISSES = 10  # the density test may drop one in this many of the misses that are allowed
# The columns of `Track.rows`.
_K, _SHAPE, _GROWTH, _OVERLAP = 0, slice(1, 4), slice(4, 6), 6


@dataclass(frozen=True)
class Track:
    """A labelled object, followed through the thresholds at which it stands alone."""

    kind: str | None
    rows: np.ndarray
    """(N, 7): k, area, axis ratio, solidity, growth in area and axis, overlap with the label."""

    @property
    def best(self) -> np.ndarray:
        """The row at which the object best matches its label."""
        return self.rows[self.rows[:, _OVERLAP].argmax()]


def calibrate(samples: Samples, white: int, miss_rate: float) -> Filter:
    """Find the filter that passes fewest candidates while missing few enough labelled objects.

    Args:
        samples: the labelled scans.
        white: the scanner's full scale, in grey levels.
        miss_rate: the share of the objects that it may miss.

    Raises:
        InputError: if no threshold isolates any labelled object.
    """
    tracked = samples.map("Measuring labelled objects", partial(_track_labels, white))
    options = []
    for closing in _CLOSINGS:
        tracks = [track for scan in tracked for track in scan[closing]]
        if any(len(track.rows) for track in tracks):
            options.append(_widen(tracks, closing, miss_rate))
    if not options:
        raise InputError(
            "the published method needs labelled objects that some "
            "threshold isolates, and found none; "
            "the default method can be fitted from clean scans"
        )
    fewest = min(missed for _, missed in options)
    filters = [option for option, missed in options if missed <= max(fewest, miss_rate)]
    every = -(-len(samples) // _TRIAL_SCANS)
    trials = samples.map("Trying filters", partial(_try, white, filters, every))
    best = int(np.argmin(np.sum([[count for count, _ in trial] for trial in trials], axis=0)))
    spacings = np.concatenate([trial[best][1] for trial in trials])
    spacings = spacings[np.isfinite(spacings)]
    spacing = (
        np.quantile(spacings, miss_rate / _DENSITY_MISSES, method="lower") if len(spacings) else 0.0
    )
    return replace(filters[best], spacing=float(spacing))


def _track_labels(white: int, _: int, sample: Sample) -> dict[int, list[Track]]:
    """Each labelled object's appearances, for each size of closing."""
    grey = to_grey(sample.pixels)
    thresholds = [threshold(k, full_scale(grey, white)) for k in range(THRESHOLDS + 1)]
    boxes = outline_points(grey, sample.boxes)
    return {
        closing: [_follow(grey, box, thresholds, closing) for box in boxes] for closing in _CLOSINGS
    }


def _follow(grey: np.ndarray, box: Box, thresholds: list[float], closing: int) -> Track:
    """Follow one object up the stack of its neighbourhood, until it melts into its background."""
    left, top = max(box.x - _SURROUNDINGS, 0), max(box.y - _SURROUNDINGS, 0)
    window = grey[
        top : box.y + box.height + _SURROUNDINGS, left : box.x + box.width + _SURROUNDINGS
    ]
    label = [replace(box, x=box.x - left, y=box.y - top)]
    stack = threshold_stack(window, thresholds, closing)
    rows = [np.empty((0, 7))]
    for k, (objects, above) in enumerate(pairwise(stack)):
        near, far = objects.box[:, :2], objects.box[:, :2] + objects.box[:, 2:]
        on = (
            within(centres(objects.box), label)
            & within(near, label, _OVERHANG)
            & within(far, label, _OVERHANG)
        )
        if len(which := np.flatnonzero(on)):
            size, true_size = objects.box[which, 2:], [box.width, box.height]
            overlap = (np.minimum(size, true_size) / np.maximum(size, true_size)).prod(axis=1)
            shape = objects.area[which], objects.ratio[which], objects.solidity(which)
            rows.append(
                np.column_stack(
                    [np.full(len(which), k), *shape, growth(objects, above)[which], overlap]
                )
            )
    return Track(box.label, np.concatenate(rows))


def _widen(tracks: list[Track], closing: int, miss_rate: float) -> tuple[Filter, float]:
    """The tightest filter of `_WIDENINGS` that misses few enough, and the share that it misses.

    It is not widened for the sake of objects that even the widest filter would miss.
    """
    seen = [track for track in tracks if len(track.rows)]
    best = np.array([track.best for track in seen])
    kinds = np.array([track.kind or "" for track in seen])
    groups = [best[kinds == kind, _SHAPE] for kind in np.unique(kinds)]
    if min(len(group) for group in groups) < _FEWEST_OF_A_KIND:
        groups = [best[:, _SHAPE]]
    steadiest = np.array([track.rows[track.rows[:, 4].argmin(), _GROWTH] for track in seen])
    options = []
    for deviations, share in _WIDENINGS:
        intervals = np.array(
            [
                group.mean(axis=0)[:, None] + np.outer(group.std(axis=0), [-deviations, deviations])
                for group in groups
            ]
        )
        bounds = np.quantile(steadiest, share, axis=0)
        option = Filter(
            int(best[:, _K].min()),
            int(best[:, _K].max()),
            closing,
            intervals.tolist(),
            0.0,
            bounds.tolist(),
        )
        options.append(
            (option, 1 - sum(_keeps(option, track.rows) for track in seen) / len(tracks))
        )
    reachable = max(miss_rate, options[-1][1] + miss_rate / 2)
    return next(option for option in options if option[1] <= reachable)


def _keeps(option: Filter, rows: np.ndarray) -> bool:
    low, high = np.transpose(option.intervals, (2, 0, 1))
    shaped = (
        ((rows[:, None, _SHAPE] >= low) & (rows[:, None, _SHAPE] <= high)).all(axis=2).any(axis=1)
    )
    in_range = (rows[:, _K] >= option.first) & (rows[:, _K] <= option.last)
    return bool((shaped & in_range & (rows[:, _GROWTH] <= option.growth).all(axis=1)).any())


def _try(
    white: int, filters: list[Filter], every: int, index: int, sample: Sample
) -> list[tuple[int, np.ndarray]]:
    """For each filter: how many objects it keeps, and the spacing of the labelled ones."""
    if index // 2 % every:  # in pairs, lest clean and contaminated scans alternate
        return [(0, np.empty(0))] * len(filters)
    grey = to_grey(sample.pixels)
    boxes = outline_points(grey, sample.boxes)
    trials = []
    for option in filters:
        kept = [
            (layer, layer.outcome == KEPT) for layer in option.layers(grey, full_scale(grey, white))
        ]
        points = np.concatenate([centres(layer.objects.box[keep]) for layer, keep in kept])
        spacing = np.concatenate([layer.spacing[keep] for layer, keep in kept])
        room = np.where(within(points, boxes), spacing[:, None], 0).max(axis=0, initial=0)
        trials.append((len(points), room[room > 0]))
    return trials
