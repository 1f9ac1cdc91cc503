"""The fabric stages."""

from dataclasses import dataclass

from pickglass.models.detector import FabricDetector, FabricRecipe, recipe_class
from pickglass.transforms.stage import Scan, Stage


@dataclass
class Normalize(Stage):
    """Takes the lighting out: by the scan's model or, when fitting, by `recipe`."""

    recipe: FabricRecipe | None = None

    def apply(self, scan: Scan) -> None:
        assert scan.pixels is not None
        if self.recipe:
            scan.work = self.recipe.normalize(scan.pixels)
        elif isinstance(scan.detector, FabricDetector):
            scan.work = scan.detector.normalize(scan.pixels)


@dataclass
class DetectPeriod(Stage):
    """Sets `period`. Give it the recipe that `Normalize` had; with none, it finds the lattice."""

    recipe: FabricRecipe | None = None

    def apply(self, scan: Scan) -> None:
        assert scan.pixels is not None
        recipe = self.recipe or recipe_class("fabric", "default")()
        scan.period = recipe.detect_period(
            scan.work if self.recipe else recipe.normalize(scan.pixels)
        )


class ScoreMotifs(Stage):
    """Compares a normalised scan with its model's motifs."""

    def apply(self, scan: Scan) -> None:
        if isinstance(scan.detector, FabricDetector):
            scan.work = scan.detector.score(scan.work)


class SegmentDefects(Stage):
    """Outlines the defects in a scored scan, and sets `inspection`."""

    def apply(self, scan: Scan) -> None:
        if isinstance(scan.detector, FabricDetector):
            scan.inspection, scan.work = scan.detector.segment(scan.work), None
