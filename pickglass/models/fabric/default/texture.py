"""A frame's power spectrum, which shows its focus, its noise, and the pitch of its weave."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.signature import ANGLES, LOG_STEP, LOWEST_FREQUENCY, RADII
from pickglass.models.kernels import kernel

_SIDE = 128  # pixels a side of each patch whose spectrum is taken
_SMALL_FRAME, _LARGE_FRAME = 8, 40  # areas, in patches; a larger frame has time for more patches
_INSET = 0.1  # patches keep this share of the frame from its sides, where a lens is least sharp
_GOLDEN = 0.618  # steps of this share spread any number of patches evenly
_BANDS = (0.04, 0.08, 0.16, 0.3, 0.5)  # the edges of four bands, in cycles a pixel
_SECTORS = 8  # directions in which detail is compared, to tell a smear
_SECTOR_BAND = (0.08, 0.25)  # the frequencies of that detail, in cycles a pixel
# The frequencies at which the grain along one axis is measured, and their limit along the other.
_GRAIN_BAND, _GRAIN_WIDTH = (0.28, 0.4), 0.15
_BACKGROUND_BINS = 17  # a peak is measured against the mean log power over a square this wide
_LEAST_PEAK = 0.6  # in log power; a smaller bump is taken for noise
_STRENGTH_FLOOR = 0.5  # added before a log, since noise has no peaks at all
_CLEAR_OF_NOISE = 8.0  # times the usual power of the finest detail; noise alone hardly reaches it


@dataclass(frozen=True)
class Texture:
    """A summary of the spectrum of log brightness. Each number is a natural log."""

    signature: np.ndarray
    """float32 (RADII, ANGLES), of mean 0 and norm 1: the peaks, by log frequency and direction."""
    contrast: float
    """The total amplitude at periods under 25 pixels."""
    pitch: float
    """The mean frequency of that, in cycles a pixel, weighted by power."""
    fine: float
    """The typical amplitude at periods of 3 to 6 pixels."""
    weakest: float
    """The typical amplitude at periods of 4 to 12 pixels, in the direction that has least."""
    floor: float
    """The typical amplitude at periods of 2 to 3 pixels, which noise raises."""
    sharpness: float
    """The typical squared frequency of what stands clear of the noise. Noise does not raise it."""
    peaks: float
    """How far the weave's peaks stand out of the spectrum. Noise has none."""
    grain_down: float
    """The typical amplitude at periods of about 3 pixels down the frame, over that across it.

    It lies between the weave's peaks, so it is the camera's, and does not turn with the cloth.
    """

    @classmethod
    def of(cls, frame: Frame, part: slice = np.s_[:]) -> Texture:
        """Measure two to six patches, spread over the cloth.

        Args:
            frame: The cloth.
            part: Which of the patches to use, so that two halves of a frame can be compared.
        """
        height, width = frame.cloth.shape[:2]
        area = height * width / _SIDE**2
        count = 2 if area < _SMALL_FRAME else 4 if area < _LARGE_FRAME else 6
        power = np.full((_SIDE, _SIDE // 2), 1e-9, np.float32)
        for number in range(count)[part]:
            along, across = number / (count - 1), (number * _GOLDEN) % 1
            shares = (along, across) if height > width else (across, along)
            top, left = (
                int(max(side - _SIDE, 0) * (_INSET + (1 - 2 * _INSET) * share))
                for side, share in zip((height, width), shares, strict=True)
            )
            (patch,) = frame.planes(np.s_[top : top + _SIDE, left : left + _SIDE], most=1)
            patch = (patch - np.float32(cv2.mean(patch)[0])) * _taper(patch.shape)
            below, beside = (_SIDE - side for side in patch.shape)
            patch = cv2.copyMakeBorder(patch, 0, below, 0, beside, cv2.BORDER_CONSTANT)
            _add_power(cv2.dft(patch), power)
        patches = len(range(count)[part])
        logs = cv2.log(power / np.float32(patches))
        peaks = cv2.GaussianBlur(logs, (3, 3), 0.7) - cv2.blur(logs, (_BACKGROUND_BINS,) * 2)
        sizes, signature = _summarise(logs, power, peaks, *_bins())
        # Tiled first, since directions wrap around.
        signature = cv2.GaussianBlur(np.tile(signature, 3), (5, 5), 1)[:, ANGLES : 2 * ANGLES]
        signature -= signature.mean()
        strength = np.float32(np.linalg.norm(signature) + 1e-9)
        contrast, pitch, fine, weakest, floor = sizes.tolist()
        down, across = (cv2.mean(logs, band)[0] / 2 for band in _grain_bands())
        sharpness = _sharpness(power, _CLEAR_OF_NOISE * patches * np.exp(2 * floor))
        peakedness = float(np.log(strength + _STRENGTH_FLOOR))
        measures = contrast, pitch, fine, weakest, floor, sharpness, peakedness, down - across
        return cls(signature / strength, *measures)


@cache
def _taper(shape: tuple[int, int]) -> np.ndarray:
    """A window for a patch, scaled so that a patch of any size gives the same power."""
    taper = np.sqrt(np.outer(*(np.hanning(side + 2)[1:-1] for side in shape)))
    return (taper / np.linalg.norm(taper)).astype(np.float32)


@kernel(fastmath=True)
def _add_power(packed: np.ndarray, power: np.ndarray) -> None:
    """Add the power of OpenCV's packed spectrum to `power`, whose middle row is frequency 0."""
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
    low, high = _SECTOR_BAND
    sector = np.where((size > low) & (size < high), np.round(angle * _SECTORS) % _SECTORS, -1)
    radius = np.round(np.log(size / LOWEST_FREQUENCY) / LOG_STEP)
    cell = np.where(
        (radius >= 0) & (radius < RADII),
        radius * ANGLES + np.round(angle * ANGLES) % ANGLES,
        -1,
    )
    return np.log(size).astype(np.float32), *(
        each.astype(np.int16) for each in (band, sector, cell)
    )


@cache
def _grain_bands() -> list[np.ndarray]:
    """Masks of the frequencies of the grain down the frame, and of that across it."""
    down, across = np.abs(np.mgrid[-0.5 : 0.5 : 1 / _SIDE, 0 : 0.5 : 1 / _SIDE])
    low, high = _GRAIN_BAND
    return [
        ((along > low) & (along < high) & (other < _GRAIN_WIDTH)).view(np.uint8)
        for along, other in ((down, across), (across, down))
    ]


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
    """Contrast, pitch, fine, weakest and floor, as in `Texture`; and the unsmoothed signature."""
    by_band, by_sector = np.zeros((2, 4)), np.zeros((2, _SECTORS))
    signature, total, moment = np.zeros(RADII * ANGLES, np.float32), 0.0, 0.0
    for y in range(logs.shape[0]):
        for x in range(logs.shape[1]):
            band, sector, cell = bands[y, x], sectors[y, x], cells[y, x]
            height = peaks[y, x] - _LEAST_PEAK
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
    return found, signature.reshape(RADII, ANGLES)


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
