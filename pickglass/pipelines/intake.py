"""Checking a manifest from end to end, before anything is run or written."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from pickglass.pipelines.slices import Slices
from pickglass.runners import Runner
from pickglass.schemas import InputError, Row
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.manifests import Manifest
from pickglass.storage.manifests.census import Census
from pickglass.storage.models import ModelStore
from pickglass.storage.parts import Part
from pickglass.storage.resume import Resume
from pickglass.storage.run_index import RunIndex
from pickglass.storage.runs import Run

_SAMPLED_PARTS = 8


@dataclass
class Intake:
    """A manifest that has been checked."""

    manifest: Manifest
    index: RunIndex
    """Holds its rows, each with the name of its model."""
    models: list[str]
    """The names of those that it uses."""
    sha256: str
    """Of its rows, however their file was saved."""
    slices: tuple[str, ...] | None
    """The columns to give metrics by; None unless it is to be evaluated."""
    census: Census
    _resumes: dict[Run, Resume] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, manifest: Manifest, store: ModelStore, runner: Runner, slices: Sequence[str] | None
    ) -> Intake:
        """Raises `InputError`, with the row and the fix, at the first fault."""
        names = (*manifest.columns.names, "model")
        if unknown := [name for name in slices or () if name not in names]:
            raise InputError(f"cannot slice by {unknown[0]!r}: the manifest has {', '.join(names)}")
        index, digest, columns = RunIndex(), hashlib.sha256(), Slices(slices or ())
        used, labelled = dict[str, str | None](), False
        census, first_fault = Census(manifest.sheet), None
        guessed = manifest.sheet.listed and "model" not in manifest.naming.fields
        for row in map(census.add, manifest.rows()):
            try:
                if row.data is None:
                    runner.check("the scan", row.url)
                if fault := row.problem or _choose_model(row, store, used, guessed):
                    first_fault = first_fault or f"row {row.number} ({row.id}): {fault}"
                index.add(row)
            except InputError as error:
                raise InputError(f"{manifest.url}, row {row.number}: {error}") from error
            digest.update(repr((row.id, row.image_path, row.model, row.columns)).encode())
            if slices is not None and not row.columns.get("control"):
                labelled |= row.label is not None or row.mask_url is not None
                for name in columns.values:
                    columns.add(name, [row.model if name == "model" else row.columns.get(name)])
        if not used:  # so no row can be inspected
            raise InputError(f"{manifest.url}, {first_fault}")
        if slices is not None and not labelled:
            raise InputError(
                f"{manifest.url} has no labels to evaluate against: add a `label`, "
                "`mask_path` or `boxes` column, or use `audit`"
            )
        chosen = None if slices is None else columns.chosen()
        return cls(manifest, index, list(used), digest.hexdigest(), chosen, census)

    def resume(self, run: Run) -> Resume:
        if run not in self._resumes:
            manifest, evaluating = self.manifest, self.slices is not None
            confirmed = DecisionLog(run).confirmed()
            self._resumes[run] = Resume(
                run, manifest.columns, evaluating, manifest.sheet.listed, confirmed
            )
        return self._resumes[run]

    def check_fits(self, run: Run) -> None:
        """Refuse a run that is another manifest's, as judged by a sample from all over it."""
        parts, stored, lacking = run.parts(), 0, 0
        for number in parts[:: len(parts) // _SAMPLED_PARTS + 1]:
            records = Part(run, number).read(columns=["id", "verdict", "detail.url"]).flatten()
            listed = self.index.listed(records["id"].to_pylist())
            stored += len(records)
            lacking += sum(
                record["id"] not in listed
                and not self.resume(run).carries(record, record["detail.url"])
                for record in records.to_pylist()
            )
        if 2 * lacking > stored:
            raise InputError(
                f"{lacking / stored:.0%} of the items in {run} are not in "
                "this manifest: choose another folder for it"
            )


def _choose_model(
    row: Row, store: ModelStore, used: dict[str, str | None], guessed: bool
) -> str | None:
    """Give the row its model's name, or else say why it has none.

    `used` learns those names, each with what was first asked for. That is `guessed` if it comes
    from a folder's layout.
    """
    try:
        asked, row.model = row.model, store.choose(row.model)
    except InputError as error:
        return str(error)
    if row.model not in used:
        store.model(row.model).weights()
    first = used[row.model] = used.get(row.model) or asked
    if asked not in (first, None) and not guessed:
        raise InputError(
            f"it asks for the model {asked!r}, and an earlier row for "
            f"{first!r}; --model must then be a folder of models"
        )
    return None
