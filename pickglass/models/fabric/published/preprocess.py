"""The paper's sections 3.1 and 3.2: equalising, and the period of the pattern."""

import cv2
import numpy as np

from pickglass.schemas import ScanError

_ECHO = 0.6  # a peak below this share of the highest is an echo within the repeat


def equalise(grey: np.ndarray) -> np.ndarray:
    """A uint8 image, histogram-equalised, as float32 of mean 0 and deviation 1."""
    return standardise(cv2.equalizeHist(grey))


def standardise(image: np.ndarray) -> np.ndarray:
    """An image as float32 of mean 0 and deviation 1. A blank one raises `ScanError`."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(image))
    if deviation == 0:
        raise ScanError("blank: every pixel has the same value")
    return (image.astype(np.float32) - mean) / deviation


def detect_period(image: np.ndarray) -> tuple[int, int]:
    """The repeat of an (H, W) image across and down, in pixels; 0 where there is none."""
    return _period(image.mean(axis=0)), _period(image.mean(axis=1))


def _period(profile: np.ndarray) -> int:
    """The median distance between successive peaks of the autocorrelation."""
    from scipy.signal import find_peaks  # slow to import, and an audit has no use for it

    places = np.linspace(-1, 1, len(profile))
    centred = profile - np.polyval(np.polyfit(places, profile, 2), places)  # less the lighting
    correlation = np.correlate(centred, centred, "full")[len(profile) - 1 :][
        : len(profile) // 2 + 2
    ]
    peaks, _ = find_peaks(correlation, height=0)
    if not len(peaks):
        return 0
    strong = peaks[correlation[peaks] >= _ECHO * correlation[peaks].max()]
    return round(np.median(np.diff(strong, prepend=0)))
