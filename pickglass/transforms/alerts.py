"""Windowed counts of a stream's verdicts, and an alert when the flag rate jumps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.transforms import userstate

from pickglass.models.alerts import Count, judge, summary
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
    """From `CountWindows` to one dict a window: `end`, `scans`, `flagged`, and `alert` or None."""

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        keyed = (
            counts
            | beam.WindowInto(beam.window.GlobalWindows())
            | beam.Map(lambda count: (0, count)).with_output_types(tuple[int, Any])
        )
        return keyed | beam.ParDo(_Judge())


class _Judge(beam.DoFn):
    USUAL = userstate.ReadModifyWriteStateSpec("usual", beam.coders.PickleCoder())

    def process(
        self, keyed: tuple[int, Any], usual: Any = beam.DoFn.StateParam(USUAL)
    ) -> Iterator[dict[str, Any]]:
        end, count = keyed[1]
        after, alert = judge(usual.read() or Count(), count)
        usual.write(after)
        yield summary(end, count, alert)
