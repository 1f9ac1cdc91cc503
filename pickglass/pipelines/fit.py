"""Fitting models. The passes over the scans are Beam pipelines, run on this machine's cores."""

from __future__ import annotations

import dataclasses
import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np

from pickglass.models import drift, image_statistics
from pickglass.models.detector import Fitted, spread_over
from pickglass.models.levels import to_grey, white_level
from pickglass.models.registry import FABRIC, kind_named
from pickglass.models.threads import one_thread
from pickglass.pipelines.samples import BeamSamples, unusable
from pickglass.pipelines.self_check import SelfCheck
from pickglass.report.spreadsheet import to_csv
from pickglass.report.steps import write_steps
from pickglass.runners.base import cores
from pickglass.runners.embedded import collect
from pickglass.schemas import InputError, Row, Sample, ScanError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files, images
from pickglass.storage.manifests import open_manifest
from pickglass.storage.manifests.folders import style_folder
from pickglass.storage.models import Model, check_free, save_model
from pickglass.storage.scans import fetch
from pickglass.transforms import DetectPeriod, LoadScans, Normalize, Scan

Sources = files.PathLike | Sequence[files.PathLike]

MOST_REFERENCES, MOST_TRAINING_SCANS = 200, 20_000


def fit_fabric(
    references: Sources,
    output: files.PathLike,
    *,
    method: str = "default",
    unlabelled: bool = False,
    ignore: files.PathLike | None = None,
    split: str | None = None,
    only: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = quietly,
    **settings: Any,
) -> list[Model]:
    """Fit a model for each style of cloth.

    Args:
        references: images, or folders or manifests of them. Scans with no label are clean
            references, and those labelled defective are ones that the model should flag.
        output: the model's folder. If there are several styles, named by a `model` column or by
            subfolders, each gets its own folder below it.
        method: "default", or "published" for the paper's.
        unlabelled: take scans with no label as ordinary production, of which up to a fifth is
            defective.
        ignore: a mask whose white is never inspected.
        split: keeps the rows of one split.
        only: fits just the style of this name.
        workers: how many scans to work on at once; by default, one a core.
        overwrite: whether to replace a model that is there.
        progress: told of each task, how much of it is done, and its total.
        settings: the fields of the method's recipe.
    """
    settings |= {"unlabelled": unlabelled or None, "ignore": _read_ignore(ignore)}
    recipe, url = _recipe("fabric", method, settings), files.absolute(output)
    targets = _targets(_rows(references, split, only, ignore, styles=True), url)
    for target, rows in targets.items():
        check_free(target, overwrite)
        if all(row.label == 1 for row in rows):
            raise InputError(
                f"every row for {files.leaf(target)} is labelled defective, "
                "and a fabric model learns from clean cloth"
            )
        count = sum(row.label == 0 or (row.label is None and not unlabelled) for row in rows)
        if count > MOST_REFERENCES:
            raise InputError(
                f"{count:,} references for one style, and the limit is {MOST_REFERENCES}: choose "
                "some with --split, or give them without labels and with --unlabelled"
            )
    workers = workers or cores()
    fit = partial(_fit_style, recipe, max(workers // len(targets), 1), progress)
    with one_thread(), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(fit, targets, targets.values()))


def _targets(rows: list[Row], url: str) -> dict[str, list[Row]]:
    """Each style's rows, by the folder of its model. A style with only defects is left out."""
    names = {row.model for row in rows if row.label != 1}
    if len(names - {None}) <= 1:
        return {url: [row for row in rows if row.model in {*names, None} or names <= {None}]}
    if stray := next((row for row in rows if row.model is None and row.label != 1), None):
        raise InputError(
            f"{stray.id} belongs to none of the styles: move it into a style's subfolder, "
            "or fill in its `model`"
        )
    styles = defaultdict(list)
    for row in rows:
        if (name := row.model) is None or name not in names:
            continue
        if name != os.path.basename(name) or name.startswith("."):
            raise InputError(
                f"{name!r} cannot name a model's folder: fix the "
                "`model` column, or choose one with --only"
            )
        styles[f"{url}/{name}"].append(row)
    return styles


def _fit_style(recipe: Any, workers: int, progress: Progress, url: str, rows: list[Row]) -> Model:
    unlabelled = getattr(recipe, "unlabelled", False)

    def optional(row: Row) -> bool:
        return row.label == 1 or (row.label is None and unlabelled)

    shown = _prepare(recipe, [row for row in rows if row.label != 1], optional)
    taken = {(scan.row.url, scan.row.page) for scan in shown}
    rows = [scan.row for scan in shown] + [row for row in rows if (row.url, row.page) not in taken]
    samples = BeamSamples(rows, workers, progress, loaded=shown, optional=optional)
    fitted = recipe.fit(
        [scan.work for scan in shown], [scan.period for scan in shown], samples, progress
    )
    learned_from = [sha256 for _, sha256 in sorted(samples.hashes.items())]
    check = SelfCheck.run(fitted, samples, unlabelled)
    fitted.steps += check.steps
    fitted.figures |= check.figures
    model = _save(url, fitted, recipe, learned_from, check.clean_statistics)
    files.remove(listing := f"{url}/learned/set-aside.csv")
    if unlabelled:
        aside = [(each.name, each.score, each.reason) for each in check.set_aside]
        files.write_bytes(listing, to_csv([("id", "score", "reason"), *aside]))
    return model


def _prepare(recipe: Any, rows: list[Row], optional: Callable[[Row], bool]) -> list[Scan]:
    """As many scans as the recipe holds at once, from all over `rows`, with their periods."""
    chosen = [rows[n] for n in spread_over(len(rows), recipe.most_frames)]
    found = collect(
        lambda pipeline: (
            pipeline
            | beam.Impulse()
            | beam.Map(lambda _: chosen)
            | LoadScans(ahead=0)
            | Normalize(recipe)
            | DetectPeriod(recipe)
        )
    )
    good = [scan for scan in found if not scan.error]
    for scan in found:
        if scan.error and not (good and optional(scan.row)):
            raise unusable(scan.row.id, scan.error)
    # A stray thumbnail in production must not set the size of the motifs.
    usual = statistics.median(min(scan.pixels.shape[:2]) for scan in good)
    return [
        scan for scan in good if not optional(scan.row) or 2 * min(scan.pixels.shape[:2]) > usual
    ]


def _read_ignore(path: files.PathLike | None) -> np.ndarray | None:
    if path is None:
        return None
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


def fit_xray(scans: Sources, output: files.PathLike, **settings: Any) -> Model:
    """Fit a line from labelled X-rays, clean ones, or both. It takes what `fit_model` does."""
    return fit_model("xray", scans, output, **settings)


def fit_model(
    kind: str,
    scans: Sources,
    output: files.PathLike,
    *,
    method: str = "default",
    ignore: files.PathLike | None = None,
    split: str | None = None,
    only: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = quietly,
    **settings: Any,
) -> Model:
    """Fit one model of any kind in the registry but fabric, and store it.

    Args:
        kind: such as "xray".
        scans: manifests, folders or images. A row with no label is taken as clean.
        output: the model's folder.
        method: one of the kind's.
        ignore: a mask the size of the scans, in whose white nothing is reported.
        split: keeps the rows of one split.
        only: keeps the rows of one model.
        workers: how many threads to use; by default, one a core.
        overwrite: whether to replace a model that is there.
        progress: told of each task, how much of it is done, and its total.
        **settings: the fields of the method's recipe.
    """
    if kind == FABRIC.name:
        raise InputError("fabric may have several styles, so it is fitted by `fit_fabric`")
    url = files.absolute(output)
    check_free(url, overwrite)
    rows = _rows(scans, split, only, ignore)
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
    recipe = _recipe(kind, method, settings | {"ignore": _read_ignore(ignore)})
    samples = BeamSamples(rows, workers or cores(), progress)

    def measure(_: int, sample: Sample) -> tuple[int, dict[str, float]]:
        return white_level(sample.pixels), image_statistics.measure(sample.pixels, kind, 255)

    with one_thread():
        measured = samples.map("Reading the scans", measure)
        fitted = recipe.fit(samples, progress)
    for white, scan in measured:  # a dim scan of a deep scanner seems to have fewer bits
        scan["brightness"] *= white / fitted.detector.full_scale if white > 255 else 1
    hashes = [samples.hashes[index] for index in range(len(rows))]
    return _save(url, fitted, recipe, hashes, [scan for _, scan in measured])


def _rows(
    sources: Sources,
    split: str | None,
    only: str | None,
    ignore: files.PathLike | None,
    styles: bool = False,
) -> list[Row]:
    """Of two rows for one scan the later wins, so that a review can correct a label.

    With `styles`, a scan's subfolder names its model. The mask to `ignore` is not a scan.
    Controls are left out: a model that had learned its test pieces would not be tested by them.
    """
    rows, controls = {}, 0
    sources = [sources] if isinstance(sources, str | os.PathLike) else sources
    for source in sources:
        manifest = open_manifest(source)
        has_split = "split" in manifest.columns.names or len(sources) == 1
        for row in dataclasses.replace(manifest, split=split if has_split else None).rows():
            if styles and manifest.sheet.listed and not row.columns.get("defect_type"):
                row.model = row.model or style_folder(row.image_path)
            if only is not None and row.model not in (only, None):
                continue
            if row.columns.get("control"):
                controls += 1
            else:
                rows[os.path.normpath(row.url), row.page] = row
    if ignore is not None:
        rows.pop((os.path.normpath(files.absolute(ignore)), None), None)
    if controls and not rows:
        raise InputError("every row is a control, and a model does not learn from controls")
    if not rows:
        raise InputError(f"no rows are for the model {only!r}" if only else "no scans were given")
    return list(rows.values())


def _recipe(kind: str, method: str, settings: dict[str, Any]) -> Any:
    recipe = kind_named(kind).recipe_class(str(method))
    settings = {name: value for name, value in settings.items() if value is not None}
    if foreign := settings.keys() - {field.name for field in dataclasses.fields(recipe)}:
        raise InputError(
            f"--{min(foreign).replace('_', '-')} is not a setting of the {method} {kind} method"
        )
    return recipe(**settings)


def _save(
    url: str, fitted: Fitted, recipe: Any, hashes: list[str], measured: list[dict[str, float]]
) -> Model:
    fit = {
        "recipe": {name: value for name, value in vars(recipe).items() if name != "ignore"},
        "figures": fitted.figures,
        "learned": {step.title: step.text for step in fitted.steps},
        "scans": hashes,
        "vitals": drift.baseline(measured),
    }
    model = save_model(url, fitted.detector, fitted.thresholds, fit)
    write_steps(f"{url}/learned", f"What {model.name} learned", fitted.steps)
    return model
