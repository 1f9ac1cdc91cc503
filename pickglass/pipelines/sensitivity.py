"""Measuring a model's sensitivity: the smallest planted object that it finds, zone by zone."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pickglass.models.detector import spread_over
from pickglass.models.registry import FABRIC, XRAY
from pickglass.models.sensitivity.curves import FEWEST_TRIALS, curves
from pickglass.models.sensitivity.fabric import FabricRig
from pickglass.models.sensitivity.trials import Rig, Trial
from pickglass.models.sensitivity.xray import XrayRig
from pickglass.models.threads import one_thread
from pickglass.pipelines.samples import BeamSamples
from pickglass.report.sensitivity import Sensitivity, zone_picture
from pickglass.report.steps import check_ours
from pickglass.runners.base import cores
from pickglass.schemas import InputError, Row, Sample, ScanError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files, images, scans
from pickglass.storage.manifests import Source, open_manifest
from pickglass.storage.models import Model, load_model

TRIALS, MOST_TRIALS = 61, 2000
"""Objects of each kind and size, in each zone. Of 61, two may be missed and 90% still be shown."""
MOST_SCANS = 200
_HEADLINE = 4  # times as many trials, for the curve that gives `smallest_px`
_JOBS = 40  # the trials are shared out in about this many parts, or in one for each scan
_SAME_SCALE = 0.01
_RIGS: dict[str, type[Rig]] = {FABRIC.name: FabricRig, XRAY.name: XrayRig}


def sensitivity(
    source: Source,
    model: files.PathLike,
    output: files.PathLike | None = None,
    *,
    split: str | None = None,
    mm_per_pixel: float | None = None,
    trials: int = TRIALS,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress = quietly,
) -> Sensitivity:
    """Plant made-up objects in clean scans, and count how many of each size the model finds.

    Args:
        source: clean scans, as `audit` takes them. Up to `MOST_SCANS` are used, spread over all.
        model: one model's folder.
        output: a folder for `index.html` and `sensitivity.json`. With none, nothing is written.
        split: keeps the rows of one split.
        mm_per_pixel: the scale of the scans that give none.
        trials: how many objects of each shape, strength and size to plant in each zone.
        seed: the same seed gives the same result.
        workers: how many scans to work on at once; by default, one a core.
        progress: told of each task, how much of it is done, and its total.

    Raises:
        InputError: before anything is written.
    """
    if not FEWEST_TRIALS <= trials <= MOST_TRIALS:
        raise InputError(f"give {FEWEST_TRIALS} to {MOST_TRIALS:,} trials, not {trials:,}")
    loaded, url = load_model(model), None if output is None else files.absolute(output)
    if loaded.kind.name not in _RIGS:
        raise InputError(f"there are no test objects for a model of the kind {loaded.kind.name!r}")
    if url:
        check_ours(url)
    rig = _RIGS[loaded.kind.name](loaded.detector, loaded.thresholds.review)
    rows, workers = _rows(source, split, mm_per_pixel, loaded), workers or cores()

    def survey(_: int, sample: Sample) -> tuple[list[str], bool]:
        places, taken = rig.places(sample)
        if not places:
            raise ScanError("no part of it is clear of findings")
        return list(places), bool(taken)

    with one_thread():
        samples = BeamSamples(rows, workers, progress, optional=lambda _: True)
        surveys = dict(enumerate(samples.map("Checking the scans", survey)))
        usable = [n for n, each in surveys.items() if each]
        left_out = {samples.names[n]: cause for n, cause in sorted(samples.errors.items())}
        if not usable:
            raise InputError("no scan can be used. {}: {}".format(*next(iter(left_out.items()))))
        jobs = usable * max(_JOBS // len(usable), 1)
        shares = _shared_out(rig, [surveys[n][0] for n in jobs], trials, seed)

        def run(job: int, sample: Sample) -> list[tuple[Trial, bool]]:
            return list(rig.run(sample, shares[job], np.random.default_rng((seed, job))))

        planting = BeamSamples([rows[n] for n in jobs], workers, progress)
        results = planting.map("Planting test objects", run)
        (picture,) = planting.map("Drawing", lambda _, sample: zone_picture(rig, sample), [0])
    found = Sensitivity(
        loaded,
        rig,
        list(curves(rig, itertools.chain(*results))),
        _scale([rows[n] for n in usable]),
        scans=len(usable),
        not_clean=sum(surveys[n][1] for n in usable),
        trained_on=sum(samples.hashes[n] in loaded.fitted_on for n in usable),
        left_out=left_out,
        seed=seed,
    )
    if url:
        files.write_json(f"{url}/sensitivity.json", found.figures)
        files.write_bytes(f"{url}/index.html", found.page(picture).encode())
    return found


def _rows(source: Source, split: str | None, mm_per_pixel: float | None, model: Model) -> list[Row]:
    """Those that may be clean, or whose objects are marked. If any name the model, only those."""
    rows = [
        row
        for row in open_manifest(
            source, split, mm_per_pixel=mm_per_pixel, styles=[model.name]
        ).rows()
        if not row.columns.get("control") and (row.label != 1 or row.boxes or row.mask_url)
    ]
    named = {row.model for row in rows} - {None}
    if model.name in named:
        rows = [row for row in rows if row.model in (model.name, None)]
    elif len(named) > 1:
        raise InputError(
            f"the scans are for {len(named):,} models, and none is named {model.name!r}"
        )
    if not rows:
        raise InputError("every scan is a control or is labelled defective: give clean ones")
    chosen = spread_over(len(rows), MOST_SCANS)
    return [replace(rows[n], value_range=model.value_range) for n in chosen]


def _shared_out(rig: Rig, zones: Sequence[list[str]], count: int, seed: int) -> list[list[Trial]]:
    """Each job's trials, given the zones that its scan has. Like trials go to different scans."""
    rng, shares = np.random.default_rng(seed), [list[Trial]() for _ in zones]
    kinds = [
        (zone, name, strength)
        for zone in rig.zones
        for name, shape in rig.shapes.items()
        for strength in shape.strengths
    ]
    turns = {
        zone: itertools.cycle(
            [share for share, own in zip(shares, zones, strict=True) if zone in own]
        )
        for zone in rig.zones
    }
    for zone, name, strength in kinds:
        repeats = count * (_HEADLINE if (zone, name, strength) == kinds[0] else 1)
        for size in rig.shapes[name].sizes:
            for share in itertools.islice(turns[zone], repeats):
                share.append(Trial(zone, name, strength, size))
    return [[share[n] for n in rng.permutation(len(share))] for share in shares]


def _scale(rows: Sequence[Row]) -> float | None:
    """Millimetres a pixel, if all of the scans agree on it."""

    def own(row: Row) -> float | None:
        with contextlib.suppress(ScanError):
            return images.read(scans.read(row).data, row.page).mm_per_pixel
        return None

    scales = []
    for row in rows:
        if not (scale := row.columns.get("mm_per_pixel") or own(row)):
            return None
        scales.append(float(scale))
    return max(scales) if min(scales) >= (1 - _SAME_SCALE) * max(scales) else None
