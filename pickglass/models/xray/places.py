"""Points and boxes on a scan: cutting around them, thinning them out, and scoring them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from pickglass.models.ignore import hides
from pickglass.models.kernels import kernel
from pickglass.schemas import Box, Finding, Inspection, ScanError
from pickglass.schemas.inspection import TOP_SCORE

MOST_CROPS = 2000
"""A scan with more candidates than this is flagged whole rather than classified in part."""

_LOGITS_A_DOUBLING, _MOST_DOUBLINGS = 4, 6  # so scores run from 1/64 to 64

# Growing a labelled point to its object, in pixels.
_OUTLINE_REACH = 40  # how far from the point the object may extend
_OUTLINE_CLOSING = np.ones((17, 17))  # it must be narrower than this
_POINT_ERROR = 6  # the deviation of the point from the object

# A flagged small object accounts for a large finding of up to this many times its area.
_SAME_SIZE, _IF_FAR_WEAKER = 4, 16  # the second holds if it scores over twice as much


def cut(image: np.ndarray, points: np.ndarray, side: int, table: np.ndarray) -> np.ndarray:
    """Cut a square crop around each point. Beyond the image, its border is repeated.

    Args:
        image: uint8 or uint16 (H, W).
        points: int (N, 2), the x, y of each crop's centre.
        side: of a crop, in pixels.
        table: float32, the value that a crop has for each grey level.

    Returns:
        float32 (N, side, side).
    """
    crops = np.empty((len(points), side * side), np.float32)
    cut_into(crops, 0, image, points, side, table)
    return crops.reshape(-1, side, side)


@kernel()
def cut_into(
    out: np.ndarray, start: int, image: np.ndarray, points: np.ndarray, side: int, table: np.ndarray
) -> None:
    """As `cut`, but write each crop, flattened, into its row of `out` from the column `start`."""
    height, width = image.shape
    for n in range(len(points)):
        left, top = points[n, 0] - side // 2, points[n, 1] - side // 2
        for i in range(side):
            y, first = min(max(top + i, 0), height - 1), start + i * side
            # Unsigned indices spare numba its test for negative ones.
            if 0 <= left <= width - side:
                for j in range(side):
                    out[n, np.uint64(first + j)] = table[image[y, np.uint64(left + j)]]
            else:
                for j in range(side):
                    out[n, first + j] = table[image[y, min(max(left + j, 0), width - 1)]]


@kernel()
def thin(points: np.ndarray, radius: float, most: int) -> np.ndarray:
    """Greedy non-maximum suppression: keep each point unless it is near one that was kept.

    Args:
        points: (N, 2) x, y, best first.
        radius: in pixels. A point this close to a kept one is dropped.
        most: how many to keep at most.

    Returns:
        The ascending indices of those kept.
    """
    kept = np.empty(min(len(points), most), np.int64)
    count = 0
    for n in range(len(points)):
        if count == most:
            break
        for m in kept[:count]:
            if (points[n, 0] - points[m, 0]) ** 2 + (points[n, 1] - points[m, 1]) ** 2 <= radius**2:
                break
        else:
            kept[count] = n
            count += 1
    return kept[:count]


def outline_points(grey: np.ndarray, boxes: Sequence[Box]) -> list[Box]:
    """The labels, with each 1x1 point grown to the box of the dark object under it in `grey`."""
    return [_outline(grey, box) if box.width == box.height == 1 else box for box in boxes]


def _outline(grey: np.ndarray, point: Box) -> Box:
    """The box of what is at least half as deep as the darkest place near the point."""
    from skimage.morphology import flood  # slow to import, and only fitting needs it

    reach = _OUTLINE_REACH
    left, top = max(point.x - reach, 0), max(point.y - reach, 0)
    window = np.log1p(grey[top : point.y + reach, left : point.x + reach], dtype=np.float32)
    depth = cv2.morphologyEx(
        cv2.GaussianBlur(window, (3, 3), 0), cv2.MORPH_BLACKHAT, _OUTLINE_CLOSING
    )
    rows, columns = np.indices(depth.shape)
    squared = (columns + left - point.x) ** 2 + (rows + top - point.y) ** 2
    near = np.exp(-squared / (2 * _POINT_ERROR**2))
    seed = np.unravel_index(np.argmax(depth * near), depth.shape)
    body = flood(depth >= depth[seed] / 2, seed)
    box_x, box_y, width, height = cv2.boundingRect(body.view(np.uint8))
    return replace(point, x=left + box_x, y=top + box_y, width=width, height=height)


def to_score(logit: np.ndarray | float, review_logit: float) -> np.ndarray:
    """A logit as a score: 1 at `review_logit`, and doubling with every 4 above it."""
    doublings = np.subtract(logit, review_logit, dtype=float) / _LOGITS_A_DOUBLING
    return np.exp2(np.clip(doublings, -_MOST_DOUBLINGS, _MOST_DOUBLINGS))


def box_at(corners: np.ndarray, shape: tuple[int, ...], label: str, score: float) -> Finding:
    """A finding from float `corners`, (left, top, right, bottom), clipped to a scan of `shape`."""
    size = np.array(shape[::-1])
    near = np.round(corners[:2]).clip(0, size - 1)
    x, y, width, height = map(int, (*near, *(np.round(corners[2:]).clip(near + 1, size) - near)))
    return Finding(x, y, width, height, label, area=width * height, score=score)


def _distinct(large: list[Finding], small: list[Finding]) -> list[Finding]:
    """The best of each group of `large` findings that overlap, unless a `small` one is as good."""
    kept: list[Finding] = []
    for each in sorted(large, key=lambda each: -each.score)[:MOST_CROPS]:
        rivals = [other for other in small if _accounts_for(other, each)]
        if not any(
            each.holds(*other.centre) or other.holds(*each.centre) for other in kept + rivals
        ):
            kept.append(each)
    return kept


def _accounts_for(small: Finding, large: Finding) -> bool:
    """Whether a small object is strong and big enough to be what a large finding shows."""
    factor = _IF_FAR_WEAKER if small.score > 2 * large.score else _SAME_SIZE
    return small.score >= min(large.score, 1) and small.width * small.height * factor > large.area


def conclude(
    small: list[Finding],
    large: list[Finding],
    proposals: np.ndarray,
    shape: tuple[int, ...],
    ignore: np.ndarray | None,
    seam_error: str | None,
) -> Inspection:
    """Put the findings of all sizes together, as one inspection.

    Args:
        small: the proposals, as the classifier scored them.
        large: large objects, and opaque or blank areas. They may overlap.
        proposals: int (N, 4), the x, y, width and height of all that the filter passed.
        shape: the scan's, (H, W).
        ignore: bool (H, W), true where no object is reported; or None.
        seam_error: `Checked.seam_error`.

    Raises:
        ScanError: with `seam_error`, if there is one and no large finding is flagged.
    """
    if seam_error and all(each.score < 1 for each in large):
        raise ScanError(seam_error)
    # A peak just outside the mask may belong to something within it.
    small = [each for each in small if not hides(ignore, each)]
    found = small + (large := _distinct(large, small))
    if len(proposals) > MOST_CROPS:
        found.append(Finding.whole_frame(shape, "too many candidates"))
    if seam_error:  # the scan may be broken too, so no higher threshold may let it pass
        worst = max(range(len(found)), key=lambda n: found[n].score)
        found[worst] = replace(found[worst], score=TOP_SCORE)
    flagged = [(each.x, each.y, each.width, each.height) for each in large if each.score >= 1]
    proposals = np.vstack([proposals, np.reshape(flagged, (-1, 4))]).astype(int)
    ignored = 0 if ignore is None else int(np.count_nonzero(ignore))
    return Inspection.of(found, shape[0] * shape[1] - ignored, proposals=proposals)
