"""All detectors in one chain."""

from collections.abc import Sequence
from dataclasses import dataclass

import apache_beam as beam

from pickglass.models.registry import Kind
from pickglass.transforms.fabric import Normalize, ScoreMotifs, SegmentDefects
from pickglass.transforms.scan import Scan
from pickglass.transforms.stage import DetectorStage, Stage
from pickglass.transforms.xray import ClassifyCrops, ExtractCrops, SegmentThresholdStack


class RunDetector(DetectorStage):
    """Sets `inspection` in one step, for a kind of detector that has no stages of its own."""

    kind = Kind("any", {})

    def apply(self, scan: Scan) -> None:
        assert scan.detector is not None
        assert scan.pixels is not None
        scan.inspection = scan.detector.inspect(scan.pixels)

    def _takes(self, scan: Scan) -> bool:
        return scan.model is not None and type(self).__name__ in scan.model.kind.stages


@dataclass
class DetectDefects(beam.PTransform):
    """From loaded scans to inspected ones, each by its own model.

    It is a straight chain, since a merge would serialise pixels.

    Args:
        before: stages of your own, to run ahead of the detectors.
        after: those to run behind them.
    """

    before: Sequence[Stage] = ()
    after: Sequence[Stage] = ()

    def stages(self) -> list[Stage]:
        """All of them, in order."""
        fabric = Normalize(), ScoreMotifs(), SegmentDefects()
        xray = SegmentThresholdStack(), ExtractCrops(), ClassifyCrops()
        return [*self.before, *fabric, *xray, RunDetector(), *self.after]

    def expand(self, scans: beam.PCollection) -> beam.PCollection:
        for number, stage in enumerate(self.stages(), 1):
            scans |= f"{number}. {type(stage).__name__}" >> stage
        return scans
