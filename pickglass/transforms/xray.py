"""The X-ray stages."""

from pickglass.models.detector import XrayDetector
from pickglass.models.registry import XRAY
from pickglass.transforms.scan import Scan
from pickglass.transforms.stage import DetectorStage


class SegmentThresholdStack(DetectorStage):
    """Checks that the scan is whole and sharp, and finds the dark objects worth classifying."""

    kind = XRAY

    def apply(self, scan: Scan) -> None:
        assert scan.pixels is not None
        scan.work = _detector(scan).segment(scan.pixels)


class ExtractCrops(DetectorStage):
    """Cuts out what the CNN will see.

    The crops stay with their scan, so one with none is not lost.
    """

    kind = XRAY

    def apply(self, scan: Scan) -> None:
        scan.work = _detector(scan).crop(scan.work)


class ClassifyCrops(DetectorStage):
    """Runs the CNN, on CUDA when present, and sets `inspection`.

    A batch never mixes scans, so a score does not depend on what else was in flight.
    """

    kind = XRAY

    def apply(self, scan: Scan) -> None:
        scan.inspection, scan.work = _detector(scan).classify(scan.work), None


def _detector(scan: Scan) -> XrayDetector:
    assert isinstance(scan.detector, XrayDetector)
    return scan.detector
