"""Fitting the thorough fabric method: the default's filters first, and then the network's part."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pickglass.models.detector import Confirmed, Fitted, Samples
from pickglass.models.fabric.default import DefaultFabricDetector, suitability
from pickglass.models.fabric.default.fit import DefaultFabricRecipe
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lattice import Lattice
from pickglass.models.fabric.default.marks import Marks
from pickglass.models.fabric.thorough import ThoroughFabricDetector
from pickglass.models.fabric.thorough.backbone import PATCH, Backbone
from pickglass.models.fabric.thorough.design import FEWEST_FRAMES, Design
from pickglass.models.fabric.thorough.learning import learn_opinion
from pickglass.models.fabric.thorough.opinion import Measures, Opinion
from pickglass.models.fabric.thorough.prints import allowing_for_design, print_camera
from pickglass.schemas import Pixels, Sample, Step
from pickglass.schemas.progress import Progress, quietly
from pickglass.schemas.wording import counted

# A frame is resized to about this many patches. On a print, the filters cannot make up for a
# coarse view.
_PATCHES, _PRINT_PATCHES = 300, 800
_DISTANCE_SLACK = 0.1  # in logs, beyond the most distant reference
_GROSS = 2  # a flaw's score by the filters
_SURE = 1.1  # a known defect should score this much by the network,
_CLEAR = 1.3  # if it stands out this many times further than any reference does


@dataclass(frozen=True)
class ThoroughFabricRecipe(DefaultFabricRecipe):
    """The default's settings, and the pretrained network."""

    network: dict[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    """The weights that `Backbone.of` takes."""
    printed: bool | None = None
    """Whether the cloth has a design that does not repeat within a frame. None lets `fit` tell."""

    def fit(
        self,
        frames: Sequence[tuple[Pixels, Frame]],
        periods: Sequence[Lattice],
        samples: Samples,
        progress: Progress = quietly,
        confirmed: Confirmed | None = None,
    ) -> Fitted:
        """Fit a model. It takes what `DefaultFabricRecipe.fit` does."""
        fitted = self._fit_filters(frames, periods, samples, confirmed)
        filters, is_reference = fitted.detector, self._references(samples)
        assert isinstance(filters, DefaultFabricDetector)
        scans = [pixels for pixels, _ in frames]
        printed = suitability.is_printed(filters, scans) if self.printed is None else self.printed
        if printed:
            fitted = self._fit_filters(
                frames, periods, samples, confirmed, print_camera(filters.camera, scans)
            )
            assert isinstance(fitted.detector, DefaultFabricDetector)
            filters = allowing_for_design(fitted.detector, scans, is_reference)
        clean = [
            filters.normalize(scan)
            for scan, trusted in zip(scans, is_reference, strict=False)
            if trusted or filters.inspect(scan).score < 1
        ] or [filters.normalize(scans[0])]
        patches = _PRINT_PATCHES if printed else _PATCHES
        progress("Practising", 0, 1)
        flaws = [_flaws(filters, frame) for frame in clean]
        opinion = learn_opinion(
            Backbone.of(self.network), clean, flaws, patches, self.seed, samples.workers
        )
        progress("Practising", 1, 1)
        opinion = _told(opinion, filters, samples, is_reference)
        text = (
            f"It sees patches of {PATCH / opinion.zoom:.0f} px, and practised on simulated defects "
            f"in {counted(len(clean), 'clean frame')}."
        )
        if printed:
            text += " The cloth is taken for a print, in which the filters find only gross defects."
        else:  # the default's checks tell other cloth, and allow better for how frames differ
            opinion = replace(opinion, most_distant=None)
        settings = {name: getattr(filters, name) for name in filters.__dataclass_fields__}
        design = Design.learn(clean) if printed and len(clean) >= FEWEST_FRAMES else None
        model = ThoroughFabricDetector(**settings, opinion=opinion, design=design)
        return replace(fitted, detector=model, steps=[*fitted.steps, Step("Network", text)])


def _flaws(filters: DefaultFabricDetector, frame: Frame) -> np.ndarray:
    """Where a reference has a gross flaw. Learned as clean, it would hide its like everywhere."""
    return replace(filters, marks=Marks()).score(frame).scores > _GROSS


def _told(
    opinion: Opinion, filters: DefaultFabricDetector, samples: Samples, is_reference: list[bool]
) -> Opinion:
    """The opinion, changed so that the references pass and the labelled defects are flagged."""

    def measure(_: int, sample: Sample) -> tuple[Frame, Measures]:
        frame = filters.normalize(sample.pixels)
        return replace(frame, cloth=frame.cloth[:0].copy()), opinion.measure(frame)

    def highest(_: int, sample: Sample) -> np.ndarray | None:
        """How far a defect that the filters do not surely flag stands out, by each measure."""
        if filters.inspect(sample.pixels).score >= _SURE:
            return None
        frame, (measures, _distance) = measure(_, sample)
        _, rows, columns = measures.shape
        y = frame.box.y + (np.arange(rows)[:, None] + 0.5) * frame.box.height / rows
        x = frame.box.x + (np.arange(columns) + 0.5) * frame.box.width / columns
        reach = PATCH / opinion.zoom
        inside = np.full((rows, columns), not sample.boxes)
        for box in sample.boxes:
            across, down = np.abs(x - box.centre[0]), np.abs(y - box.centre[1])
            inside |= (across < box.width / 2 + reach) & (down < box.height / 2 + reach)
        return (measures * inside).max(axis=(1, 2))

    references = samples.map("Asking the network", measure, np.flatnonzero(is_reference).tolist())
    clean = np.max(
        [each.maps.max(axis=(1, 2)) for _, each in references] + [opinion.limits / 2], axis=0
    )
    defects = [n for n, label in enumerate(samples.labels) if label == 1]
    limits = opinion.limits.copy()
    for defect in samples.map("Measuring the defects", highest, defects):
        if (
            defect is not None
            and (defect < _SURE * limits).all()
            and (defect > _CLEAR * clean).any()
        ):
            best = np.argmax(defect / clean)
            limits[best] = defect[best] / _SURE
    distances = [_DISTANCE_SLACK + each.distance for _, each in references]
    opinion = replace(
        opinion, limits=limits, most_distant=max([opinion.most_distant or 0, *distances])
    )
    marks = [opinion.marks_in(*reference) for reference in references]
    return replace(opinion, marks=np.vstack([opinion.marks, *marks]))
