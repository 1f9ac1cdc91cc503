"""From rows to scans."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from pickglass.models.stuck import pixel_hash, stuck_error
from pickglass.models.threads import use_one_thread
from pickglass.schemas import InputError, Row, ScanError
from pickglass.schemas.rows import Predecessor
from pickglass.storage import files, images, scans
from pickglass.storage.models import Shelf
from pickglass.transforms.stage import Scan, attempt, count


@dataclass
class LoadScans(beam.PTransform):
    """Reads each row's scan and gives it its model. A bad file gives a scan with an error.

    An element is a `Row`, or an iterable of them, whose files are then fetched `ahead` of their
    turn.
    """

    models: Shelf | files.PathLike | None = None
    ahead: int = 6
    announce: Callable[[Row], None] | None = None
    """Called as work on each row begins."""

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        shelf = (
            self.models
            if self.models is None or isinstance(self.models, Shelf)
            else Shelf.open(self.models)
        )
        return rows | beam.FlatMap(load_scans, shelf, self.ahead, self.announce).with_input_types(
            Any, Any, Any, Any
        ).with_output_types(Scan)


def load_scans(
    rows: Row | Iterable[Row],
    shelf: Shelf | None,
    ahead: int,
    announce: Callable[[Row], None] | None,
) -> Iterator[Scan]:
    for row, fetch in (
        scans.fetch_ahead([rows], 0) if isinstance(rows, Row) else scans.fetch_ahead(rows, ahead)
    ):
        try:
            name = shelf.choose(row.model) if shelf else None
        except InputError as error:  # a stream has no manifest to check beforehand
            yield Scan(row, error=f"no model: {error}")
            continue
        scan = Scan(row, shelf.model(name) if shelf else None)
        if scan.detector:  # which loads it, and perhaps torch
            use_one_thread()
        if announce:
            announce(row)
        with attempt("LoadScans", scan):
            _decode(scan, fetch())
        yield scan


def _decode(scan: Scan, file: scans.File) -> None:
    count(scan.counts, "bytes_read", len(file.data))
    scan.stamp, scan.sha256 = file.stamp, file.sha256
    scan.pixels = images.decode(file.data, scan.row.page)
    scan.pixel_hash = pixel_hash(scan.pixels)
    if (before := scan.row.follows) and scan.pixel_hash == _hash_of(before):
        raise ScanError(stuck_error(before.id))


def _hash_of(scan: Predecessor) -> str | None:
    try:
        return scan.pixel_hash or pixel_hash(images.decode(scans.fetch(scan.url).data))
    except ScanError:  # which its own row reports
        return None
