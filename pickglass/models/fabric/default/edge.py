"""One edge of the cloth: followed line by line, straightened, and measured for damage."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.memo import Memoised
from pickglass.schemas import Box

_BAND = 8  # lines; from one band to the next, an edge may wander by a pixel
_OUTSIDE, _INSIDE = 8, 24  # pixels to either side of an edge, by which it is recognised
_BEYOND = 26  # pixels of background that are looked at
_FRINGE = 5  # pixels within the edge that may be ragged
_RIM = 12  # pixels within the edge that its fringe, shadow and glint may take up
_PLAY = np.ones((1, 7), np.uint8)  # the selvedge's stripes may lie this far off their place
_ROUGHNESS = 0.4  # a change in the log of the texture counts as this much change of brightness
_PEDESTAL = 0.25  # this share of the cloth's level is added before the log, as in `frame`
_TEXTURE_FLOOR = 0.004  # added before the log of the texture, which a blank background lacks
_CLOTH = 16  # pixels at the inner end of the strip, which are taken for ordinary cloth
# The search for the edge reaches this many pixels, and one more for every so many lines, which
# allows for a slant of 2 degrees; but no more than the last.
_WANDER, _LINES_PER_PIXEL, _MOST_WANDER = 16, 28, 128
_STEP_COST, _OFFSET_COST = 0.05, 0.003  # of a sideways step, and of a pixel's offset; against noise
_SMOOTHER, _ROUGHER = 2, 0.5  # the weights of lost texture, as in a tear, and of added texture
_PATCH_BLUR, _SLIT_BLUR = (4, 7), (10, 1.5)  # sigmas inwards and along, for two shapes of damage
_SLIT_WEIGHT = 0.85  # the narrower blur averages less noise away
# A soft stain is averaged over a square, and set against the edge this many lines before and after.
_STAIN_SIDE, _STAIN_APART, _STAIN_WEIGHT = 25, 90, 1.5
_LIKE_CLOTH = 0.45  # background is cloth if within this share of their usual difference
_LIKE_BACKGROUND = 0.2  # and the rim is background if within this share of theirs
_DISTINCT_QUANTILE = 0.6  # so that a single line does not make a selvedge distinct


@dataclass(frozen=True)
class Edge(Memoised):
    """A strip along one edge, straightened. A line runs inwards, and depth counts from the edge.

    Its measures are differences of natural logs.
    """

    side: int
    """0 to 3 for the left, top, right and bottom."""
    path: np.ndarray
    """Shape (lines,): how many pixels the edge lies from that side of the view."""
    planes: np.ndarray
    """Shape (2, lines, depth): log brightness and log texture, from the edge inwards.

    They reach a little past the selvedge, into the cloth that the filters see.
    """
    outside: np.ndarray
    """Shape (2, lines): the same, of the background just beside the edge."""
    repeat: int
    """A motif's side in pixels; 0 for plain cloth."""
    start: int = 0
    """Where its first line lies in the view."""

    @classmethod
    def follow(cls, grey: np.ndarray, side: int, near: int, selvedge: int, repeat: int) -> Edge:
        """Follow an edge from line to line.

        Args:
            grey: uint8 (lines, width), turned or flipped so that the edge is at the left.
            side: Which side of the scan that is.
            near: The edge's column, roughly.
            selvedge: The selvedge's width in pixels.
            repeat: A motif's side in pixels; 0 for plain cloth.
        """
        wander = min(_WANDER + len(grey) // _LINES_PER_PIXEL, _MOST_WANDER)
        depth = max(selvedge + 2 * wander, _INSIDE + wander) + _CLOTH
        first = near - wander - _BEYOND
        strip = grey.take(np.arange(first, near + depth + wander), axis=1, mode="clip")
        level = np.log(strip + np.float32(_PEDESTAL * np.median(strip[::4, -depth::4]) + 1))
        ripple = cv2.absdiff(level, cv2.blur(level, (3, 1)))  # a roller's streaks run across
        planes = np.stack([level, _ROUGHNESS * np.log(cv2.blur(ripple, (5, 9)) + _TEXTURE_FLOOR)])
        count = max(len(grey) // _BAND, 1)
        bands = np.stack(
            [
                cv2.resize(each, (strip.shape[1], count), None, 0, 0, cv2.INTER_AREA)
                for each in planes
            ]
        )
        bands = bands[:, :, _BEYOND - _OUTSIDE :]
        usual = np.median(bands[:, :, wander : wander + _OUTSIDE + _INSIDE], axis=1)
        shifts = _best_path(bands, usual, 2 * wander + 1)
        shifts = shifts[np.arange(len(grey)) * count // len(grey)]
        straight = _shifted(planes, shifts + _BEYOND, selvedge + int(np.ptp(shifts)) + _CLOTH)
        outside = _shifted(planes, shifts, _BEYOND - _OUTSIDE - 4).mean(axis=2)
        return cls(side, near - wander + shifts, straight, outside, repeat)

    def places(
        self, view: Box, lines: np.ndarray, depths: np.ndarray | int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert places in the straightened strip to the scan's pixels.

        Args:
            view: The part of the scan in which the edge was found.
            lines: int (N,), along the edge.
            depths: int (N,), or one for all: pixels inwards from the edge.

        Returns:
            The x and the y, each int (N,).
        """
        extent = view.height if self.side % 2 else view.width
        across = (depths + self.path[lines]).clip(0, extent - 1)
        across, along = across if self.side < 2 else extent - 1 - across, lines + self.start
        x, y = (along, across) if self.side % 2 else (across, along)
        return view.x + x, view.y + y

    @cached_property
    def _smooth(self) -> np.ndarray:
        along = max(self.repeat, 7)
        return np.stack([cv2.blur(each, (3, along)) for each in self.planes])

    @cached_property
    def _profiles(self) -> np.ndarray:
        """Shape (2, depth): the median of `planes` along the edge."""
        return np.median(self._smooth[:, ::4], axis=1)

    @cached_property
    def damage(self) -> np.ndarray:
        """Shape (lines, depth): how far each place is from the usual at its depth."""
        low, high = cv2.erode(self._profiles, _PLAY), cv2.dilate(self._profiles, _PLAY)
        beyond = np.maximum(low[:, None] - self._smooth, self._smooth - high[:, None]).clip(0)
        # A tear may show a belt of the cloth's own shade, and is then told by its smoothness.
        smoother = self._smooth[1] < low[1]
        beyond[1] *= np.where(smoother, np.float32(_SMOOTHER), np.float32(_ROUGHER))
        beyond[..., :_FRINGE] = 0
        damage = np.hypot(*beyond)
        damage[:, : 3 * _FRINGE] = np.maximum(damage[:, : 3 * _FRINGE], self._breaks[:, None])
        patches, slits = (
            cv2.GaussianBlur(damage, (0, 0), inwards, sigmaY=along)
            for inwards, along in (_PATCH_BLUR, _SLIT_BLUR)
        )
        return np.max([patches, _SLIT_WEIGHT * slits, _STAIN_WEIGHT * self._stains], axis=0)

    @property
    def _stains(self) -> np.ndarray:
        """Shape (lines, depth): how much darker, or lighter, than both before and after.

        A broad stain moves the median that other damage is measured from. The lighting's slope
        along the edge gives nothing here.
        """
        level = (self._smooth[0] - self._profiles[0])[:, _RIM:]
        level = cv2.blur(level, (_STAIN_SIDE, _STAIN_SIDE))
        around = np.pad(level, ((_STAIN_APART, _STAIN_APART), (0, 0)), "edge")
        before, after = level - around[: len(level)], level - around[-len(level) :]
        stains = np.maximum(np.minimum(before, after), -np.maximum(before, after))
        return np.pad(stains, ((0, 0), (_RIM, 0)))

    @property
    def _breaks(self) -> np.ndarray:
        """For each line, how plainly there is background inside the edge, or cloth outside it.

        Where most of the edge is torn away, the tear is followed, and what is left juts out.
        """
        outside = cv2.blur(self.outside, (max(self.repeat, 9), 1))
        cloth = self._profiles[:, _OUTSIDE:].mean(axis=1, keepdims=True)
        apart = np.linalg.norm(cloth - np.median(outside, axis=1, keepdims=True))
        stubs = apart * (np.linalg.norm(outside - cloth, axis=0) < _LIKE_CLOTH * apart)
        rim = np.hypot(*(self._smooth[..., : 3 * _FRINGE] - outside[..., None])).max(axis=1)
        usual = np.median(rim)
        return np.maximum(2 * stubs, usual * (rim < _LIKE_BACKGROUND * usual))

    @cached_property
    def distinctness(self) -> float:
        """How unlike the cloth beyond it the selvedge is. A cut edge has none."""
        beyond = np.median(self._profiles[:, -_CLOTH:], axis=1, keepdims=True)
        unlike = np.hypot(*(self._profiles - beyond))[_INSIDE:-_CLOTH]
        return float(np.quantile(unlike, _DISTINCT_QUANTILE)) if len(unlike) > _INSIDE else 0.0

    @cached_property
    def contrast(self) -> float:
        """How far the shade of the background, or of the very rim, is from the cloth's."""
        level = self._profiles[0]
        shades = np.append(level[: 2 * _FRINGE], np.median(self.outside[0]))
        return float(np.abs(shades - np.median(level[-_CLOTH:])).max())

    @cached_property
    def stripes(self) -> np.ndarray:
        """For each depth, how much darker or lighter than the cloth it is all along the edge."""
        level = self._profiles[0]
        return (level - np.median(level[-_CLOTH:])) * (np.arange(len(level)) >= _INSIDE)

    @cached_property
    def _ridges(self) -> np.ndarray:
        """Shape (2, depth): `_prominence` in brightness, of light lines and of dark ones."""
        level = np.append(np.median(self.outside[0]), self._profiles[0, : 2 * _INSIDE])
        return np.stack([_prominence(level), _prominence(-level)])[:, 1:]

    @cached_property
    def rim(self) -> float:
        """How far a line at the very edge, such as a fringe that catches the light, stands out."""
        return float(self._ridges[:, :_RIM].max())

    @cached_property
    def outer_stripes(self) -> np.ndarray:
        """For each depth between the rim and where `stripes` begin, how far a slit stands out.

        Brightness passes from the background's to the cloth's here, so a mere slope is ignored.
        So is a line that is lighter than the cloth where the background is darker, or the reverse.
        """
        level, found = self._profiles[0], np.zeros_like(self._profiles[0])
        cloth = np.median(level[-_CLOTH:])
        dark = bool(np.median(self.outside[0]) < cloth)
        unlike = (cloth - level if dark else level - cloth)[_RIM:_INSIDE]
        found[_RIM:_INSIDE] = np.minimum(self._ridges[int(dark), _RIM:_INSIDE], unlike)
        return found

    @cached_property
    def smooth_stripes(self) -> np.ndarray:
        """For each depth, how much less texture it has all along than the cloth to either side.

        That is the only sign of a slit that shows a background of the cloth's own shade.
        """
        texture, cloth = self._profiles[1], np.median(self._profiles[1, -_CLOTH:])
        like_background = texture < (cloth + np.median(self.outside[1])) / 2
        found = np.minimum(_prominence(-texture), cloth - texture) * like_background
        found[:_RIM] = 0
        return found


def _prominence(profile: np.ndarray) -> np.ndarray:
    """How far each value rises above the lowest before it, or the lowest after it if less."""
    before, after = np.minimum.accumulate(profile), np.minimum.accumulate(profile[::-1])[::-1]
    return profile - np.maximum(before, after)


@kernel(fastmath=True)
def _best_path(bands: np.ndarray, usual: np.ndarray, choices: int) -> np.ndarray:
    """For each band, the shift at which it is most like the `usual`, moving by 1 at most."""
    count = bands.shape[1]
    totals, steps = np.zeros((count + 1, choices)), np.zeros((count, choices), np.int64)
    for band in range(count):
        for shift in range(choices):
            best = shift
            for before in range(max(shift - 1, 0), min(shift + 2, choices)):
                if totals[band, before] + _STEP_COST < totals[band, best]:
                    best = before
            cost = np.float32(
                _STEP_COST * (best != shift) + _OFFSET_COST * abs(shift - choices // 2)
            )
            for plane in range(2):
                for x in range(usual.shape[1]):
                    cost += abs(bands[plane, band, shift + x] - usual[plane, x])
            totals[band + 1, shift], steps[band, shift] = totals[band, best] + cost, best
    path = np.empty(count, np.int64)
    path[-1] = totals[count].argmin()
    for band in range(count - 1, 0, -1):
        path[band - 1] = steps[band, path[band]]
    return path


@kernel()
def _shifted(planes: np.ndarray, starts: np.ndarray, depth: int) -> np.ndarray:
    """Shape (planes, lines, depth): each line of `planes`, from its own column in `starts`."""
    straight = np.empty((len(planes), len(starts), depth), np.float32)
    for plane in range(len(planes)):
        for y in range(len(starts)):
            straight[plane, y] = planes[plane, y, starts[y] : starts[y] + depth]
    return straight
