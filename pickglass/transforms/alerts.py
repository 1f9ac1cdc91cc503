"""Windowed counts of a stream's verdicts, and an alert when a style's flag rate jumps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.transforms import userstate

from pickglass.models.alerts import Count, RateMonitor, add_up
from pickglass.schemas import Verdict


@dataclass
class CountWindows(beam.PTransform):
    """From timestamped verdicts to the end of each window, in seconds, and each style's `Count`.

    An element is a pair of a style and a verdict, or a verdict alone if there is only one style.
    """

    seconds: float = 60.0

    def expand(self, verdicts: beam.PCollection) -> beam.PCollection:
        windowed = (
            verdicts | beam.Map(_one) | beam.WindowInto(beam.window.FixedWindows(self.seconds))
        )
        return (
            windowed
            | beam.CombineGlobally(_total).without_defaults()
            | beam.Map(lambda count, window=beam.DoFn.WindowParam: (float(window.end), count))
        )


def _one(element: Any) -> Any:
    model, verdict = (None, element) if isinstance(element, str) else element
    return {model: Count(1, int(verdict != Verdict.PASS))}


def _total(counts: Any) -> Any:
    """Untyped, so that Beam pickles the counts rather than guess at a coder for them."""
    return add_up(counts)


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
