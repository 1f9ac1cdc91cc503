"""Each feature's time beside its peer or its floor, as ratios from one run.

Keep the machine idle.
"""

import itertools
import shutil
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

import pickglass
from benchmarks import bare
from benchmarks.common import parser, simulated, table, workspace
from benchmarks.timing import Cost, command, cost_of, seconds
from pickglass.models.fabric.published.preprocess import equalise
from pickglass.models.threads import one_thread
from pickglass.models.xray.published.stack import threshold, threshold_stack
from pickglass.runners.base import cores
from pickglass.simulate.fabric import simulate_fabric
from pickglass.simulate.xray import simulate_xray
from tests import oracles
from tests.helpers import fit_arrays, repeated, save, write_parquet

Rows = Iterator[list[str]]


def duration(value: float) -> str:
    return f"{value:.1f} s" if value >= 1 else f"{1000 * value:.3g} ms"


def row(
    work: str, beside: str, ours: float, theirs: float, target: str, memory: float = 0
) -> list[str]:
    """The ratio is given in the target's terms: so many times faster, or so many times the time."""
    ratio = f"{theirs / ours:.3g}x faster" if "faster" in target else f"{ours / theirs:.3g}x"
    return [
        work,
        duration(ours),
        beside,
        duration(theirs),
        ratio,
        target,
        f"{memory:.0f} MB" if memory else "",
    ]


class Bench:
    def __init__(self, folder: Path, xray_model: Path | None) -> None:
        self.folder, self._xray_model, self._runs = folder, xray_model, itertools.count()
        shutil.rmtree(folder / "runs", ignore_errors=True)

    def fresh(self) -> Path:
        (self.folder / "runs").mkdir(exist_ok=True)
        return self.folder / f"runs/{next(self._runs)}"

    def cloth(self, pattern: str, size: tuple[int, int]) -> tuple[Path, Path]:
        """A night's frames, a tenth of them defective, and their model."""
        place = self.folder / f"{pattern}-{size[0]}x{size[1]}"
        simulated(place, "fabric", 70, pattern=pattern, size=size, defective=0.1, seed=90)
        reference = save(
            self.fresh().with_suffix(".png"), simulate_fabric(91, pattern, shape=size[::-1]).pixels
        )
        return place, Path(pickglass.fit_fabric(reference, self.fresh())[0].url)

    @cached_property
    def garments(self) -> tuple[Path, Path]:
        model = self._xray_model or self.folder / "line"
        if not model.exists():
            pickglass.fit_xray(
                simulated(self.folder / "training", "xray", 100, objects=17, seed=92),
                model,
                steps=2500,
            )
        return simulated(
            self.folder / "garments", "xray", 50, defective=0.02, seed=93
        ).parent, model

    def audit(self, scans: Path, model: Path, count: int, *options: str) -> Cost:
        return command(
            "audit",
            repeated(self.fresh().with_suffix(".parquet"), scans, count),
            "--model",
            model,
            "-o",
            self.fresh(),
            *options,
        )

    def per_scan(self, scans: Path, model: Path, count: int, *options: str) -> Cost:
        """Start-up aside: what `count` more scans add to a short audit."""
        few = 4 * cores()
        short, long = (self.audit(scans, model, total, *options) for total in (few, few + count))
        return Cost((long.seconds - short.seconds) / count, long.megabytes)

    def floor(self, function: object, scans: Path, count: int) -> float:
        return bare.per_scan(
            function,
            list(
                itertools.islice(
                    itertools.cycle(map(str, sorted(scans.glob("[gd]*/*.png")))), count
                )
            ),
        )

    def xray(self) -> Rows:
        scans, model = self.garments
        self.audit(scans, model, 1)  # numba compiles on the first run ever
        ours = self.per_scan(scans, model, 600)
        one = self.per_scan(scans, model, 300, "--workers=1")
        yield row(
            "X-ray audit, 4080x1664 PNG, a scan",
            "OpenCV decoding",
            ours.seconds,
            self.floor(bare.decode, scans, 400),
            "at most 2.5x",
            ours.megabytes,
        )
        yield row(
            "The same",
            "its functions in a bare pool",
            ours.seconds,
            self.floor(partial(bare.audit, str(model), str(self.fresh())), scans, 500),
            "at most 1.15x",
        )
        yield row(
            f"The same, {cores()} workers", "one worker", ours.seconds, one.seconds, "1.8x faster"
        )

    def fabric(self) -> Rows:
        for pattern, size, count in (
            ("star", (256, 256), 10_000),
            ("plain", (256, 256), 8000),
            ("star", (4096, 256), 700),
            ("plain", (4096, 256), 1000),
        ):
            scans, model = self.cloth(pattern, size)
            self.audit(scans, model, 20)
            ours = self.per_scan(scans, model, count)
            peer = self.floor(bare.backbone, scans, 2 * cores() * (8 if size[0] == 256 else 1))
            yield row(
                f"Fabric audit, {pattern}, {size[0]}x{size[1]}, a scan",
                "PatchCore's backbone",
                ours.seconds,
                peer,
                "50x faster",
                ours.megabytes,
            )
            if count == 10_000:
                yield row(
                    "The same",
                    "its functions in a bare pool",
                    ours.seconds,
                    self.floor(partial(bare.audit, str(model), str(self.fresh())), scans, count),
                    "at most 1.15x",
                )
                yield row(
                    f"The same, {cores()} workers",
                    "one worker",
                    ours.seconds,
                    self.per_scan(scans, model, count // 2, "--workers=1").seconds,
                    "1.8x faster",
                )

    def kernels(self) -> Rows:
        from benchmarks.patchcore import PatchCore

        with one_thread():
            yield from self._stack()
            reference, frame = (simulate_fabric(seed, "star").pixels for seed in (94, 95))
            default, published = (
                fit_arrays(reference, method=method).detector for method in ("default", "published")
            )
            peer = PatchCore()
            peer.fit(reference)
            yield row(
                "Fabric default, scoring 256x256, one core",
                "PatchCore",
                seconds(lambda: default.inspect(frame), 50),
                seconds(lambda: peer.score(frame)),
                "30x faster",
            )

            motifs = published.layers[0].motifs
            patches = sliding_window_view(equalise(frame), motifs.shape[1:]).reshape(
                -1, motifs[0].size
            )
            tensors = torch.tensor(patches), torch.tensor(motifs).flatten(1).float()
            cdist = seconds(lambda: torch.cdist(*tensors, p=1).min(dim=1), 1)
            yield row(
                "Fabric published, scoring, one core",
                "`torch.cdist`",
                seconds(lambda: published.inspect(frame)),
                cdist,
                "10x faster",
            )

            shuffled = np.random.default_rng(0).permutation(patches)
            loop = seconds(lambda: oracles.select_motifs(shuffled, 0.7), 1)
            path = save(self.fresh().with_suffix(".png"), reference)
            for method in ("default", "published"):
                ours = seconds(
                    lambda method=method: pickglass.fit_fabric(path, self.fresh(), method=method)
                )
                yield row(
                    f"`fit_fabric`, {method}, 256x256",
                    "a patch-by-patch NumPy loop",
                    ours,
                    loop,
                    "5x faster",
                )

    def _stack(self) -> Rows:
        scan = simulate_xray(96, 3).pixels
        levels = [threshold(k) for k in range(5, 19)]
        square = np.ones((3, 3), np.uint8)

        def stack() -> list[np.ndarray]:
            return [
                objects.solidity(np.arange(len(objects.area)))
                for objects in threshold_stack(scan, levels, 3)
            ]

        def loop() -> None:
            for level in levels:
                cv2.connectedComponentsWithStats(
                    cv2.morphologyEx((scan < level).view(np.uint8), cv2.MORPH_CLOSE, square)
                )

        ours = seconds(stack, 9)
        yield row(
            "Threshold stack, 14 thresholds, one core",
            "an OpenCV loop",
            ours,
            seconds(loop),
            "10x faster",
        )
        yield row(
            "The same",
            "scikit-image",
            ours,
            seconds(lambda: oracles.threshold_stack(scan, levels, 3), 1),
            "20x faster",
        )

    def start_up(self) -> Rows:
        scans, model = self.cloth("star", (256, 256))
        image = next(scans.glob("defect/*.png"))
        numpy, beam = (
            seconds(partial(cost_of, sys.executable, "-c", f"import {name}"), 5)
            for name in ("numpy", "apache_beam")
        )
        yield row(
            "`pickglass --help`",
            "importing NumPy",
            seconds(partial(command, "--help"), 5),
            numpy,
            "at most 3x",
        )
        yield row(
            "One-scan fabric `audit`",
            "importing Beam",
            seconds(lambda: command("audit", image, "--model", model, "-o", self.fresh())),
            beam,
            "at most 2.5x",
        )
        yield row(
            "`pickglass.audit` of one scan",
            "importing Beam",
            seconds(lambda: pickglass.audit(image, model, self.fresh())),
            beam,
            "at most 2.5x",
        )

    def growth(self) -> Rows:
        scans, model = self.cloth("star", (256, 256))

        def one(pixels: np.ndarray) -> Cost:
            return command(
                "audit",
                save(self.fresh().with_suffix(".bmp"), pixels),
                "--model",
                model,
                "-o",
                self.fresh(),
            )

        def holed(count: int) -> float:
            pixels = wide.copy()
            for x, y in np.random.default_rng(0).integers(0, (4000, 1600), (count, 2)):
                pixels[y : y + 6, x : x + 6] = 10
            return seconds(lambda: detector.inspect(pixels), 1)

        wide = simulate_fabric(97, "star", shape=(1600, 4000)).pixels
        detector = pickglass.load_model(model).detector
        tall = np.vstack([wide, wide[::-1]] * 5)
        with one_thread():
            usual, large = (
                seconds(lambda pixels=pixels: detector.inspect(pixels), 1)
                for pixels in (wide, tall)
            )
            few, many = holed(50), holed(500)
        yield row(
            "Ten times the pixels: 4000x16000",
            "4000x1600",
            large,
            usual,
            "at most 11x",
            one(tall).megabytes,
        )
        yield row("Ten times the findings: 500", "50", many, few, "at most 11x")

        def styles(count: int) -> Cost:
            shelf, frame = self.fresh(), str(next(scans.glob("good/*.png")))
            for number in range(count):
                shutil.copytree(
                    model, shelf / str(number), ignore=shutil.ignore_patterns("learned")
                )
            rows = [
                {"id": str(n), "image_path": frame, "model": str(n % count)}
                for n in range(10 * count)
            ]
            return command(
                "audit",
                write_parquet(shelf / "m.parquet", rows),
                "--model",
                shelf,
                "-o",
                self.fresh(),
            )

        some, more = styles(40), styles(400)
        yield row(
            "Ten times the styles: 400, interleaved",
            f"40 ({some.megabytes:.0f} MB)",
            more.seconds,
            some.seconds,
            "at most 11x",
            more.megabytes,
        )

    def many_items(self) -> Rows:
        scans, model = self.cloth("star", (256, 256))
        folder, run, sources = self.fresh(), self.fresh(), sorted(scans.glob("[gd]*/*.png"))
        folder.mkdir()
        for number in range(100_000):
            (folder / f"{number:06}.png").hardlink_to(sources[number % len(sources)])
        listing = command(
            "manifest", folder, "-o", manifest := self.fresh().with_suffix(".parquet")
        )
        usual = self.audit(scans, model, 10_000)
        audit = command("audit", manifest, "--model", model, "-o", run)
        yield row(
            "Ten times the scans: 100,000",
            f"10,000 ({usual.megabytes:.0f} MB)",
            audit.seconds,
            usual.seconds,
            "at most 11x",
            audit.megabytes,
        )
        chores = {
            "`manifest`": listing,
            "`report`": command("report", run),
            "`compare`": command("compare", run, run),
            "Resuming": command("audit", manifest, "--model", model, "-o", run),
        }
        for name, cost in chores.items():
            yield row(
                f"{name}, 100,000 items",
                "their audit",
                cost.seconds,
                audit.seconds,
                "under 0.05x",
                cost.megabytes,
            )


PARTS = ("xray", "kernels", "fabric", "start_up", "growth", "many_items")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    arguments.add_argument(
        "--xray-model", type=Path, help="one for simulated garments, to save fitting it"
    )
    settings = arguments.parse_args()
    with workspace(settings.keep) as folder:
        bench = Bench(folder, settings.xray_model)
        rows = itertools.chain.from_iterable(getattr(bench, part)() for part in settings.parts)
        table(["Work", "Time", "Beside", "Its time", "Ratio", "Target", "Peak memory"], rows)


if __name__ == "__main__":
    main()
