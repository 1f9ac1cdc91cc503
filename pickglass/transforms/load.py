"""From rows to scans."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from pickglass.models.stuck import stuck_error
from pickglass.models.threads import use_one_thread
from pickglass.schemas import InputError, Row, ScanError
from pickglass.schemas.rows import Predecessor
from pickglass.storage import files, images, scans
from pickglass.storage.manifests.rows import as_columns, loose_row
from pickglass.storage.models import ModelStore
from pickglass.transforms.chain import Link
from pickglass.transforms.counters import count
from pickglass.transforms.scan import Scan
from pickglass.transforms.stage import attempt


@dataclass
class LoadScans(beam.PTransform):
    """Reads and decodes each row's scan, and gives it its model: one `Scan` for each row.

    An element is a dict or named tuple with a manifest's columns, a path, a file's bytes, a `Row`,
    or an iterable of `Row`s. A bad row or file gives a scan with an `error`.

    Args:
        models: a model's folder, or a folder of them, from which each row's `model` picks.
        ahead: how many files of an iterable to fetch before their turn.
        announce: called as work on each row begins.
    """

    models: ModelStore | files.PathLike | None = None
    ahead: int = 6
    announce: Callable[[Row], None] | None = None

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        store = None if self.models is None else ModelStore.open(self.models)
        return rows | beam.ParDo(LoadFn(store, self.ahead, self.announce))


@dataclass
class LoadFn(beam.DoFn):
    """The DoFn of `LoadScans`."""

    store: ModelStore | None
    ahead: int = 0
    announce: Callable[[Row], None] | None = None

    def process(self, element: Any) -> Iterator[Scan]:
        rows: Iterable[Row] = element
        if (columns := as_columns(element)) or isinstance(element, Mapping):
            element, problem = loose_row(columns)
            if problem:
                yield Scan(element, error=f"bad row: {problem}")
                return
        if single := isinstance(element, Row):
            rows = [element]
        for row, fetch in scans.fetch_ahead(rows, 0 if single else self.ahead):
            yield self._load(row, fetch)

    def link(self) -> Link:
        return Link(kinds=self.store.kinds if self.store else frozenset())

    def _load(self, row: Row, fetch: Callable[[], scans.File]) -> Scan:
        scan = self.start(row)
        if self.announce:
            self.announce(row)
        if scan.error is None:
            with attempt("LoadScans", scan):
                _decode(scan, fetch())
        return scan

    def start(self, row: Row) -> Scan:
        """The row's scan with its model, and no pixels yet."""
        if row.problem:
            return Scan(row.without_data(), error=row.problem)
        try:
            name = self.store.choose(row.model) if self.store else None
        except InputError as error:  # a stream has no manifest to check beforehand
            return Scan(row.without_data(), error=f"no model: {error}")
        scan = Scan(row.without_data(), self.store.model(name) if self.store else None)
        if scan.detector:  # which loads it, and perhaps torch
            use_one_thread()
        return scan


def _decode(scan: Scan, file: scans.File) -> None:
    count(scan.counts, "bytes_read", len(file.data))
    scan.stamp, scan.sha256 = file.stamp, file.sha256
    picture, model = images.read(file.data, scan.row.page), scan.model
    scan.pixels = model.pixels_of(picture) if model else picture.pixels(scan.row.value_range)
    scan.pixel_hash, scan.mm_per_pixel = picture.hash, picture.mm_per_pixel
    if (before := scan.row.follows) and scan.pixel_hash == _hash_of(before):
        raise ScanError(stuck_error(before.id))


def _hash_of(scan: Predecessor) -> str | None:
    try:
        return scan.pixel_hash or images.read(scans.fetch(scan.url).data).hash
    except ScanError:  # which its own row reports
        return None
