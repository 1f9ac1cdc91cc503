"""Ten times the work, and the chores around a large run."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, Rows
from benchmarks.made_up import night
from benchmarks.speed.ratios import row
from benchmarks.timing import Cost, command
from pickglass.simulate.fabric import simulate_fabric
from pickglass.simulate.xray import simulate_xray
from tests.helpers import save, write_csv, write_parquet

_TENFOLD = "at most 11x"


def _a_scan(bench: Bench, model: Path, pixels: np.ndarray, count: int) -> Cost:
    """What one such scan adds to an audit."""
    folder = save(bench.fresh() / "good/scan.png", pixels, compress_level=1).parents[1]
    return bench.per_scan(folder, model, count)


def growth(bench: Bench) -> Rows:
    scans, model = bench.cloth("star", (4096, 256))
    strip, sheet = (simulate_fabric(97, "star", shape=(rows, 4096)).pixels for rows in (256, 2560))
    garment = simulate_xray(97, 2).pixels
    for what, its_model, usual, large, count in (
        ("X-ray, 4080x16640", bench.garments[1], garment, np.vstack([garment] * 10), 40),
        ("fabric, 4096x2560", model, strip, sheet, 80),
    ):
        costs = (
            _a_scan(bench, its_model, large, count),
            _a_scan(bench, its_model, usual, 10 * count),
        )
        yield row(f"Ten times the pixels: {what}", costs[0], "a tenth of it", costs[1], _TENFOLD)

    def holed(count: int) -> Cost:
        pixels = sheet.copy()
        for x, y in np.random.default_rng(0).integers(0, (4096, 2560), (count, 2)):
            pixels[y : y + 6, x : x + 6] = 10
        return _a_scan(bench, model, pixels, 20)

    yield row("Ten times the findings: 500", holed(500), "50", holed(50), _TENFOLD)
    scans, model = bench.cloth("star", (256, 256))

    def styles(count: int) -> Cost:
        store, frame = bench.fresh(), str(next(scans.glob("good/*.png")))
        for number in range(count):
            shutil.copytree(model, store / str(number), ignore=shutil.ignore_patterns("learned"))
        rows = [{"id": str(n), "image_path": frame, "model": str(n % count)} for n in range(4000)]
        manifest = write_parquet(store / "m.parquet", rows)
        return command("audit", manifest, "--model", store, "-o", bench.fresh())

    more, some = styles(400), styles(40)
    work = "Ten times the styles: 400, in turn over 4,000 scans"
    yield row(work, more, f"40, in {some.megabytes:.0f} MB", some, _TENFOLD)


def history(bench: Bench) -> Rows:
    """Decisions and nights, on made-up results."""

    def decided(count: int) -> Cost:
        rows = [{"id": f"scans/{2 * n:07}.png", "decision": "confirmed"} for n in range(count)]
        given = write_csv(bench.fresh(".csv"), rows)
        return command("report", night(bench, 2 * count, 2), "--decisions", given)

    more, some = decided(20_000), decided(2000)
    yield row("Ten times the decisions: `report` takes in 20,000", more, "2,000", some, _TENFOLD)
    runs = [night(bench, 2000, 20) for _ in range(30)]
    more, some = (command("trend", *runs[:count], "-o", bench.fresh()) for count in (30, 3))
    yield row("Ten times the nights: `trend` of 30 runs of 2,000", more, "3", some, _TENFOLD)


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
