"""The default X-ray method: background-free peaks, a cheap screen, then a panel of small CNNs."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from pickglass.models.detector import XrayDetector
from pickglass.models.ignore import inspected, pack, unpack
from pickglass.models.xray import networks
from pickglass.models.xray.default import network
from pickglass.models.xray.default.decide import merge
from pickglass.models.xray.default.peaks import Pyramid, find_peaks
from pickglass.models.xray.exposure import Exposure
from pickglass.models.xray.places import MOST_CROPS, conclude, thin, to_score
from pickglass.schemas import Finding, Inspection, Pixels


@dataclass(frozen=True)
class Filter:
    """The cheap tests ahead of the CNN."""

    floors: list[float]
    screen: network.Screen
    bar: float
    """The screen's logit that a peak must reach."""

    def rank(self, pyramid: Pyramid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The peaks' x, y and the screen's logit for each, likeliest first."""
        parts = np.array_split(points, len(points) // 512 + 1)  # small enough to stay in cache
        logits = np.concatenate(
            [networks.predict(self.screen, network.glances(pyramid, part), 1024) for part in parts]
        )
        order = np.argsort(-logits, kind="stable")
        return points[order], logits[order]

    def keep(self, points: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Indices of the ranked peaks that go on; one more than `MOST_CROPS` if too many do."""
        return thin(points[logits >= self.bar], 4.0, MOST_CROPS + 1)


@dataclass(frozen=True)
class Model(XrayDetector):
    method = "default"

    exposure: Exposure
    filter: Filter
    panel: network.Panel
    kinds: list[str]
    review_logit: float
    ignore: np.ndarray | None = None

    def segment(self, pixels: Pixels) -> tuple[Pyramid, np.ndarray]:
        pyramid = Pyramid.of(*self.exposure.check(pixels))
        peaks = find_peaks(pyramid, self.filter.floors)[0]
        points, logits = self.filter.rank(
            pyramid, peaks[inspected(self.ignore, peaks, pixels.shape)]
        )
        return pyramid, points[self.filter.keep(points, logits)]

    def crop(
        self, objects: tuple[Pyramid, np.ndarray]
    ) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
        pyramid, points = objects
        return pyramid.images[0].shape, points, network.crops(pyramid, points)

    def classify(self, crops: tuple[tuple[int, ...], np.ndarray, np.ndarray]) -> Inspection:
        shape, points, views = crops
        outputs = networks.predict(self.panel, views)
        leaders, boxes = merge(points, outputs, shape)
        scores = to_score(outputs[leaders, 0], self.review_logit)
        found = [
            Finding(x, y, width, height, self._kind(output), area=width * height, score=score)
            for (x, y, width, height), output, score in zip(
                boxes.tolist(), outputs[leaders], scores.tolist(), strict=True
            )
        ]
        return conclude(found, np.hstack([points, np.ones_like(points)]), shape, self.ignore)

    def _kind(self, output: np.ndarray) -> str | None:
        return self.kinds[output[5:].argmax()] if self.kinds else None

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = {
            "exposure": asdict(self.exposure),
            "floors": self.filter.floors,
            "bar": self.filter.bar,
            "judges": len(self.panel.judges),
            "kinds": self.kinds,
            "review_logit": self.review_logit,
        }
        return settings, networks.weights(self.filter.screen, "screen.") | networks.weights(
            self.panel, "panel."
        ) | pack(self.ignore)

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        screen = networks.restore(network.Screen(), arrays, "screen.")
        judges = [network.Judge(len(settings["kinds"])) for _ in range(settings["judges"])]
        return cls(
            Exposure(**settings["exposure"]),
            Filter(settings["floors"], screen, settings["bar"]),
            networks.restore(network.Panel(judges), arrays, "panel."),
            settings["kinds"],
            settings["review_logit"],
            unpack(arrays),
        )
