"""The scans, models and timed audits that the speed and scale benchmarks share."""

import itertools
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

import pickglass
from benchmarks import bare
from benchmarks.common import parser, simulated, table, workspace
from benchmarks.timing import Cost, command, cost_of
from pickglass.runners.base import cores
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import repeated, save

Rows = Iterator[list[object]]


class Bench:
    def __init__(self, folder: Path, xray_model: Path | None, data: Path) -> None:
        self.data = data
        self.folder, self._xray_model, self._runs = folder, xray_model, itertools.count()
        shutil.rmtree(folder / "runs", ignore_errors=True)
        (folder / "runs").mkdir()

    def fresh(self, suffix: str = "") -> Path:
        """A path that nothing has used."""
        return self.folder / f"runs/{next(self._runs)}{suffix}"

    def empty(self) -> Path:
        (folder := self.fresh()).mkdir()
        return folder

    def cloth(self, pattern: str, size: tuple[int, int], colour: bool = False) -> tuple[Path, Path]:
        """A night's frames, a tenth of them defective, and their model."""
        place = self.folder / f"{pattern}-{size[0]}x{size[1]}{'-colour' * colour}"
        simulated(place, "fabric", 70, pattern=pattern, size=size, defective=0.1, seed=90)
        reference = save(self.fresh(".png"), simulate_fabric(91, pattern, shape=size[::-1]).pixels)
        for path in [reference, *place.glob("[gd]*/*.png")] * colour:
            _dye(path)
        return place, Path(pickglass.fit_fabric(reference, self.fresh())[0].url)

    @cached_property
    def garments(self) -> tuple[Path, Path]:
        """A night's X-rays, one in fifty contaminated, and their model."""
        model = self._xray_model or self.folder / "line"
        if not model.exists():
            training = simulated(self.folder / "training", "xray", 100, objects=17, seed=92)
            pickglass.fit_xray(training, model)
        night = simulated(self.folder / "garments", "xray", 50, defective=0.02, seed=93)
        return night.parent, model

    def audit(
        self,
        scans: Path,
        model: Path,
        count: int,
        *options: str,
        python: bool = False,
        **how: object,
    ) -> Cost:
        """Through the command line or, with `python`, from a script."""
        manifest = repeated(self.fresh(".parquet"), scans, count)
        if python:
            script = "import sys, pickglass; pickglass.audit(*sys.argv[1:])"
            return cost_of(sys.executable, "-c", script, manifest, model, self.fresh())
        return command("audit", manifest, "--model", model, "-o", self.fresh(), *options, **how)

    def per_scan(self, scans: Path, model: Path, count: int, *options: str, **how: object) -> Cost:
        """Start-up aside: what `count` more scans add to a short audit."""
        few = 4 * cores()
        short, long = (
            self.audit(scans, model, total, *options, **how) for total in (few, few + count)
        )
        return Cost((long.seconds - short.seconds) / count, long.megabytes)

    def floor(self, function: Callable[[list[str]], None], scans: Path, count: int) -> float:
        """The seconds a scan that one of `bare`'s functions takes on all cores."""
        paths = itertools.cycle(map(str, sorted(scans.glob("[gd]*/*.png"))))
        return bare.per_scan(function, list(itertools.islice(paths, count)))


def _dye(path: Path) -> None:
    """Make a grey scan a coloured one, with a camera's noise in each channel."""
    if (grey := cv2.imread(str(path), cv2.IMREAD_UNCHANGED)).ndim == 2:
        noise = np.random.default_rng(int(grey.sum())).normal(0, 1.5, (*grey.shape, 3))
        save(path, (grey[..., None] * [0.7, 0.9, 1.1] + noise).clip(0, 255).astype(np.uint8))


def run_parts(
    description: str | None, header: Sequence[str], *parts: Callable[[Bench], Rows]
) -> None:
    """Print one table from the parts named on the command line, or from all."""
    by_name = {part.__name__: part for part in parts}
    arguments = parser(description)
    arguments.add_argument("parts", nargs="*", default=list(by_name), help=", ".join(by_name))
    arguments.add_argument(
        "--xray-model", type=Path, help="one for simulated garments, to save fitting it"
    )
    settings = arguments.parse_args()
    with workspace(settings.keep) as folder:
        bench = Bench(folder, settings.xray_model, settings.data.resolve())
        table(header, (row for name in settings.parts for row in by_name[name](bench)))
