"""Fitting the default X-ray method, from labelled scans, clean ones, or both."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pickglass.models.detector import Fitted, Samples
from pickglass.models.levels import scale_of, to_grey
from pickglass.models.xray.default import DefaultXrayDetector, Filter, pretrained
from pickglass.models.xray.default.large_fit import fit_large
from pickglass.models.xray.default.mining import (
    CLEAN,
    LABELLED,
    PLANTED,
    Examples,
    MinedCrops,
    Miner,
)
from pickglass.models.xray.default.network import Ensemble, Prefilter
from pickglass.models.xray.default.peaks import affordable_floors
from pickglass.models.xray.default.thresholds import FALSE_FINDINGS, MISS_RATE
from pickglass.models.xray.default.training import Schedule, train_folds, train_prefilter
from pickglass.models.xray.default.validation import (
    best_prefiltered,
    describe,
    expectations,
    out_of_fold,
)
from pickglass.models.xray.places import to_score
from pickglass.models.xray.pyramid import Pyramid
from pickglass.models.xray.scanner import Scanner, Survey
from pickglass.schemas import InputError, Sample, Thresholds
from pickglass.schemas.progress import Progress, quietly

# Small objects' share of the budget of false findings. Large ones have theirs, and the rest is left
# for good scans that a check stops.
_SMALL_SHARE = 0.4
_ENOUGH_OBJECTS = 30  # with fewer labelled, the miss rate is measured on planted ones too

# Clean peaks that are mined. Totals are over all scans, so that a small set gives more from each.
_PREFILTER_NEGATIVES, _FEWEST_NEGATIVES = 100_000, 20  # in all; and a scan
_CLASSIFIER_NEGATIVES = 40_000  # in all
_NEGATIVES_A_CROP = 2.5  # at least, so that they include all that the prefilter will pass
_MOST_NEGATIVES = 1000  # a scan

_PREFILTER_BATCH = 512
_PLANTS_A_STEP = 12  # objects planted in all, for each step of training
_PLANTS_A_SCAN = 4, 150  # the fewest and the most


@dataclass(frozen=True)
class DefaultXrayRecipe:
    """The settings of the default X-ray method, and its fitting."""

    miss_rate: float | None = None
    """The share of objects that may be missed; `MISS_RATE` if not set. Set alone, it is held."""
    false_findings: float | None = None
    """False findings allowed a scan; `FALSE_FINDINGS` if not set. Set alone, it is held."""
    filter_recall: float = 0.995
    """The share of objects that the prefilter should pass to the CNN."""
    crops: int = 56
    """The most clean peaks a scan that the prefilter may pass on average, whatever its recall."""
    steps: int = 1000
    """Batches that each classifier is trained on."""
    folds: int = 4
    """How many classifiers there are. Each is scored on the scans that it was not trained on."""
    ignore: np.ndarray | None = field(default=None, compare=False, repr=False)
    """bool, the size of a scan: where no object is reported."""
    seed: int = 0

    def fit(self, samples: Samples, progress: Progress = quietly) -> Fitted:
        """Measure the scanner, train the prefilter and the classifiers, and choose thresholds."""
        if len(samples) < self.folds:
            raise InputError(
                f"fitting needs at least {self.folds} scans, and there are {len(samples)}"
            )
        scanner, floors = self._survey(samples)
        white = scanner.exposure.white
        prefilter = self._train_prefilter(samples, white, floors)
        miner = self._miner(white, Filter(floors, prefilter, -np.inf), len(samples), True)
        mined = samples.map("Mining crops", miner)
        examples = Examples.join([scan.examples for scan in mined])
        kinds = sorted({box.label for scan in mined for box in scan.boxes if box.label})
        kind = _kind_numbers(examples, mined, kinds)
        classifiers = [pretrained.classifier(len(kinds)) for _ in range(self.folds)]
        schedule = Schedule(self.steps)
        outputs = train_folds(classifiers, examples, kind, schedule, self.seed, samples, progress)

        planted = sum(len(scan.boxes) for scan in mined) < _ENOUGH_OBJECTS
        min_logit = self._min_logit(examples, mined)
        scores = out_of_fold(examples, mined, outputs, min_logit, planted)
        targets = self.miss_rate or MISS_RATE, self.false_findings or FALSE_FINDINGS
        small = _SMALL_SHARE * targets[1]
        if planted and not self.false_findings:
            small = scores.affordable(small)
        review, reject = scores.choose(targets[0], small, self._held(planted))
        figures = expectations(examples, mined, scores, min_logit, review, planted)
        large = fit_large(scanner, samples, self.steps, targets[1], self.seed, progress)
        model = DefaultXrayDetector(
            scanner,
            Filter(floors, prefilter, min_logit),
            Ensemble(classifiers).eval(),
            kinds,
            review,
            large,
        )
        return Fitted(
            model,
            Thresholds(1.0, float(to_score(reject, review))),
            describe(figures, targets[0], small),
            figures,
        )

    def _survey(self, samples: Samples) -> tuple[Scanner, list[float]]:
        """The scanner, and the floors of the peaks."""

        def measure(_: int, sample: Sample) -> tuple[Survey, list[float]]:
            return Survey.of(sample, self.ignore), _floors(255, _, sample)

        surveys, floors = zip(*samples.map("Measuring the scanner", measure), strict=True)
        scanner = Scanner.learn(surveys, self.ignore)
        if len({each.levels[0] for each in surveys}) > 1:  # dim scans were taken at too few bits
            floors = tuple(samples.map("Measuring again", partial(_floors, scanner.exposure.white)))
        return scanner, np.median(floors, axis=0).tolist()

    def _held(self, planted: bool) -> str | None:
        """Which target to meet if both cannot be: the one that the user set alone.

        With neither set and misses measured on `planted` objects, it is that for false findings,
        since planted objects are harder than most real ones.
        """
        if self.miss_rate and not self.false_findings:
            return "misses"
        return "false findings" if not self.miss_rate and (self.false_findings or planted) else None

    def _miner(self, white: int, ranking: Filter, scans: int, for_classifier: bool) -> Miner:
        if for_classifier:
            negatives = max(_NEGATIVES_A_CROP * self.crops, _CLASSIFIER_NEGATIVES / scans)
        else:
            negatives = max(_FEWEST_NEGATIVES, _PREFILTER_NEGATIVES / scans)
        return Miner(
            white,
            ranking.floors,
            ranking,
            int(min(negatives, _MOST_NEGATIVES)),
            int(np.clip(_PLANTS_A_STEP * self.steps / scans, *_PLANTS_A_SCAN)),
            for_classifier,
            (self.seed, for_classifier),
            ignore=self.ignore,
        )

    def _train_prefilter(self, samples: Samples, white: int, floors: list[float]) -> Prefilter:
        """Teach the pretrained prefilter the peaks that it gets wrong on this line."""
        prefilter = pretrained.prefilter()
        miner = self._miner(white, Filter(floors, prefilter, -np.inf), len(samples), False)
        examples = Examples.join([scan.examples for scan in samples.map("Mining peaks", miner)])
        schedule = Schedule(3 * self.steps, _PREFILTER_BATCH)
        train_prefilter(prefilter, examples, schedule, np.random.default_rng(self.seed))
        return prefilter

    def _min_logit(self, examples: Examples, mined: list[MinedCrops]) -> float:
        """The prefilter's threshold: low enough for the recall, unless too many crops pass."""
        for_recall = min(
            np.quantile(best, 1 - self.filter_recall, method="lower")
            for source in (LABELLED, PLANTED)
            if len(best := best_prefiltered(examples, source))
        )
        clean = np.sort(examples.prefiltered[examples.source == CLEAN])[::-1]
        lowest = np.finfo(np.float32).min  # peaks of tiles and squeezed copies are below even this
        return float(max(for_recall, *clean[self.crops * len(mined) :][:1], lowest))


def _floors(white: int, _: int, sample: Sample) -> list[float]:
    grey = to_grey(sample.pixels)
    return affordable_floors(Pyramid.of(grey, scale_of(grey, white)))


def _kind_numbers(examples: Examples, mined: list[MinedCrops], kinds: list[str]) -> np.ndarray:
    """Each example's place among `kinds`, or -1."""
    numbers = np.full(len(examples.source), -1)
    for index in np.flatnonzero(examples.source == LABELLED):
        if label := mined[examples.scan[index]].boxes[examples.object_index[index]].label:
            numbers[index] = kinds.index(label)
    return numbers
