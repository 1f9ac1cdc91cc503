"""The Beam stages. Each takes and gives one `Scan`, and passes on those that are not its own.

rows | LoadScans(models) | DetectDefects() | Decide() | CommitResults(run)
"""

from pickglass.transforms.aggregate import AggregateConfusion
from pickglass.transforms.alerts import AlertOnJump, CountWindows
from pickglass.transforms.commit import CommitResults
from pickglass.transforms.decide import Decide, Result
from pickglass.transforms.detect import DetectDefects
from pickglass.transforms.fabric import DetectPeriod, Normalize, ScoreMotifs, SegmentDefects
from pickglass.transforms.load import LoadScans
from pickglass.transforms.stage import Scan, Stage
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
    "LoadScans",
    "Normalize",
    "Result",
    "Scan",
    "ScoreMotifs",
    "SegmentDefects",
    "SegmentThresholdStack",
    "Stage",
    "WatchFolder",
]
