"""Train the X-ray networks on simulated garments and packed goods, and write their weights.

It takes about an hour on two cores, and 6 GB of memory. After an interruption, it goes on from the
last network that it finished.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing.pool import Pool
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
import torch

from pickglass.models import networks
from pickglass.models.threads import use_one_thread
from pickglass.models.xray.default import Filter
from pickglass.models.xray.default.large_fit import SceneMiner
from pickglass.models.xray.default.mining import Examples, Miner
from pickglass.models.xray.default.network import CropClassifier, Prefilter
from pickglass.models.xray.default.peaks import affordable_floors
from pickglass.models.xray.default.pretrained import WEIGHTS
from pickglass.models.xray.default.training import Schedule, train_classifier, train_prefilter
from pickglass.models.xray.pyramid import Pyramid
from pickglass.schemas import Sample
from pickglass.simulate.garments import Garment
from pretraining.goods import goods
from pretraining.scanners import MadeUpScanner

SEED = 77_000  # which no test or benchmark uses
_GARMENT_SHAPE = (704, 1024)
_NEGATIVES, _PLANTS = 50, 36  # from one scan
_BATCH, _RATE = 128, 5e-3


def scan(number: int) -> tuple[Sample, MadeUpScanner]:
    """A clean scan. One in three is of a garment."""
    rng = np.random.default_rng((SEED, number))
    if number % 3:
        attenuation = goods(rng)
    else:
        attenuation = Garment(rng, _GARMENT_SHAPE).attenuation * np.float32(rng.uniform(0.7, 1.8))
        across, down = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.1, 2))
        attenuation = cv2.resize(attenuation, None, fx=across, fy=down)
    scanner = MadeUpScanner.draw(rng)
    return Sample(scanner.expose(attenuation, rng), ()), scanner


def peaks(weights: dict[str, np.ndarray] | None, for_classifier: bool, number: int) -> Examples:
    """The hardest clean peaks of a scan for a prefilter of these `weights`, and planted objects."""
    sample, scanner = scan(number)
    floors, prefilter = affordable_floors(Pyramid.of(scanner.finish(sample.pixels), 255)), None
    if weights:
        prefilter = Filter(floors, Prefilter().eval(), -np.inf)
        prefilter.prefilter.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
    negatives = _NEGATIVES if for_classifier else 4 * _NEGATIVES
    miner = Miner(255, floors, prefilter, negatives, _PLANTS, for_classifier, (SEED,))
    return replace(miner, finish=scanner.finish)(number, sample).examples


def blobs(number: int) -> Examples:
    sample, scanner = scan(number)
    return SceneMiner(255, None, 3, SEED)(number, Sample(scanner.finish(sample.pixels), ()))[0]


def mined(pool: Pool, miner: Callable[[int], Examples], scans: range) -> Examples:
    return Examples.join(list(pool.imap(miner, scans, 8)))


def on_device(examples: Examples) -> Examples:
    return replace(examples, views=torch.as_tensor(examples.views).to(networks.device()))


def prefilter_of(pool: Pool, scans: int, steps: int) -> dict[str, np.ndarray]:
    """Trained on the strongest peaks, and then on those that it gets wrong too."""
    prefilter, weights, found, rng = Prefilter(), None, [], np.random.default_rng(SEED)
    for turn, share in enumerate((0.25, 1)):
        numbers = range(turn * scans, int((turn + share) * scans))
        found.append(mined(pool, partial(peaks, weights, False), numbers))
        schedule = Schedule(int(share * steps), 4 * _BATCH, _RATE)
        train_prefilter(prefilter, on_device(Examples.join(found)), schedule, rng)
        weights = networks.weights(prefilter, "")
    return networks.weights(prefilter, "")


def classifier_of(examples: Examples, large: bool, steps: int) -> dict[str, np.ndarray]:
    classifier, count = CropClassifier(large=large), len(examples.source)
    train_classifier(
        classifier,
        on_device(examples),
        np.full(count, -1),
        np.ones(count, bool),
        Schedule(steps, _BATCH, _RATE),
        np.random.default_rng(SEED),
        lambda: None,
    )
    return networks.weights(classifier, "")


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--scans", type=int, default=2400)
    arguments.add_argument("--steps", type=int, default=32_000)
    arguments.add_argument("-o", "--output", type=Path, default=WEIGHTS)
    settings = arguments.parse_args()
    scans, steps = settings.scans, settings.steps
    use_one_thread()
    torch.manual_seed(SEED)
    peaks(None, False, 0)  # compiles the kernels once, for all workers
    unfinished = settings.output.with_suffix(".unfinished")
    weights = safetensors.numpy.load_file(unfinished) if unfinished.exists() else {}

    def part(prefix: str, train: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """One network's weights: those that an interrupted run left, or else new ones."""
        if not any(name.startswith(prefix) for name in weights):
            weights.update({prefix + name: value for name, value in train().items()})
            safetensors.numpy.save_file(weights, unfinished)
            print(f"Trained {prefix}", flush=True)
        return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

    with multiprocessing.get_context("fork").Pool() as pool:  # before CUDA starts
        first = part("prefilter.", partial(prefilter_of, pool, scans // 3, steps // 2))
        small = partial(peaks, first, True)
        part("small.", lambda: classifier_of(mined(pool, small, range(scans)), False, steps))
        part("large.", lambda: classifier_of(mined(pool, blobs, range(scans)), True, steps // 3))
    unfinished.replace(settings.output)


if __name__ == "__main__":
    main()
