"""Recognising a plain weave by its signature: the peaks of its spectrum, on a log-polar grid.

On that grid, turning the cloth shifts a signature along its columns, and a change of scale shifts
it along its rows. `texture.Texture` measures a frame's signature.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from pickglass.models.kernels import kernel

RADII, ANGLES = 36, 36
"""A signature's rows and columns. The columns cover 180 degrees."""
LOWEST_FREQUENCY, LOG_STEP = 0.05, 0.07
"""The frequency of its first row, in cycles a pixel; and the log of the ratio between rows."""

_DUPLICATE = 0.8  # signatures this similar need not both be kept
_ITSELF = 0.999  # a similarity above this is of a signature with itself
_MOST_KEPT, _MOST_COMPARED = 48, 40  # signatures; these bound the time of a frame, and of a fit
# The similarities at which two frames may be, probably are, and surely are of one weave.
# Each is a share of the similarity between two parts of one frame.
_POSSIBLE, _LIKELY, _SURE = 0.45, 0.55, 0.62
_OF_REFERENCES = 0.85  # a frame needs no more than this share of the references' own similarity
_UNSTEADY = 0.45  # the similarity that is waived if frames may vary freely
# The next frame may be less similar than the references are by the first of these, plus the second
# over the root of their number.
_MARGIN, _SAMPLING_MARGIN = 0.15, 0.45
_USUAL_CHANGE = 0.12  # in log contrast or pitch; a greater change raises the similarity needed
# The stretches along the roll that are tried. Tension may explain the first few. The rest mean
# that the camera's line rate has lost step with the cloth.
_STRETCHES, _LEAST_STRETCH = (1.2, 1.4, 1.55, 1.7, 1.85, 2.0, 2.2, 2.5), 1.5
_STRETCH_GAIN = 0.15  # the similarity that undoing a stretch must add, for it to be believed
_STRETCH_CANDIDATES = 3  # only this many of the nearest known signatures are tried, for speed


@kernel(fastmath=True)
def similarity(known: np.ndarray, signature: np.ndarray) -> np.ndarray:
    """The best correlation with each known signature, at any angle and within one step of scale.

    Args:
        known: float32 (N, RADII, ANGLES).
        signature: float32 (RADII, ANGLES).

    Returns:
        float32 (N,), from 0 to 1.
    """
    by_angle = np.ascontiguousarray(signature.T).ravel()
    twice = np.concatenate((by_angle[-1:], by_angle, by_angle, by_angle[:1]))
    best = np.zeros(len(known), np.float32)
    for n in range(len(known)):
        other = np.ascontiguousarray(known[n].T).ravel()
        for angle in range(ANGLES):
            for radius in range(3):
                turned, total = twice[angle * RADII + radius :], np.float32(0)
                for k in range(len(other)):
                    total += other[k] * turned[k]
                best[n] = max(best[n], total)
    return best


@dataclass(frozen=True)
class KnownWeaves:
    """The signatures of a plain cloth's references, and how like one of them a frame must be."""

    known: np.ndarray = field(default_factory=lambda: np.empty((0, RADII, ANGLES), np.float32))
    """float32 (N, RADII, ANGLES). With none, every weave is accepted."""
    least: float = 0.0
    """The similarity needed by a frame with the references' contrast and pitch."""
    most: float = 0.0
    """The similarity that is enough for any frame."""

    @classmethod
    def learn(
        cls,
        signatures: Sequence[np.ndarray],
        is_reference: Sequence[bool],
        self_similarity: float,
        variability: float,
    ) -> KnownWeaves:
        """Keep the distinct signatures of clean frames.

        Args:
            signatures: One for each frame.
            is_reference: For each frame, whether the user said that it is clean.
            self_similarity: Between two parts of one frame. It is low for cloth with no peaks.
            variability: See `Condition.variability`.
        """
        sample = np.array(signatures[:: 1 + len(signatures) // _MOST_COMPARED])
        kept, nearest = list[np.ndarray](), [1.0]
        for signature, trusted in zip(signatures, is_reference, strict=True):
            if kept and similarity(np.array(kept), signature).max() > _DUPLICATE:
                continue
            ranked = np.sort(similarity(sample, signature))[::-1]
            # A weave that under a fifth of the production shows is not learned from it.
            if trusted or ranked[len(ranked) // 5] > _POSSIBLE * self_similarity:
                kept.append(signature)
                nearest += [each for each in ranked[:2] if each < _ITSELF][:1]
        if not 0 < len(kept) <= _MOST_KEPT:  # no two frames are alike, so nothing can be told
            return cls()
        least = min(_POSSIBLE * self_similarity, _OF_REFERENCES * min(nearest))
        least = least - _UNSTEADY * variability
        if len(nearest) > 1:  # several frames show how like them the next one will be
            sampling = _SAMPLING_MARGIN / np.sqrt(max(len(signatures) - 1, 1))
            least = max(least, min(_LIKELY * self_similarity, min(nearest) - _MARGIN - sampling))
        most = min(_SURE * self_similarity, *map(float, nearest))
        return cls(np.array(kept, np.float32), float(least), most)

    def dissimilarity(self, signature: np.ndarray, change: float) -> float:
        """A score that is over 1 if a frame is of another weave.

        Args:
            signature: The frame's.
            change: How far its log contrast or log pitch lies outside the references' range.
        """
        if not len(self.known):
            return 0.0
        needed = min(self.least + max(change - _USUAL_CHANGE, 0), self.most)
        return 1 + 2 * float(needed - similarity(self.known, signature).max())

    def stretched(self, signature: np.ndarray, coarser: bool) -> bool:
        """Whether a frame shows a known weave, stretched or squeezed along the roll alone.

        Args:
            signature: The frame's.
            coarser: Whether its texture is coarser than the references', as a stretch makes it.
        """
        if not len(self.known):
            return False
        direct = similarity(self.known, signature)
        nearest = self.known[np.argsort(-direct)[:_STRETCH_CANDIDATES]]
        undone = (_unstretched(signature, each if coarser else 1 / each) for each in _STRETCHES)
        fits = [similarity(nearest, each).max() for each in undone]
        best, factor = max(zip(fits, _STRETCHES, strict=True))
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
    radius, column = np.indices((RADII, ANGLES), np.float32)
    across, down = np.cos(column * np.pi / ANGLES), np.sin(column * np.pi / ANGLES) / factor
    angle, size = np.arctan2(down, across), np.hypot(down, across)
    return angle / np.pi * ANGLES % ANGLES, radius + np.log(size) / LOG_STEP
