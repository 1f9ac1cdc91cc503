"""The X-ray paper's table 1: the CNN's cross-validated scores under four class weights."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from functools import partial
from multiprocessing import get_context

import numpy as np

import pickglass
from benchmarks.common import parser, table
from pickglass.models.threads import one_thread
from pickglass.models.xray.published.fit import PublishedXrayRecipe
from pickglass.models.xray.published.network import Design
from pickglass.models.xray.published.training import Crops, cross_validate
from pickglass.pipelines.samples import BeamSamples
from pickglass.runners.base import cores
from pickglass.schemas.progress import quietly


def row(crops: Crops, epochs: int, weight: float) -> list[object]:
    with one_thread():
        folds = cross_validate(Design(class_weight=weight, epochs=epochs), crops, seed=0)
    rates = [
        [
            count / max(total, 1)
            for count, total in map(fold.proportions().get, ("accuracy", "precision", "recall"))
        ]
        for fold in folds
    ]
    scores = np.mean([[fold.f_score(2), fold.f_score(1)] for fold in folds], axis=0)
    cells = " / ".join(f"{cell:.1f}" for cell in np.mean([astuple(fold) for fold in folds], axis=0))
    return [f"(1, {weight:g})", *scores, *np.mean(rates, axis=0), cells]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--manifest", help="labelled scans; by default, `train` of xray-boxes")
    arguments.add_argument("--epochs", type=int, default=8)
    settings = arguments.parse_args()
    source = (
        (settings.manifest,)
        if settings.manifest
        else (settings.data / "xray-boxes/manifest.parquet", "train")
    )
    crops = PublishedXrayRecipe().prepare(
        BeamSamples(list(pickglass.open_manifest(*source).rows()), cores(), quietly)
    )[2]
    # As many false crops as true ones, as the paper had.
    crops = crops.where(
        crops.true
        | (
            np.random.default_rng(0).random(len(crops.true))
            < crops.true.sum() / (~crops.true).sum()
        )
    )
    with ProcessPoolExecutor(min(cores(), 4), get_context("spawn")) as pool:
        rows = pool.map(partial(row, crops, settings.epochs), (1.0, 2.0, 5.0, 10.0))
        table(
            ["Class weights", "F2", "F1", "Accuracy", "Precision", "Recall", "TP / FP / FN / TN"],
            rows,
        )


if __name__ == "__main__":
    main()
