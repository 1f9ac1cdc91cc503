"""The run folder.

Workers add small files to `journal/`. The one process that holds the lock compacts them into
numbered parts of `records/`, of which `items/` and `findings/` are views. A part is only ever
replaced whole, never removed, so a reader at any instant sees each item once. Until a run is
complete, `pending/` lists the rows that it set out to inspect, so that those not reached are known.
"""

from __future__ import annotations

import hashlib
import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.schemas import InputError, Row
from pickglass.schemas.tables import DETAIL, FINDING, NOT_REACHED, RECORD, Record, uninspected
from pickglass.storage import files

FORMAT = 2
_CARD = "pickglass.json"
_RESULTS = ("run.json", "metrics.json", "report.html", "hold.csv")
_MOST_WINDOWS = 10_000


def _file_name(item: str) -> str:
    """Safe whatever the id, and still readable."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", item).strip("-")[-40:]
    return f"{readable}-{hashlib.sha256(item.encode()).hexdigest()[:16]}".lstrip("-")


def mask_path(item: str) -> str:
    return f"masks/{_file_name(item)}.png"


def evidence_path(item: str) -> str:
    return f"evidence/{_file_name(item)}.jpg"


def not_reached(row: Row) -> Record:
    return uninspected(row, files.public(row.url), NOT_REACHED)


def names_of(model: dict[str, Any]) -> list[str]:
    """The names of one of `Run.models`: several, if styles have copies of one model."""
    return model.get("names", [model["name"]])


def as_records(table: pa.Table) -> pa.Table:
    """Stored records as `RECORD`, with nulls in the columns that an earlier format lacked."""
    if (stored := table.schema.field("detail").type).num_fields < DETAIL.num_fields:
        detail = _filled(
            pa.table(table["detail"].flatten(), [each.name for each in stored]), pa.schema(DETAIL)
        )
        table = table.drop_columns("detail").append_column(
            "detail",
            pa.StructArray.from_arrays(
                [column.combine_chunks() for column in detail.columns], fields=list(DETAIL)
            ),
        )
    return _filled(table, RECORD)


def _filled(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = [
        table[each.name] if each.name in table.column_names else pa.nulls(len(table), each.type)
        for each in schema
    ]
    return pa.table(columns, schema.names).cast(schema)


def findings_of(records: pa.Table) -> pa.Table:
    """The candidates that reach their item's review threshold."""
    detail = records["detail"].combine_chunks()
    candidates = detail.field("candidates").flatten()
    owner = pc.list_parent_indices(detail.field("candidates"))
    columns = [records["id"].take(owner), *(candidates.field(name) for name in FINDING.names[1:])]
    return pa.table(columns, FINDING).filter(
        pc.greater_equal(candidates.field("score"), detail.field("review").take(owner))
    )


@dataclass(frozen=True)
class Run:
    """A run's folder, finished or not."""

    url: str

    @classmethod
    def open(cls, path: files.PathLike) -> Run:
        run = cls(files.absolute(path))
        if not files.exists(f"{run.url}/{_CARD}"):
            raise InputError(f"{run} is not a run folder: it has no {_CARD}")
        if (found := run.card["format"]) > FORMAT:
            raise InputError(
                f"{run} has format {found}, newer than the {FORMAT} that "
                "this pickglass reads: upgrade pickglass"
            )
        return run

    def __str__(self) -> str:
        return files.redact(self.url)

    @property
    def card(self) -> dict[str, Any]:
        """Its format, and the models that it belongs to."""
        return self._json(_CARD) or {}

    @property
    def models(self) -> dict[str, dict[str, Any]]:
        """The models that it belongs to, by hash, each with the `format` that it is stored in."""
        card = self.card  # in a run of format 1 they all are, and do not say
        return {sha: {"format": card["format"]} | model for sha, model in card["models"].items()}

    @property
    def summary(self) -> dict[str, Any]:
        """`run.json`; empty until the run is complete."""
        return self._json("run.json") or {}

    @property
    def metrics(self) -> dict[str, Any]:
        """`metrics.json`; empty unless it was evaluated."""
        return self._json("metrics.json") or {}

    @property
    def items(self) -> pa.Table:
        return pa.concat_tables(self.records(folder="items"), promote_options="permissive")

    @property
    def findings(self) -> pa.Table:
        return pa.concat_tables(self.records(folder="findings"))

    def _json(self, name: str) -> dict[str, Any] | None:
        try:
            return json.loads(files.read_bytes(f"{self.url}/{name}"))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError as error:
            raise InputError(f"{self}/{name} is damaged: {error}") from error

    def begin(
        self,
        models: dict[str, dict[str, Any]],
        available: set[str],
        command: str,
        stages: list[str],
        stage_settings: str | None = None,
    ) -> None:
        """Claim the folder for `models`, given by hash.

        Its earlier ones must still be `available`.
        """
        earlier = Run.open(self.url).card if self.card else {"models": {}}
        if not self.card and (
            clash := {"items", "findings", "masks", *_RESULTS}.intersection(files.names(self.url))
        ):
            raise InputError(
                f"{self} is not a run folder, and its {min(clash)} "
                "would be overwritten: choose another"
            )
        if gone := [
            model["name"] for sha, model in earlier["models"].items() if sha not in available
        ]:
            raise InputError(
                f"{self} was made with a different model ({gone[0]}): "
                "choose another folder for this one"
            )
        if (before := earlier.get("command", command)) != command and {before, command} != {
            "audit",
            "evaluate",
        }:
            raise InputError(
                f"{self} was made by `{before}`, which `{command}` "
                "cannot carry on: choose another folder"
            )
        if earlier.get("stages", stages) != stages:
            raise InputError(f"{self} was made with other custom stages: choose another folder")
        if earlier.get("stage_settings", stage_settings) != stage_settings:
            raise InputError(
                f"{self} was made with other settings of its custom stages: choose another folder"
            )
        for sha, model in Run.open(self.url).models.items() if self.card else ():
            known = model | models.get(sha, {})  # which may have had other names before
            models = models | {sha: known | {"names": sorted({*names_of(model), *names_of(known)})}}
        files.write_json(
            f"{self.url}/{_CARD}",
            {
                "format": FORMAT,
                "command": command,
                "stages": stages,
                "stage_settings": stage_settings,
                "models": models,
            },
        )

    def reopen(self) -> None:
        """Take away the files that only a complete run has."""
        for name in ("run.json", "metrics.json"):
            files.remove(f"{self.url}/{name}")

    def drop_report(self) -> None:
        for name in ("report.html", "hold.csv"):
            files.remove(f"{self.url}/{name}")

    def parts(self, folder: str = "records") -> list[int]:
        names = files.names(f"{self.url}/{folder}")
        return [int(name[5:11]) for name in names if name.startswith("part-")]

    def part_url(self, part: int, folder: str = "records") -> str:
        return f"{self.url}/{folder}/part-{part:06}.parquet"

    def records(
        self, columns: list[str] | None = None, folder: str = "records"
    ) -> Iterator[pa.Table]:
        """One part at a time, so that memory does not grow with the run."""
        return (files.read_table(self.part_url(part, folder), columns) for part in self.parts())

    def ids(self, part: int, folder: str = "records") -> list[str]:
        return files.read_table(self.part_url(part, folder), ["id"])["id"].to_pylist()

    def accounted(self) -> Iterator[pa.Table]:
        """The records by part, with an error for each row that has not been reached."""
        stored, pending = set(self.parts()), set(self.parts("pending"))
        for part in sorted(stored | pending):
            tables = [files.read_table(self.part_url(part))] if part in stored else []
            if part in pending:
                rows = files.read_table(self.part_url(part, "pending"))
                for records in tables:
                    rows = rows.filter(pc.invert(pc.is_in(rows["id"], records["id"])))
                tables.append(rows)
            yield pa.concat_tables(tables, promote_options="permissive").sort_by("manifest_row")

    def publish(self, part: int, records: pa.Table) -> None:
        files.write_table(self.part_url(part), records, durable=True)
        files.write_table(self.part_url(part, "findings"), findings_of(records))
        files.write_table(self.part_url(part, "items"), records.drop_columns("detail"))

    def commit(self, records: list[Record], counters: Mapping[str, int] | None = None) -> None:
        """Any worker may, at any time, and with records that were committed before."""
        name = f"{time.time_ns():020}-{uuid.uuid4().hex[:12]}.parquet"
        schema = RECORD.with_metadata({"counters": json.dumps(counters or {})})
        files.write_table(f"{self.url}/journal/{name}", pa.Table.from_pylist(records, schema))

    @property
    def waiting_url(self) -> str:
        return f"{self.url}/pending/waiting.parquet"

    def note_waiting(self, rows: list[Row]) -> None:
        """Store which scans of a stream have arrived and have no result yet."""
        if rows:
            records = pa.Table.from_pylist(list(map(not_reached, rows)), RECORD)
            files.write_table(self.waiting_url, records)
        else:
            files.remove(self.waiting_url)

    def journal(self) -> list[str]:
        """The URLs of what is committed but not yet compacted, oldest first."""
        return [f"{self.url}/journal/{name}" for name in files.names(f"{self.url}/journal")]

    def note_window(self, window: dict[str, Any], job: str) -> None:
        """Any worker may hand in the counts of a window of a stream."""
        files.write_json(f"{self.url}/windows/{time.time_ns():020}.json", window | {"job": job})

    def gather_windows(self) -> list[dict[str, Any]]:
        """Move those handed in to `windows.json`, which keeps the latest, and return them.

        A job that goes back to a checkpoint counts the scans since then again, so a window
        replaces those of its job from its own number on.
        """
        names = files.names(f"{self.url}/windows")
        if not (new := [self._json(f"windows/{name}") or {} for name in names]):
            return []
        windows = self.windows
        for window in new:
            while (
                windows
                and windows[-1].get("job") == window.get("job", "")
                and windows[-1]["number"] >= window["number"]
            ):
                windows.pop()
            windows.append(window)
        files.write_json(f"{self.url}/windows.json", {"windows": windows[-_MOST_WINDOWS:]})
        for name in names:
            files.remove(f"{self.url}/windows/{name}")
        return new

    @property
    def windows(self) -> list[dict[str, Any]]:
        return (self._json("windows.json") or {}).get("windows", [])
