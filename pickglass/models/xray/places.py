"""Points and boxes on a scan: cutting around them, thinning them out, and scoring them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from pickglass.models.ignore import hides
from pickglass.models.kernels import kernel
from pickglass.schemas import Box, Finding, Inspection, ScanError

MOST_CROPS = 2000
"""A scan with more candidates than this is flagged whole rather than classified in part."""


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
    """Indices of up to `most` points, in order, that lie beyond `radius` of those kept before."""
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
    """Labels with each point grown to the box of the dark object under it."""
    return [_outline(grey, box) if box.width == box.height == 1 else box for box in boxes]


def _outline(grey: np.ndarray, point: Box, reach: int = 40) -> Box:
    left, top = max(point.x - reach, 0), max(point.y - reach, 0)
    window = np.log1p(grey[top : point.y + reach, left : point.x + reach], dtype=np.float32)
    depth = cv2.morphologyEx(
        cv2.GaussianBlur(window, (3, 3), 0), cv2.MORPH_BLACKHAT, np.ones((17, 17))
    )
    rows, columns = np.indices(depth.shape)
    near = np.exp(-((columns + left - point.x) ** 2 + (rows + top - point.y) ** 2) / 72)
    y, x = np.unravel_index(np.argmax(depth * near), depth.shape)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(
        (depth >= depth[y, x] / 2).view(np.uint8)
    )
    box_x, box_y, width, height = stats[labels[y, x], :4].tolist()
    return replace(point, x=left + box_x, y=top + box_y, width=width, height=height)


def to_score(logit: np.ndarray | float, review_logit: float) -> np.ndarray:
    """1 at the review threshold, doubling with every 4 of logit."""
    return np.exp2(np.clip(np.subtract(logit, review_logit, dtype=float) / 4, -6, 6))


def box_at(corners: np.ndarray, shape: tuple[int, ...], label: str, score: float) -> Finding:
    """The finding with this left, top, right and bottom, as far as it lies within the scan."""
    size = np.array(shape[::-1])
    near = np.round(corners[:2]).clip(0, size - 1)
    x, y, width, height = map(int, (*near, *(np.round(corners[2:]).clip(near + 1, size) - near)))
    return Finding(x, y, width, height, label, area=width * height, score=score)


def _distinct(large: list[Finding], small: list[Finding]) -> list[Finding]:
    """The best of each group of `large` findings that overlap, unless a `small` one is as good."""
    kept: list[Finding] = []
    for each in sorted(large, key=lambda each: -each.score)[:MOST_CROPS]:
        # A flagged small object explains a blob of about its size, or a far weaker and wider one.
        rivals = [
            other
            for other in small
            if other.score >= min(each.score, 1)
            and other.width * other.height * (16 if other.score > 2 * each.score else 4) > each.area
        ]
        if not any(
            each.holds(*other.centre) or other.holds(*each.centre) for other in kept + rivals
        ):
            kept.append(each)
    return kept


def conclude(
    small: list[Finding],
    large: list[Finding],
    proposals: np.ndarray,
    shape: tuple[int, ...],
    ignore: np.ndarray | None,
    doubt: str | None,
) -> Inspection:
    """The inspection of a scan whose `proposals` were classified as `small`.

    Unless a `large` finding may explain it, any `doubt` about the scan is raised as a `ScanError`.
    """
    if doubt and all(each.score < 1 for each in large):
        raise ScanError(doubt)
    # A peak just outside the mask may belong to something within it.
    small = [each for each in small if not hides(ignore, each)]
    found = small + (large := _distinct(large, small))
    if len(proposals) > MOST_CROPS:
        found.append(Finding.whole_frame(shape, "too many candidates"))
    flagged = [(each.x, each.y, each.width, each.height) for each in large if each.score >= 1]
    proposals = np.vstack([proposals, np.reshape(flagged, (-1, 4))]).astype(int)
    ignored = 0 if ignore is None else int(np.count_nonzero(ignore))
    return Inspection.of(found, shape[0] * shape[1] - ignored, proposals=proposals)
