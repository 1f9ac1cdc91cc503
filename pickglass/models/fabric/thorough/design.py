"""Gross faults in a print: what its design never does, wherever a frame falls on it.

The filters' limits must clear the design, and the network sees a new flower in most large marks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pickglass.models.fabric.default.frame import TO_PLANES, Frame

FEWEST_FRAMES = 4
"""With fewer, too little of the design is known."""

_SHRINK = 4  # pixels that are averaged each way, which takes out the weave
_BLACK = 0.08  # of full scale, added before a log
_CELL, _CELLS = 0.07, 64  # the side of a cell of colour, in logs; and how many there are each way
_ORIGIN = np.array([-_CELLS + 8, -_CELLS // 2, -_CELLS // 2])  # brightness, and the two hues
_EXPOSURES = range(-4, 5)  # cells by which a whole frame may be darker or lighter
_WIDEST_LINE = 33  # pixels

# These are shares of the frame's side. The references are probed with smaller ones, since
# the next frame may show a larger dark shape, or a wider gap, than any of them.
_DARK_WINDOW, _BARE_BAND, _IN_REFERENCES = 0.3, 0.45, 0.7
_BARE_FLOOR = 0.04  # added to the design's contrast, in logs

# By probe: a colour that is not the design's, a broad dark place, a bare band, and a straight line.
_LEAST_LIMITS = np.array([0.2, 0.25, 0.0, 0.1])
_HEADROOM, _MARGINS = np.array([1.5, 1.2, 2.5, 1.7]), np.array([0.07, 0.1, 0.0, 0.03])


@dataclass(frozen=True)
class Design:
    """The colours of a print, and how far each of four probes goes on clean cloth."""

    palette: np.ndarray
    """uint8 (N, 3): the cells of colour that the references have."""
    limits: np.ndarray
    """Shape (4,): the value of each probe that scores 1."""

    @classmethod
    def learn(cls, frames: Sequence[Frame]) -> Design:
        """Each frame is probed against the colours of the others."""
        cells = [np.unique(_cells(_planes(frame)).reshape(-1, 3), axis=0) for frame in frames]
        highest = [
            cls(np.vstack(cells[:n] + cells[n + 1 :]), _LEAST_LIMITS)
            ._probes(frame, _IN_REFERENCES)
            .max(axis=(1, 2))
            for n, frame in enumerate(frames)
        ]
        limits = np.maximum(_HEADROOM * np.max(highest, axis=0) + _MARGINS, _LEAST_LIMITS)
        return cls(np.unique(np.vstack(cells), axis=0).astype(np.uint8), limits)

    def scores(self, frame: Frame) -> np.ndarray:
        """float32, a quarter of the cloth's size: the highest of the probes over their limits."""
        return (self._probes(frame, 1) / self.limits[:, None, None]).max(axis=0).astype(np.float32)

    @cached_property
    def _distances(self) -> np.ndarray:
        """From each cell of colour to the nearest in the palette, in logs."""
        absent = np.ones((_CELLS,) * 3, bool)
        absent[*self.palette.T] = False
        return ndimage.distance_transform_edt(absent, _CELL).astype(np.float32)

    def _probes(self, frame: Frame, reach: float) -> np.ndarray:
        """Shape (4, rows, columns). `reach` is a factor on the windows."""
        planes = _planes(frame)
        tone = np.ascontiguousarray(planes[..., 0])
        dark = np.ones((max(round(reach * _DARK_WINDOW * min(tone.shape)), 3),) * 2, np.uint8)
        ground = _lightest(tone, dark)
        bands = planes, planes.transpose(1, 0, 2)
        probes = np.array(
            [
                self._foreign(planes),
                cv2.dilate(np.median(ground[ground >= np.median(ground)]) - ground, dark),
                np.maximum.outer(*(_bareness(each, reach * _BARE_BAND) for each in bands)),
                _lines(frame, tone.shape),
            ]
        )
        if frame.ignored is not None:
            hidden = cv2.resize(frame.ignored.astype(np.float32), tone.shape[::-1]) > 0
            probes[:, cv2.dilate(hidden.view(np.uint8), None) > 0] = 0
        return probes

    def _foreign(self, planes: np.ndarray) -> np.ndarray:
        """How far each place's colour is from the palette, at the exposure that suits it best."""
        tone, *hues = np.moveaxis(_cells(planes), 2, 0)
        found = (self._distances[(tone + n).clip(0, _CELLS - 1), *hues] for n in _EXPOSURES)
        return cv2.medianBlur(min(found, key=np.mean), 3)


def _planes(frame: Frame) -> np.ndarray:
    """float32 (rows, columns, 3): log brightness and two log hues, which are 0 in grey."""
    small = cv2.resize(
        frame.cloth, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA
    )
    logs = np.log(np.atleast_3d(small) * np.float32(frame.unit / 255) + np.float32(_BLACK))
    return np.broadcast_to(logs, (*logs.shape[:2], 3)) @ TO_PLANES.T


def _cells(planes: np.ndarray) -> np.ndarray:
    return (np.rint(planes / _CELL).astype(int) - _ORIGIN).clip(0, _CELLS - 1)


def _lightest(tone: np.ndarray, window: np.ndarray) -> np.ndarray:
    """A dilation by whole windows alone. The border repeats the nearest result."""
    half = len(window) // 2
    inner = cv2.dilate(tone, window)[half:-half, half:-half]
    return cv2.copyMakeBorder(inner, half, half, half, half, cv2.BORDER_REPLICATE)


def _bareness(planes: np.ndarray, share: float) -> np.ndarray:
    """For each row, 1 over the least contrast in any band of this share of the rows around it."""
    rows = max(round(share * len(planes)), 1)
    high, low = (sliding_window_view(f(planes, axis=1), rows, axis=0) for f in (np.max, np.min))
    contrast = (high.max(axis=2) - low.min(axis=2)).max(axis=1)
    padded = np.pad(1 / (contrast + _BARE_FLOOR), rows - 1)
    return sliding_window_view(padded, rows).max(axis=1)


def _lines(frame: Frame, shape: tuple[int, ...]) -> np.ndarray:
    """How far most of each row, or of each column, stands out from those beside it."""
    tone, across = frame.planes(most=1)[0], np.ones((_WIDEST_LINE, 1), np.uint8)
    found = []
    for image, count in zip((tone, tone.T), shape, strict=True):
        thin = cv2.resize(
            image, (len(image.T) // _SHRINK, len(image)), interpolation=cv2.INTER_AREA
        )
        depths = [
            cv2.morphologyEx(thin, hat, across) for hat in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
        ]
        profile = np.quantile(depths, 0.35, axis=2).max(axis=0)
        found.append(np.maximum.reduceat(profile, np.arange(count) * len(profile) // count))
    return np.maximum.outer(*found)
