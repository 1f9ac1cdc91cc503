"""Finding the cloth in a frame. Background and selvedge are bands along the frame's edges."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from pickglass.models.fabric.default.edge import Edge
from pickglass.models.kernels import kernel
from pickglass.schemas import Box

_NARROWEST = 6  # pixels; a narrower band is not a margin
SELVEDGE = 128
"""The widest selvedge, in pixels. On small frames it is held to an eighth of the frame."""
_UNLIKE = 0.35  # textures differ when the log of one of their measures differs by this much
_BLANK = 4.0  # grey levels; pixels of cloth differ by this much, and those of a blank by less
_WIDE = 1024  # pixels; a frame this wide may reach past the cloth, whatever the references show
_SECTION = 256  # lines that are searched; a slanted edge is abrupt only along a short stretch
_SAMPLED_ROWS = 48  # are enough for the mean of each column
_LEAST_CLOTH = 48  # pixels that are always left between two wandering edges
_WINDOW = 15  # pixels; texture is averaged over this many columns, or over a pattern's repeat
_TEXTURE_FLOOR, _SHARP_FLOOR = 2e-3, 5e-3  # added before logs, since a blank has no texture
_MOST_CANDIDATES = 8  # the sharpest steps that are tried as the cloth's edge
_BESIDE = 40  # pixels to either side of a step whose textures are compared
_FIRST_LINE = 0.45  # on a pattern, the edge is the first step with this share of the sharpest
# A column of selvedge lies outside the cloth's range by these shares of its brightness, its texture
# or its ripple. Ripple varies most in ordinary cloth.
_SELVEDGE_MARGINS = np.array([[0.03], [0.15], [0.3]])
_UNUSUAL_SHARE = 0.25  # the selvedge extends while at least this share of its columns is unusual

type Margin = tuple[int, int] | None
"""The widths of the background and of the selvedge; None if the cloth runs past the frame."""


def find_cloth(
    scan: np.ndarray,
    repeat: int = 0,
    margins: Sequence[bool] = (True, True),
    selvedge: int = SELVEDGE,
) -> tuple[Box, list[Edge]]:
    """Find the cloth, without its background and its selvedge.

    Args:
        scan: uint8, (H, W) or (H, W, 3).
        repeat: A motif's side in pixels; 0 for plain cloth.
        margins: Whether background is expected beside the cloth, and above or below it. Where it
            is not, only a smooth band in a wide frame is taken for background.
        selvedge: The most pixels beside the background that may be taken for selvedge.

    Returns:
        The rectangle of cloth, and each edge that is in view. The edges hold the selvedge.
    """
    grey = scan if scan.ndim == 2 else scan[..., 1]  # green will do
    views = grey, grey.T
    found: list[tuple[Margin, Margin]] = [(None, None)] * 2

    def between(axis: int) -> slice:
        """The lines along `axis` that lie within the margins found across it."""
        before, after = (sum(margin or ()) for margin in found[1 - axis])
        return slice(before, len(views[axis]) - after)

    # Margins on one axis would blur the search on the other, so each is searched within the other.
    for axis in (1, 0, 1) if margins[1] else (0, 1):
        lines = views[axis][between(axis)]
        middle = lines[max(len(lines) - _SECTION, 0) // 2 :][:_SECTION]
        found[axis] = _margins(middle if margins[axis] else lines, repeat, margins[axis], selvedge)
    ends, edges = [0, 0, *grey.shape[::-1]], []
    for side in range(4):
        axis, far = side % 2, side >= 2
        if margin := found[axis][far]:
            (near, depth), lines = margin, views[axis][between(axis)]
            edge = Edge.follow(lines[:, ::-1] if far else lines, side, near, depth, repeat)
            edges.append(replace(edge, start=between(axis).start))
            # The rectangle keeps clear of the selvedge wherever that wanders, within reason.
            spare = (
                between(1 - axis).stop - between(1 - axis).start - max(repeat, _LEAST_CLOTH)
            ) // 2
            inner = near + depth + min(max(int(edge.path.max()) - near - _NARROWEST, 0), spare)
            ends[side] += -inner if far else inner
    return Box(ends[0], ends[1], ends[2] - ends[0], ends[3] - ends[1]), edges


def _margins(grey: np.ndarray, repeat: int, expected: bool, selvedge: int) -> tuple[Margin, Margin]:
    """The margins at the left and at the right of `grey`."""
    height, width = grey.shape
    if min(height, width) < 8 * _NARROWEST or not (expected or width >= _WIDE):
        return None, None
    rows = np.linspace(0, height - 5, min(_SAMPLED_ROWS, height - 4)).astype(int)
    profiles = _profiles(grey[rows[:, None] + np.array([0, 1, 2, 4])])
    window = min(max(repeat, _WINDOW), width // 6) | 1
    # The cloth lies about the middle of what is not blank, counting the frame's middle for more.
    texture = np.minimum(profiles[0] * profiles[3:].max(axis=0), _BLANK) ** 3
    weights = np.cumsum((texture + 1e-6) * np.minimum(np.arange(width), np.arange(width)[::-1]))
    middle = int(np.searchsorted(weights, weights[-1] / 2))
    start = _margin(profiles, middle, window, expected, selvedge)
    end = _margin(profiles[:, ::-1], width - middle, window, expected, selvedge)
    cloth = width - sum(start or ()) - sum(end or ())
    return (start, end) if cloth >= max(16 * _NARROWEST, repeat, width // 3) else (None, None)


@kernel(fastmath=True)
def _profiles(bands: np.ndarray) -> np.ndarray:
    """Shape (5, width), from `bands` of shape (N, 4, width) that hold rows y, y+1, y+2 and y+4.

    Each column's brightness; then, as shares of that, its second differences across and down, and
    its differences over four pixels across and down.
    """
    width = bands.shape[2]
    sums = np.zeros((5, width), np.float32)
    for band in bands:
        rows = band.astype(np.float32)
        for x in range(width):
            sums[0, x] += rows[0, x] + np.float32(4)
            sums[2, x] += abs(rows[0, x] - rows[1, x] + rows[2, x] - rows[1, x])
            sums[4, x] += abs(rows[0, x] - rows[3, x])
        line, fine, coarse = rows[0], sums[1, 2:], sums[3, 2:]
        for x in range(width - 4):
            fine[x] += abs(line[x + 1] - line[x + 2] + line[x + 3] - line[x + 2])
            coarse[x] += abs(line[x] - line[x + 4])
    for n in (1, 3):
        sums[n, :2], sums[n, -2:] = sums[n, 2], sums[n, -3]
    sums[1:] /= sums[0]
    sums[0] /= len(bands)
    return sums


def _smooth(profiles: np.ndarray, window: int) -> np.ndarray:
    return cv2.blur(np.ascontiguousarray(profiles), (window, 1))


def _margin(
    profiles: np.ndarray, middle: int, window: int, expected: bool, selvedge: int
) -> Margin:
    """The margin at the start of `profiles`: a band unlike the cloth, which ends abruptly.

    Shading and lost focus come on slowly, and so are never taken for one.
    """
    widest = min(SELVEDGE, profiles.shape[1] // 8)
    reach = middle + widest + 4 * window
    texture = np.log(_smooth(profiles[1:, :reach], window) + _TEXTURE_FLOOR)
    gap = window // 2 + 3
    padded = cv2.copyMakeBorder(texture, 0, 0, gap, gap, cv2.BORDER_REPLICATE)
    steps = np.abs(padded[:, 2 * gap :] - padded[:, : -2 * gap]).max(axis=0)
    usual = np.sort(steps[max(middle - 4 * window, 0) :])
    last = min(middle, len(steps) - widest - 2 * window)
    edges = np.flatnonzero(steps[:last] > _UNLIKE + 2 * usual[len(usual) // 2])
    edges = edges[edges >= _NARROWEST]
    if not len(edges):
        return None
    near = np.log(_smooth(profiles[:, :reach], 5) + _SHARP_FLOOR)
    sharpness = _sharpness(near, edges)
    found: dict[int, tuple[float, float]] = {}
    for _ in range(_MOST_CANDIDATES):
        edge, sharpest = int(edges[sharpness.argmax()]), float(sharpness.max())
        if sharpest < 3 * _UNLIKE:
            break
        sharpness[np.abs(edges - edge) <= window] = 0
        if _is_background(profiles[1:, :reach], edge, widest, window, expected):
            found[edge] = sharpest, _texture_difference(texture, edge, max(_BESIDE, 2 * window))
    if not found:
        return None
    # A selvedge, a stripe or a faulty warp may end abruptly too, but has cloth on both sides.
    most = max(unlike for _, unlike in found.values())
    inmost = max(each for each, (_, unlike) in found.items() if unlike >= min(most / 2, 1))
    near_it = (each for each in found if inmost - widest < each <= inmost)
    edge = max(near_it, key=lambda each: found[each][0] * found[each][1])
    # A pattern's own lines may be sharper than the cloth's edge, which is then the first of them.
    before = np.arange(max(edge - window, 3), edge + 1)
    first = before[(_sharpness(near, before) > _FIRST_LINE * found[edge][0]).argmax()] + 2
    edge = min(edge, int(first)) if window > _WINDOW else edge
    return edge, min(_selvedge_width(profiles[:, edge:], widest, window), selvedge) + 2 * _NARROWEST


def _sharpness(logs: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The size of the step in the log profiles across each of `columns`."""
    return np.abs(logs[:, columns + 3] - logs[:, columns - 3]).sum(axis=0)


def _texture_difference(texture: np.ndarray, edge: int, reach: int) -> float:
    """How much the log `texture` differs to either side of a column. A thin line adds nothing."""
    before, after = texture[:, max(edge - reach, 0) : edge], texture[:, edge : edge + reach]
    return float(np.abs(np.median(before, axis=1) - np.median(after, axis=1)).sum())


def _is_background(
    profiles: np.ndarray, edge: int, selvedge: int, window: int, expected: bool
) -> bool:
    """Whether the columns before `edge` are unlike any stretch of the cloth past the selvedge.

    Unless background is `expected`, only a smoother band is taken for it.
    """
    width = min(edge - 3, window)  # a narrow band is set against stretches as narrow
    band, cloth = (
        np.log(_smooth(part, width) + _TEXTURE_FLOOR)
        for part in (
            profiles[:, : edge - 3],
            profiles[:, edge + selvedge :][:, : max(selvedge, 3 * window)],
        )
    )
    cloth.sort()
    few = cloth.shape[1] // 16 * (width == window)
    low, high = cloth[:, few, None], cloth[:, -1 - few, None]
    distance = np.maximum(low - band, (band - high) * expected).max(axis=0)
    alike = np.count_nonzero(distance < _UNLIKE / 2)
    return bool(np.median(distance) > _UNLIKE and alike <= window)


def _selvedge_width(profiles: np.ndarray, widest: int, repeat: int) -> int:
    """How many of the first `widest` columns are unlike the cloth beyond."""
    level, texture = profiles[:2, : widest + max(2 * widest, repeat)]
    ripple = cv2.dilate(np.abs(level - _smooth(level[None], 9)), np.ones((1, 5), np.uint8))[0]
    measures = _smooth(np.stack([level, texture, ripple + 1]), 5)
    beyond = np.sort(measures[:, widest:])
    few = beyond.shape[1] // 32
    low, high = beyond[:, few, None], beyond[:, -1 - few, None]
    room = (high - low) / 4 + _SELVEDGE_MARGINS * low
    unusual = ((measures < low - room) | (measures > high + room))[:, :widest].any(axis=0)
    # Something unusual far from the edge, with ordinary cloth between, is no part of the selvedge.
    return int(np.cumsum(unusual - _UNUSUAL_SHARE).argmax())
