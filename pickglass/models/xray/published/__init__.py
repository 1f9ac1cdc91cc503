"""The X-ray method of Boresta, Colombo and De Santis (arXiv 2207.12720)."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from torch import nn

from pickglass.models.detector import XrayDetector
from pickglass.models.ignore import inspected, pack, unpack
from pickglass.models.xray import networks
from pickglass.models.xray.exposure import Exposure
from pickglass.models.xray.places import conclude, to_score
from pickglass.models.xray.published import network
from pickglass.models.xray.published.filter import Filter, centres
from pickglass.schemas import Finding, Inspection, Pixels


@dataclass(frozen=True)
class Segmented:
    grey: np.ndarray
    white: int
    boxes: np.ndarray
    areas: np.ndarray


@dataclass(frozen=True)
class Model(XrayDetector):
    method = "published"

    exposure: Exposure
    filter: Filter
    design: network.Design
    network: nn.Module
    ignore: np.ndarray | None = None

    def segment(self, pixels: Pixels) -> Segmented:
        grey, white = self.exposure.check(pixels)
        boxes, areas = self.filter.candidates(grey, white)
        wanted = inspected(self.ignore, centres(boxes), grey.shape)
        return Segmented(grey, white, boxes[wanted], areas[wanted])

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
        return conclude(found, objects.boxes, objects.grey.shape, self.ignore)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = {
            "exposure": asdict(self.exposure),
            "filter": asdict(self.filter),
            "design": asdict(self.design),
        }
        return settings, networks.weights(self.network, "") | pack(self.ignore)

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        design = network.Design(**settings["design"])
        trained = networks.restore(design.build(), arrays, "")
        return cls(
            Exposure(**settings["exposure"]),
            Filter(**settings["filter"]),
            design,
            trained,
            unpack(arrays),
        )
