"""Learning to tell large objects from the line's goods, by planting them in its scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.detector import Samples, spread_over
from pickglass.models.levels import full_scale, to_grey
from pickglass.models.matching import within
from pickglass.models.xray.default import pretrained
from pickglass.models.xray.default.large import FIRST_OCTAVE, Blobs, LargeObjects
from pickglass.models.xray.default.mining import CLEAN, PLANTED, STORED, Examples, edges_of
from pickglass.models.xray.default.network import Ensemble
from pickglass.models.xray.default.projection import Plant, project_large
from pickglass.models.xray.default.thresholds import HIGHEST_LOGIT, LOGIT_STEP, exceeding
from pickglass.models.xray.default.training import Schedule, train_folds
from pickglass.models.xray.exposure import belt_of
from pickglass.models.xray.pyramid import Pyramid
from pickglass.models.xray.scanner import Scanner, visible
from pickglass.schemas import Box, Sample
from pickglass.schemas.progress import Progress

_BASE = FIRST_OCTAVE - 2  # classifiers see nothing finer, so scenes are made at this octave
_MOST_CLEAN = 12  # blobs kept from a scene in which objects are planted
_MOST_SCANS = 1000  # that scenes are made from, which bounds the time and memory
_SHARE = 0.25  # of the budget of false findings
_CYCLE = 3  # one scene in this many is left clean, to set the threshold on
_CLEAN_SCENES_A_STEP = 1  # so that longer training has more to learn from
_MOST_CLEAN_SCENES = 20  # from one scan

# How a scene differs from its scan.
_TURN, _SHIFT = 4, 0.1  # deviations: in degrees, and as a share of half the scan
_LOG_STRETCH, _LOG_THICKNESS = (-0.5, 0.3), (-0.15, 0.32)  # the ranges of the factors' logs

# Which blobs are examples. Both are in units of `Blobs.scales`.
_CLEARANCE = 3  # a clean blob is this far from any object
_THICKNESS = 1.5, 24  # a blob is on a plant only if the plant is about as thick as it


def fit_large(
    scanner: Scanner,
    samples: Samples,
    steps: int,
    false_findings: float,
    seed: int,
    progress: Progress,
) -> LargeObjects:
    """Train two classifiers of blobs, each on half of the scans, and set their threshold.

    Args:
        scanner: what was learned of the same scans.
        samples: the training scans.
        steps: the batches that each classifier is trained on.
        false_findings: how many are allowed a scan, for objects of all sizes.
        seed: for the scenes and the training.
        progress: is told of each step.
    """
    chosen = spread_over(len(samples), _MOST_SCANS)
    wanted = round(steps * _CLEAN_SCENES_A_STEP / len(chosen))
    clean_scenes = int(np.clip(wanted, 1, _MOST_CLEAN_SCENES))
    miner = SceneMiner(scanner.exposure.white, scanner.ignore, _CYCLE * clean_scenes, seed)
    parts, scenes = zip(*samples.map("Planting large objects", miner, chosen), strict=True)
    examples = Examples.join(parts)
    classifiers = [pretrained.classifier(large=True), pretrained.classifier(large=True)]
    kinds = np.full(len(examples.source), -1)
    logits = train_folds(classifiers, examples, kinds, Schedule(steps), seed, samples, progress)
    logits = logits[:, 0]
    allowed = _SHARE * false_findings * clean_scenes * len(chosen)
    review = _review_logit(examples, np.concatenate(scenes), logits, allowed)
    return LargeObjects(Ensemble(classifiers).eval(), review)


@dataclass(frozen=True)
class SceneMiner:
    """Makes examples from a scan, by way of `scenes` copies of it.

    A scene is the scan as its goods might lie on another day. Most have objects planted in them.
    """

    white: int
    ignore: np.ndarray | None
    scenes: int
    seed: int

    def __call__(self, index: int, sample: Sample) -> tuple[Examples, np.ndarray]:
        """The examples; and int (N,), the number of each one's scene, or -1 if that has plants."""
        rng = np.random.default_rng((self.seed, 3, index))
        grey = to_grey(sample.pixels)
        white, belt = full_scale(grey, self.white), belt_of(grey)
        small = Pyramid.of(visible(grey, belt, self.ignore), white).images[_BASE]
        labelled = np.zeros(small.shape, np.uint8)
        for box in sample.boxes:
            rows, columns = (slice(s.start >> _BASE, (s.stop >> _BASE) + 1) for s in box.slices)
            labelled[rows, columns] = 1
        parts, scenes = [], []
        for scene in range(self.scenes):
            image, marked = _varied(small, labelled, belt, rng) if scene else (small, labelled)
            boxes = [Box(*each[:4]) for each in cv2.connectedComponentsWithStats(marked)[2][1:]]
            plants: list[Plant] = []
            if scene % _CYCLE:
                image, plants = project_large(image, belt, rng)
            parts.append(_examples(index, image, white, boxes, plants, rng))
            scenes.append(np.full(len(parts[-1].source), -1 if scene % _CYCLE else scene))
        return Examples.join(parts), np.concatenate(scenes)


def _varied(
    small: np.ndarray, labelled: np.ndarray, belt: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """The scan stretched, turned, moved and made thicker or thinner; and its labels to match."""
    size = small.shape[::-1]
    middle = np.array(size) / 2
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, _TURN), 1)[:, :2]
    linear = linear * np.exp(rng.uniform(*_LOG_STRETCH, 2))
    mapping = np.column_stack([linear, middle * (1 + rng.normal(0, _SHIFT, 2)) - linear @ middle])
    levels = belt * (np.minimum(small, belt) / belt) ** np.exp(rng.uniform(*_LOG_THICKNESS))
    return [
        cv2.warpAffine(np.round(levels).astype(small.dtype), mapping, size, borderValue=belt),
        cv2.warpAffine(labelled * np.uint8(255), mapping, size).clip(0, 1),
    ]


def _examples(
    index: int,
    image: np.ndarray,
    white: int,
    labelled: Sequence[Box],
    plants: Sequence[Plant],
    rng: np.random.Generator,
) -> Examples:
    """Blobs on a plant of about their own size, and blobs clear of all objects."""
    reduced = Pyramid.of(image, white).images
    pyramid = Pyramid([image] * _BASE + reduced, white)
    blobs = Blobs.find(pyramid)
    points, units = blobs.points >> _BASE, blobs.scales[:, 0] / (1 << _BASE)
    object_index, unsure = np.full(len(points), -1), np.zeros(len(points), bool)
    for box in labelled:  # one far smaller than the blob cannot be what makes it
        size = max(box.width, box.height)
        unsure |= _near(points, box, _CLEARANCE * units) & (size > units)
    for number, plant in enumerate(plants):
        unsure |= _near(points, plant.box, _CLEARANCE * units)
        thickness = plant.body.sum() / max(plant.box.width, plant.box.height) / units
        for n in np.flatnonzero(within(points + 0.5, [plant.box], 0)[:, 0]):
            on = plant.body[points[n, 1] - plant.box.y, points[n, 0] - plant.box.x]
            if on and _THICKNESS[0] < thickness[n] < _THICKNESS[1]:
                object_index[n] = number
    clean = rng.permutation(np.flatnonzero(~unsure))[: _MOST_CLEAN if plants else None]
    taken = np.concatenate([clean, np.flatnonzero(object_index >= 0)])
    edges = edges_of(points, [plant.box for plant in plants], object_index)
    views = Blobs(blobs.points[taken], blobs.octaves[taken]).crops(pyramid, STORED)
    return Examples(
        views.astype(np.float16),
        np.where(object_index[taken] >= 0, PLANTED, CLEAN),
        np.full(len(taken), index),
        object_index[taken],
        blobs.points[taken],
        (edges / units[:, None])[taken].astype(np.float32),
        np.zeros(len(taken)),
    )


def _near(points: np.ndarray, box: Box, margins: np.ndarray) -> np.ndarray:
    offsets = np.abs(points - box.centre) - np.array([box.width, box.height]) / 2
    return offsets.max(axis=1, initial=-np.inf) <= margins


def _review_logit(
    examples: Examples, scenes: np.ndarray, logits: np.ndarray, allowed: float
) -> float:
    """The logit that the `allowed` number of scenes without plants reach, out of fold."""
    clean = scenes >= 0
    keys = examples.scan[clean] * (scenes.max(initial=0) + 1) + scenes[clean]
    worst = np.full(keys.max(initial=0) + 1, -np.inf)
    np.maximum.at(worst, keys, logits[clean])
    levels = np.arange(0, HIGHEST_LOGIT, LOGIT_STEP)
    return float(levels[np.argmax(exceeding(worst, levels) <= allowed)])
