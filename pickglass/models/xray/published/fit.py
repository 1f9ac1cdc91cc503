"""Fitting the published X-ray method."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pickglass.models.detector import Fitted, Samples
from pickglass.models.ignore import inspected
from pickglass.models.levels import full_scale, to_grey
from pickglass.models.matching import within
from pickglass.models.xray.default.large_fit import fit_large
from pickglass.models.xray.default.thresholds import FALSE_FINDINGS
from pickglass.models.xray.places import outline_points
from pickglass.models.xray.published import PublishedXrayDetector, network
from pickglass.models.xray.published.calibrate import calibrate
from pickglass.models.xray.published.filter import Filter, centres
from pickglass.models.xray.published.training import FOLDS, Crops, cross_validate, mean_f2, train
from pickglass.models.xray.scanner import Scanner, Survey
from pickglass.schemas import InputError, Sample, Step, Thresholds
from pickglass.schemas.progress import Progress, quietly

_FALSE_CROPS = 5135  # as many as the paper had
_CLEARANCE = 8  # pixels from any label, beyond which a candidate is false


@dataclass(frozen=True)
class PublishedXrayRecipe:
    """The settings of the published X-ray method, and its fitting."""

    miss_rate: float = 0.02
    """The share of labelled objects that the filter may miss."""
    search: int = 0
    """How many random designs to cross-validate beside the standard one."""
    epochs: int | None = None
    """Overrides the design's."""
    steps: int = 1000
    """How long the search for large objects trains, as in the default method."""
    ignore: np.ndarray | None = field(default=None, compare=False, repr=False)
    """bool, the size of a scan: where no object is reported."""
    seed: int = 0

    def fit(self, samples: Samples, progress: Progress = quietly) -> Fitted:
        """Calibrate the filter, train the CNN on its crops, and add the large-object search."""
        if len(samples) < 2:
            raise InputError("fitting needs at least 2 scans, and there is 1")
        scanner, mt_filter, crops, figures = self.prepare(samples)
        design, figures["search"] = self._search(crops, progress)
        cnn = train(design, crops, self.seed, progress)
        large = fit_large(scanner, samples, self.steps, FALSE_FINDINGS, self.seed, progress)
        model = PublishedXrayDetector(scanner, mt_filter, design, cnn, large)
        filtered = (
            f"Thresholds {mt_filter.first} to {mt_filter.last} of 24, "
            f"closed with {mt_filter.closing} px. "
            f"On the training scans it passes {figures['crops_per_scan']:.0f} candidates a scan "
            f"and reaches {figures['filter_recall']:.1%} of {figures['objects']:,} objects."
        )
        trained = (
            f"Trained on {crops.true.sum():,} true and "
            f"{(~crops.true).sum():,} false crops: {design}."
        )
        if self.search:
            trained += (
                f" Its cross-validated F2 is {max(row['f2'] for row in figures['search']):.3f}."
            )
        return Fitted(
            model, Thresholds(), [Step("Filter", filtered), Step("CNN", trained)], figures
        )

    def prepare(self, samples: Samples) -> tuple[Scanner, Filter, Crops, dict[str, Any]]:
        """Everything before the CNN: the calibrated filter, the crops, and figures on both."""
        surveys = samples.map("Measuring the scanner", lambda _, each: Survey.of(each, self.ignore))
        scanner = Scanner.learn(surveys, self.ignore)
        mt_filter = calibrate(samples, scanner.exposure.white, self.miss_rate)
        mine = partial(
            self._mine, mt_filter, scanner.exposure.white, -(-_FALSE_CROPS // len(samples))
        )
        views, true, passed, reached = zip(*samples.map("Mining crops", mine), strict=True)
        scan = np.repeat(np.arange(len(true)), [len(part) for part in true])
        crops = Crops(np.concatenate(views), np.concatenate(true), scan)
        figures = {
            "scans": len(samples),
            "objects": int(crops.true.sum()),
            "crops_per_scan": float(np.mean(passed)),
            "filter_recall": float(sum(reached) / crops.true.sum()),
        }
        return scanner, mt_filter, crops, figures

    def _mine(
        self, mt_filter: Filter, white: int, most: int, index: int, sample: Sample
    ) -> tuple[np.ndarray, np.ndarray, int, int]:
        """A crop of each labelled object and of `most` false candidates; and how the filter did."""
        rng = np.random.default_rng((self.seed, index))
        grey = to_grey(sample.pixels)
        white = full_scale(grey, white)
        boxes = outline_points(grey, sample.boxes)
        points = centres(mt_filter.candidates(grey, white)[0])
        points = points[inspected(self.ignore, points.astype(int))]
        false = rng.permutation(points[~within(points, boxes, _CLEARANCE).any(axis=1)])[:most]
        true = np.array([box.centre for box in boxes], int).reshape(-1, 2)
        views = network.crops(grey, white, np.vstack([true, false])).astype(np.float16)
        return (
            views,
            np.arange(len(views)) < len(true),
            len(points),
            int(within(points, boxes).any(axis=0).sum()),
        )

    def _search(
        self, crops: Crops, progress: Progress
    ) -> tuple[network.Design, list[dict[str, Any]]]:
        """The design with the best cross-validated F2, and the table of all that were tried."""
        rng = np.random.default_rng(self.seed)
        designs = [network.Design(), *(network.Design.draw(rng) for _ in range(self.search))]
        designs = [replace(design, epochs=self.epochs or design.epochs) for design in designs]
        if not self.search:
            return designs[0], []
        if len(np.unique(crops.scan)) < FOLDS:
            raise InputError(f"a search needs crops from at least {FOLDS} scans")
        table: list[dict[str, Any]] = []
        for design in designs:
            progress("Searching", len(table), len(designs))
            table.append(
                {"design": asdict(design), "f2": mean_f2(cross_validate(design, crops, self.seed))}
            )
        progress("Searching", len(designs), len(designs))
        return designs[int(np.argmax([row["f2"] for row in table]))], table
