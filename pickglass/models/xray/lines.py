"""A scan line by line: which lines are dead or stalled, and where the product is cut off."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
_SHOWS_PRODUCT, _BARE_BELT = 0.3, 0.1  # a line's attenuation, as a share of the usual line's
_PRODUCT = 0.05  # the attenuation above which a pixel shows the product
_NOT_BELT = 0.06  # the attenuation, either way, beyond which a flat line is not the belt
_PLAIN = 0.6  # a line is plain if this share of its product pixels equal their neighbours
_JUMPING = 0.85  # a line jumps if this share of its pixels do
_ABRUPT = 2.5  # a step has no blur if it is this many times the two steps beside it together
_FLAT, _SHORTEST_TILE = 0.04, 12  # the most change within a dead tile, in logs; and its least lines
_MASK_EDGE = 0.01  # the change in a line's ignored share at which the mask starts or ends
_MASK_SPREAD = 2 * _NEAR + 1  # lines around an ignored one that are compared with it
_RUN = 8  # further lines that must show the product, for its thickness at an end to count
_BAND = 17  # lines that `Grain` judges together: a band of 20, without its rims
_BOW, _DRIFT = 4, 5  # lines to either side that are compared, for those two fields of `Grain`
_LEAST_GRAIN = 1e-3  # grey levels, added so that a band with none has a finite measure
_BURNT_LINES, _FEW = 9, 2  # lines that are judged together; and samples added to each count of them
_INNER = 0.05, 0.95  # the shares of the product's attenuation that lie before and after its ends
_WHITEST = 0.95  # the quantile of the bare lines that stands for the whitest
_ECHO_LAGS = 6, 40  # lines. Closer ones are alike through blur, and each further one takes time
_ECHO_LINES = 256  # around the product's middle. A ghost is everywhere, so these are enough


class Grain(NamedTuple):
    """How each line differs from those around it: means over its product, in grey levels.

    Every field has the shape (lines,).
    """

    step: np.ndarray
    """From the next line."""
    drift: np.ndarray
    """Between the lines `_DRIFT` before and after it."""
    kink: np.ndarray
    """From the mean of its two neighbours. That is mostly noise."""
    bow: np.ndarray
    """From the mean of the lines `_BOW` before and after it."""


@dataclass(frozen=True)
class Lines:
    """Measures of each row of a scan, or of each column. Arrays are (lines,) unless stated."""

    attenuation: np.ndarray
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
    grain: Grain
    depths: np.ndarray
    """float32 (lines, samples): the attenuation at places along each line."""

    @classmethod
    def of(cls, grey: np.ndarray, belt: float, ignore: np.ndarray | None) -> Lines:
        """Measure the rows of a scan. For its columns, pass the transposes.

        Args:
            grey: uint8 or uint16 (H, W).
            belt: the grey level of the bare belt.
            ignore: bool (H, W), true where nothing is checked; or None.
        """
        step = max(grey.shape[1] // _SAMPLES, 1)
        levels = grey[:, step // 2 :: step]
        levels = cv2.transpose(levels.T) if grey.strides[0] < grey.strides[1] else levels.copy()
        depths = cv2.log(cv2.addWeighted(levels, 1 / belt, levels, 0, DARK, dtype=cv2.CV_32F))
        np.negative(depths, out=depths)
        ignored = np.zeros(len(grey), bool)
        if ignore is not None:
            hidden = ignore[:, step // 2 :: step]
            depths[hidden], shares = 0, hidden.mean(axis=1)
            ignored = (shares > 0.5) | (np.abs(np.gradient(shares)) > _MASK_EDGE)
            ignored = np.convolve(ignored, np.ones(_MASK_SPREAD), "same") > 0
        attenuation, near, far, jumps, lit, varies, flat = _measure(depths)
        blank = (lit == 0) | ((varies == 0) & (np.abs(depths[:, 0] + DARK) > _NOT_BELT))
        seams = _steps(depths) * ~ignored
        plain, jumping = flat > _PLAIN, jumps > _JUMPING
        copied, grain = copies(levels), Grain(*_grain(levels, depths))
        return cls(
            attenuation, near, far, blank, plain, jumping, copied, ignored, seams, grain, depths
        )

    @cached_property
    def _relative(self) -> np.ndarray:
        """Each line's attenuation over that of a usual line through the product."""
        ranked = np.sort(self.attenuation * ~self.blank)
        total = ranked.cumsum()
        return self.attenuation / (ranked[total.searchsorted(total[-1] / 2)] + 1e-3)

    @cached_property
    def shown(self) -> np.ndarray:
        """bool: the lines that show enough of the product to tell whether it moves."""
        return (self._relative > _SHOWS_PRODUCT) & ~self.ignored & ~self.plain

    @property
    def tiles(self) -> np.ndarray:
        """At how many samples a flat bright patch ends on each line, as a dead tile does.

        It must begin and end with no blur. A gap between goods is blurred, and an object is dark.
        """
        return _bright_patches(self.depths) * ~self.ignored

    @property
    def dead(self) -> np.ndarray:
        """bool: the lines that are blank, or that jump in brightness along their whole length.

        The belt's own edge may be a jump too, so jumps count only on the product.
        """
        around = np.minimum(np.roll(self._relative, 2 * _NEAR), np.roll(self._relative, -2 * _NEAR))
        jumps = self.jumps & (around > _SHOWS_PRODUCT) & ~np.roll(self.blank, -_NEAR)
        dead = (self.blank | jumps) & ~self.ignored
        dead[:2] = dead[-2:] = False
        return dead

    def resumes(self, line: int) -> bool:
        """Whether the product shows on both sides of a line, somewhere."""
        before, after = self._relative[: max(line - 2, 0)], self._relative[line + 3 :]
        return min(before.max(initial=0), after.max(initial=0)) > _SHOWS_PRODUCT

    @property
    def repeated(self) -> np.ndarray:
        """bool: the lines that show the product just as their neighbours do, noise and all."""
        shown = self.shown
        usual = np.median(self.near[shown]) if shown.any() else 0
        return shown & (self.copied | (self.near <= _QUIET**2 * usual + 1e-6))

    @property
    def still(self) -> np.ndarray:
        """bool: the lines of each stretch along which nothing changes but the noise."""
        near, far = (np.convolve(each, np.ones(_FAR), "same") for each in (self.near, self.far))
        return self.shown & (far <= _STILL * near)

    @cached_property
    def _bands(self) -> np.ndarray:
        """The middle line of each `_BAND` lines that all show the product."""
        return np.flatnonzero(np.convolve(self.shown, np.ones(_BAND), "same") == _BAND)

    def _by_band(self, values: np.ndarray, reach: int) -> np.ndarray:
        """Each band's mean of a field of `grain` that looks `reach` lines to either side."""
        count = _BAND - 2 * reach
        return np.convolve(values, np.full(count, 1 / count), "same")[self._bands] + _LEAST_GRAIN

    def _worst(self, by_band: np.ndarray) -> tuple[float, int]:
        """The highest of the bands' values, and that band's middle line; zeros if there is none."""
        if not len(by_band):
            return 0.0, 0
        return float(by_band.max()), int(self._bands[by_band.argmax()])

    def _loss(self, values: np.ndarray, reach: int) -> tuple[float, int]:
        own = self._by_band(values, reach)
        return self._worst(np.median(own) / own if len(own) else own)

    @property
    def stutter(self) -> tuple[float, int]:
        """The most that a band changes in one line, as a share of its change in ten; and where.

        It is 1 where only the noise changes, so it tells nothing of goods that are plain and noisy.
        """
        step, drift = (self._by_band(each, _DRIFT) for each in (self.grain.step, self.grain.drift))
        return self._worst(step / drift)

    @property
    def smoothness(self) -> tuple[float, int]:
        """How many times less noise the smoothest band has than the usual one; and where."""
        return self._loss(self.grain.kink, 1)

    @property
    def straightness(self) -> tuple[float, int]:
        """The same for coarser detail, which interpolation removes and rounding does not mimic."""
        return self._loss(self.grain.bow, _BOW)

    @property
    def echo(self) -> tuple[float, int]:
        """The highest correlation of fine detail with that some lines on; and how many lines.

        Only the detail's sign counts, so the noise outweighs any pattern of the goods. It is 0.2 to
        0.3 where two exposures lie over one another.
        """
        if not len(self._bands):
            return 0.0, 0
        first = max(self._bands[len(self._bands) // 2] - _ECHO_LINES // 2, 0)
        detail = np.sign(np.diff(self.depths[first : first + _ECHO_LINES], 2, axis=0))
        correlations = _correlations(detail.ravel(), detail.shape[1])
        return float(correlations.max()), int(correlations.argmax())

    @property
    def burnt(self) -> tuple[float, int]:
        """How far a band through the product is burnt out, as by a surge of the tube; and where.

        That is the odds that its belt is white, over those where the bare belt is whitest.
        """
        if not len(shown := np.flatnonzero(self.shown)):
            return 0.0, 0
        white, bare = (
            np.convolve(each, np.ones(_BURNT_LINES), "same") + _FEW
            for each in _bare_samples(self.depths, self.depths.min())
        )
        odds, total = white / bare, np.cumsum(self.attenuation * self.shown)
        first, last = total.searchsorted(np.multiply(_INNER, total[-1]))
        usual = np.sort(np.concatenate([odds[: shown[0]], odds[shown[-1] :]]))
        line = first + odds[first : last + 1].argmax()
        return float(odds[line] / max(usual[int(_WHITEST * len(usual))], 1)), int(line)

    @property
    def extent(self) -> float:
        """The share of the lines that show the product."""
        return float(np.mean(self._relative > _SHOWS_PRODUCT))

    @property
    def overhang(self) -> tuple[float, int]:
        """How much of the product leaves the frame, at whichever end has more.

        Returns:
            The attenuation there, as a share of the usual line's; and the number of the line.
        """
        seen = np.flatnonzero(~self.ignored) if not self.ignored.all() else np.zeros(1, int)
        first, last = (
            float(self._relative[part].min()) for part in (seen[: _RUN + 1], seen[-_RUN - 1 :])
        )
        return max((first, int(seen[0])), (last, int(seen[-1])))

    @property
    def breaks(self) -> np.ndarray:
        """For each line, how abruptly the product begins or ends there.

        That is its attenuation as a share of the usual line's if bare belt is next to it, or 0.
        """

        def least(first: int, last: int) -> np.ndarray:
            """For each line, the least attenuation at the offsets `first` to `last` from it."""
            window = np.zeros((1, 2 * _RUN + 1), np.uint8)
            window[0, _RUN + first : _RUN + last + 1] = 1
            return cv2.erode(self._relative[None], window, borderType=cv2.BORDER_REPLICATE)[0]

        ends = least(-_RUN, 0) * (least(1, 2) < _BARE_BELT)
        starts = least(0, _RUN) * (least(-2, -1) < _BARE_BELT)
        return np.maximum(starts, ends) * ~self.ignored


@kernel(fastmath=True)
def _grain(levels: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """`Grain`, float32 (4, rows), from each sample's grey level and attenuation (rows, samples)."""
    found, half = np.zeros((4, len(levels)), np.float32), np.float32(0.5)
    for y in range(_DRIFT, len(levels) - _DRIFT):
        step = drift = kink = bow = shown = np.float32(0)
        for x in range(levels.shape[1]):
            inside = np.float32(depths[y, x] > np.float32(_PRODUCT))
            own, after = np.float32(levels[y, x]), np.float32(levels[y + 1, x])
            chord = np.float32(levels[y - _BOW, x]) + np.float32(levels[y + _BOW, x])
            moved = np.float32(levels[y + _DRIFT, x]) - np.float32(levels[y - _DRIFT, x])
            step += inside * abs(after - own)
            drift += inside * abs(moved)
            kink += inside * abs(half * (np.float32(levels[y - 1, x]) + after) - own)
            bow += inside * abs(half * chord - own)
            shown += inside
        shown = max(shown, np.float32(1))
        found[0, y], found[1, y] = step / shown, drift / shown
        found[2, y], found[3, y] = kink / shown, bow / shown
    return found


@kernel(fastmath=True)
def _bare_samples(depths: np.ndarray, white: float) -> np.ndarray:
    """int (2, rows): how many samples have the attenuation `white`; and how many more are belt."""
    found = np.zeros((2, len(depths)), np.int32)
    for y in range(len(depths)):
        clipped = bare = np.int32(0)
        for x in range(depths.shape[1]):
            clipped += np.int32(depths[y, x] <= white)
            bare += np.int32(white < depths[y, x] <= np.float32(_PRODUCT))
        found[0, y], found[1, y] = clipped, bare
    return found


@kernel(fastmath=True)
def _correlations(detail: np.ndarray, width: int) -> np.ndarray:
    """By lag, the correlation of rows that are laid end to end; 0 outside `_ECHO_LAGS`."""
    found, energy = np.zeros(_ECHO_LAGS[1] + 1), np.float32(1e-6)
    for value in detail:
        energy += value * value
    for lag in range(_ECHO_LAGS[0], len(found)):
        later, total = detail[lag * width :], np.float32(0)
        for n in range(len(later)):
            total += detail[n] * later[n]
        found[lag] = total / energy
    return found


@kernel(fastmath=True)
def _steps(depths: np.ndarray) -> np.ndarray:
    """`Lines.seams`, from the attenuation at each sample, float32 (rows, samples)."""
    found = np.zeros(len(depths), np.int32)
    for y in range(1, len(depths) - 2):
        for x in range(depths.shape[1]):
            step = abs(depths[y + 1, x] - depths[y, x])
            beside = abs(depths[y, x] - depths[y - 1, x]) + abs(depths[y + 2, x] - depths[y + 1, x])
            found[y] += step > max(np.float32(_STEP), np.float32(_ABRUPT) * beside)
    return found


@kernel(fastmath=True)
def _bright_patches(depths: np.ndarray) -> np.ndarray:
    """`Lines.tiles`, from the attenuation at each sample, float32 (rows, samples)."""
    found, began = np.zeros(len(depths), np.int32), np.full(depths.shape[1], -1, np.int32)
    for y in range(1, len(depths) - 2):
        for x in range(depths.shape[1]):
            step = depths[y + 1, x] - depths[y, x]
            if abs(step) > _FLAT:
                before, after = depths[y, x] - depths[y - 1, x], depths[y + 2, x] - depths[y + 1, x]
                abrupt = abs(step) > max(2 * _STEP, _ABRUPT * (abs(before) + abs(after)))
                found[y] += abrupt and step > 0 and 0 <= began[x] <= y - _SHORTEST_TILE
                began[x] = y if abrupt and step < 0 else -1
    return found


@kernel(fastmath=True)
def _measure(depths: np.ndarray) -> np.ndarray:
    """Seven measures of each row, from the attenuation at each sample, float32 (rows, samples).

    Returns:
        float32 (7, rows): the `attenuation`, `near` and `far` of `Lines`; the share of samples
        that jump; how many are not black; how many differ from the first; and the share of
        those on the product that equal the sample before.
    """
    (rows, count), black = depths.shape, np.float32(-np.log(BLACK + DARK))
    found = np.empty((7, rows), np.float32)
    for y in range(rows):
        line = depths[y]
        close = depths[y + _NEAR if y + _NEAR < rows else y - _NEAR]
        further = depths[y + _FAR if y + _FAR < rows else y - _FAR]
        attenuation = near = far = shown = jumps = np.float32(0)
        lit = varies = flat = np.float32(0)
        for x in range(count):
            inside = np.float32(line[x] > np.float32(_PRODUCT))
            attenuation += inside * line[x]
            shown += inside
            near += inside * (line[x] - close[x]) ** 2
            far += inside * (line[x] - further[x]) ** 2
            jumps += np.float32(abs(line[x] - close[x]) > np.float32(_JUMP))
            lit += np.float32(line[x] < black)
            varies += np.float32(line[x] != line[0])
        for x in range(1, count):
            flat += np.float32((line[x] > np.float32(_PRODUCT)) & (line[x] == line[x - 1]))
        shown = max(shown, np.float32(1))
        found[0, y], found[1, y], found[2, y] = attenuation / count, near / shown, far / shown
        found[3, y], found[4, y], found[5, y], found[6, y] = (
            jumps / count,
            lit,
            varies,
            flat / shown,
        )
    return found
