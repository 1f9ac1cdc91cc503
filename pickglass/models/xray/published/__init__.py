"""The X-ray method of Boresta, Colombo and De Santis (arXiv 2207.12720)."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from torch import nn

from pickglass.models.detector import XrayDetector
from pickglass.models.ignore import inspected
from pickglass.models.xray import networks
from pickglass.models.xray.places import conclude, to_score
from pickglass.models.xray.published import network
from pickglass.models.xray.published.filter import Filter, centres
from pickglass.models.xray.scanner import Scanner
from pickglass.schemas import Finding, Inspection, Pixels


@dataclass(frozen=True)
class Segmented:
    grey: np.ndarray
    white: int
    boxes: np.ndarray
    areas: np.ndarray
    opaque: list[Finding]


@dataclass(frozen=True)
class Model(XrayDetector):
    method = "published"

    scanner: Scanner
    filter: Filter
    design: network.Design
    network: nn.Module

    def segment(self, pixels: Pixels) -> Segmented:
        scan = self.scanner.check(pixels)
        grey, white = scan.pyramid.images[0], scan.pyramid.white
        boxes, areas = self.filter.candidates(grey, white)
        wanted = inspected(self.scanner.ignore, centres(boxes))
        return Segmented(grey, white, boxes[wanted], areas[wanted], scan.opaque)

    def crop(self, objects: Segmented) -> tuple[Segmented, np.ndarray]:
        return objects, network.crops(objects.grey, objects.white, centres(objects.boxes))

    def classify(self, crops: tuple[Segmented, np.ndarray]) -> Inspection:
        objects, views = crops
        scores = to_score(networks.predict(self.network, views, batch=8)[:, 0], 0.0)
        found = [
            Finding(x, y, width, height, area=area, score=score)
            for (x, y, width, height), area, score in zip(
                objects.boxes.tolist(), objects.areas.tolist(), scores.tolist(), strict=True
            )
        ]
        return conclude(
            found, objects.opaque, objects.boxes, objects.grey.shape, self.scanner.ignore
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.scanner.state()
        settings |= {"filter": asdict(self.filter), "design": asdict(self.design)}
        return settings, arrays | networks.weights(self.network, "")

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        design = network.Design(**settings["design"])
        trained = networks.restore(design.build(), arrays, "")
        return cls(
            Scanner.from_state(settings, arrays), Filter(**settings["filter"]), design, trained
        )
