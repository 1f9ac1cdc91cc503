"""Both detectors in one chain."""

import apache_beam as beam

from pickglass.transforms.fabric import Normalize, ScoreMotifs, SegmentDefects
from pickglass.transforms.stage import Stage
from pickglass.transforms.xray import ClassifyCrops, ExtractCrops, SegmentThresholdStack


class DetectDefects(beam.PTransform):
    """From loaded scans to inspected ones.

    A straight chain, since a merge would serialise pixels.
    """

    @staticmethod
    def stages() -> list[Stage]:
        fabric = Normalize(), ScoreMotifs(), SegmentDefects()
        return [*fabric, SegmentThresholdStack(), ExtractCrops(), ClassifyCrops()]

    def expand(self, scans: beam.PCollection) -> beam.PCollection:
        for stage in self.stages():
            scans |= stage
        return scans
