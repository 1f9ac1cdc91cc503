"""An audit that makes its results up, and does all else as ever. Its workers import this."""

from dataclasses import dataclass
from functools import partial
from unittest import mock

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq

import pickglass
from benchmarks.bench import Bench
from pickglass.pipelines.work import Audit
from pickglass.schemas import Row
from pickglass.schemas.tables import Record
from pickglass.simulate.fabric import simulate_fabric
from pickglass.transforms import CommitResults, Result
from tests.helpers import save, write_parquet

_ROLL = 500  # frames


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


def night(bench: Bench, items: int, one_in: int) -> str:
    """A run of frames that lie on rolls. The first and every `one_in`th after it are flagged."""
    scans = [simulate_fabric(n, defect=defect).pixels for n, defect in enumerate((None, "hole"))]
    rows = [{"image_path": str(save(bench.fresh(".png"), pixels))} for pixels in scans]
    model = pickglass.fit_fabric(rows[0]["image_path"], bench.fresh())[0].url
    real = pickglass.audit(write_parquet(bench.fresh(".parquet"), rows), model, bench.fresh())
    columns = {
        "image_path": [f"scans/{n:07}.png" for n in range(items)],
        "label": [int(n % one_in == 0) for n in range(items)],
        "roll": [f"{n // _ROLL:04}" for n in range(items)],
        "frame": [n % _ROLL for n in range(items)],
        "mm_per_pixel": [1.0] * items,
    }
    pq.write_table(pa.table(columns), manifest := bench.fresh(".parquet"))
    made_up = partial(MadeUpAudit, records=tuple(next(real.records()).to_pylist()))
    with mock.patch("pickglass.pipelines.audit.Audit", made_up):
        return pickglass.audit(manifest, model, bench.fresh()).url
