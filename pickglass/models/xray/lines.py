"""A scan line by line: which lines are dead or stalled, and where the product is cut off."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.repeats import copies
from pickglass.models.xray.pyramid import DARK

BLACK = 0.06
"""A pixel is black below this share of the belt's level."""

_SAMPLES = 96  # pixels along each line
_JUMP = 0.3  # in log brightness. No belt or product changes by this much along a whole line
_STEP = 0.07  # in log brightness. The least that counts towards a seam
_NEAR, _FAR = 3, 24  # lines, between those that are compared
_QUIET = 0.1  # lines repeat if they differ by under this share of the usual
_STILL = 1.12  # the belt stands if far lines differ by under this many times what near ones do
_SHOWS, _BARE = 0.3, 0.1  # of the usual load: a line shows the product, or the bare belt


@dataclass(frozen=True)
class Lines:
    """The rows of a scan, or its columns."""

    load: np.ndarray
    """Each line's mean attenuation, with the bare belt at 0."""
    near: np.ndarray
    """Its mean squared difference from a line close by, where it shows the product."""
    far: np.ndarray
    """The same, from a line further on."""
    blank: np.ndarray
    """bool: whether it is black, or of one level that is not the belt's."""
    plain: np.ndarray
    """bool: whether all that it shows is of one level, as a sheet on a clipped belt is."""
    jumps: np.ndarray
    """bool: whether nearly all of it is unlike the line close by."""
    copied: np.ndarray
    """bool: whether it is the very same as a line shortly before."""
    ignored: np.ndarray
    """bool: whether the mask hides most of it, or starts or ends beside it."""
    seams: np.ndarray
    """At how many samples the picture steps from it to the next line, with no blur at all.

    Every real edge is blurred a little. Lines that were lost, or a tile that is dead, leave none.
    """

    @classmethod
    def of(cls, grey: np.ndarray, belt: float, ignore: np.ndarray | None) -> Lines:
        """The rows of `grey`, whose bare belt is at the level `belt`."""
        step = max(grey.shape[1] // _SAMPLES, 1)
        levels = grey[:, step // 2 :: step]
        levels = cv2.transpose(levels.T) if grey.strides[0] < grey.strides[1] else levels.copy()
        depths = cv2.log(cv2.addWeighted(levels, 1 / belt, levels, 0, DARK, dtype=cv2.CV_32F))
        np.negative(depths, out=depths)
        ignored = np.zeros(len(grey), bool)
        if ignore is not None:
            hidden = ignore[:, step // 2 :: step]
            depths[hidden], shares = 0, hidden.mean(axis=1)
            ignored = (shares > 0.5) | (np.abs(np.gradient(shares)) > 0.01)
            ignored = np.convolve(ignored, np.ones(7), "same") > 0
        load, near, far, jumps, lit, varies, flat = _measure(depths)
        blank = (lit == 0) | ((varies == 0) & (np.abs(depths[:, 0] + DARK) > 0.06))
        seams = _steps(depths) * ~ignored
        return cls(load, near, far, blank, flat > 0.6, jumps > 0.85, copies(levels), ignored, seams)

    @cached_property
    def _loads(self) -> np.ndarray:
        """Each line's load over that of a usual line through the product."""
        ranked = np.sort(self.load * ~self.blank)
        total = ranked.cumsum()
        return self.load / (ranked[total.searchsorted(total[-1] / 2)] + 1e-3)

    @cached_property
    def _shown(self) -> np.ndarray:
        """bool: the lines that show enough of the product to tell whether it moves."""
        return (self._loads > _SHOWS) & ~self.ignored & ~self.plain

    @property
    def dead(self) -> np.ndarray:
        """bool. The belt's own edge may be a jump too, so those count only on the product."""
        around = np.minimum(np.roll(self._loads, 2 * _NEAR), np.roll(self._loads, -2 * _NEAR))
        jumps = self.jumps & (around > _SHOWS) & ~np.roll(self.blank, -_NEAR)
        dead = (self.blank | jumps) & ~self.ignored
        dead[:2] = dead[-2:] = False
        return dead

    def resumes(self, line: int) -> bool:
        """Whether the product shows on both sides of a line, somewhere."""
        before, after = self._loads[: max(line - 2, 0)], self._loads[line + 3 :]
        return min(before.max(initial=0), after.max(initial=0)) > _SHOWS

    @property
    def repeated(self) -> np.ndarray:
        """bool: the lines that show the product just as their neighbours do, noise and all."""
        shown = self._shown
        usual = np.median(self.near[shown]) if shown.any() else 0
        return shown & (self.copied | (self.near <= _QUIET**2 * usual + 1e-6))

    @property
    def still(self) -> np.ndarray:
        """bool: the lines of each stretch along which nothing changes but the noise."""
        near, far = (np.convolve(each, np.ones(_FAR), "same") for each in (self.near, self.far))
        return self._shown & (far <= _STILL * near)

    @property
    def extent(self) -> float:
        """The share of the lines that show the product."""
        return float(np.mean(self._loads > _SHOWS))

    @property
    def overhang(self) -> tuple[float, int]:
        """The load over the usual at the first or last line in view, if greater; and that line."""
        seen = np.flatnonzero(~self.ignored) if not self.ignored.all() else np.zeros(1, int)
        first, last = (float(self._loads[part].min()) for part in (seen[:9], seen[-9:]))
        return max((first, int(seen[0])), (last, int(seen[-1])))

    @property
    def breaks(self) -> np.ndarray:
        """Each line's load over the usual, where the product begins or ends in full thickness."""

        def least(first: int, last: int) -> np.ndarray:
            """The least load from `first` lines on from each line, to `last`."""
            window = np.zeros((1, 17), np.uint8)
            window[0, 8 + first : 9 + last] = 1
            return cv2.erode(self._loads[None], window, borderType=cv2.BORDER_REPLICATE)[0]

        ends, starts = least(-8, 0) * (least(1, 2) < _BARE), least(0, 8) * (least(-2, -1) < _BARE)
        return np.maximum(starts, ends) * ~self.ignored


@kernel(fastmath=True)
def _steps(depths: np.ndarray) -> np.ndarray:
    found = np.zeros(len(depths), np.int32)
    for y in range(1, len(depths) - 2):
        for x in range(depths.shape[1]):
            step = abs(depths[y + 1, x] - depths[y, x])
            beside = abs(depths[y, x] - depths[y - 1, x]) + abs(depths[y + 2, x] - depths[y + 1, x])
            found[y] += step > max(np.float32(_STEP), np.float32(2.5) * beside)
    return found


@kernel(fastmath=True)
def _measure(depths: np.ndarray) -> np.ndarray:
    """Shape (7, rows): load, near and far; the share of pixels that jump; how many are lit, and
    how many differ from the first; and the share of the product that equals the pixel beside it.
    """
    (rows, count), black = depths.shape, np.float32(-np.log(BLACK + DARK))
    found = np.empty((7, rows), np.float32)
    for y in range(rows):
        line = depths[y]
        close = depths[y + _NEAR if y + _NEAR < rows else y - _NEAR]
        further = depths[y + _FAR if y + _FAR < rows else y - _FAR]
        load = near = far = shown = jumps = np.float32(0)
        lit = varies = flat = np.float32(0)
        for x in range(count):
            inside = np.float32(line[x] > np.float32(0.05))
            load += inside * line[x]
            shown += inside
            near += inside * (line[x] - close[x]) ** 2
            far += inside * (line[x] - further[x]) ** 2
            jumps += np.float32(abs(line[x] - close[x]) > np.float32(_JUMP))
            lit += np.float32(line[x] < black)
            varies += np.float32(line[x] != line[0])
        for x in range(1, count):
            flat += np.float32((line[x] > np.float32(0.05)) & (line[x] == line[x - 1]))
        shown = max(shown, np.float32(1))
        found[0, y], found[1, y], found[2, y] = load / count, near / shown, far / shown
        found[3, y], found[4, y], found[5, y], found[6, y] = (
            jumps / count,
            lit,
            varies,
            flat / shown,
        )
    return found
