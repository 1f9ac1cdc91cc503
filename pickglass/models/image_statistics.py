"""A scan's brightness, focus, noise and scale."""

from functools import lru_cache

import cv2
import numpy as np

from pickglass.models.kernels import kernel
from pickglass.models.levels import scale_of, to_grey
from pickglass.schemas import Pixels

_PATCH_SIDES = 128, 512  # pixels: the least and the most of a fabric frame's middle that is used
_FABRIC_ROWS, _XRAY_ROWS = 32, 24  # about how many are sampled
_LEVEL_SAMPLES = 8000  # the most pixels that are sorted
_PRODUCT = 0.9  # of an X-ray's bright level: a darker pixel shows the product


def measure(pixels: Pixels, kind: str, white: int) -> dict[str, float]:
    """Measure a sample of the scan, so that it costs little beside inspecting it.

    Args:
        pixels: the scan.
        kind: "fabric", or any other for an X-ray's measures.
        white: the model's full scale, in grey levels.

    Returns:
        Four positive numbers. "brightness" is the 90th percentile, as a share of full scale.
        "focus" is the contrast over 2 pixels against that over 6. "noise" is the usual second
        difference, as a share of the brightness. "scale" is in pixels: the pattern's wavelength
        for fabric, and the root of the product's area for an X-ray.
    """
    height, width = pixels.shape[:2]
    if kind == "fabric":  # the middle, clear of margins
        half = min(height, width) // 128 * 64  # a multiple of 64, which suits the transform
        side = min(max(_PATCH_SIDES[0], half), height, width, _PATCH_SIDES[1])
        part = to_grey(pixels[(height - side) // 2 :, (width - side) // 2 :][:side, :side])
        lines = part[:: max(1, side // _FABRIC_ROWS)].astype(np.float32)
    else:
        lines = to_grey(pixels[:: max(1, height // _XRAY_ROWS)]).astype(np.float32)
    ranked = np.sort(lines[:, :: 1 + lines.size // _LEVEL_SAMPLES], axis=None)
    bright = max(float(ranked[len(ranked) * 9 // 10]), 1.0)
    near, far, ripple = _differences(lines)
    return {
        "brightness": bright / scale_of(pixels, white),
        "focus": ((near + 1) / (far + 1)) ** 0.25,
        "noise": (ripple + 0.1) / bright,
        "scale": _wavelength(part)
        if kind == "fabric"
        else float(np.sqrt((ranked < _PRODUCT * bright).mean() * height * width + 1)),
    }


@kernel(fastmath=True)
def _differences(lines: np.ndarray) -> tuple[float, float, float]:
    """The summed fourth powers of the differences over 2 and 6 pixels, and the usual ripple."""
    near = far = roots = 0.0
    for y in range(len(lines)):
        line = lines[y]
        for x in range(len(line) - 2):
            near += (line[x + 2] - line[x]) ** 4
            roots += np.sqrt(abs(line[x + 2] - line[x + 1] + line[x] - line[x + 1]))
        for x in range(len(line) - 6):
            far += (line[x + 6] - line[x]) ** 4
    return near, far, (roots / max(lines.size - 2 * len(lines), 1)) ** 2


def _wavelength(grey: np.ndarray) -> float:
    """The wavelength, in pixels, about which the strongest part of the spectrum lies."""
    side = len(grey)
    image = (grey - np.float32(cv2.mean(grey)[0])) * _window(side)
    spectrum = cv2.dft(image, flags=cv2.DFT_COMPLEX_OUTPUT)[: side // 2].view(np.complex64)[..., 0]
    # Times the frequency, so that lighting does not outweigh the pattern.
    frequency = _frequencies(side)
    weight = np.square(np.square(np.abs(spectrum)) * frequency, dtype=float) + 1e-9
    return float(weight.sum() / np.vdot(weight, frequency))


@lru_cache(maxsize=8)
def _window(side: int) -> np.ndarray:
    return cv2.createHanningWindow((side, side), cv2.CV_32F)


@lru_cache(maxsize=8)
def _frequencies(side: int) -> np.ndarray:
    cycles = np.fft.fftfreq(side).astype(np.float32)
    return np.hypot(cycles[: side // 2, None], cycles)
