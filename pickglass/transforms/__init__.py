"""The Beam transforms.

    rows | Inspect(model)

is, in stages that each take and give one `Scan`,

    rows | LoadScans(model) | DetectDefects() | Decide()
"""

from typing import Any

from pickglass.transforms.aggregate import AggregateConfusion
from pickglass.transforms.alerts import AlertOnJump, CountWindows
from pickglass.transforms.commit import CommitResults
from pickglass.transforms.decide import Decide, Result
from pickglass.transforms.detect import DetectDefects, RunDetector
from pickglass.transforms.fabric import DetectPeriod, Normalize, ScoreMotifs, SegmentDefects
from pickglass.transforms.inspect import Inspect, Inspected
from pickglass.transforms.load import LoadScans
from pickglass.transforms.run import ReadManifest, SkipDone, WriteRun
from pickglass.transforms.scan import Scan
from pickglass.transforms.stage import Stage
from pickglass.transforms.watch import WatchFolder
from pickglass.transforms.xray import ClassifyCrops, ExtractCrops, SegmentThresholdStack

__all__ = [
    "AggregateConfusion",
    "AlertOnJump",
    "ClassifyCrops",
    "CommitResults",
    "CountWindows",
    "Decide",
    "DetectDefects",
    "DetectPeriod",
    "ExtractCrops",
    "Inspect",
    "Inspected",
    "LoadScans",
    "Normalize",
    "PickglassModelHandler",
    "ReadManifest",
    "Result",
    "RunDetector",
    "Scan",
    "ScoreMotifs",
    "SegmentDefects",
    "SegmentThresholdStack",
    "SkipDone",
    "Stage",
    "WatchFolder",
    "WriteRun",
]


def __getattr__(name: str) -> Any:
    if name == "PickglassModelHandler":  # Beam's ML package is slow to import, and audits need none
        from pickglass.transforms.inference import PickglassModelHandler

        return PickglassModelHandler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
