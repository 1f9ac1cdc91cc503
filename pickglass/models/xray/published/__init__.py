"""The X-ray method of Boresta, Colombo and De Santis (arXiv 2207.12720)."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from torch import nn

from pickglass.models import networks
from pickglass.models.detector import XrayDetector
from pickglass.models.ignore import inspected
from pickglass.models.xray.default.large import Blobs, LargeObjects
from pickglass.models.xray.places import conclude, to_score
from pickglass.models.xray.published import network
from pickglass.models.xray.published.filter import Filter, centres
from pickglass.models.xray.scanner import Checked, Scanner
from pickglass.schemas import Finding, Inspection, Pixels


@dataclass(frozen=True)
class Segmented:
    """A checked scan and its candidates, small and large."""

    scan: Checked
    boxes: np.ndarray
    """int (N, 4): the x, y, width and height of each object that the filter kept."""
    areas: np.ndarray
    """int (N,), in pixels."""
    blobs: Blobs


@dataclass(frozen=True)
class PublishedXrayDetector(XrayDetector):
    method = "published"

    scanner: Scanner
    filter: Filter
    design: network.Design
    network: nn.Module
    large: LargeObjects | None
    """The paper's filter drops what is larger than its labels, so the default's search is added."""

    def segment(self, pixels: Pixels) -> Segmented:
        scan = self.scanner.check(pixels)
        boxes, areas = self.filter.candidates(scan.pyramid.images[0], scan.pyramid.white)
        wanted = inspected(self.scanner.ignore, centres(boxes))
        return Segmented(scan, boxes[wanted], areas[wanted], Blobs.find(scan.visible))

    def crop(self, objects: Segmented) -> tuple[Segmented, np.ndarray, np.ndarray]:
        whole = objects.scan.pyramid
        views = network.crops(whole.images[0], whole.white, centres(objects.boxes))
        return objects, views, objects.blobs.crops(objects.scan.visible)

    def classify(self, crops: tuple[Segmented, np.ndarray, np.ndarray]) -> Inspection:
        objects, views, blob_views = crops
        shape = objects.scan.pyramid.shape
        scores = to_score(networks.predict(self.network, views, batch=8)[:, 0], 0.0)
        found = [
            Finding(x, y, width, height, area=area, score=score)
            for (x, y, width, height), area, score in zip(
                objects.boxes.tolist(), objects.areas.tolist(), scores.tolist(), strict=True
            )
        ]
        large = self.large.classify(objects.blobs, blob_views, shape) if self.large else []
        return conclude(
            found,
            large + objects.scan.opaque,
            objects.boxes,
            shape,
            self.scanner.ignore,
            objects.scan.seam_error,
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.scanner.state()
        settings |= {"filter": asdict(self.filter), "design": asdict(self.design)}
        more, weights = self.large.state() if self.large else ({}, {})
        return settings | more, arrays | weights | networks.weights(self.network, "")

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        design = network.Design(**settings["design"])
        return cls(
            Scanner.from_state(settings, arrays),
            Filter(**settings["filter"]),
            design,
            networks.restore(design.build(), arrays, ""),
            LargeObjects.from_state(settings, arrays),
        )
