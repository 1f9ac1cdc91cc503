"""Floors for an audit, each on a pool of processes with no Beam. They return seconds a scan."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from unittest import mock

import cv2

from pickglass.runners.base import cores
from pickglass.runners.supervisor import worker_environment


def per_scan(function: Callable[[list[str]], None], paths: list[str]) -> float:
    """Start-up aside: the pool is warm before the clock starts."""
    count, size = cores(), max(len(paths) // (16 * cores()), 1)
    with (
        mock.patch.dict("os.environ", worker_environment()),
        ProcessPoolExecutor(count, get_context("spawn")) as pool,
    ):
        list(pool.map(partial(_warm, function), [paths[:2]] * count))
        start = time.perf_counter()
        list(pool.map(function, [paths[n : n + size] for n in range(0, len(paths), size)]))
        return (time.perf_counter() - start) / len(paths)


def _warm(function: Callable[[list[str]], None], paths: list[str]) -> None:
    function(paths)
    time.sleep(1)  # so that no one process takes two of these


def decode(paths: list[str]) -> None:
    cv2.setNumThreads(1)
    for path in paths:
        cv2.imread(path, cv2.IMREAD_UNCHANGED)


def audit(model: str, output: str, paths: list[str]) -> None:
    """The audit's own functions, called in a loop."""
    from pickglass import transforms as t
    from pickglass.schemas import Row
    from pickglass.storage import files
    from pickglass.storage.models import ModelStore
    from pickglass.storage.runs import Run

    stages, decide, records = t.DetectDefects().stages(), t.Decide(), []
    rows = [Row(f"{path}{time.time()}", path, path) for path in paths]
    for scan in t.load.LoadFn(ModelStore.open(model)).process(rows):
        for stage in stages:
            scan = stage.run(scan)
        result = decide.run(scan)
        records.append(result.record)
        for name, data in result.files.items():
            files.write_bytes(f"{output}/{name}", data)
    Run(output).commit(records)


def backbone(paths: list[str]) -> None:
    peer = _peer()
    for path in paths:
        peer.backbone(_pixels(path))


@cache
def _peer() -> object:
    from benchmarks.patchcore import PatchCore

    return PatchCore()


_pixels = cache(partial(cv2.imread, flags=0))
