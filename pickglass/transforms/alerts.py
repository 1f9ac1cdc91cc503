"""Windowed counts of a stream's verdicts, and an alert when the flag rate jumps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.transforms import userstate

from pickglass.models.alerts import Count, RateMonitor
from pickglass.schemas import Verdict


@dataclass
class CountWindows(beam.PTransform):
    """From timestamped verdicts to the end of each window, in seconds, and its `Count`."""

    seconds: float = 60.0

    def expand(self, verdicts: beam.PCollection) -> beam.PCollection:
        windowed = (
            verdicts
            | beam.Map(lambda verdict: Count(1, int(verdict != Verdict.PASS)))
            | beam.WindowInto(beam.window.FixedWindows(self.seconds))
        )
        return (
            windowed
            | beam.CombineGlobally(_total).without_defaults()
            | beam.Map(lambda count, window=beam.DoFn.WindowParam: (float(window.end), count))
        )


def _total(counts: Iterable[Count]) -> Count:
    return sum(counts, Count())


class AlertOnJump(beam.PTransform):
    """From `CountWindows` to one dict a window, as `RateMonitor.report` gives it."""

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        keyed = (
            counts
            | beam.WindowInto(beam.window.GlobalWindows())
            | beam.Map(lambda count: (0, count)).with_output_types(tuple[int, Any])
        )
        return keyed | beam.ParDo(_RateMonitor())


class _RateMonitor(beam.DoFn):
    MONITOR = userstate.ReadModifyWriteStateSpec("monitor", beam.coders.PickleCoder())

    def process(
        self, keyed: tuple[int, Any], state: Any = beam.DoFn.StateParam(MONITOR)
    ) -> Iterator[dict[str, Any]]:
        monitor = state.read() or RateMonitor()
        report = monitor.report(*keyed[1])
        state.write(monitor)
        yield report
