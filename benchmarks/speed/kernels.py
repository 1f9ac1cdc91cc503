"""The algorithms alone, on one core, beside the obvious ways to write them."""

from functools import partial

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

import pickglass
from benchmarks.bench import Bench, Rows
from benchmarks.speed.ratios import row
from benchmarks.timing import seconds
from pickglass.models.fabric.published.preprocess import equalise
from pickglass.models.threads import one_thread
from pickglass.models.xray.published.stack import threshold, threshold_stack
from pickglass.simulate.fabric import simulate_fabric
from pickglass.simulate.xray import simulate_xray
from tests import oracles
from tests.helpers import fit_arrays, save


def stack(_: Bench) -> Rows:
    scan, levels = simulate_xray(96, 3).pixels, [threshold(k) for k in range(5, 19)]

    def measured() -> list[np.ndarray]:
        found = threshold_stack(scan, levels, 3)
        return [objects.solidity(np.arange(len(objects.area))) for objects in found]

    def loop() -> None:
        for level in levels:
            dark = (scan < level).view(np.uint8)
            closed = cv2.morphologyEx(dark, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
            cv2.connectedComponentsWithStats(closed)

    with one_thread():
        ours = seconds(measured, 9)
        yield row(
            "Threshold stack, 14 thresholds", ours, "an OpenCV loop", seconds(loop), "10x faster"
        )
        oracle = seconds(lambda: oracles.threshold_stack(scan, levels, 3), 1)
        yield row("The same", ours, "scikit-image", oracle, "20x faster")


def kernels(bench: Bench) -> Rows:
    from benchmarks.patchcore import PatchCore

    reference, frame = (simulate_fabric(seed, "star").pixels for seed in (94, 95))
    with one_thread():
        default, peer = fit_arrays(reference).detector, PatchCore()
        peer.fit(reference)
        ours, theirs = (
            seconds(partial(default.inspect, frame), 50),
            seconds(partial(peer.score, frame)),
        )
        yield row("Fabric default, scoring 256x256", ours, "PatchCore", theirs, "30x faster")

        published = fit_arrays(reference, method="published").detector
        motifs = published.layers[0].motifs
        patches = sliding_window_view(equalise(frame), motifs.shape[1:]).reshape(-1, motifs[0].size)
        tensors = torch.tensor(patches), torch.tensor(motifs).flatten(1).float()
        cdist = seconds(lambda: torch.cdist(*tensors, p=1).min(dim=1), 1)
        ours = seconds(partial(published.inspect, frame))
        yield row("Fabric published, scoring", ours, "`torch.cdist`", cdist, "10x faster")

        shuffled = np.random.default_rng(0).permutation(patches)
        loop = seconds(lambda: oracles.select_motifs(shuffled, 0.7), 1)
        path = save(bench.fresh(".png"), reference)
        for method in ("default", "published"):
            fit = partial(pickglass.fit_fabric, path, bench.fresh(), method=method, overwrite=True)
            work = f"`fit_fabric`, {method}, 256x256"
            yield row(work, seconds(fit), "a patch-by-patch NumPy loop", loop, "5x faster")
