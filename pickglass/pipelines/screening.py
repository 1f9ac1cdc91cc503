"""Which decided scans a model must not learn from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from pickglass.models.detector import Fitted
from pickglass.models.fabric.default import DefaultFabricDetector
from pickglass.models.fabric.default.fit import DefaultFabricRecipe
from pickglass.models.registry import XRAY
from pickglass.models.xray.scanner import Scanner, Survey
from pickglass.pipelines.decided import Decided, Seen, near, samples_of
from pickglass.pipelines.samples import BeamSamples
from pickglass.pipelines.training import Trainer
from pickglass.schemas import Finding, Row, Sample, ScanError
from pickglass.schemas.inspection import TOP_SCORE

# Lamps drift, so short of a gross change these may be dismissed.
_LIGHTING = ("too dark", "too bright", "unevenly lit", "shaded all over")
# A dismissal is taken for a slip if it outscores this share of the confirmed, and this many.
_OUTSCORED_SHARE, _FEWEST_OUTSCORED = 0.75, 3
_RECURRING = 3  # frames that show a thing at one place make it the camera's,
_CAMERA_SHARE = 0.25  # if they are this share of the frames,
_CAMERA_SIZE = 4  # and its area is within this factor of theirs


def blank_frames(trainer: Trainer, items: Sequence[Decided]) -> dict[Decided, str]:
    """The frames that cannot be read or show no cloth, with the reason."""
    recipe = DefaultFabricRecipe(ignore=getattr(trainer.recipe, "ignore", None))
    samples = samples_of(items, trainer.workers, trainer.progress)
    return _refused(items, samples, lambda sample: recipe.normalize(sample.pixels))


def unlike_frames(
    trainer: Trainer, base: list[Row], fitted: Fitted, items: Sequence[Decided]
) -> dict[Decided, str]:
    """The frames that are not a clear view of the cloth that was `fitted` on `base`."""
    if not isinstance(fitted.detector, DefaultFabricDetector):  # no other method can tell
        fitted = replace(trainer, recipe=DefaultFabricRecipe()).train(base).fitted
    detector, reject = fitted.detector, fitted.thresholds.reject
    assert isinstance(detector, DefaultFabricDetector)

    def check(sample: Sample) -> None:
        for each in detector.objections(sample.pixels):
            reason = str(each.label)
            limit = TOP_SCORE if reason in _LIGHTING else reject
            if reason.startswith("another") or each.score >= limit:
                raise ScanError(reason)

    return _refused(items, samples_of(items, trainer.workers, trainer.progress), check)


def unfit_scans(trainer: Trainer, base: list[Row], items: Sequence[Decided]) -> dict[Decided, str]:
    """For any kind but fabric: scans that cannot be read, or that the line's checks would stop."""
    ignore, scanner = getattr(trainer.recipe, "ignore", None), None
    if trainer.kind == XRAY.name and base:
        surveys = BeamSamples(base, trainer.workers, trainer.progress).map(
            "Measuring the scanner", lambda _, sample: Survey.of(sample, ignore)
        )
        scanner = Scanner.learn(surveys, ignore)

    def check(sample: Sample) -> None:
        if not np.ptp(sample.pixels):
            raise ScanError("blank")
        if scanner:
            scanner.check(sample.pixels)
        elif trainer.kind == XRAY.name:
            Survey.of(sample, ignore)

    rows = [item.row for item in items]
    samples = BeamSamples(rows, trainer.workers, trainer.progress, optional=lambda _: True)
    return _refused(items, samples, check)


def _refused(
    items: Sequence[Decided], samples: BeamSamples, check: Callable[[Sample], object]
) -> dict[Decided, str]:
    samples.map("Screening the decided", lambda _, sample: check(sample) is None)
    return {items[n]: error for n, error in sorted(samples.errors.items())}


def outscoring(seen: dict[Decided, Seen], items: Sequence[Decided]) -> dict[Decided, list[Decided]]:
    """The dismissed frames among `items` that look worse than most of the confirmed, with those.

    Such a thing could pass only by blinding its place, or by limits that the confirmed pass too.
    """
    scores = {
        item: max(each.scores_on(item.row.boxes))
        for item, each in seen.items()
        if item.confirmed and any(each.flags(item.row.boxes))
    }
    least, found = max(_OUTSCORED_SHARE * len(scores), _FEWEST_OUTSCORED), {}
    for item in items:
        for finding in seen[item].candidates:
            weaker = [each for each, score in scores.items() if score < finding.score]
            if finding.score < seen[item].thresholds.reject or len(weaker) < least:
                break
            if finding.label not in _LIGHTING and not _recurs(finding, list(seen.values())):
                found[item] = weaker
                break
    return found


def _recurs(finding: Finding, frames: list[Seen]) -> bool:
    """Whether so many frames show the like at that place that it is a mark of the camera."""
    areas = [
        max(there)
        for frame in frames
        if (there := [each.area for each in frame.candidates if near(each, finding)])
    ]
    common = len(areas) >= max(_RECURRING, _CAMERA_SHARE * len(frames))
    return common and finding.area < _CAMERA_SIZE * median(areas)
