"""From records to metrics."""

from __future__ import annotations  # Beam would evaluate them, and `Tally` is imported late

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import apache_beam as beam

from pickglass.schemas.tables import Record
from pickglass.transforms.decide import Result

if TYPE_CHECKING:
    from pickglass.models.metrics import Tally


@dataclass
class AggregateConfusion(beam.PTransform):
    """From the results of `Decide(evaluating=True)` to one dict, as in `metrics.json`.

    Controls are left out.

    Args:
        by: the columns by whose values it also gives the metrics, under `slices`.
    """

    by: tuple[str, ...] = ()

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        tallies = records | beam.FlatMap(_keyed, self.by) | beam.CombinePerKey(_Tallies())
        return tallies | beam.combiners.ToList() | beam.Map(_assemble)


def _keyed(item: Record | Result, by: tuple[str, ...]) -> Iterator[tuple[tuple[str, str], Record]]:
    record = item.columns | item.record if isinstance(item, Result) else item
    if record.get("control"):
        return
    yield ("", ""), record
    for column in by:
        yield (column, "(none)" if record.get(column) is None else str(record[column])), record


class _Tallies(beam.CombineFn):
    def create_accumulator(self) -> Tally:
        from pickglass.models.metrics import Tally

        return Tally()

    def add_input(self, tally: Tally, record: Record) -> Tally:
        return tally.add(record)

    def merge_accumulators(self, tallies: Iterable[Tally]) -> Tally:
        return reduce(lambda total, tally: total.merge(tally), tallies)

    def extract_output(self, tally: Tally) -> Tally:
        return tally


def _assemble(tallies: list[tuple[tuple[str, str], Tally]]) -> dict[str, Any]:
    slices: dict[str, dict[str, Any]] = {}
    whole = _Tallies().create_accumulator()
    for (column, value), tally in sorted(tallies, key=lambda pair: pair[0]):
        if column:
            slices.setdefault(column, {})[value] = tally.metrics(curves=False)
        else:
            whole = tally
    return whole.metrics() | {"slices": slices}
