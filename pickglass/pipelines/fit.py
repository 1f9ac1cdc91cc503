"""Fitting models: from the sources and settings that a user gives, to the models' folders."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from pickglass.models.levels import to_grey, white_level
from pickglass.models.registry import FABRIC, kind_named
from pickglass.models.threads import one_thread
from pickglass.pipelines.decided import Decided, is_decided, is_undecided, scan_of
from pickglass.pipelines.previous import check_replaceable, copy_model, settings_of
from pickglass.pipelines.refit import Refit
from pickglass.pipelines.targets import Target, models_in, targets
from pickglass.pipelines.training import Trainer
from pickglass.pipelines.value_range import range_of
from pickglass.runners.base import cores
from pickglass.schemas import InputError, Row, ScanError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files, images
from pickglass.storage.manifests import Manifest, Source, open_manifest
from pickglass.storage.manifests.census import Census
from pickglass.storage.manifests.layout import style_folder
from pickglass.storage.manifests.memory import grouped
from pickglass.storage.models import Model, ModelStore
from pickglass.storage.scans import fetch

Sources = Source | Sequence[Source]

MOST_REFERENCES, MOST_TRAINING_SCANS = 200, 20_000

_LOG = logging.getLogger(__name__)


def fit_fabric(
    references: Sources, output: files.PathLike, *, unlabelled: bool = False, **settings: Any
) -> list[Model]:
    """Fit a model for each style of cloth.

    Args:
        references: images, or folders or manifests of them. Scans with no label are clean
            references, and those labelled defective are ones that the model should flag.
        output: the model's folder. If there are several styles, named by a `model` column or by
            subfolders, each gets its own folder below it.
        unlabelled: take scans with no label as ordinary production, of which up to a fifth is
            defective.
        **settings: as for `fit_models`.
    """
    return fit_models(FABRIC.name, references, output, unlabelled=unlabelled or None, **settings)


def fit_xray(scans: Sources, output: files.PathLike, **settings: Any) -> Model:
    """Fit a line from labelled X-rays, clean ones, or both. It takes what `fit_models` does."""
    return fit_model("xray", scans, output, **settings)


def fit_model(kind: str, scans: Sources, output: files.PathLike, **settings: Any) -> Model:
    """Fit one model of any kind in the registry but fabric. It takes what `fit_models` does."""
    if kind == FABRIC.name:
        raise InputError("fabric may have several styles, so it is fitted by `fit_fabric`")
    if (previous := settings.get("previous")) and not ModelStore.open(previous).single:
        raise InputError("a folder of models is refitted by `fit_models`")
    (model,) = fit_models(kind, scans, output, **settings)
    return model


def fit_models(
    kind: str,
    scans: Sources,
    output: files.PathLike,
    *,
    method: str | None = None,
    previous: files.PathLike | None = None,
    ignore: files.PathLike | None = None,
    split: str | None = None,
    only: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = quietly,
    notify: Callable[[str], None] = _LOG.warning,
    say: Callable[[str], None] = lambda _: None,
    **settings: Any,
) -> list[Model]:
    """Fit and store the models of one kind that the scans call for.

    Args:
        kind: such as "fabric" or "xray".
        scans: one or several of what `audit` takes. A row with no label is taken as clean. A row
            whose `decision` is `confirmed` stays flagged; one `dismissed` passes, if it can beside
            those.
        output: the model's folder, or the folder of several.
        method: one of the kind's: "default", "published" for the paper's, or for fabric
            "thorough", which adds a pretrained network.
        previous: the model that this one follows, or a folder of them. Each keeps its method and
            settings, unless they are given. Those that have no decisions are copied.
        ignore: a mask the size of the scans, whose white is never inspected.
        split: keeps the rows of one split, and all decisions.
        only: keeps the rows of one model.
        workers: how many scans to work on at once; by default, one a core.
        overwrite: whether to replace a model that is there.
        progress: told of each task, how much of it is done, and its total.
        notify: told, in a sentence, of decisions that no model can learn.
        say: told what was understood of each source.
        **settings: the fields of the method's recipe. `network` is the folder of the thorough
            method's network, which is otherwise downloaded.

    Returns:
        The models that were fitted, without those that were copied.
    """
    url, fabric = files.absolute(output), kind == FABRIC.name
    store = None if previous is None else ModelStore.open(previous)
    carried = models_in(store) if store and not store.single else {}
    if carried and files.exists(f"{url}/model.json"):
        raise InputError(f"{files.redact(url)} is one model, and cannot hold a folder of them")
    settings = {name: value for name, value in settings.items() if value is not None}
    settings |= {} if ignore is None else {"ignore": _read_ignore(ignore)}
    rows = _rows(scans, split, only, ignore, fabric, say)
    found = targets(kind, rows, url, store, only, notify)
    workers = workers or cores()
    at_once = max(min(len(found), workers), 1) if fabric else 1  # networks share torch's seed
    read_network = cache(_read_network)  # once for all styles
    recipes = [_recipe(kind, method, settings, each.previous, read_network) for each in found]
    trainers = [Trainer(kind, recipe, workers // at_once, progress) for recipe in recipes]
    for trainer, target in zip(trainers, found, strict=True):
        check_replaceable(target.url, target.previous, overwrite)
        (_check_style if fabric else _check_line)(trainer, target)
    # Not those to be fitted: if a fit were cut short, its old model would pass for the new one.
    for name, model in carried.items():
        if f"{url}/{name}" not in (each.url for each in found):
            copy_model(model, f"{url}/{name}")
    with one_thread():
        if at_once == 1:
            return list(map(_fit, trainers, found, strict=True))
        with ThreadPoolExecutor(at_once) as pool:
            return list(pool.map(_fit, trainers, found))


def _fit(trainer: Trainer, target: Target) -> Model:
    rows = [*target.rows, *(each.row for each in target.decided)]
    value_range = target.previous.value_range if target.previous else range_of(rows)
    for row in rows:
        row.value_range = value_range
    trainer = dataclasses.replace(trainer, value_range=value_range)
    if target.decided:
        return Refit(trainer, target).run()
    return trainer.save(target.url, trainer.train(target.rows))


def _check_style(trainer: Trainer, target: Target) -> None:
    rows = target.rows
    if all(row.label == 1 for row in rows) and all(each.confirmed for each in target.decided):
        raise InputError(
            f"every row for {files.leaf(target.url)} is labelled defective, "
            "and a fabric model learns from clean cloth"
        )
    count = sum(row.label == 0 or (row.label is None and not trainer.unlabelled) for row in rows)
    if count > MOST_REFERENCES:
        raise InputError(
            f"{count:,} references for one style, and the limit is {MOST_REFERENCES}: choose "
            "some with --split, or give them without labels and with --unlabelled"
        )


def _check_line(_: Trainer, target: Target) -> None:
    rows = target.rows
    if (count := len(rows) + len(target.decided)) > MOST_TRAINING_SCANS:
        raise InputError(
            f"{count:,} scans, and the limit for fitting is "
            f"{MOST_TRAINING_SCANS:,}: choose some with --split"
        )
    if vague := next(
        (row for row in rows if row.label == 1 and not row.boxes and not row.mask_url), None
    ):
        raise InputError(
            f"{vague.id} (row {vague.number}) is labelled defective but does not "
            "say where: give it boxes or points, or leave it out"
        )


def _rows(
    sources: Sources,
    split: str | None,
    only: str | None,
    ignore: files.PathLike | None,
    styles: bool,
    say: Callable[[str], None],
) -> list[Row]:
    """Of two rows for one scan the later wins, and a decision wins over a label.

    With `styles`, a scan's subfolder names its model. The mask to `ignore` is not a scan.
    Controls are left out: a model that had learned its test pieces would not be tested by them.
    """
    rows, decisions, controls = dict[Any, list[Row]](), dict[Any, list[Row]](), 0
    sources = grouped(sources)
    for source in sources:
        manifest, decided = open_manifest(source), dict[Any, list[Row]]()
        has_split = "split" in manifest.columns.names or len(sources) == 1
        census = Census(manifest.sheet)
        for row in map(census.add, _rows_in(manifest, split if has_split else None)):
            if styles and manifest.sheet.listed and not row.columns.get("defect_type"):
                row.model = row.model or style_folder(row.image_path)
            if only is not None and row.model not in (only, None):
                continue
            if row.columns.get("control"):
                controls += 1
            elif is_decided(row):  # within one night, two items may share a scan and disagree
                decided.setdefault((scan_of(row), row.model), []).append(row)
            else:  # it replaces earlier rows of its scan, except those of other styles
                earlier = rows.get(scan_of(row), []) if styles and row.model else []
                others = [each for each in earlier if each.model not in (None, row.model)]
                rows[scan_of(row)] = [*others, row]
        decisions |= decided
        if census.counts["scans"] > 1:
            say(f"{manifest.url}: {census}")
    latest = [row for each in decisions.values() for row in each]
    for row in latest:
        # A reference stays one if it is dismissed too. That is how a person overrules a refit.
        given = rows.get(scan_of(row), [])
        given[:] = [each for each in given if styles and 1 not in (row.label, each.label)]
    if ignore is not None:
        rows.pop((os.path.normpath(files.absolute(ignore)), None), None)
    if found := [*(row for each in rows.values() for row in each), *latest]:
        return found
    if controls:
        raise InputError("every row is a control, and a model does not learn from controls")
    raise InputError(f"no rows are for the model {only!r}" if only else "no scans were given")


def _rows_in(manifest: Manifest, split: str | None) -> Iterator[Row]:
    """Those of the split, and all decisions. A night may have had none."""
    if "decision" in manifest.columns.names:
        if next(iter(manifest.sheet.lines()), None) is None:
            return
        rows = list(manifest.rows())
        yield from (Decided.of(row).row for row in rows if is_decided(row))
        if all(is_decided(row) or is_undecided(row) for row in rows):
            return
    chosen = dataclasses.replace(manifest, split=split).rows()
    yield from (row for row in chosen if not (is_decided(row) or is_undecided(row)))


def _read_network(source: files.PathLike | None) -> dict[str, np.ndarray]:
    from pickglass.storage.backbone import read_backbone  # which imports torch

    return read_backbone(source)


def _recipe(
    kind: str,
    method: str | None,
    settings: dict[str, Any],
    previous: Model | None,
    read_network: Callable[[Any], dict[str, np.ndarray]],
) -> Any:
    method = str(method or (previous.card["method"] if previous else "default"))
    recipe = kind_named(kind).recipe_class(method)
    known = {field.name for field in dataclasses.fields(recipe)}
    if foreign := settings.keys() - known:
        raise InputError(
            f"--{min(foreign).replace('_', '-')} is not a setting of the {method} {kind} method"
        )
    inherited = settings_of(previous) if previous and previous.card["method"] == method else {}
    chosen = {name: value for name, value in inherited.items() if name in known} | settings
    if "network" in known and ("network" in settings or not inherited):
        chosen["network"] = read_network(settings.get("network"))
    return recipe(**chosen)


def _read_ignore(path: files.PathLike) -> np.ndarray:
    url = files.absolute(path)
    try:
        pixels = images.decode(fetch(url).data)
    except ScanError as error:
        raise InputError(files.redact(f"cannot use the mask {url}: {error}")) from error
    levels = to_grey(pixels)
    # A mask of noughts and ones has its white at one.
    mask = levels > (0 if levels.max() == 1 else white_level(levels) // 2)
    if mask.all() or not mask.any():
        raise InputError(
            f"the mask {files.redact(url)} is all {'white' if mask.any() else 'dark'}: "
            "paint white what is to be ignored, and leave the rest black"
        )
    return mask
