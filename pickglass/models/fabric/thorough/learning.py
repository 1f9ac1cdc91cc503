"""Learning the network's opinion of one style, from clean frames and defects planted in them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.thorough.backbone import PATCH, TILE, Backbone
from pickglass.models.fabric.thorough.opinion import Discriminant, Opinion, near, resized
from pickglass.models.fabric.thorough.practice import varied, with_defects

_ZOOMS = (0.3, 1.2)  # the least and most that a frame is resized by
_PRACTICE_PATCHES = 18_000  # in all practice frames together
_MOST_PRACTICE_FRAMES = 200
_DEFECTIVE, _CLEAN = 0.15, 0.03  # of a patch that is covered; and at most, of any beside it
_NO_FOLD = 2  # the label of cloth that is not learned from
_MOST_FLAWED = 0.3  # over more of a frame, it is the cloth's own look
_SHRINKAGE = 0.03  # of the mean variance, which is added in every direction

_USUAL_LIMITS = np.array([4.5, 1.3])  # by `Measures.maps`, for cloth in general
_HEADROOM = np.array([1.7, 1.5])  # times the highest that a held-out clean frame usually reaches
# With too few frames for a median, a flaw must not raise the limits. It is what lies over this many
# times the 90th percentile of a frame.
_FLAW = 4
_FURTHER = 0.25  # in logs: how much more distant than any of those a frame of the style may be


@dataclass(frozen=True)
class Patches:
    """Described patches, with what is known of each."""

    features: np.ndarray
    """Shape (N, features)."""
    defective: np.ndarray
    """bool (N,)."""
    fold: np.ndarray
    """Shape (N,): the half of the clean cloth that it shows, 0 or 1."""

    def discriminant(self, fold: int | None = None) -> Discriminant:
        """Of one fold, or of all."""
        own = np.full(len(self.fold), True) if fold is None else self.fold == fold
        clean = self.features[own & ~self.defective]
        # A small image may have had all of its defects planted in the other fold.
        defects = self.features[self.defective & (own | ~own[self.defective].any())]
        variances, axes = np.linalg.eigh((clean.T @ clean).astype(float) / len(clean))
        whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean())
        direction = (defects.mean(axis=0) - clean.mean(axis=0)) @ whitening
        direction /= np.linalg.norm(direction)
        return Discriminant(whitening.astype(np.float32), direction.astype(np.float32))


def learn_opinion(
    backbone: Backbone,
    frames: Sequence[Frame],
    flaws: Sequence[np.ndarray],
    size: int,
    seed: int,
    workers: int,
) -> Opinion:
    """Learn one style. The result has no marks yet.

    Args:
        backbone: Describes the patches.
        frames: Clean cloth.
        flaws: For each frame, a mask at any scale of the places not to learn from.
        size: About how many patches a frame is resized to.
        seed: For the practice frames.
        workers: How many threads to use.
    """
    area = np.median([frame.box.width * frame.box.height for frame in frames])
    zoom = float(np.clip(PATCH * np.sqrt(size / area), *_ZOOMS))
    images = [resized(frame, zoom) for frame in frames]
    folds = [_folds(image.shape[:2], n, len(images)) for n, image in enumerate(images)]
    for fold, flaw in zip(folds, flaws, strict=True):
        if (flawed := near(flaw, _by_patch(fold).shape)).mean() < _MOST_FLAWED:
            fold[flawed.repeat(PATCH, 0).repeat(PATCH, 1)] = _NO_FOLD

    def practise(number: int) -> tuple[np.ndarray, ...]:
        rng, shown = np.random.default_rng((seed, number)), number % len(images)
        image, fold = varied(images[shown], folds[shown], rng)
        image, covered = with_defects(image, rng)
        covered = cv2.resize(covered, _by_patch(covered).shape[::-1], interpolation=cv2.INTER_AREA)
        known = (covered > _DEFECTIVE) | (cv2.dilate(covered, None) < _CLEAN)
        known &= _by_patch(fold) != _NO_FOLD
        return backbone.describe(image)[known], covered[known] > _DEFECTIVE, _by_patch(fold)[known]

    count = round(_PRACTICE_PATCHES / _by_patch(folds[0])[:TILE, :TILE].size)
    count = min(count, _MOST_PRACTICE_FRAMES)
    with ThreadPoolExecutor(workers) as pool:
        parts, described = (
            list(pool.map(practise, range(count))),
            list(pool.map(backbone.describe, images)),
        )
    rng = np.random.default_rng(seed)
    for features, fold in zip(described, map(_by_patch, folds), strict=True):
        taken = (rng.random(fold.shape) < TILE**2 / fold.size) & (fold != _NO_FOLD)
        parts.append((features[taken], np.zeros(taken.sum(), bool), fold[taken]))
    patches = Patches(*map(np.concatenate, zip(*parts, strict=True)))

    halves = [patches.discriminant(fold) for fold in (0, 1)]
    highest, distances = [], []
    for features, fold in zip(described, map(_by_patch, folds), strict=True):
        first, second = (half.measure(features) for half in halves)
        maps = np.where(fold, first.maps, second.maps) * (fold != _NO_FOLD)
        unflawed = _FLAW * np.quantile(maps, 0.9, axis=(1, 2)) if len(frames) < 3 else np.inf
        highest.append(np.minimum(maps.max(axis=(1, 2)), unflawed))
        distances.append(np.where(fold, first.distance, second.distance).max())
    limits = np.maximum(_USUAL_LIMITS, _HEADROOM * np.median(highest, axis=0))
    most_distant = float(np.max(distances)) + _FURTHER
    return Opinion(backbone, zoom, patches.discriminant(), limits, most_distant)


def _folds(shape: tuple[int, ...], number: int, count: int) -> np.ndarray:
    """uint8: each pixel's fold. Frames take turns, and a lone one is halved across its length."""
    if count > 1:
        return np.full(shape, number % 2, np.uint8)
    return (2 * np.indices(shape)[np.argmax(shape)] >= max(shape)).view(np.uint8)


def _by_patch(pixels: np.ndarray) -> np.ndarray:
    return pixels[PATCH // 2 :: PATCH, PATCH // 2 :: PATCH]
