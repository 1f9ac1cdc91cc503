"""A run's metrics, from its stored records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from pickglass.pipelines.slices import Slices
from pickglass.runners.embedded import InProcess, collect
from pickglass.schemas.tables import Record, goods
from pickglass.transforms import AggregateConfusion


def measure(parts: Callable[[], Iterable[pa.Table]], slices: Sequence[str] = ()) -> dict[str, Any]:
    """`parts` gives the records, of which controls are left out."""
    columns = Slices(slices)
    for part in map(goods, parts()):
        for name in set(columns.values).intersection(part.column_names):
            columns.add(name, part[name].to_pylist())
    by = columns.chosen()
    source = InProcess(parts)

    def read(_: bytes) -> Iterator[Record]:
        for part in map(goods, source.value()):
            yield from part.to_pylist()

    return collect(
        lambda pipeline: pipeline | beam.Impulse() | beam.FlatMap(read) | AggregateConfusion(by)
    )[0]
