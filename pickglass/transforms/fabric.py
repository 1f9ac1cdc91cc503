"""The fabric stages."""

from dataclasses import dataclass

from pickglass.models.detector import FabricDetector, FabricRecipe
from pickglass.models.registry import FABRIC
from pickglass.transforms.scan import Scan
from pickglass.transforms.stage import DetectorStage


@dataclass
class Normalize(DetectorStage):
    """Finds the cloth in `pixels`, and takes the lighting out of it.

    Args:
        recipe: when fitting, the method's settings, which then do it in place of a model.
    """

    kind = FABRIC
    recipe: FabricRecipe | None = None

    def apply(self, scan: Scan) -> None:
        assert scan.pixels is not None
        scan.work = (self.recipe or _detector(scan)).normalize(scan.pixels)

    def _takes(self, scan: Scan) -> bool:
        return self.recipe is not None or super()._takes(scan)


@dataclass
class DetectPeriod(DetectorStage):
    """Sets `period`: how the cloth's pattern repeats, in pixels. It needs no model.

    Args:
        recipe: the one that `Normalize` had. With none, it finds the lattice from `pixels`.
    """

    kind = FABRIC
    recipe: FabricRecipe | None = None

    def apply(self, scan: Scan) -> None:
        assert scan.pixels is not None
        recipe = self.recipe or FABRIC.recipe_class("default")()
        frame = scan.work if self.recipe else recipe.normalize(scan.pixels)
        scan.period = recipe.detect_period(frame)

    def _takes(self, scan: Scan) -> bool:
        return True


class ScoreMotifs(DetectorStage):
    """Compares a normalised scan with its model's motifs, and scores each place."""

    kind = FABRIC

    def apply(self, scan: Scan) -> None:
        scan.work = _detector(scan).score(scan.work)


class SegmentDefects(DetectorStage):
    """Outlines the defects in a scored scan, and sets `inspection`."""

    kind = FABRIC

    def apply(self, scan: Scan) -> None:
        scan.inspection, scan.work = _detector(scan).segment(scan.work), None


def _detector(scan: Scan) -> FabricDetector:
    assert isinstance(scan.detector, FabricDetector)
    return scan.detector
