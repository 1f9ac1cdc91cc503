"""Drawing defects' outlines. The score map says where to look, but is too blurred to trace."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.fabric.default.scoring import enlarge
from pickglass.models.fabric.regions import regions
from pickglass.models.ranks import quantile
from pickglass.models.registry import FABRIC
from pickglass.schemas import Finding
from pickglass.schemas.inspection import TOP_SCORE

_REACH = 0.55  # a candidate takes in the scores around it down to this
# An outline lies this many interquartile ranges above the median misfit, for grain and for tone,
_GRAIN_LEVEL, _TONE_LEVEL = 4.0, 2.8
_FAINT = 0.7  # or for a faint defect, at this share of that;
_HEIGHT = 0.36  # and no lower than this share of the misfit nearby,
_HALO = 0.22  # nor than this share of its highest, below which a strong defect has a halo
_BLURS = (0.6, 1.8, 4.5)  # the views of tone and hue, at half size
_PERIMETER_COST = 2.0  # of a pixel of edge, in the variance of the clean cloth's tone
_SPECK = 0.06  # a part of an outline with less than this share of the largest's area is dropped
_FALLBACK = 0.7  # what no view shows is outlined at this share of its score
_APART = np.ones((15, 15), np.uint8)  # outlines closer than this, at half size, are one finding
_NEAR = np.ones((5, 5), np.uint8)  # what counts as nearby, at half size
_SURROUND = (24, 64)  # half-size pixels of cloth around a candidate, by its size, to compare with
_ECHO = 2  # a candidate beside a finding that scores this many times more is its filters' echo
_LEAST_RUN = 11  # half-size pixels over which a line is averaged along itself
_GAPS = (3, 15)  # the least and most half-size pixels of a gap that is closed
_SAMPLED_SIDE, _LEAST_SAMPLES = 40, 50  # clean cloth is sampled on such a grid, if enough is left


def outline(
    scores: np.ndarray, residual: Residual, repeat: int, frame: Frame, printed: bool = False
) -> list[Finding]:
    """Outline what scores highly.

    Args:
        scores: float32, at half the cloth's size.
        residual: The frame less its expected cloth, in which outlines are traced.
        repeat: A motif's side in the scan's pixels; 0 for plain cloth.
        frame: The cloth.
        printed: Whether the residual holds a design. No outline then reaches past the high scores.

    Returns:
        Unlabelled findings with masks, in the scan's pixels, worst first.
    """
    if scores.max() < FABRIC.lowest_kept:
        return []
    seeds = regions((scores >= _REACH).view(np.uint8), scores, FABRIC.lowest_kept)
    seeds.sort(key=lambda seed: (seed.score < 1, residual.tiles.number_at(2 * seed.x, 2 * seed.y)))
    # `heights` is above 1 within an outline, and `within` holds the scores there.
    heights, within = np.zeros_like(scores), np.zeros_like(scores)
    for seed in seeds:
        around = [
            max(_SURROUND[0], min(side, _SURROUND[1]), repeat // 2)
            for side in (seed.height, seed.width)
        ]
        rows, columns = (
            slice(max(span.start - more, 0), span.stop + more)
            for span, more in zip(seed.slices, around, strict=True)
        )
        window, region = (rows, columns), np.zeros(scores[rows, columns].shape, np.uint8)
        top, left = seed.y - rows.start, seed.x - columns.start
        region[top : top + seed.height, left : left + seed.width] = seed.pixels
        # What falls short, or is far weaker, beside a finding is the filters' echo of that finding.
        beside = float((within[window] * cv2.dilate(region, _APART, iterations=3)).max())
        if beside > (_ECHO * seed.score if seed.score >= 1 else 0):
            continue
        height = _trace(residual.unweighted(window), scores[window] * region, repeat, printed)
        own = np.maximum(scores[window], 1e-3) * (height >= 1)
        own = own / own.max() * np.float32(seed.score)  # its best part takes the seed's score
        np.maximum(within[window], own, out=within[window])
        np.maximum(heights[window], height, out=heights[window])
    groups = regions(cv2.dilate((heights >= 1).view(np.uint8), _APART), within, 0)
    found = (_finding(each, heights, frame) for each in groups if each.score >= FABRIC.lowest_kept)
    return [each for each in found if each.area]


def _trace(planes: list[np.ndarray], seed: np.ndarray, repeat: int, printed: bool) -> np.ndarray:
    """A map that is 1 or more within the defect under the scores in `seed`.

    It comes from whichever view of `planes`, the grain, the tone and any hues, fits it best.
    """
    region, peak = seed > 0, float(seed.max())
    core = seed >= min(max(1, peak / 3), _FALLBACK * peak)
    clean = cv2.dilate(region.view(np.uint8), _NEAR) == 0
    excess = [planes[0] - quantile(planes[0][::3, ::3], 0.5), *planes[1:]]
    noise = cv2.meanStdDev(planes[1], mask=clean.view(np.uint8))[1].item() ** 2

    runs, (*_, width, length) = [(1, 1)], cv2.boundingRect(core.view(np.uint8))
    if max(width, length) > 2 * min(width, length):
        run = max(repeat // 2, _LEAST_RUN) | 1
        along = (run, 1) if width > length else (1, run)
        runs = [along] if repeat else [(1, 1), along]
    views = (view for run in runs for view in _views(planes, clean, repeat, run))
    heights = [_height(view, core, region) for view in views if view.max() >= _FAINT]
    if printed:
        heights = [each * region for each in heights]
    heights = [each for each in heights if each.max() >= 1] + [seed / (_FALLBACK * peak)]
    return max(heights, key=lambda height: _explained_energy(height >= 1, excess, noise))


def _views(
    planes: list[np.ndarray], clean: np.ndarray, repeat: int, run: tuple[int, int]
) -> Iterator[np.ndarray]:
    """The misfit in grain, and in tone or hue at each blur, averaged over a `run` of x by y.

    A defect vanishes where it crosses threads of its own shade, so such gaps are closed: narrow
    ones all round, and those of up to a repeat along a line or a bar.
    """
    gap = min(max(repeat // 4, _GAPS[0]), _GAPS[1]) | 1
    closings = [cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap, gap))]
    closings += [np.ones(run[::-1], np.uint8)] * (max(run) > 1)
    yield _standardised(cv2.blur(reduce(_closed, closings, planes[0]), run), clean, _GRAIN_LEVEL)
    signed = [cv2.blur(plane, run) for plane in planes[1:]]
    for blur in _BLURS:
        sizes = (np.abs(cv2.GaussianBlur(plane, (0, 0), blur)) for plane in signed)
        furthest = reduce(cv2.max, (_standardised(size, clean, _TONE_LEVEL) for size in sizes))
        yield reduce(_closed, closings, furthest)


def _explained_energy(inside: np.ndarray, planes: list[np.ndarray], noise: float) -> float:
    """How much of the planes' energy an even patch of this shape would explain.

    It falls both when an outline leaves part of a defect out, and when it takes in clean cloth.
    A ragged outline gains by following the noise, so each pixel of its edge has a price.
    """
    mask = inside.view(np.uint8)
    area = cv2.countNonZero(mask)
    edge = area - cv2.countNonZero(cv2.erode(mask, None))
    return (
        area * sum(cv2.mean(plane, mask)[0] ** 2 for plane in planes)
        - _PERIMETER_COST * noise * edge
    )


def _standardised(size: np.ndarray, clean: np.ndarray, level: float) -> np.ndarray:
    """0 at the median `size` of the `clean` cloth, and 1 at `level` interquartile ranges above."""
    step = 1 + int(size.size**0.5 / _SAMPLED_SIDE)
    sample = size[::step, ::step][clean[::step, ::step]]
    sample = np.sort(sample if len(sample) > _LEAST_SAMPLES else size, axis=None)
    low, median, high = sample[len(sample) // 4 :: len(sample) // 4][:3].tolist()
    return (size - median) / (level * max(high - low, 1e-3))


def _height(misfit: np.ndarray, core: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The misfit with its outline at 1, its holes filled, and no specks apart from the `core`."""
    peak = cv2.minMaxLoc(misfit, region.view(np.uint8))[1]
    if peak < _FAINT:
        return np.zeros_like(misfit)
    floor = max(_HALO * peak, min(_HEIGHT * peak, 1), _FAINT)
    height = misfit / np.maximum(_HEIGHT * cv2.dilate(misfit, _NEAR), floor)
    count, parts = cv2.connectedComponents((height >= 1).view(np.uint8))
    touching = np.zeros(count, bool)
    touching[parts[core]], touching[0] = True, False
    areas = np.bincount(parts.ravel()) * touching
    inside = (areas > _SPECK * areas.max())[parts].view(np.uint8)
    contours = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    filled = cv2.drawContours(inside.copy(), contours, -1, 1, cv2.FILLED)
    height[filled > inside] = 2
    return height * cv2.dilate(filled, None) * (filled | (parts == 0))


def _closed(image: np.ndarray, element: np.ndarray) -> np.ndarray:
    """A morphological closing that leaves open the gap between a defect and the frame's edge."""
    down, across = (side // 2 for side in element.shape)
    padded = cv2.copyMakeBorder(image, down, down, across, across, cv2.BORDER_CONSTANT)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, element)
    return closed[down : down + image.shape[0], across : across + image.shape[1]]


def _finding(group: Finding, heights: np.ndarray, frame: Frame) -> Finding:
    """A half-size `group` of outlines, as one finding in the scan's pixels."""
    cloth = frame.box
    top, left = max(group.y - 1, 0), max(group.x - 1, 0)
    height = heights[top : group.y + group.height + 1, left : group.x + group.width + 1]
    own = np.zeros(height.shape, np.uint8)
    own[group.y - top :, group.x - left :][: group.height, : group.width] = group.pixels
    size = (
        min(2 * height.shape[0], cloth.height - 2 * top),
        min(2 * height.shape[1], cloth.width - 2 * left),
    )
    mask = enlarge(height * cv2.dilate(own, None), 2, size) >= 1
    if frame.ignored is not None:
        mask &= ~frame.ignored[2 * top :, 2 * left :][: size[0], : size[1]]
    x, y, columns, rows = cv2.boundingRect(mask.view(np.uint8))
    mask = mask[y : y + rows, x : x + columns]
    return replace(
        group,
        x=cloth.x + 2 * left + x,
        y=cloth.y + 2 * top + y,
        width=columns,
        height=rows,
        area=int(np.count_nonzero(mask)),
        score=min(group.score, TOP_SCORE),
        mask=mask,
    )
