"""The default X-ray method: dark peaks, a cheap prefilter, and then an ensemble of small CNNs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pickglass.models import networks
from pickglass.models.detector import XrayDetector
from pickglass.models.ignore import inspected
from pickglass.models.xray.default import network
from pickglass.models.xray.default.decide import merge
from pickglass.models.xray.default.format_1 import Format1Classifier
from pickglass.models.xray.default.large import Blobs, LargeObjects
from pickglass.models.xray.default.peaks import find_peaks
from pickglass.models.xray.places import MOST_CROPS, conclude, thin, to_score
from pickglass.models.xray.pyramid import Pyramid
from pickglass.models.xray.scanner import Checked, Scanner
from pickglass.schemas import Finding, Inspection, Pixels

SAME_PEAK = 4.0
"""Of two peaks within this many pixels, only the better goes on to the classifiers."""

_CHUNK = 2048  # peaks prefiltered at a time: few calls to torch, and little memory for each


@dataclass(frozen=True)
class Filter:
    """The cheap tests ahead of the CNN."""

    floors: list[float]
    """By octave, the least strength of a peak."""
    prefilter: network.Prefilter
    min_logit: float
    """The prefilter's logit that a peak must reach."""

    def rank(self, pyramid: Pyramid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sort peaks by the prefilter's logit, highest first.

        Args:
            pyramid: the scan.
            points: int (N, 2) x, y.

        Returns:
            The sorted points, and their logits, float32 (N,).
        """
        parts = np.array_split(points, len(points) // _CHUNK + 1)
        logits = np.concatenate(
            [
                networks.predict(self.prefilter, network.patches(pyramid, part), _CHUNK)
                for part in parts
            ]
        )
        order = np.argsort(-logits, kind="stable")
        return points[order], logits[order]

    def keep(self, points: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The indices of the peaks, as `rank` sorted them, that go on to the classifiers.

        If too many would, it gives one more than `MOST_CROPS`, by which `conclude` can tell.
        """
        return thin(points[logits >= self.min_logit], SAME_PEAK, MOST_CROPS + 1)


@dataclass(frozen=True)
class Segmented:
    """A checked scan and its candidates, small and large."""

    scan: Checked
    points: np.ndarray
    """int (N, 2): the x, y of the peaks that passed the prefilter."""
    blobs: Blobs


@dataclass(frozen=True)
class DefaultXrayDetector(XrayDetector):
    method = "default"

    scanner: Scanner
    filter: Filter
    ensemble: network.Ensemble
    kinds: list[str]
    """The names of the kinds of object that the labels had, if any."""
    review_logit: float
    """The ensemble's logit that scores 1."""
    large: LargeObjects | None
    """None in a model of format 1."""

    def segment(self, pixels: Pixels) -> Segmented:
        scan = self.scanner.check(pixels)
        peaks = find_peaks(scan.pyramid, self.filter.floors)[0]
        points, logits = self.filter.rank(
            scan.pyramid, peaks[inspected(self.scanner.ignore, peaks)]
        )
        return Segmented(scan, points[self.filter.keep(points, logits)], Blobs.find(scan.visible))

    def crop(self, objects: Segmented) -> tuple[Segmented, np.ndarray, np.ndarray]:
        scan = objects.scan
        return (
            objects,
            network.crops(scan.pyramid, objects.points),
            objects.blobs.crops(scan.visible),
        )

    def classify(self, crops: tuple[Segmented, np.ndarray, np.ndarray]) -> Inspection:
        objects, views, blob_views = crops
        points, shape = objects.points, objects.scan.pyramid.shape
        outputs = self.ensemble.outputs(views, self.review_logit)
        leaders, boxes = merge(points, outputs, shape)
        scores = to_score(outputs[leaders, 0], self.review_logit)
        small = [
            Finding(x, y, width, height, self._kind(output), area=width * height, score=score)
            for (x, y, width, height), output, score in zip(
                boxes.tolist(), outputs[leaders], scores.tolist(), strict=True
            )
        ]
        large = self.large.classify(objects.blobs, blob_views, shape) if self.large else []
        proposals = np.hstack([points, np.ones_like(points)])
        return conclude(
            small,
            large + objects.scan.opaque,
            proposals,
            shape,
            self.scanner.ignore,
            objects.scan.seam_error,
        )

    def _kind(self, output: np.ndarray) -> str | None:
        return self.kinds[output[network.KINDS].argmax()] if self.kinds else None

    # The stored names date from format 1: "screen" is the prefilter, "bar" is its least logit, and
    # the "judges" of the "panel" are the classifiers of the ensemble.
    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.scanner.state()
        settings |= {
            "floors": self.filter.floors,
            "bar": self.filter.min_logit,
            "judges": len(self.ensemble),
            "kinds": self.kinds,
            "review_logit": self.review_logit,
        }
        arrays |= networks.weights(self.filter.prefilter, "screen.")
        arrays |= networks.weights(self.ensemble, "panel.judges.")
        more, weights = self.large.state() if self.large else ({}, {})
        return settings | more, arrays | weights

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        prefilter = networks.restore(network.Prefilter(), arrays, "screen.")
        classifier = (
            network.CropClassifier
            if "panel.judges.0.fine.0.weight" in arrays
            else Format1Classifier
        )
        classifiers = [classifier(len(settings["kinds"])) for _ in range(settings["judges"])]
        return cls(
            Scanner.from_state(settings, arrays),
            Filter(settings["floors"], prefilter, settings["bar"]),
            networks.restore(network.Ensemble(classifiers), arrays, "panel.judges."),
            settings["kinds"],
            settings["review_logit"],
            LargeObjects.from_state(settings, arrays),
        )
