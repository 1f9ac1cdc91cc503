"""A frame's spectrum, which shows its focus and its noise, and the weave's pitch and make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.kernels import kernel

_SIDE = 128  # pixels of each patch whose spectrum is taken
_RADII, _ANGLES, _SECTORS = 36, 36, 8
_SLOWEST, _STEP = 0.05, 0.07  # cycles a pixel at a signature's first radius; the log of each step
_BANDS = (0.04, 0.08, 0.16, 0.3, 0.5)
_SAME = 0.8  # signatures this similar need not both be kept
_ALIKE, _LIKELY, _SURELY = 0.45, 0.55, 0.62  # how sure it is that they are of one weave
_MOST_KEPT = 48
_CLEAR_OF_NOISE = 8.0  # times the usual power of the finest detail; noise alone hardly reaches it
# The stretches along the roll that are tried, about a signature's resolution apart. Tension may
# explain the first few, and the rest mean that the camera's line rate has lost step with the cloth.
_STRETCHES, _LEAST_STRETCH = (1.2, 1.4, 1.55, 1.7, 1.85, 2.0, 2.2, 2.5), 1.5
_STRETCH_GAIN = 0.15  # the similarity that undoing a stretch must add, for it to be believed


@dataclass(frozen=True)
class Texture:
    """Sizes are logs of amplitudes, in log brightness."""

    signature: np.ndarray
    """Shape (radii, angles): the spectrum's peaks, by log frequency and direction."""
    contrast: float
    """Of all that is finer than 25 pixels."""
    pitch: float
    """The log of the frequency about which that lies."""
    fine: float
    """The usual size of detail of 3 to 6 pixels."""
    weakest: float
    """That of 4 to 12 pixels, in the direction that has least."""
    floor: float
    """That of the finest detail, which noise raises."""
    sharpness: float
    """The mean squared frequency of what stands clear of the noise. Fresh noise cannot raise it."""
    peaks: float
    """How far the weave's peaks stand out of the spectrum. Noise has none."""

    @classmethod
    def of(cls, frame: Frame, part: slice = np.s_[:]) -> Texture:
        """From a few patches spread over the cloth, or from a `part` of those."""
        height, width = frame.cloth.shape[:2]
        count = 2 if height * width < 8 * _SIDE**2 else 4 if height * width < 40 * _SIDE**2 else 6
        power = np.full((_SIDE, _SIDE // 2), 1e-9, np.float32)
        for number in range(count)[part]:
            along, across = number / (count - 1), (number * 0.618) % 1
            shares = (along, across) if height > width else (across, along)
            top, left = (
                int(max(side - _SIDE, 0) * (0.1 + 0.8 * share))
                for side, share in zip((height, width), shares, strict=True)
            )
            (patch,) = frame.planes(np.s_[top : top + _SIDE, left : left + _SIDE], most=1)
            patch = (patch - np.float32(cv2.mean(patch)[0])) * _taper(patch.shape)
            below, beside = (_SIDE - side for side in patch.shape)
            patch = cv2.copyMakeBorder(patch, 0, below, 0, beside, cv2.BORDER_CONSTANT)
            _add_power(cv2.dft(patch), power)
        patches = len(range(count)[part])
        logs = cv2.log(power / np.float32(patches))
        peaks = cv2.GaussianBlur(logs, (3, 3), 0.7) - cv2.blur(logs, (17, 17))
        sizes, signature = _summarise(logs, power, peaks, *_bins())
        signature = cv2.GaussianBlur(np.tile(signature, 3), (5, 5), 1)[:, _ANGLES : 2 * _ANGLES]
        signature -= signature.mean()
        strength = np.float32(np.linalg.norm(signature) + 1e-9)
        contrast, pitch, fine, weakest, floor = sizes.tolist()
        sharpness = _sharpness(power, _CLEAR_OF_NOISE * patches * np.exp(2 * floor))
        peakedness = float(np.log(strength + 0.5))
        return cls(
            signature / strength, contrast, pitch, fine, weakest, floor, sharpness, peakedness
        )


@cache
def _taper(shape: tuple[int, int]) -> np.ndarray:
    """Scaled so that a patch of any size gives the same power."""
    taper = np.sqrt(np.outer(*(np.hanning(side + 2)[1:-1] for side in shape)))
    return (taper / np.linalg.norm(taper)).astype(np.float32)


@kernel(fastmath=True)
def _add_power(packed: np.ndarray, power: np.ndarray) -> None:
    """From OpenCV's packed spectrum, with the rows put in order of frequency."""
    half = _SIDE // 2
    for y in range(_SIDE):
        row = power[(y + half) % _SIDE]
        for x in range(1, half):
            row[x] += packed[y, 2 * x - 1] ** 2 + packed[y, 2 * x] ** 2
    for y in range(1, half):
        own = packed[2 * y - 1, 0] ** 2 + packed[2 * y, 0] ** 2
        power[half + y, 0] += own
        power[half - y, 0] += own
    power[0, 0], power[half, 0] = power[1, 0], power[half + 1, 0]


@cache
def _bins() -> tuple[np.ndarray, ...]:
    """For each frequency: its log; its band and its sector, or -1; and its cell of a signature."""
    down, across = np.ogrid[-0.5 : 0.5 : 1 / _SIDE, 0 : 0.5 : 1 / _SIDE]
    size, angle = np.hypot(down, across) + 1e-6, np.arctan2(down, across) / np.pi % 1
    band = np.where(size < _BANDS[-1], np.searchsorted(_BANDS, size) - 1, -1)
    sector = np.where((size > 0.08) & (size < 0.25), np.round(angle * _SECTORS) % _SECTORS, -1)
    radius = np.round(np.log(size / _SLOWEST) / _STEP)
    cell = np.where(
        (radius >= 0) & (radius < _RADII),
        radius * _ANGLES + np.round(angle * _ANGLES) % _ANGLES,
        -1,
    )
    return np.log(size).astype(np.float32), *(
        each.astype(np.int16) for each in (band, sector, cell)
    )


@kernel(fastmath=True)
def _summarise(
    logs: np.ndarray,
    power: np.ndarray,
    peaks: np.ndarray,
    sizes: np.ndarray,
    bands: np.ndarray,
    sectors: np.ndarray,
    cells: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A `Texture`'s first five numbers, and its signature before that is smoothed."""
    by_band, by_sector = np.zeros((2, 4)), np.zeros((2, _SECTORS))
    signature, total, moment = np.zeros(_RADII * _ANGLES, np.float32), 0.0, 0.0
    for y in range(logs.shape[0]):
        for x in range(logs.shape[1]):
            band, sector, cell, height = bands[y, x], sectors[y, x], cells[y, x], peaks[y, x] - 0.6
            if band >= 0:
                by_band[0, band] += logs[y, x]
                by_band[1, band] += 1
                total += power[y, x]
                moment += power[y, x] * sizes[y, x]
            if sector >= 0:
                by_sector[0, sector] += logs[y, x]
                by_sector[1, sector] += 1
            if height > 0 and cell >= 0:
                signature[cell] = max(signature[cell], height * np.sqrt(height))
    usual, weakest = by_band[0] / by_band[1] / 2, (by_sector[0] / by_sector[1]).min() / 2
    found = np.array([np.log(total) / 2, moment / total, usual[2], weakest, usual[3]])
    return found, signature.reshape(_RADII, _ANGLES)


@kernel(fastmath=True)
def _sharpness(power: np.ndarray, noise: float) -> float:
    """Half the log of the mean fourth power of frequency, weighted by the power above `noise`."""
    total, moment = np.float32(1e-12), np.float32(1e-12 * _BANDS[0] ** 4)
    for y in range(_SIDE):
        for x in range(_SIDE // 2):
            squared = np.float32((y - _SIDE // 2) ** 2 + x * x) / np.float32(_SIDE**2)
            within = np.float32(_BANDS[0] ** 2 < squared) * np.float32(squared < _BANDS[-2] ** 2)
            excess = max(power[y, x] - np.float32(noise), np.float32(0)) * within
            total += excess
            moment += excess * squared * squared
    return float(np.log(moment / total) / 2)


@kernel(fastmath=True)
def similarity(known: np.ndarray, signature: np.ndarray) -> np.ndarray:
    """Its best correlation with each of the `known`, at any angle and at nearly its scale."""
    by_angle = np.ascontiguousarray(signature.T).ravel()
    twice = np.concatenate((by_angle[-1:], by_angle, by_angle, by_angle[:1]))
    best = np.zeros(len(known), np.float32)
    for n in range(len(known)):
        other = np.ascontiguousarray(known[n].T).ravel()
        for angle in range(_ANGLES):
            for radius in range(3):
                turned, total = twice[angle * _RADII + radius :], np.float32(0)
                for k in range(len(other)):
                    total += other[k] * turned[k]
                best[n] = max(best[n], total)
    return best


@dataclass(frozen=True)
class Weaves:
    """The signatures of a plain cloth's references."""

    known: np.ndarray = field(default_factory=lambda: np.empty((0, _RADII, _ANGLES), np.float32))
    least: float = 0.0
    """The similarity to one of them that a frame needs, even if it is like them in all else."""
    most: float = 0.0
    """The similarity that is enough, even if it is not."""

    @classmethod
    def learn(
        cls, signatures: Sequence[np.ndarray], believed: Sequence[bool], own: float, doubt: float
    ) -> Weaves:
        """`own` is how alike two parts of one frame are, which is little if it has no peaks.

        `doubt` runs from 0, if the next frame should look like these, to 1.
        """
        sample = np.array(signatures[:: 1 + len(signatures) // 40])
        kept, nearest = list[np.ndarray](), [1.0]
        for signature, trusted in zip(signatures, believed, strict=True):
            if kept and similarity(np.array(kept), signature).max() > _SAME:
                continue
            ranked = np.sort(similarity(sample, signature))[::-1]
            # A weave that under a fifth of the production shows is not learned from it.
            if trusted or ranked[len(ranked) // 5] > _ALIKE * own:
                kept.append(signature)
                nearest += [each for each in ranked[:2] if each < 0.999][:1]
        if not 0 < len(kept) <= _MOST_KEPT:  # no two frames are alike, so nothing can be told
            return cls()
        least = min(_ALIKE * own, 0.85 * min(nearest)) - 0.45 * doubt
        if len(nearest) > 1:  # several frames show how like them the next one will be
            expected = min(nearest) - 0.15 - 0.45 / np.sqrt(max(len(signatures) - 1, 1))
            least = max(least, min(_LIKELY * own, expected))
        return cls(
            np.array(kept, np.float32), float(least), min(_SURELY * own, *map(float, nearest))
        )

    def unlikeness(self, signature: np.ndarray, change: float) -> float:
        """Over 1 for another weave. `change` is how far its contrast or pitch is from theirs."""
        if not len(self.known):
            return 0.0
        needed = min(self.least + max(change - 0.12, 0), self.most)
        return 1 + 2 * float(needed - similarity(self.known, signature).max())

    def stretched(self, signature: np.ndarray, coarser: bool) -> bool:
        """Whether a frame shows a known weave, stretched or squeezed along the roll alone.

        Args:
            signature: The frame's `Texture.signature`.
            coarser: Whether its texture is coarser than the references', as a stretch makes it.
        """
        if not len(self.known):
            return False
        direct = similarity(self.known, signature)
        nearest = self.known[np.argsort(-direct)[:3]]
        best, factor = max(
            (
                similarity(nearest, _unstretched(signature, each if coarser else 1 / each)).max(),
                each,
            )
            for each in _STRETCHES
        )
        return factor > _LEAST_STRETCH and best > max(direct.max() + _STRETCH_GAIN, self.most)


def _unstretched(signature: np.ndarray, factor: float) -> np.ndarray:
    """The signature that a frame would have, had its height not been multiplied by `factor`."""
    wrapped = np.hstack([signature, signature[:, :1]]) - signature.min()
    undone = cv2.remap(wrapped, *_stretch_map(factor), cv2.INTER_LINEAR)
    undone -= undone.mean()
    return undone / np.float32(np.linalg.norm(undone) + 1e-9)


@cache
def _stretch_map(factor: float) -> tuple[np.ndarray, np.ndarray]:
    """For each cell of a signature, the column and the row to which a stretch moves it."""
    radius, column = np.indices((_RADII, _ANGLES), np.float32)
    across, down = np.cos(column * np.pi / _ANGLES), np.sin(column * np.pi / _ANGLES) / factor
    angle, size = np.arctan2(down, across), np.hypot(down, across)
    return angle / np.pi * _ANGLES % _ANGLES, radius + np.log(size) / _STEP
