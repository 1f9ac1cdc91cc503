"""The whole inspection as one transform, for other people's pipelines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from pickglass.schemas.tables import FINDING, ITEM, renamed
from pickglass.storage import files
from pickglass.storage.manifests.rows import as_columns, passed_columns
from pickglass.transforms.decide import Decide, Result
from pickglass.transforms.detect import DetectDefects
from pickglass.transforms.load import LoadScans
from pickglass.transforms.stage import Stage


class Inspected(NamedTuple):
    """What `Inspect` gives: two PCollections of plain dicts, in the windows of their rows."""

    items: beam.PCollection
    """One for each row, with the columns of a run's `items/` and the row's own."""
    findings: beam.PCollection
    """One for each defect, with the columns of a run's `findings/` and its row's own."""


@dataclass
class Inspect(beam.PTransform):
    """Inspects the scan of each row, in a batch or a streaming pipeline.

    A row is a dict, as `ReadFromParquet` gives it, with a full `image_path` or with `image_bytes`.
    A row that cannot be inspected becomes an item with the verdict `error`, and never stops the
    pipeline.

    Args:
        model: a model's folder, or a folder of them, from which each row's `model` picks.
        before: stages of your own, to run ahead of the detectors.
        stages: those to run behind them.
        pictures: a folder for the masks and pictures of flagged items. An item's
            `defect_mask_path` is relative to it. With none, they are not drawn.
    """

    model: files.PathLike
    before: Sequence[Stage] = ()
    stages: Sequence[Stage] = ()
    pictures: files.PathLike | None = None

    def expand(self, rows: beam.PCollection) -> Any:
        """Returns `Inspected`, which Beam would warn of as a type hint."""
        results = (
            rows
            | "Columns" >> beam.Map(as_columns)
            | LoadScans(self.model)
            | DetectDefects(self.before, self.stages)
            | Decide(pictures=self.pictures is not None)
        )
        if self.pictures is not None:
            results |= "WritePictures" >> beam.Map(_write_pictures, files.absolute(self.pictures))
        return Inspected(
            results | "Items" >> beam.Map(_item), results | "Findings" >> beam.FlatMap(_findings)
        )

    @staticmethod
    def items_schema(rows: pa.Schema | None = None) -> pa.Schema:
        """The schema of `items`, for `WriteToParquet`, given that of the rows."""
        return pa.schema([*ITEM, *passed_columns(rows or pa.schema([]))])

    @staticmethod
    def findings_schema(rows: pa.Schema | None = None) -> pa.Schema:
        """The same, of `findings`."""
        own = passed_columns(rows or pa.schema([]))
        names = renamed(own.names, FINDING.names)
        return pa.schema([*FINDING, *zip(names, own.types, strict=True)])


def _write_pictures(result: Result, folder: str) -> Result:
    """Each scan has its own folder, since nothing here keeps two rows from sharing an id."""
    own = (result["scan_sha256"] or "")[:16]
    for path, data in result.files.items():
        files.write_bytes(f"{folder}/{own}/{path}", data)
    mask = result["defect_mask_path"]
    return replace(result, record=result.record | {"defect_mask_path": mask and f"{own}/{mask}"})


def _item(result: Result) -> dict[str, Any]:
    return dict(result)


def _findings(result: Result) -> list[dict[str, Any]]:
    return result.findings
