"""An unbounded source of the scans that arrive in a folder."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp

from pickglass.schemas import Row
from pickglass.storage.arrivals import POLL, Arrivals, last_number
from pickglass.storage.runs import Run

_IN_FLIGHT = 3600  # seconds; by then a scan that was given has its result in the run
_MOST_IN_FLIGHT = 10_000  # scans; well before that, a runner makes the poll wait


@dataclass
class WatchFolder(beam.PTransform):
    """Gives a `Row`, stamped with the time, for each whole scan that `run` has no result for.

    The rows come spread over the workers.
    """

    folder: str
    run: Run

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        first = begin | beam.Impulse() | "Begin" >> beam.Map(lambda _: last_number(self.run))
        return first | beam.ParDo(_Poll(self.folder, self.run)) | beam.ParDo(_Once())


class _Rows(beam.RestrictionProvider):
    """The endless numbers of the rows to come. They cannot be split, only put off."""

    def initial_restriction(self, given: int) -> OffsetRange:
        return OffsetRange(given + 1, sys.maxsize)

    def create_tracker(self, restriction: OffsetRange) -> OffsetRestrictionTracker:
        return _Unsplit(restriction)

    def restriction_size(self, _: int, restriction: OffsetRange) -> int:
        return 1

    def truncate(self, _: int, restriction: OffsetRange) -> None:
        """A draining job stops looking."""


class _Unsplit(OffsetRestrictionTracker):
    def try_split(self, fraction_of_remainder: float) -> Any:
        return None if fraction_of_remainder else super().try_split(0)

    def is_bounded(self) -> bool:
        return False


class _Poll(beam.DoFn):
    """What is done is read from the run, not from Beam's state, so a new job also knows.

    Back at a checkpoint, it gives the rows since then again, for the windows have lost them.
    """

    def __init__(self, folder: str, run: Run) -> None:
        self._folder, self._run = folder, run
        self._arrivals: Arrivals | None = None
        self._given: deque[Row] = deque(maxlen=_MOST_IN_FLIGHT)

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        _: int,
        tracker: Any = beam.DoFn.RestrictionParam(_Rows()),  # noqa: B008
        watermark: Any = beam.DoFn.WatermarkEstimatorParam(
            ManualWatermarkEstimator.default_provider()
        ),
    ) -> Iterator[tuple[str, tuple[str, Row]]]:
        given = tracker.current_restriction().start - 1
        if self._arrivals is None or self._arrivals.given != given:
            self._arrivals = Arrivals(self._folder, self._run, given=given)
        for row, stamp in self._arrivals.poll():
            if not tracker.try_claim(row.number):
                return
            self._given.append(row)
            yield beam.window.TimestampedValue((row.id, (stamp, row)), Timestamp.now())
        self._arrivals.note_waiting(lambda: self._given)
        watermark.set_watermark(Timestamp.now())
        time.sleep(POLL)  # not every runner honours the delay of a deferral
        tracker.defer_remainder()


class _Once(beam.DoFn):
    """A runner may move the poll to another worker, which gives the scans in flight again."""

    GIVEN = userstate.ReadModifyWriteStateSpec("given", beam.coders.StrUtf8Coder())
    FORGET = userstate.TimerSpec("forget", beam.TimeDomain.WATERMARK)

    def process(
        self,
        arrival: tuple[str, tuple[str, Row]],
        now: Any = beam.DoFn.TimestampParam,
        given: Any = beam.DoFn.StateParam(GIVEN),
        forget: Any = beam.DoFn.TimerParam(FORGET),
    ) -> Iterator[Row]:
        stamp, row = arrival[1]
        if given.read() != stamp:
            given.write(stamp)
            forget.set(now + _IN_FLIGHT)
            yield row

    @userstate.on_timer(FORGET)
    def forget(self, given: Any = beam.DoFn.StateParam(GIVEN)) -> None:
        given.clear()
