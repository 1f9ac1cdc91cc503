"""Trying other thresholds on a run's saved scores, without inspecting again."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from pickglass.models.registry import kind_named
from pickglass.pipelines.ending import Ending
from pickglass.schemas import InputError, Thresholds
from pickglass.schemas.candidates import flagged, paint, unpack
from pickglass.schemas.inspection import TOP_SCORE
from pickglass.schemas.tables import Record, goods
from pickglass.storage import files, images
from pickglass.storage.locks import exclusive
from pickglass.storage.models import Model, ModelStore, check_free, write_model
from pickglass.storage.pictures import Pictures
from pickglass.storage.runs import Run, evidence_path, mask_path, names_of


@dataclass(frozen=True)
class Trial:
    """A run's scores under other thresholds."""

    run: Run
    thresholds: dict[str, Thresholds]
    """By the hash of each model that they change."""

    @property
    def counts(self) -> Counter[str]:
        """Each scan's own verdict, controls aside. `write_run` also applies units and grading."""
        parts = map(goods, self._parts())
        return Counter(verdict for part in parts for verdict in part["verdict"].to_pylist())

    @property
    def metrics(self) -> dict[str, Any]:
        """Empty unless the run was evaluated."""
        from pickglass.pipelines.metrics import measure

        return measure(self._parts) if self.run.metrics else {}

    def write_run(self, output: files.PathLike) -> Run:
        """A whole new run: verdicts, findings, masks, pictures, metrics and report."""
        started, new = time.time(), Run(files.absolute(output))
        if files.exists(new.url) and (not files.is_folder(new.url) or files.names(new.url)):
            raise InputError(f"{new} already exists, and a run is never replaced: choose another")
        models = {
            sha: card | {"thresholds": asdict(self.thresholds[sha])}
            if sha in self.thresholds
            else card
            for sha, card in self.run.models.items()
        }
        with exclusive(new.url):
            new.begin(models, set(models), "threshold", self.run.card["stages"])
            rewrite = partial(self._rewrite, Pictures(self.run), new)
            for number, part in zip(self.run.parts(), self.run.records(), strict=True):
                records = files.overlapped(rewrite, part.to_pylist(), new.url, 4)
                new.publish(number, pa.Table.from_pylist(list(records), part.schema))
            summary, metrics = self.run.summary, self.run.metrics
            facts = {
                "command": "threshold",
                "settings": {"run": str(self.run)}
                | {name: summary["settings"].get(name) for name in ("input", "model")},
                "manifest_sha256": summary.get("manifest_sha256"),
            }
            new.keep_grading(self.run.grading)
            Ending(facts, started).complete(
                new,
                {"kept": sum(map(len, new.records(["id"], "items")))},
                Counter(),
                list(metrics["slices"]) if metrics else None,
                summary.get("copies"),
            )
        return new

    def write_model(
        self, model: files.PathLike, output: files.PathLike, *, overwrite: bool = False
    ) -> Model:
        """A copy, with these thresholds, of the run's model, which is `model` or within it."""
        store, url = ModelStore.open(model), files.absolute(output)
        names = [name for name, sha in store.hashes.items() if sha in self.thresholds]
        if len(names) != 1:
            raise InputError(
                "the thresholds are for several models: choose one with --only"
                if names
                else f"{files.redact(store.url)} is not the model that made {self.run}"
            )
        check_free(url, overwrite)
        found = store.model(names[0])
        return write_model(
            url, found.card | {"thresholds": asdict(self.thresholds[found.sha256])}, found.weights()
        )

    def _parts(self) -> Iterator[pa.Table]:
        for part in self.run.records():
            yield pa.Table.from_pylist(
                [self._decide(record) for record in part.to_pylist()], part.schema
            )

    def _decide(self, record: Record) -> Record:
        if record["error"] is None and (thresholds := self.thresholds.get(record["model_sha256"])):
            verdict = thresholds.verdict(record["score"])
            masked = verdict.flagged and record["detail"]["segmented"]
            record |= {
                "verdict": verdict.value,
                "defect_mask_path": mask_path(record["id"]) if masked else None,
            }
            record["detail"] |= asdict(thresholds)
        return record

    def _rewrite(self, pictures: Pictures, new: Run, old: Record) -> Record:
        """Decide an item again, and write its mask and its strip into the `new` run."""
        from pickglass.pipelines.redraw import redraw

        record = self._decide(old | {"detail": dict(old["detail"])})
        detail = record["detail"]
        if record["defect_mask_path"]:
            findings = [unpack(each) for each in flagged(detail)]
            files.write_bytes(
                f"{new.url}/{record['defect_mask_path']}",
                images.encode_mask(paint(findings, (detail["height"], detail["width"]))),
            )
        detail["tiles"] = None
        if drawn := redraw(pictures, old, detail["review"]):
            data, detail["tiles"] = drawn
            files.write_bytes(f"{new.url}/{evidence_path(record['id'])}", data)
        return record


def try_threshold(
    path: files.PathLike, review: float, reject: float | None = None, *, only: str | None = None
) -> Trial:
    """Decide a complete run's items again at other thresholds. Nothing is written yet.

    Args:
        path: the run's folder.
        review: the score to flag at. Fitting puts it at 1.
        reject: the score to reject at; by default each model's own, or `review` if that is higher.
        only: the name of the one model to change; by default, all.
    """
    run = Run.open(path)
    if not run.summary:
        raise InputError(f"{run} is not complete: run its command again first")
    cards = {
        sha: card for sha, card in run.card["models"].items() if only in (None, *names_of(card))
    }
    if not cards:
        raise InputError(f"{run} did not use a model named {only!r}")
    lowest = max(kind_named(card["kind"]).lowest_kept for card in cards.values())
    if not lowest <= review <= (review if reject is None else reject) <= TOP_SCORE:
        raise InputError(
            f"review must be at least {lowest}, below which no candidates are kept; "
            f"reject at least that; and neither over {TOP_SCORE:g}"
        )
    return Trial(
        run,
        {
            sha: Thresholds(review, reject or max(review, card["thresholds"]["reject"]))
            for sha, card in cards.items()
        },
    )
