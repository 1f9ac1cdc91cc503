"""The paper's sections 3.1 and 3.2: equalising, and the period of the pattern."""

import cv2
import numpy as np
from scipy.signal import find_peaks

from pickglass.schemas import ScanError

_PROMINENCE = 0.6  # of the most prominent peak; lesser ones are echoes within a repeat


def equalise(grey: np.ndarray) -> np.ndarray:
    """A uint8 image, histogram-equalised, as float32 of mean 0 and deviation 1."""
    return standardise(cv2.equalizeHist(grey))


def standardise(image: np.ndarray) -> np.ndarray:
    mean, deviation = (value.item() for value in cv2.meanStdDev(image))
    if deviation == 0:
        raise ScanError("blank: every pixel has the same value")
    return (image.astype(np.float32) - mean) / deviation


def detect_period(image: np.ndarray) -> tuple[int, int]:
    """The repeat across and down, from the column and row means; 0 where there is none."""
    return _period(image.mean(axis=0)), _period(image.mean(axis=1))


def _period(profile: np.ndarray) -> int:
    """The median distance between successive peaks of the autocorrelation."""
    centred = profile - profile.mean()
    correlation = np.correlate(centred, centred, "full")[len(profile) - 1 :][
        : len(profile) // 2 + 2
    ]
    peaks, shape = find_peaks(correlation, prominence=0)
    if not len(peaks):
        return 0
    strong = peaks[shape["prominences"] >= _PROMINENCE * shape["prominences"].max()]
    return round(np.median(np.diff(strong, prepend=0)))
