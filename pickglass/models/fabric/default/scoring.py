"""From a residual to each filter's response in deviations, and from those to a score map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.fabric.default.residual import Residual
from pickglass.models.kernels import kernel

_BLOCK = 24  # pixels of the scan; a response's size is averaged in blocks this wide
_BROAD = 20  # its spread is the median over a square of this many blocks a side,
_ROUGHER = 0.85  # or this share of the median over 5x5 blocks, where the cloth is rougher
_SPREADS = (0.7, 2.5)  # the spread is held within these multiples of the references'
_RIM_WEIGHT, _RIM_RISE = 0.45, 0.55  # the outermost line's weight, and its rise to 1 inwards
_BISECTIONS = 9  # give a median to within 1%
_ROUGH = np.array([matched.plane == "grain" for matched in FILTERS])


@dataclass(frozen=True)
class Responses:
    """The matched filters' responses to one residual, in the order of `FILTERS`."""

    values: list[np.ndarray]
    """float32 and signed. Each is the cloth's size over 2 to the power of its filter's octave."""
    blocks: np.ndarray
    """Shape (filters, rows, columns): their mean absolute value in each block."""
    grain: np.ndarray
    """Shape (rows, columns): the same for the root of the grain."""

    @classmethod
    def of(cls, residual: Residual) -> Responses:
        """Run every filter whose plane the residual has."""
        shape, visible = residual.planes["tone"].shape, residual.visible
        grid = tuple(max(round(2 * side / _BLOCK), 1) for side in shape)
        if visible is not None:  # beside what is ignored, as at the frame's edge, less can be seen
            nearby = cv2.blur(visible, (2 * residual.rim + 1,) * 2)
            visible = visible * np.clip(1.1 * nearby - 0.1, 0, 1)
        # Grain counts as a share of the grain nearby, and by its root, to be less skewed.
        root = cv2.sqrt(residual.planes["grain"])
        grain = _means(root, *grid)
        root /= cv2.resize(_square_medians(grain) + 1e-4, shape[::-1])
        root -= 1
        values = []
        for name, image in (residual.planes | {"grain": root}).items():
            image, octave = _faded(image if visible is None else image * visible, residual.rim), 1
            for matched in (matched for matched in FILTERS if matched.plane == name):
                while octave < matched.octave:
                    padded = cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_CONSTANT)
                    image, octave = cv2.pyrDown(padded)[1:-1, 1:-1], octave + 1
                values.append(matched.respond(image))
        blocks = np.array([_means(each, *grid) for each in values])
        return cls(values, blocks if visible is None else _without_ignored(blocks, visible), grain)

    @cached_property
    def spreads(self) -> np.ndarray:
        """Each filter's usual absolute value over the frame."""
        return np.array([_median(each.ravel()) for each in self.blocks])

    @cached_property
    def units(self) -> np.ndarray:
        """Shape (filters,): proportional to the size in the scan of each filter's deviation."""
        rough = _ROUGH[: len(self.values)]
        return self.spreads * np.where(rough, _median(self.grain.ravel()), 1) + 1e-6

    def deviations(self, usual: Sequence[float]) -> Iterator[np.ndarray]:
        """Divide each response by its spread nearby in this frame.

        The spread is held near the references', so that a frame that is bad all over still shows.

        Args:
            usual: Each filter's spread in the references.

        Yields:
            Each of `values`, in standard deviations.
        """
        count, rows, columns = self.blocks.shape
        padded = self.blocks[:, _mirrored(rows)][:, :, _mirrored(columns)]
        local = cv2.medianBlur(padded.reshape(-1, columns + 4), 5).reshape(padded.shape)
        for n, (matched, values) in enumerate(zip(FILTERS[:count], self.values, strict=True)):
            rougher = _ROUGHER * (matched.octave < 3)
            yield _deviations(
                values, self.blocks[n], local[n], rougher, usual[n], matched.mean_size
            )


@lru_cache(maxsize=64)
def _mirrored(length: int) -> np.ndarray:
    """The indices of an axis, with two more mirrored at each end."""
    return np.pad(np.arange(length), 2, "reflect")


@kernel(fastmath=True, error_model="numpy")
def _deviations(
    values: np.ndarray,
    blocks: np.ndarray,
    local: np.ndarray,
    rougher: float,
    usual: float,
    mean_size: float,
) -> np.ndarray:
    """One response in deviations. `local` is the 5x5 median of `blocks`, padded by 2."""
    broad = _multiply_by_grid(np.ones_like(blocks), _square_medians(blocks))
    for y in range(blocks.shape[0]):
        for x in range(blocks.shape[1]):
            spread = max(broad[y, x], rougher * local[y + 2, x + 2], _SPREADS[0] * usual)
            broad[y, x] = mean_size / min(spread, _SPREADS[1] * usual)
    return _multiply_by_grid(values, broad)


@kernel(fastmath=True, error_model="numpy")
def _multiply_by_grid(values: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """`values` times a `coarse` grid over them, which is interpolated as by `cv2.resize`."""
    (height, width), (rows, columns) = values.shape, coarse.shape
    wide, product = np.empty((rows, width), np.float32), np.empty((height, width), np.float32)
    for x in range(width):
        place = min(max((x + 0.5) * columns / width - 0.5, 0), columns - 1)
        left, right, share = int(place), min(int(place) + 1, columns - 1), np.float32(place % 1)
        for row in range(rows):
            wide[row, x] = coarse[row, left] + share * (coarse[row, right] - coarse[row, left])
    for y in range(height):
        place = min(max((y + 0.5) * rows / height - 0.5, 0), rows - 1)
        above, below, share = int(place), min(int(place) + 1, rows - 1), np.float32(place % 1)
        for x in range(width):
            product[y, x] = values[y, x] * (
                wide[above, x] + share * (wide[below, x] - wide[above, x])
            )
    return product


def _without_ignored(blocks: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Correct block means for their ignored pixels. Mostly ignored blocks take the median."""
    shares = _means(visible, *blocks.shape[1:])
    enough = shares >= shares.max() / 2
    blocks = blocks / np.maximum(shares, 1e-3)
    return np.where(enough, blocks, np.median(blocks[:, enough], axis=1)[:, None, None])


@kernel()
def _square_medians(blocks: np.ndarray) -> np.ndarray:
    """The medians of broad squares, which overlap by half and are moved inwards at the edges."""
    (height, width), side = blocks.shape, _BROAD
    rows, columns = (
        1 if height <= side else -(-2 * height // side),
        1 if width <= side else -(-2 * width // side),
    )
    medians = np.empty((rows, columns), np.float32)
    for row in range(rows):
        top = max(min((2 * row + 1) * height // (2 * rows) - side // 2, height - side), 0)
        for column in range(columns):
            left = max(min((2 * column + 1) * width // (2 * columns) - side // 2, width - side), 0)
            square = blocks[top : top + side, left : left + side].copy().ravel()
            medians[row, column] = _median(square)
    return medians


@kernel(fastmath=True)
def _median(values: np.ndarray) -> float:
    """The median of values that are not negative, by bisection, which is quicker than sorting."""
    low, high = np.float32(0), np.float32(2 * values.mean())
    for _ in range(_BISECTIONS):
        middle, below = (low + high) / np.float32(2), np.float32(0)
        for n in range(len(values)):
            below += np.float32(values[n] <= middle)
        low, high = (low, middle) if 2 * below > len(values) else (middle, high)
    return float(high)


@kernel(fastmath=True)
def _means(values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The mean absolute value in each block of a grid that covers the array."""
    height, width = values.shape
    means, sums = np.empty((rows, columns), np.float32), np.empty(width, np.float32)
    for row in range(rows):
        top, bottom = row * height // rows, (row + 1) * height // rows
        sums[:] = 0
        for y in range(top, bottom):
            for x in range(width):
                sums[x] += abs(values[y, x])
        for column in range(columns):
            left, right = column * width // columns, (column + 1) * width // columns
            total = np.float32(0)
            for x in range(left, right):
                total += sums[x]
            means[row, column] = total / ((bottom - top) * (right - left))
    return means


@kernel()
def _faded(image: np.ndarray, rim: int) -> np.ndarray:
    """Weight the outermost `rim` lines down, since only one side of them can be seen."""
    height, width = image.shape
    down, across = np.ones(height, np.float32), np.ones(width, np.float32)
    for ramp in (down, across):
        for line in range(min(rim, len(ramp))):
            ramp[line] *= _RIM_WEIGHT + _RIM_RISE * line / rim
            ramp[-1 - line] *= _RIM_WEIGHT + _RIM_RISE * line / rim
    faded = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            faded[y, x] = image[y, x] * down[y] * across[x]
    return faded


def enlarge(
    image: np.ndarray, factor: int, shape: tuple[int, ...], out: np.ndarray | None = None
) -> np.ndarray:
    """Enlarge an image that `cv2.pyrDown` shrank, so that sample i returns to `factor * i`.

    Args:
        image: Shape (h, w).
        factor: 2 for each `pyrDown`.
        shape: The height and width of the result.
        out: An array of that shape to write into.
    """
    mapping = np.array([[factor, 0, 0], [0, factor, 0]], np.float32)
    return cv2.warpAffine(image, mapping, shape[::-1], out, borderMode=cv2.BORDER_REPLICATE)


def score_map(deviations: Iterator[np.ndarray], limits: np.ndarray) -> np.ndarray:
    """At each place, the highest ratio of a filter's response to its limit.

    Args:
        deviations: See `Responses.deviations`.
        limits: Shape (filters, 2), in deviations: for responses below zero, and above.

    Returns:
        float32, at half the cloth's size.
    """
    best: dict[int, np.ndarray] = {}
    for matched, values, (below, above) in zip(FILTERS, deviations, limits.tolist(), strict=False):
        if matched.octave not in best:
            best[matched.octave] = np.zeros_like(values)
        _keep_highest(best[matched.octave].ravel(), values.ravel(), -1 / below, 1 / above)
    for octave in (2, 1):
        cv2.max(best[octave], enlarge(best[octave + 1], 2, best[octave].shape), dst=best[octave])
    return best[1]


@kernel(fastmath=True)
def _keep_highest(best: np.ndarray, values: np.ndarray, below: float, above: float) -> None:
    for k in range(len(best)):
        best[k] = max(best[k], values[k] * np.float32(below), values[k] * np.float32(above))
