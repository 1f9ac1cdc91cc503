"""Fitting the default fabric method: from references, ordinary production and known defects."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np

from pickglass.models.detector import Confirmed, Fitted, Samples, spread_over
from pickglass.models.fabric.default import DefaultFabricDetector, calibration, explain, suitability
from pickglass.models.fabric.default.calibration import FALSE_ALARMS, Tails
from pickglass.models.fabric.default.camera import Camera
from pickglass.models.fabric.default.condition import Condition, Measurements
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lattice import Lattice, find_lattice
from pickglass.models.fabric.default.learning import CleanCloth, FrameStats, learn
from pickglass.models.fabric.default.marks import NOTABLE, Marks, cells_of, dilated
from pickglass.models.fabric.default.production import clean_among, most_typical
from pickglass.models.fabric.default.residual import residual
from pickglass.models.fabric.default.selvedge import EdgeSummary, Selvedge
from pickglass.models.fabric.default.style import Appearance, Style
from pickglass.models.fabric.shade import to_lab
from pickglass.models.levels import white_level
from pickglass.schemas import Pixels, Sample, ScanError, Step, Thresholds
from pickglass.schemas.progress import Progress, quietly
from pickglass.schemas.wording import counted

_FINEST = 12  # a shorter period is the weave itself, which needs no motifs
_PATCH = 1.15  # periods; smaller patches would reproduce a defect
_RARER = 1e4  # false rejects are this many times rarer than false alarms
_MOST_MEASURED = 2000  # frames of production; more would not move the limits
_FEW_FRAMES = 4  # with fewer references, a mark of the camera cannot be told from a flaw
_MARK_QUANTILE = 0.7  # of a mark's heights over the frames; a defect on it in a few is left out
_LEAST_RANGE = 3  # grey levels; a frame with a smaller range is blank

type CameraCells = dict[tuple[int, ...], np.ndarray]
"""For each size of scan, the camera's marks: see `calibration.recurring`."""
type StatsOf = Callable[[Pixels], tuple[Frame, FrameStats]]


@dataclass(frozen=True)
class Measured:
    """What is kept of each scan that the limits are set by."""

    appearance: Appearance
    tails: Tails
    area: int
    thirds: np.ndarray
    quality: Measurements
    edges: EdgeSummary


@dataclass(frozen=True)
class DefaultFabricRecipe:
    """The settings and steps by which a `DefaultFabricDetector` is fitted."""

    most_frames: ClassVar[int] = 24

    false_alarms: float = FALSE_ALARMS
    """The false findings to allow in a megapixel of clean cloth."""
    unlabelled: bool = False
    """Whether scans without a label are ordinary production, rather than references."""
    ignore: np.ndarray | None = field(default=None, compare=False, repr=False)
    """bool, the size of a scan: what is never inspected."""
    seed: int = 0

    def normalize(self, pixels: Pixels) -> tuple[Pixels, Frame]:
        """The scan, and its cloth as far as can be told before the camera is known."""
        camera = Camera(white_level(pixels), False, [0] * 4, [True] * 2, self.ignore)
        return pixels, _not_blank(camera.frame(pixels))

    def detect_period(self, frame: tuple[Pixels, Frame]) -> Lattice:
        """The repeat of the cloth in one result of `normalize`."""
        pixels, cloth = frame
        whole = Camera(white_level(pixels), False, [0] * 4, [False] * 2, self.ignore).frame(pixels)
        # A wide plain stripe at the edge looks like background until the period is known.
        views = {each.box: each.cloth for each in (cloth, whole)}.values()
        return max(map(find_lattice, views), key=lambda lattice: lattice.strength)

    def fit(
        self,
        frames: Sequence[tuple[Pixels, Frame]],
        periods: Sequence[Lattice],
        samples: Samples,
        progress: Progress = quietly,
        confirmed: Confirmed | None = None,
    ) -> Fitted:
        """Fit a model.

        Args:
            frames: `normalize` of the first few of `samples`. Motifs are learned from these.
            periods: `detect_period` of each of those.
            samples: All the scans, with their labels. They set the limits.
            progress: Not used, since `samples` reports its own.
            confirmed: No limit rises so far that one of these would pass.
        """
        fitted = self._fit_filters(frames, periods, samples, confirmed)
        assert isinstance(fitted.detector, DefaultFabricDetector)
        fitted.steps += suitability.advice(fitted.detector, [scan for scan, _ in frames])
        return fitted

    def _references(self, samples: Samples) -> list[bool]:
        """Whether each scan is one that the user says is clean."""
        return [label == 0 or (label is None and not self.unlabelled) for label in samples.labels]

    def _fit_filters(
        self,
        frames: Sequence[tuple[Pixels, Frame]],
        periods: Sequence[Lattice],
        samples: Samples,
        confirmed: Confirmed | None,
        print_camera: Camera | None = None,
    ) -> Fitted:
        """As `fit`. A print comes with its camera, and gets no motifs."""
        lattice = sorted(periods, key=lambda each: each.period)[len(periods) // 2]
        if camera := print_camera:
            cloths, side = [camera.frame(scan) for scan, _ in frames], 0
        else:
            camera, cloths, side = self._frame(frames, lattice)
        is_reference = self._references(samples)
        shown = list(range(len(cloths)))
        if not all(is_reference[n] for n in shown):
            # Motifs from one typical frame, or a frame of another style would match its own.
            learned = learn(cloths, side, self.seed, most_typical(cloths, periods))
            shown = self._clean(
                _measure_all(dict(enumerate(cloths)), learned), is_reference, learned
            )
        learned = learn([cloths[n] for n in shown], side, self.seed)
        pattern, cells = learned.pattern, _camera_cells(learned.stats)
        stats_of = partial(_frame_stats, camera, learned)

        measured = _measure_all({n: cloths[n] for n in shown}, learned)
        measured |= _measure_rest(samples, stats_of, cells, is_reference, measured)
        defects = [measured.pop(n) for n in list(measured) if samples.labels[n] == 1]
        sure = {n: is_reference[n] for n in self._clean(measured, is_reference, learned)}
        clean, first = [measured[n] for n in sure], cloths[shown[0]]
        tails = [each.tails for each in clean]
        limits = usual = calibration.calibrate(tails, pattern, self.false_alarms)
        for defect in defects:
            limits = calibration.lowered(limits, defect.tails.highest, defect.area, tails)
        earlier = confirmed.detector if confirmed else None
        if confirmed and isinstance(earlier, DefaultFabricDetector):
            heights = _heights_of(confirmed, samples, stats_of, cells)
            limits = calibration.held_down(limits, heights, earlier.limits)
        rarer = calibration.calibrate(tails, pattern, self.false_alarms / _RARER)
        thresholds = Thresholds(1.0, float((rarer / usual).max()))

        references = [n for n, trusted in enumerate(is_reference) if trusted]
        marked = samples.map(
            "Finding marks",
            partial(_marks_in, stats_of, cells, limits, len(shown) < _FEW_FRAMES),
            references,
        )
        marks = [*(own for own, _ in marked), *_camera_marks(learned.stats, cells, limits)]
        places = {samples.names[n]: each for n, (_, each) in zip(references, marked, strict=True)}
        model = DefaultFabricDetector(
            camera,
            pattern,
            learned.spreads,
            limits,
            Style.of([each.appearance for each in clean]),
            Marks.joined(marks),
            np.median([to_lab(each.thirds) for each in clean], axis=0).tolist(),
            Selvedge.learn([each.edges for each in clean], list(sure.values())),
            Condition.learn(
                [each.quality for each in clean], [*sure.values()], first, bool(pattern)
            ),
        )
        if isinstance(earlier, DefaultFabricDetector):
            # Dismissed frames passed its check of the weave, which many more would only loosen.
            weaves = earlier.condition.weaves
            model = replace(model, condition=replace(model.condition, weaves=weaves))
        steps = [
            explain.cloth_step(frames[shown[0]][0], first, camera),
            explain.lattice_step(first, lattice),
            explain.motifs_step(pattern),
            self._thresholds_step(thresholds, len(clean), int((limits < usual).sum())),
            *explain.unlike_steps(
                {samples.names[n]: measured[n].appearance for n in references}, bool(pattern)
            ),
        ]
        if not print_camera:  # on a print, what stands out is the design
            steps += explain.marks_steps(places, first, cells.get(first.shape))
        if isinstance(earlier, DefaultFabricDetector):
            steps.append(explain.sensitivity_step(earlier, model, first.shape))
        figures = {
            "lattice": lattice.vectors,
            "motifs": len(pattern.bank.motifs) if pattern else 0,
            "marks": {name: [mark.figures for mark in own] for name, own in places.items() if own},
        }
        if first.is_strip and not first.longer_axis:  # a line camera's lines never change in length
            figures["line_width"] = min(each.edges.shape[0] for each in clean)
            figures["cloth_width"] = min(each.area / each.edges.shape[1] for each in clean)
        return Fitted(model, thresholds, steps, figures)

    def _frame(
        self, frames: Sequence[tuple[Pixels, Frame]], lattice: Lattice
    ) -> tuple[Camera, list[Frame], int]:
        """The camera, the cloth in each scan, and the side of a motif."""
        scans = [pixels for pixels, _ in frames]
        side = round(_PATCH * lattice.period) if lattice.period >= _FINEST else 0
        side = min(side, *(min(scan.shape[:2]) // 2 for scan in scans))
        camera = Camera.learn(scans, self.ignore, side)
        cloths = [camera.frame(scan, side) for scan in scans]
        sizes = [each.cloth.shape[:2] for each in cloths]
        return camera, cloths, min(side, *(min(min(size) // 2, max(size) // 3) for size in sizes))

    def _clean(
        self, measured: dict[int, Measured], is_reference: list[bool], learned: CleanCloth
    ) -> list[int]:
        """The numbers of the references, and of the frames of production that seem clean."""
        if all(is_reference[n] for n in measured):
            return list(measured)
        found = clean_among(
            [each.appearance for each in measured.values()],
            [each.tails for each in measured.values()],
            learned.pattern,
        )
        passed = set(np.array(list(measured))[found].tolist())
        return [n for n in measured if is_reference[n] or n in passed]

    def _thresholds_step(self, thresholds: Thresholds, frames: int, lowered: int) -> Step:
        text = (
            f"Review at 1.00, set from {counted(frames, 'clean frame')} for "
            f"{self.false_alarms:g} false alarms in a megapixel; reject at {thresholds.reject:.2f}."
        )
        if lowered:
            text += f" Limits lowered to flag the labelled defects: {lowered}."
        return Step("Thresholds", text)


def _not_blank(frame: Frame) -> Frame:
    if np.ptp(frame.cloth[::2, ::2], axis=(0, 1)).max() < _LEAST_RANGE:
        raise ScanError("blank: it shows no cloth")
    return frame


def _camera_cells(stats: Sequence[FrameStats]) -> CameraCells:
    return {
        shape: calibration.recurring([each.peaks for each in stats if each.shape == shape])
        for shape in {each.shape for each in stats}
    }


def _camera_marks(
    stats: Sequence[FrameStats], cells: CameraCells, limits: np.ndarray
) -> list[Marks]:
    """The camera's marks, at the strength that they have in most frames."""
    marks = []
    for shape, places in cells.items():
        peaks = np.quantile(
            [each.peaks for each in stats if each.shape == shape], _MARK_QUANTILE, axis=0
        )
        units = np.median([each.units for each in stats], axis=0)
        marks.append(Marks.of(shape, (places > 0) * peaks, units, limits, places > 0))
    return marks


def _measured(frame: Frame, stats: FrameStats, cells: CameraCells) -> Measured:
    tails = Tails.of(stats.peaks, stats.units, stats.area, cells.get(stats.shape))
    return Measured(
        stats.appearance, tails, stats.area, frame.thirds, stats.quality, EdgeSummary.of(frame)
    )


def _measure_all(frames: dict[int, Frame], learned: CleanCloth) -> dict[int, Measured]:
    """Measure the frames that `learned` was learned from, keyed by their numbers."""
    cells = _camera_cells(learned.stats)
    pairs = zip(frames.items(), learned.stats, strict=True)
    return {n: _measured(frame, stats, cells) for (n, frame), stats in pairs}


def _frame_stats(camera: Camera, learned: CleanCloth, pixels: Pixels) -> tuple[Frame, FrameStats]:
    frame = _not_blank(camera.frame(pixels, learned.pattern.bank.span if learned.pattern else 0))
    return frame, FrameStats.of(frame, residual(frame, learned.pattern), learned.spreads)


def _measure_rest(
    samples: Samples,
    stats_of: StatsOf,
    cells: CameraCells,
    is_reference: list[bool],
    done: Container[int],
) -> dict[int, Measured]:
    """Measure the scans that are not `done`: references, defects, and a sample of production.

    Of a defective scan with boxes, only what lies within them counts.
    """

    def measure(_: int, sample: Sample) -> Measured:
        frame, found = stats_of(sample.pixels)
        if sample.boxes:
            inside = np.zeros(found.peaks.shape[2:], bool)
            for box in sample.boxes:
                inside[cells_of(box)] = True
            found = replace(found, peaks=found.peaks * inside)
        return _measured(frame, found, cells)

    known = [n for n, label in enumerate(samples.labels) if is_reference[n] or label == 1]
    production = sorted(set(range(len(samples))) - set(known))
    some = [production[n] for n in spread_over(len(production), _MOST_MEASURED)]
    rest = [n for n in known + some if n not in done]
    return {
        n: each
        for n, each in zip(rest, samples.map("Measuring", measure, rest), strict=True)
        if each
    }


def _heights_of(
    confirmed: Confirmed, samples: Samples, stats_of: StatsOf, cells: CameraCells
) -> list[np.ndarray]:
    """How far each confirmed defect moves the filters, away from the camera's marks."""

    def measure(index: int, sample: Sample) -> list[np.ndarray]:
        _, found = stats_of(sample.pixels)
        peaks = found.peaks * (cells.get(found.shape, 0) == 0)
        return [peaks[(..., *cells_of(box))].max(axis=(2, 3)) for box in confirmed.places[index]]

    scans = samples.map("Measuring the confirmed", measure, list(confirmed.places))
    return [heights for scan in scans for heights in scan or ()]


def _marks_in(
    stats_of: StatsOf, cells: CameraCells, limits: np.ndarray, few: bool, _: int, sample: Sample
) -> tuple[Marks, list[explain.Mark]]:
    """A reference's marks, as the model keeps them and as a person is shown them."""
    frame, found = stats_of(sample.pixels)
    camera = cells.get(found.shape, np.zeros(found.peaks.shape[2:]))
    scores, steady = (found.peaks / limits[..., None, None]).max(axis=(0, 1)), camera > 0
    if few:  # too few to tell the camera's marks from flaws
        flaws = calibration.flaws(found.prominence)
        steady |= dilated(scores > NOTABLE) | flaws.top | flaws.likely
    marks = Marks.of(found.shape, found.peaks, found.units, limits, steady)
    return marks, explain.marks_in(frame, scores, camera)
