"""An unbounded source of the scans that arrive in a folder."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.utils.timestamp import Timestamp

from pickglass.schemas import Row
from pickglass.storage.arrivals import POLL, Arrivals
from pickglass.storage.runs import Run


@dataclass
class WatchFolder(beam.PTransform):
    """Gives a `Row`, stamped with the time, for each whole scan that `run` has no result for."""

    folder: str
    run: Run

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        return begin | beam.Impulse() | beam.ParDo(_Poll(self.folder, self.run))


class _Polls(beam.RestrictionProvider):
    """An endless count of looks at the folder. It cannot be split, only put off."""

    def initial_restriction(self, _: bytes) -> OffsetRange:
        return OffsetRange(0, sys.maxsize)

    def create_tracker(self, restriction: OffsetRange) -> OffsetRestrictionTracker:
        return _Unsplit(restriction)

    def restriction_size(self, _: bytes, restriction: OffsetRange) -> int:
        return 1

    def truncate(self, _: bytes, restriction: OffsetRange) -> None:
        """A draining job stops looking."""


class _Unsplit(OffsetRestrictionTracker):
    def try_split(self, fraction_of_remainder: float) -> Any:
        return None if fraction_of_remainder else super().try_split(0)

    def is_bounded(self) -> bool:
        return False


class _Poll(beam.DoFn):
    """What is done is read from the run, not from Beam's state, so a new job also knows."""

    def __init__(self, folder: str, run: Run) -> None:
        self._folder, self._run = folder, run
        self._arrivals: Arrivals | None = None
        self._next = -1

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        _: bytes,
        tracker: Any = beam.DoFn.RestrictionParam(_Polls()),  # noqa: B008
        watermark: Any = beam.DoFn.WatermarkEstimatorParam(
            ManualWatermarkEstimator.default_provider()
        ),
    ) -> Iterator[Row]:
        look = tracker.current_restriction().start
        if not tracker.try_claim(look):
            return
        if self._arrivals is None or look != self._next:  # rolled back, so what it gave may be lost
            self._arrivals = Arrivals(self._folder, self._run)
        self._next = look + 1
        for row in self._arrivals.poll():
            yield beam.window.TimestampedValue(row, Timestamp.now())
        watermark.set_watermark(Timestamp.now())
        time.sleep(POLL)  # not every runner honours the delay of a deferral
        tracker.defer_remainder()
