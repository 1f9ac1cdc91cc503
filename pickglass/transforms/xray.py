"""The X-ray stages."""

from pickglass.models.detector import XrayDetector
from pickglass.transforms.stage import Scan, Stage


class SegmentThresholdStack(Stage):
    """Finds the dark objects that pass the cheap tests: by thresholds, or as peaks."""

    def apply(self, scan: Scan) -> None:
        if isinstance(scan.detector, XrayDetector):
            assert scan.pixels is not None
            scan.work = scan.detector.segment(scan.pixels)


class ExtractCrops(Stage):
    """Cuts out what the CNN will see.

    The crops stay with their scan, so one with none is not lost.
    """

    def apply(self, scan: Scan) -> None:
        if isinstance(scan.detector, XrayDetector):
            scan.work = scan.detector.crop(scan.work)


class ClassifyCrops(Stage):
    """Runs the CNN, on CUDA when present, and sets `inspection`.

    A batch never mixes scans, so a score does not depend on what else was in flight.
    """

    def apply(self, scan: Scan) -> None:
        if isinstance(scan.detector, XrayDetector):
            scan.inspection, scan.work = scan.detector.classify(scan.work), None
