"""The run folder.

Workers add small files to `journal/`, which are compacted into the numbered parts of `records/`:
see `parts`. While a cluster has a job on the run, `plan/` says which.
"""

import hashlib
import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.grading import Grading
from pickglass.schemas import InputError, Row, RunError
from pickglass.schemas.tables import (
    NOT_REACHED,
    RECORD,
    Record,
    findings_of,
    uninspected,
    with_file_scales,
)
from pickglass.storage import files, locks

FORMAT = 2
_CARD = "pickglass.json"
REPORTS = ("hold.csv", "hold.xlsx", "report.html")
"""What is written for people, and must not outlast the records that it was made from."""
_WRITTEN = {
    *("items", "findings", "masks", "records", "journal", "pending", "plan", "windows"),
    *("decisions", "decisions.csv", "run.json", "metrics.json", "grading.json", "naming.json"),
    *REPORTS,
}

type Rules = Grading | Mapping[str, Any] | None
"""A whole `Grading`; or some of its fields, to change in those that a run has kept."""


def _hashed(item: str) -> str:
    """Safe whatever the id, and still readable."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", item).strip("-")[-40:]
    return f"{readable}-{hashlib.sha256(item.encode()).hexdigest()[:16]}".lstrip("-")


def file_name(text: str) -> str:
    """The text itself where that is safe in a file's name."""
    return text if re.fullmatch(r"[\w-][\w.-]{0,59}", text, re.ASCII) else _hashed(text)


def mask_path(item: str) -> str:
    return f"masks/{_hashed(item)}.png"


def evidence_path(item: str) -> str:
    return f"evidence/{_hashed(item)}.jpg"


def is_evidence(name: str) -> bool:
    """Whether a file's name is one that `evidence_path` could give."""
    return bool(re.fullmatch(r"[A-Za-z0-9-]{16,60}\.jpg", name))


def not_reached(rows: list[Row]) -> pa.Table:
    """The records of rows that have no result yet."""
    records = [uninspected(row, files.public(row.url), NOT_REACHED) for row in rows]
    return pa.Table.from_pylist(records, RECORD)


def names_of(model: dict[str, Any]) -> list[str]:
    """The names of one of `Run.models`: several, if styles have copies of one model."""
    return model.get("names", [model["name"]])


@dataclass(frozen=True)
class Run:
    """A run's folder, finished or not."""

    url: str
    job: str | None = field(default=None, compare=False, repr=False)
    """In a cluster's job, its name. It may write only while the run's plan has that name."""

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
        return self._json(_CARD)

    @property
    def models(self) -> dict[str, dict[str, Any]]:
        """The models that it belongs to, by hash, each with the `format` that it is stored in."""
        card = self.card  # in a run of format 1 they all are, and do not say
        return {sha: {"format": card["format"]} | model for sha, model in card["models"].items()}

    @property
    def summary(self) -> dict[str, Any]:
        """`run.json`; empty until the run is complete."""
        return self._json("run.json")

    @property
    def metrics(self) -> dict[str, Any]:
        """`metrics.json`; empty unless it was evaluated."""
        return self._json("metrics.json")

    @property
    def grading(self) -> Grading:
        """The buyer's settings. Format 1 kept them only in `run.json`."""
        return Grading(**self._json("grading.json") or self.summary.get("grading", {}))

    def grading_with(self, given: Rules) -> Grading:
        return given if isinstance(given, Grading) else replace(self.grading, **given or {})

    def keep_grading(self, given: Rules) -> None:
        """Store the buyer's settings, for every later command."""
        kept = self.grading_with(given)
        if kept != Grading(**self._json("grading.json")) or kept != self.grading:
            files.write_json(f"{self.url}/grading.json", asdict(kept))

    @property
    def key(self) -> str:
        """Tells it from other runs, by whatever path it is reached."""
        card = self.card
        return card.get("key") or hashlib.sha256(json.dumps(card).encode()).hexdigest()[:16]

    @property
    def items(self) -> pa.Table:
        return pa.concat_tables(self.records(folder="items"), promote_options="permissive")

    @property
    def findings(self) -> pa.Table:
        return pa.concat_tables(self.records(folder="findings"))

    def _json(self, name: str) -> dict[str, Any]:
        return files.read_json(f"{self.url}/{name}")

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
        if not self.card and (clash := _WRITTEN.intersection(files.names(self.url))):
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
                "key": self.key if self.card else uuid.uuid4().hex[:16],
                "command": command,
                "stages": stages,
                "stage_settings": stage_settings,
                "models": models,
            },
        )

    def check_writer(self) -> None:
        """Raise `RunError` if another command has taken the run over."""
        locks.check(self.url)
        if self.job and self._json("plan/job.json").get("name") != self.job:
            raise RunError(f"the job {self.job} no longer has {self} to write")

    def remove(self, *names: str) -> None:
        files.remove_all([f"{self.url}/{name}" for name in names])

    def reopen(self) -> None:
        """Take away the files that only a complete run has."""
        self.remove("run.json", "metrics.json")

    def parts(self, *folders: str) -> list[int]:
        """The numbers of the parts in any of these folders; by default, in `records`."""
        names = (files.names(f"{self.url}/{folder}") for folder in folders or ["records"])
        return sorted({int(each[5:11]) for some in names for each in some if each[:5] == "part-"})

    def part_url(self, part: int, folder: str = "records") -> str:
        return f"{self.url}/{folder}/part-{part:06}.parquet"

    def records(
        self, columns: list[str] | None = None, folder: str = "records"
    ) -> Iterator[pa.Table]:
        """One part at a time, so that memory does not grow with the run."""
        urls = (self.part_url(part, folder) for part in self.parts())
        return files.overlapped(lambda url: files.read_table(url, columns), urls, self.url, 4)

    def accounted(self, parts: Iterable[int]) -> Iterator[pa.Table]:
        """The records of each of these parts, with an error for each row not yet reached."""
        stored, pending = set(self.parts()), set(self.parts("pending"))

        def read(part: int) -> pa.Table:
            tables = [files.read_table(self.part_url(part))] if part in stored else []
            if part in pending:
                rows = files.read_table(self.part_url(part, "pending"))
                for records in tables:
                    rows = rows.filter(pc.invert(pc.is_in(rows["id"], records["id"])))
                tables.append(rows)
            return pa.concat_tables(tables, promote_options="permissive").sort_by("manifest_row")

        return files.overlapped(read, parts, self.url, 4)

    def publish(self, part: int, records: pa.Table) -> None:
        """Store a part's records, with their views."""
        self.check_writer()
        records = with_file_scales(records)
        if "run_name" in records.column_names:
            names = pa.repeat(files.leaf(str(self)), len(records))
            records = records.set_column(records.column_names.index("run_name"), "run_name", names)
        files.write_table(self.part_url(part), records, durable=True)
        files.write_table(self.part_url(part, "findings"), findings_of(records))
        files.write_table(self.part_url(part, "items"), records.drop_columns("detail"))

    def commit(
        self,
        records: list[Record],
        counters: Mapping[str, int] | None = None,
        part: int | None = None,
    ) -> None:
        """Any worker may, at any time, and with records that were committed before."""
        name = f"{time.time_ns():020}-{uuid.uuid4().hex[:12]}.parquet"
        schema = RECORD.with_metadata({"counters": json.dumps(counters or {})})
        files.write_table(f"{self._journal(part)}/{name}", pa.Table.from_pylist(records, schema))

    def journal(self, part: int | None = None) -> list[str]:
        """The URLs of what is committed but not yet compacted, oldest first.

        A cluster's audit commits by part. All else commits with none.
        """
        folder = self._journal(part)
        return [f"{folder}/{name}" for name in files.names(folder) if name.endswith(".parquet")]

    def _journal(self, part: int | None) -> str:
        return f"{self.url}/journal" + ("" if part is None else f"/part-{part:06}")

    @property
    def windows(self) -> list[dict[str, Any]]:
        return self._json("windows.json").get("windows", [])
