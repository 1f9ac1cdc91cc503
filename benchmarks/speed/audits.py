"""Whole audits, on all cores."""

import itertools
import sys
from functools import partial
from pathlib import Path

import cv2

import pickglass
from benchmarks import bare
from benchmarks.bench import Bench, Rows
from benchmarks.cloth import styles
from benchmarks.speed.ratios import row
from benchmarks.timing import Cost, command, cost_of, seconds
from pickglass.runners.base import cores


def xray(bench: Bench) -> Rows:
    scans, model = bench.garments
    bench.audit(scans, model, 1)  # numba compiles on the first run ever
    ours, decoding = bench.per_scan(scans, model, 600), bench.floor(bare.decode, scans, 400)
    yield row(
        "X-ray audit, 4080x1664 PNG, a scan", ours, "OpenCV decoding", decoding, "at most 1.5x"
    )
    yield from _other_ways(bench, scans, model, 600, ours)


def fabric(bench: Bench) -> Rows:
    for pattern, size, colour, count in (
        ("star", (256, 256), False, 4000),
        ("plain", (256, 256), False, 5000),
        ("star", (256, 256), True, 3000),
        ("star", (4096, 256), False, 400),
        ("plain", (4096, 256), False, 500),
    ):
        scans, model = bench.cloth(pattern, size, colour)
        bench.audit(scans, model, 20)
        ours = bench.per_scan(scans, model, count)
        peer = bench.floor(bare.backbone, scans, cores() * (32 if size[0] == 256 else 3))
        work = f"Fabric audit, {pattern}{' in colour' * colour}, {size[0]}x{size[1]}, a scan"
        yield row(work, ours, "PatchCore's backbone", peer, "50x faster")
        if (pattern, size[0], colour) == ("star", 256, False):
            yield from _other_ways(bench, scans, model, count, ours)


def real_cloth(bench: Bench) -> Rows:
    """Nights of each style on which a tenth, and a third, of the frames are defective.

    A style that has too few clean frames has one night, of defective ones.
    """
    peers: dict[tuple[int, int], float] = {}  # the backbone's time depends on the size alone
    for name, rows in styles(bench.data).items() if bench.data.is_dir() else ():
        clean, defective = ([row for row in rows[1:] if row["label"] == n] for n in (0, 1))
        if len(defective) < 6:
            continue
        model = Path(pickglass.fit_fabric(rows[0]["image_path"], bench.fresh())[0].url)
        height, width = cv2.imread(rows[0]["image_path"]).shape[:2]
        for one_in in (10, 3) if len(clean) > 8 else (1,):
            (scans := bench.empty() / "good").mkdir()
            sound, faulty = itertools.cycle(clean), itertools.cycle(defective)
            for number in range(90):  # as they are, whatever their format
                each = next(sound if number % one_in else faulty)
                (scans / f"{number:02}.png").symlink_to(each["image_path"])
            ours = bench.per_scan(scans.parent, model, 150_000_000 // (height * width))
            few = cores() * (1 + 2**20 // (height * width))
            if (height, width) not in peers:
                peers[height, width] = bench.floor(bare.backbone, scans.parent, few)
            work = f"Fabric audit, real `{name}`, {width}x{height}, 1 in {one_in} defective, a scan"
            yield row(work, ours, "PatchCore's backbone", peers[height, width], "50x faster")


def _other_ways(bench: Bench, scans: Path, model: Path, count: int, ours: Cost) -> Rows:
    pool = bench.floor(partial(bare.audit, str(model), str(bench.fresh())), scans, count)
    yield row("The same", ours, "its functions in a bare pool", pool, "at most 1.15x")
    alone = bench.per_scan(scans, model, count // 2, "--workers=1")
    yield row(f"The same, {cores()} workers", ours, "one worker", alone, "1.8x faster")
    called = bench.per_scan(scans, model, count, python=True)
    yield row("The same from Python", called, "the command", ours, "")


def start_up(bench: Bench) -> Rows:
    scans, model = bench.cloth("star", (256, 256))
    image = next(scans.glob("defect/*.png"))
    numpy, beam = (
        seconds(partial(cost_of, sys.executable, "-c", f"import {name}"), 5)
        for name in ("numpy", "apache_beam")
    )
    helped = seconds(partial(command, "--help"), 5)
    yield row("`pickglass --help`", helped, "importing NumPy", numpy, "at most 3x")
    audited = seconds(lambda: command("audit", image, "--model", model, "-o", bench.fresh()), 5)
    yield row("One-scan fabric `audit`", audited, "importing Beam", beam, "at most 2.5x")
    called = seconds(lambda: pickglass.audit(image, model, bench.fresh()), 5)
    yield row("The same from Python", called, "importing Beam", beam, "at most 2.5x")
