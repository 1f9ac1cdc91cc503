"""Ten times the work, and the chores around a large run."""

import shutil
from functools import partial

import numpy as np

import pickglass
from benchmarks.bench import Bench, Rows
from benchmarks.speed.ratios import row
from benchmarks.timing import Cost, command, seconds
from pickglass.models.threads import one_thread
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import save, write_parquet

_TENFOLD = "at most 11x"


def growth(bench: Bench) -> Rows:
    """Pixels and findings are timed in the detector alone, where no start-up can hide them."""
    scans, model = bench.cloth("star", (256, 256))
    detector = pickglass.load_model(model).detector
    wide = simulate_fabric(97, "star", shape=(1600, 4000)).pixels
    tall = np.vstack([wide, wide[::-1]] * 5)

    def inspecting(pixels: np.ndarray) -> float:
        with one_thread():
            return seconds(partial(detector.inspect, pixels))

    def holed(count: int) -> np.ndarray:
        pixels = wide.copy()
        for x, y in np.random.default_rng(0).integers(0, (4000, 1600), (count, 2)):
            pixels[y : y + 6, x : x + 6] = 10
        return pixels

    def styles(count: int) -> Cost:
        shelf, frame = bench.fresh(), str(next(scans.glob("good/*.png")))
        for number in range(count):
            shutil.copytree(model, shelf / str(number), ignore=shutil.ignore_patterns("learned"))
        rows = [{"id": str(n), "image_path": frame, "model": str(n % count)} for n in range(4000)]
        manifest = write_parquet(shelf / "m.parquet", rows)
        return command("audit", manifest, "--model", shelf, "-o", bench.fresh())

    audit = command("audit", save(bench.fresh(".bmp"), tall), "--model", model, "-o", bench.fresh())
    large = Cost(inspecting(tall), audit.megabytes)
    yield row("Ten times the pixels: 4000x16000", large, "4000x1600", inspecting(wide), _TENFOLD)
    many, few = inspecting(holed(500)), inspecting(holed(50))
    yield row("Ten times the findings: 500", many, "50", few, _TENFOLD)
    more, some = styles(400), styles(40)
    work = "Ten times the styles: 400, in turn over 4,000 scans"
    yield row(work, more, f"40, in {some.megabytes:.0f} MB", some, _TENFOLD)


def many_items(bench: Bench) -> Rows:
    """On the smallest frames, whose audit is the quickest to compare with."""
    scans, model = bench.cloth("star", (256, 256))
    folder, manifest, run = bench.empty(), bench.fresh(".parquet"), bench.fresh()
    sources = sorted(scans.glob("[gd]*/*.png"))
    for number in range(100_000):
        (folder / f"{number:06}.png").hardlink_to(sources[number % len(sources)])
    listing = command("manifest", folder, "-o", manifest)
    audit = partial(command, "audit", manifest, "--model", model, "-o", run)
    usual, whole = bench.audit(scans, model, 10_000), audit()
    beside = f"10,000, in {usual.megabytes:.0f} MB"
    yield row("Ten times the scans: 100,000", whole, beside, usual, _TENFOLD)
    chores = {
        "`manifest`": listing,
        "`report`": command("report", run),
        "`compare`": command("compare", run, run),
        "Resuming": audit(),
    }
    for name, cost in chores.items():
        yield row(f"{name}, 100,000 items", cost, "their audit", whole, "under 0.05x")
