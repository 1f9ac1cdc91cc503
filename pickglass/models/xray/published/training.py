"""Training and cross-validating the paper's CNN."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision.transforms import v2

from pickglass.models import networks
from pickglass.models.rates import Confusion
from pickglass.models.xray.published.network import Design
from pickglass.schemas.progress import Progress, quietly

FOLDS = 5
_TURN, _SHIFT, _ZOOM = 180, (0.03, 0.03), (0.9, 1.15)  # degrees; shares of a crop; factors
_FEWEST_STEPS = 100  # an epoch of a small set goes round it several times


@dataclass(frozen=True)
class Crops:
    """True and false contaminations, and the scan that each came from."""

    views: np.ndarray
    """float16 (N, 1, side, side), from `network.crops`."""
    true: np.ndarray
    """bool (N,)."""
    scan: np.ndarray
    """int (N,)."""

    def where(self, keep: np.ndarray) -> Crops:
        return Crops(self.views[keep], self.true[keep], self.scan[keep])


def train(design: Design, crops: Crops, seed: int, progress: Progress = quietly) -> nn.Module:
    """A network of this design, trained with Adam on class-weighted cross-entropy.

    Three quarters of each batch are flipped, turned, shifted and zoomed.
    """
    # The fill is mid grey, which is 0 in a crop.
    augment = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomAffine(_TURN, _SHIFT, _ZOOM)])
    rng = np.random.default_rng(seed)
    rounds = -(-_FEWEST_STEPS * design.batch // len(crops.true))
    with networks.seeded(seed):
        network = design.build().to(networks.device())
        optimiser = torch.optim.Adam(
            network.parameters(), design.learning_rate, (design.momentum, 0.999), fused=True
        )
        weight = torch.tensor(design.class_weight, device=networks.device())
        for epoch in range(design.epochs):
            order = np.concatenate([rng.permutation(len(crops.true)) for _ in range(rounds)])
            for batch in np.array_split(order, len(order) // design.batch):
                originals, *copies = networks.tensor(crops.views[batch]).tensor_split(4)
                logits = network(torch.cat([originals, *map(augment, copies)]))[:, 0]
                truth = networks.tensor(crops.true[batch])
                optimiser.zero_grad()
                functional.binary_cross_entropy_with_logits(
                    logits, truth, pos_weight=weight
                ).backward()
                optimiser.step()
            progress("Training", epoch + 1, design.epochs)
    return network.eval()


def cross_validate(design: Design, crops: Crops, seed: int) -> list[Confusion]:
    """Each fold's confusion matrix on the scans that its network did not see."""
    scans, scan_of = np.unique(crops.scan, return_inverse=True)
    fold_of = networks.folds_by_scan(len(scans), FOLDS, seed)[scan_of]
    results = []
    for fold in range(FOLDS):
        network = train(design, crops.where(fold_of != fold), seed)
        held_out = crops.where(fold_of == fold)
        results.append(
            Confusion.of(held_out.true, networks.predict(network, held_out.views)[:, 0] >= 0)
        )
    return results


def mean_f2(folds: list[Confusion]) -> float:
    """The mean of the folds' F2 scores. One that is undefined counts as 0."""
    return float(np.mean([fold.f_score(2) or 0.0 for fold in folds]))
