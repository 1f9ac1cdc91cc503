"""Fitting models. The passes over the scans are Beam pipelines, run on this machine's cores."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import apache_beam as beam

from pickglass.models import drift
from pickglass.models.detector import METHODS, Fitted, recipe_class
from pickglass.models.threads import one_thread
from pickglass.pipelines.samples import BeamSamples, fingerprint, sound
from pickglass.report.steps import write_steps
from pickglass.runners.base import cores
from pickglass.runners.embedded import collect
from pickglass.schemas import InputError, Row
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.manifests import open_manifest
from pickglass.storage.models import Model, check_free, save_model
from pickglass.transforms import DetectPeriod, LoadScans, Normalize

Sources = files.PathLike | Sequence[files.PathLike]

MOST_REFERENCES, MOST_TRAINING_SCANS = 200, 20_000


def fit_fabric(
    references: Sources,
    output: files.PathLike,
    *,
    method: str = "default",
    split: str | None = None,
    only: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = quietly,
    **settings: Any,
) -> list[Model]:
    """Fit a style from clean images, or from the rows of manifests that are not labelled defective.

    If a manifest names several models, each is fitted into its own folder below `output`, unless
    `only` picks one. `settings` are the fields of the method's `Recipe`.
    """
    recipe, url = _recipe("fabric", method, settings), files.absolute(output)
    styles = defaultdict(list)
    for row in _rows(references, split, only):
        if row.label != 1:
            styles[row.model].append(row)
    if not styles:
        raise InputError(
            "every row is labelled defective, and a fabric model learns from clean cloth"
        )
    if len(styles.keys() - {None}) <= 1:
        targets = {url: list(itertools.chain(*styles.values()))}
    elif bad := [
        name
        for name in styles
        if not name or name != os.path.basename(name) or name.startswith(".")
    ]:
        raise InputError(
            f"{bad[0]!r} cannot name a model's folder: fix the "
            "`model` column, or choose one with --only"
        )
    else:
        targets = {f"{url}/{name}": rows for name, rows in styles.items()}
    for target, rows in targets.items():
        check_free(target, overwrite)
        if len(rows) > MOST_REFERENCES:
            raise InputError(
                f"{len(rows):,} references for one style, and the limit is "
                f"{MOST_REFERENCES}: choose some with --split"
            )
    with one_thread(), ThreadPoolExecutor(workers or cores()) as pool:
        return list(pool.map(partial(_fit_style, recipe, progress), targets, targets.values()))


def _fit_style(recipe: Any, progress: Progress, url: str, rows: list[Row]) -> Model:
    found = collect(
        lambda pipeline: (
            pipeline
            | beam.Impulse()
            | beam.Map(lambda _: rows)
            | LoadScans(ahead=0)
            | Normalize(recipe)
            | DetectPeriod(recipe)
        )
    )
    if hasattr(recipe, "trusted"):
        recipe = dataclasses.replace(
            recipe,
            trusted=tuple(
                n for n, row in enumerate(rows) if row.columns.get("decision") == "dismissed"
            ),
        )
    seen = [fingerprint(sound(scan), "fabric") for scan in found]
    return _save(
        url,
        recipe.fit([scan.work for scan in found], [scan.period for scan in found], progress),
        recipe,
        seen,
    )


def fit_xray(
    scans: Sources,
    output: files.PathLike,
    *,
    method: str = "default",
    split: str | None = None,
    only: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = quietly,
    **settings: Any,
) -> Model:
    """Fit a line from labelled scans, clean ones, or both. A row with no label is taken as clean.

    `only` keeps the rows of one model. `settings` are the fields of the method's `Recipe`.
    """
    url = files.absolute(output)
    check_free(url, overwrite)
    rows = _rows(scans, split, only)
    if len(rows) > MOST_TRAINING_SCANS:
        raise InputError(
            f"{len(rows):,} scans, and the limit for fitting is "
            f"{MOST_TRAINING_SCANS:,}: choose some with --split"
        )
    if len(names := {row.model for row in rows} - {None}) > 1:
        raise InputError(
            "the rows are for several models "
            f"({', '.join(sorted(map(str, names)))}): choose one with --only"
        )
    if vague := next(
        (row for row in rows if row.label == 1 and not row.boxes and not row.mask_url), None
    ):
        raise InputError(
            f"{vague.id} (row {vague.number}) is labelled defective but does not "
            "say where: give it boxes or points, or leave it out"
        )
    recipe = _recipe("xray", method, settings)
    samples = BeamSamples(rows, workers or cores(), progress)
    with one_thread():
        fitted = recipe.fit(samples, progress)
    return _save(url, fitted, recipe, [samples.seen[index] for index in range(len(rows))])


def _rows(sources: Sources, split: str | None, only: str | None) -> list[Row]:
    """Of two rows for one scan the later wins, so that a review can correct a label."""
    rows = {}
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        manifest = open_manifest(source)
        has_split = (
            "split" in manifest.columns.names
            or isinstance(sources, str | os.PathLike)
            or len(sources) == 1
        )
        for row in dataclasses.replace(manifest, split=split if has_split else None).rows():
            if only is None or row.model in (only, None):
                rows[os.path.normpath(row.url), row.page] = row
    if not rows:
        raise InputError(f"no rows are for the model {only!r}" if only else "no scans were given")
    return list(rows.values())


def _recipe(kind: str, method: str, settings: dict[str, Any]) -> Any:
    method = str(method)
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}: choose {' or '.join(METHODS)}")
    recipe = recipe_class(kind, method)
    settings = {name: value for name, value in settings.items() if value is not None}
    if foreign := settings.keys() - {field.name for field in dataclasses.fields(recipe)}:
        raise InputError(
            f"--{min(foreign).replace('_', '-')} is not a setting of the {method} {kind} method"
        )
    return recipe(**settings)


def _save(url: str, fitted: Fitted, recipe: Any, seen: list[tuple[str, dict[str, float]]]) -> Model:
    fit = {
        "recipe": dataclasses.asdict(recipe),
        "figures": fitted.figures,
        "learned": {step.title: step.text for step in fitted.steps},
        "scans": [sha256 for sha256, _ in seen],
        "vitals": drift.baseline([measured for _, measured in seen]),
    }
    model = save_model(url, fitted.detector, fitted.thresholds, fit)
    write_steps(f"{url}/learned", f"What {model.name} learned", fitted.steps)
    return model
