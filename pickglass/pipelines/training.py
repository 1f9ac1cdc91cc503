"""One fit of one model, and storing it. The passes over the scans are Beam pipelines."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from pickglass.models import drift, image_statistics
from pickglass.models.detector import Confirmed, Detector, Fitted, spread_over
from pickglass.models.levels import Range, white_level
from pickglass.models.registry import FABRIC
from pickglass.pipelines.samples import BeamSamples, unusable
from pickglass.pipelines.self_check import SelfCheck
from pickglass.report.steps import write_steps
from pickglass.runners.embedded import collect
from pickglass.schemas import Box, Row, Sample, Step
from pickglass.schemas.progress import Progress
from pickglass.storage import files
from pickglass.storage.models import Model, save_model
from pickglass.storage.spreadsheet import to_csv
from pickglass.transforms import DetectPeriod, LoadScans, Normalize, Scan


@dataclass
class Trained:
    """A model that is not stored yet."""

    fitted: Fitted
    hashes: dict[int, str]
    """Of the scans that were read, by their order."""
    measured: list[dict[str, float]]
    """The image statistics of its scans. Those of fabric come from its check."""
    check: Callable[[], SelfCheck] | None = None


@dataclass(frozen=True)
class Trainer:
    """Fits models of one kind, by one recipe."""

    kind: str
    recipe: Any
    workers: int
    progress: Progress
    value_range: Range | None = None

    @property
    def unlabelled(self) -> bool:
        return getattr(self.recipe, "unlabelled", False)

    def train(
        self,
        rows: list[Row],
        earlier: Detector | None = None,
        found: Sequence[tuple[Row, Sequence[Box]]] = (),
    ) -> Trained:
        """Fit on the rows. A fabric refit is told where an `earlier` model `found` defects."""
        if self.kind != FABRIC.name:
            return self._train_other(rows)
        shown = self._prepare([row for row in rows if row.label != 1])
        taken = {(scan.row.url, scan.row.page) for scan in shown}
        rest = [row for row in rows if (row.url, row.page) not in taken]
        rows = [scan.row for scan in shown] + rest
        samples = BeamSamples(
            rows, self.workers, self.progress, loaded=shown, optional=self._optional
        )
        boxes = {id(row): boxes for row, boxes in found if boxes}
        places = {n: boxes[id(row)] for n, row in enumerate(rows) if id(row) in boxes}
        fitted = self.recipe.fit(
            [scan.work for scan in shown],
            [scan.period for scan in shown],
            samples,
            self.progress,
            Confirmed(earlier, places) if earlier else None,
        )
        hashes = dict(samples.hashes)
        return Trained(fitted, hashes, [], lambda: SelfCheck.run(fitted, samples, self.unlabelled))

    def _optional(self, row: Row) -> bool:
        return row.label == 1 or (row.label is None and self.unlabelled)

    def _prepare(self, rows: list[Row]) -> list[Scan]:
        """As many scans as the recipe holds at once, from all over `rows`, with their periods."""
        recipe, optional = self.recipe, self._optional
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
            scan
            for scan in good
            if not optional(scan.row) or 2 * min(scan.pixels.shape[:2]) > usual
        ]

    def _train_other(self, rows: list[Row]) -> Trained:
        samples, kind = BeamSamples(rows, self.workers, self.progress), self.kind

        def measure(_: int, sample: Sample) -> tuple[int, dict[str, float]]:
            return white_level(sample.pixels), image_statistics.measure(sample.pixels, kind, 255)

        measured = samples.map("Reading the scans", measure)
        fitted = self.recipe.fit(samples, self.progress)
        for white, scan in measured:  # a dim scan of a deep scanner seems to have fewer bits
            scan["brightness"] *= white / fitted.detector.full_scale if white > 255 else 1
        return Trained(fitted, samples.hashes, [scan for _, scan in measured])

    def save(self, url: str, trained: Trained, last: Sequence[Step] = ()) -> Model:
        """Check the model, and store it. The `last` steps follow its own."""
        fitted, check = trained.fitted, trained.check() if trained.check else None
        steps = [*fitted.steps, *(check.steps if check else []), *last]
        fit = {
            "recipe": {
                k: v for k, v in vars(self.recipe).items() if k not in ("ignore", "network")
            },
            "figures": fitted.figures | (check.figures if check else {}),
            "learned": {step.title: step.text for step in steps},
            "scans": [sha256 for _, sha256 in sorted(trained.hashes.items())],
            "vitals": drift.baseline(check.clean_statistics if check else trained.measured),
        }
        fit |= {"range": self.value_range} if self.value_range else {}
        model = save_model(url, fitted.detector, fitted.thresholds, fit)
        write_steps(f"{url}/learned", f"What {model.name} learned", steps)
        files.remove_all([f"{url}/learned/{name}.csv" for name in ("set-aside", "decided")])
        if check and self.unlabelled:
            aside = [(each.name, each.score, each.reason) for each in check.set_aside]
            listing = to_csv([("id", "score", "reason"), *aside])
            files.write_bytes(f"{url}/learned/set-aside.csv", listing)
        return model
