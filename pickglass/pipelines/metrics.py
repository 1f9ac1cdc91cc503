"""A run's metrics, from its stored records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from pickglass.runners.embedded import InProcess, collect
from pickglass.schemas import InputError
from pickglass.schemas.tables import Record, goods
from pickglass.transforms import AggregateConfusion

_USUAL_SLICES = ("model", "defect_type")
MOST_SLICES = 500


def measure(parts: Callable[[], Iterable[pa.Table]], slices: Sequence[str] = ()) -> dict[str, Any]:
    """`parts` gives the records, of which controls are left out.

    Slices by model and by defect type come unasked, where they vary.
    """
    values: dict[str, set[Any]] = {name: set() for name in (*_USUAL_SLICES, *slices)}
    for part in map(goods, parts()):
        for name in set(values).intersection(part.column_names):
            if len(values[name]) <= MOST_SLICES:
                values[name].update(map(str, part[name].to_pylist()))
    for name in slices:
        if not 0 < len(values[name]) <= MOST_SLICES:
            raise InputError(
                f"cannot slice by {name!r}: it must be a column of the "
                f"items, with at most {MOST_SLICES} values"
            )
    by = tuple(
        name for name, found in values.items() if name in slices or 1 < len(found) <= MOST_SLICES
    )
    source = InProcess(parts)

    def read(_: bytes) -> Iterator[Record]:
        for part in map(goods, source.value()):
            yield from part.to_pylist()

    return collect(
        lambda pipeline: pipeline | beam.Impulse() | beam.FlatMap(read) | AggregateConfusion(by)
    )[0]
