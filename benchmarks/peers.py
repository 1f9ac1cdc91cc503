"""Our fabric methods beside anomalib's AnomalyDINO and PatchCore, on every real style."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.cloth import split, styles
from benchmarks.common import parser, table
from benchmarks.patchcore import PatchCore, as_batch
from pickglass.models.detector import spread_over
from pickglass.models.threads import use_one_thread
from pickglass.storage.images import decode
from tests.helpers import fit_arrays

with warnings.catch_warnings(action="ignore"):  # its own, about its imports
    from anomalib.models.image.anomaly_dino.torch_model import AnomalyDINOModel

MOST_FRAMES = 24  # clean, and defective, of a style
Scorer = Callable[[np.ndarray], float]


def is_strip(cloth: np.ndarray) -> bool:
    return cloth.shape[1] > 4 * cloth.shape[0]


def resized(cloth: np.ndarray, width: int, height: int) -> np.ndarray:
    how = cv2.INTER_AREA if height < len(cloth) else cv2.INTER_CUBIC
    return cv2.resize(cloth, (width, height), interpolation=how)


def anomaly_dino(references: list[np.ndarray], paper_size: bool) -> Scorer:
    """At anomalib's 252x252, or at its paper's 448 px on the short side.

    A strip is cut into squares instead, which keeps it near its own size.
    """

    def images(cloth: np.ndarray) -> list[torch.Tensor]:
        aspect = cloth.shape[1] / len(cloth)
        if is_strip(cloth):
            return [
                as_batch(resized(each, 252, 252))
                for each in np.array_split(cloth, round(aspect), 1)
            ]
        return [
            as_batch(resized(cloth, *((round(448 * aspect), 448) if paper_size else (252, 252))))
        ]

    model = AnomalyDINOModel(encoder_name="vit_small_patch14_dinov2").train()
    for image in (image for cloth in references for image in images(cloth)):
        model(image)
    model.fit()
    model.eval()
    return lambda cloth: max(model(image).pred_score.item() for image in images(cloth))


def patchcore(references: list[np.ndarray]) -> Scorer:
    """At anomalib's 256x256. A strip is halved instead."""

    def image(cloth: np.ndarray) -> np.ndarray:
        halved = cloth.shape[1] // 2, len(cloth) // 2
        return resized(cloth, *(halved if is_strip(cloth) else (256, 256)))

    peer = PatchCore()
    peer.fit(*map(image, references))
    return lambda cloth: peer.score(image(cloth))[0]


PEERS = {
    "AnomalyDINO, 252": partial(anomaly_dino, paper_size=False),
    "AnomalyDINO, 448": partial(anomaly_dino, paper_size=True),
    "PatchCore": patchcore,
}


def measured(scorer: Scorer, frames: list[np.ndarray], labels: list[int]) -> tuple[float, float]:
    """The AUROC, and the processor's seconds for a frame."""
    scorer(frames[0])
    start = time.process_time()
    scores = [scorer(frame) for frame in frames]
    return roc_auc_score(labels, scores), (time.process_time() - start) / len(frames)


def compared(rows: list[dict]) -> list[tuple[float, float]]:
    """Each method's figures on one style. The peers are given the cloth as we find it."""
    given, test = split(rows, "8 references", 0)
    by_label = ([row for row in test if row["label"] == label] for label in (0, 1))
    test = [each[n] for each in by_label for n in spread_over(len(each), MOST_FRAMES)]
    references, frames = (
        [decode(Path(row["image_path"]).read_bytes()) for row in part] for part in (given, test)
    )
    labels, figures = [row["label"] for row in test], []
    for method in ("default", "thorough"):
        ours = fit_arrays(*references, method=method).detector
        figures.append(measured(lambda scan, ours=ours: ours.inspect(scan).score, frames, labels))
    references, frames = (
        [ours.normalize(scan).cloth for scan in part] for part in (references, frames)
    )
    for fit in PEERS.values():
        same_again = is_strip(frames[0]) and getattr(fit, "keywords", {}).get("paper_size")
        figures.append(figures[-1] if same_again else measured(fit(references), frames, labels))
    return figures


@torch.no_grad()
def main() -> None:
    use_one_thread()
    every, found = styles(parser(__doc__).parse_args().data.resolve()), []

    def row(name: str, figures: list[tuple[float, float]]) -> list[str]:
        return [name, *(f"{auroc:.3f} / {1000 * seconds:,.0f}" for auroc, seconds in figures)]

    def rows():
        for name, own in every.items():
            if sum(not each["label"] for each in own) > 8:
                found.append(compared(own))
                yield row(name, found[-1])
        yield row("Mean", np.mean(found, axis=0))

    table(["AUROC / ms a frame", "Default", "Thorough", *PEERS], rows())


if __name__ == "__main__":
    main()
