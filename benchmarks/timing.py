"""Timing functions and commands, with the peak memory of a command's processes."""

import contextlib
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil


def seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The median, after one call to warm up."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@dataclass
class Cost:
    seconds: float
    megabytes: float
    """The highest resident memory of any one process."""


def cost_of(*command: object, **options: object) -> Cost:
    """Run a command, which must exit with 0. An audit may give 3, as a check may stop a scan."""
    peak, start = 0, time.perf_counter()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    ended = threading.Event()

    def sample() -> None:
        nonlocal peak
        while not ended.wait(0.25):
            with contextlib.suppress(psutil.Error, OSError):
                peak = max(peak, *map(high_water, (process, *process.children(recursive=True))))

    threading.Thread(target=sample, daemon=True).start()
    process.communicate()
    elapsed = time.perf_counter() - start
    ended.set()
    if process.returncode not in ((0, 3) if {"audit", "evaluate"} & {*command} else (0,)):
        raise RuntimeError(f"{command} exited with {process.returncode}")
    return Cost(elapsed, peak / 1e6)


def high_water(process: psutil.Process) -> int:
    """Linux keeps the peak for us; elsewhere, samples have to do."""
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{process.pid}/status") as status:
        return 1024 * int(status.read().split("VmHWM:")[1].split()[0])
    return process.memory_info().rss


def command(*arguments: object, **options: object) -> Cost:
    return cost_of(sys.executable, "-m", "pickglass", *arguments, **options)
