"""An audit that makes its results up, and does all else as ever. Its workers import this."""

from dataclasses import dataclass

import apache_beam as beam

from pickglass.pipelines.work import Audit
from pickglass.schemas import Row
from pickglass.schemas.tables import Record
from pickglass.transforms import CommitResults, Result


@dataclass(frozen=True)
class MadeUpAudit(Audit):
    records: tuple[Record, ...] = ()
    """A real one for each label."""

    def attach(self, rows, announce=None):
        return rows | beam.FlatMap(self._results) | CommitResults(self.run)

    def _results(self, rows):
        return map(self._result, rows)

    def _result(self, row: Row) -> Result:
        record = self.records[row.label]
        own = {"id": row.id, "image_path": row.image_path, "manifest_row": row.number}
        detail = record["detail"] | {"url": row.url, "pixel_hash": f"{row.number:016x}"}
        return Result(
            record | own | {"detail": detail, "scan_sha256": f"{hash(row.id):064x}"}, part=row.part
        )
