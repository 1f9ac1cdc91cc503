"""All the rows that a cluster was given, in one file, until its job has sifted them into parts.

So they stay accounted for even if the job never starts, and the manifest or the scans then go.
"""

import io
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from pickglass.schemas import Row
from pickglass.schemas.tables import RECORD
from pickglass.storage import files
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.resume import Resume
from pickglass.storage.run_index import RunIndex
from pickglass.storage.run_writer import RunWriter
from pickglass.storage.runs import Run

LISTING = "pending/listed.parquet"
_FIELDS = ("id", "image_path", "url", "model", "page", "number", "data_sha256")
_TYPES = dict.fromkeys(("page", "number"), pa.int64())


def write_listing(resume: Resume, parts: Iterable[list[Row]]) -> None:
    """The rows are as `Row.listed` gives them. Their URLs are stored without credentials."""
    fields = pa.struct([(name, _TYPES.get(name, pa.string())) for name in _FIELDS])
    # No manifest's own column has a record's name.
    schema = resume.columns.append(pa.field("detail", fields))
    schema = schema.with_metadata({"from_folder": str(resume.from_folder)})
    with pq.ParquetWriter(sink := io.BytesIO(), schema) as writer:
        for rows in parts:
            lines = [r.columns | {"detail": vars(r) | {"url": files.public(r.url)}} for r in rows]
            writer.write_table(pa.Table.from_pylist(lines, schema))
    files.write_bytes(f"{resume.run.url}/{LISTING}", sink.getvalue(), durable=True)
    if not resume.run.parts():  # so that `items/` opens
        resume.run.publish(0, pa.schema([*RECORD, *resume.columns]).empty_table())


def sift_listing(run: Run) -> None:
    """If a job has left a listing, do with it what that job would have done first."""
    if not files.exists(url := f"{run.url}/{LISTING}"):
        return
    listing, index = pq.ParquetFile(pa.BufferReader(files.read_bytes(url))), RunIndex()
    for batch in listing.iter_batches():
        for line in batch.to_pylist():
            index.add(Row(**line.pop("detail"), columns=line))
    schema = listing.schema_arrow
    columns = pa.schema(list(schema)[:-1])
    from_folder = schema.metadata[b"from_folder"] == b"True"
    resume = Resume(run, columns, from_folder=from_folder, confirmed=DecisionLog(run).confirmed())
    RunWriter(run, index).plan(resume)
    files.remove(url)
