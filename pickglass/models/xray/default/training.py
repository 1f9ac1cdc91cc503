"""Training the prefilter and the classifiers on mined examples."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from pickglass.models.detector import Samples
from pickglass.models.networks import device, folds_by_scan, predict, tensor, without_batch_norm
from pickglass.models.xray.default.augmentation import CONTRAST, augment
from pickglass.models.xray.default.mining import CLEAN, LABELLED, MARGIN, PLANTED, Examples
from pickglass.models.xray.default.network import (
    EDGES,
    KINDS,
    PATCH_SIDES,
    REACH,
    SIDE,
    CropClassifier,
    Prefilter,
)
from pickglass.models.xray.default.overlays import Overlays
from pickglass.schemas.progress import Progress

_WEIGHT_DECAY = 0.05
_WARM_UP = 0.15  # the share of the steps over which the learning rate rises
_PREFILTER_CLEAN, _CLASSIFIER_CLEAN = 0.6, 0.66  # the share of a batch that is drawn clean
_PLENTY_LABELLED = 400  # with this many examples, labelled objects are shown as often as planted

# Hard example mining: an example is drawn in proportion to its error, within these bounds.
_MINING_ROUNDS = 3
_LEAST_CLEAN_WEIGHT, _LEAST_OBJECT_WEIGHT, _MOST_ERROR = 0.01, 0.06, 0.2
# An example whose logit is this far on the right side is settled, and is not looked at again.
_SETTLED = 8.0

_FURTHEST_EDGE = 48  # pixels; a box's edge that lies further off is learned as this
_BOX_BETA = 0.1  # in units of `REACH`: the box's loss is quadratic below this, and linear above
_KIND_WEIGHT = 0.3  # naming an object matters less than finding it

_OVERLAID = 0.2  # the share of clean crops that get an object laid over them
_MOST_OVERLAYS = 5000


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a network learns."""

    steps: int
    batch: int = 128
    rate: float = 2e-3
    """The highest learning rate."""


def train_prefilter(
    prefilter: Prefilter, examples: Examples, schedule: Schedule, rng: np.random.Generator
) -> None:
    """Train the prefilter in place, on turned and mirrored examples."""
    turns, stored = _patch_symmetries(), torch.as_tensor(examples.views)
    chances = _chances(examples, np.ones(len(examples.source), bool), _PREFILTER_CLEAN)
    batches = _batches(chances, schedule.batch, rng)
    for step, batch in zip(_training_steps(prefilter, schedule), batches, strict=False):
        views = tensor(stored[batch])[:, turns[rng.integers(8)]]
        views = views * tensor(np.exp(rng.normal(0, CONTRAST, (len(batch), 1))))
        truth = tensor(examples.source[batch] != CLEAN)
        step(functional.binary_cross_entropy_with_logits(prefilter(views), truth))


def train_folds(
    classifiers: Sequence[CropClassifier],
    examples: Examples,
    kinds: np.ndarray,
    schedule: Schedule,
    seed: int,
    samples: Samples,
    progress: Progress,
) -> np.ndarray:
    """Train each classifier in place, on all folds of the scans but its own.

    Args:
        classifiers: one for each fold.
        examples: from all of the scans.
        kinds: int (N,), each example's class, or -1.
        schedule: for each classifier.
        seed: for the folds and the batches.
        samples: the scans, for their number and that of the threads.
        progress: is told of each step.

    Returns:
        float32 (N, outputs): each example's, from the classifier that never saw its scan.
    """
    fold_of = folds_by_scan(len(samples), len(classifiers), seed)[examples.scan]
    outputs = np.empty((len(kinds), classifiers[0].outputs), np.float32)
    ticks, lock = itertools.count(1), threading.Lock()

    def tick() -> None:
        with lock:
            progress("Training", next(ticks), len(classifiers) * schedule.steps)

    def train(fold: int) -> None:
        rng = np.random.default_rng((seed, fold))
        train_classifier(classifiers[fold], examples, kinds, fold_of != fold, schedule, rng, tick)
        held_out = np.flatnonzero(fold_of == fold)
        outputs[held_out] = _held_out(classifiers[fold], torch.as_tensor(examples.views), held_out)

    with ThreadPoolExecutor(samples.workers) as pool:
        list(pool.map(train, range(len(classifiers))))
    return outputs


def train_classifier(
    classifier: CropClassifier,
    examples: Examples,
    kinds: np.ndarray,
    chosen: np.ndarray,
    schedule: Schedule,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> None:
    """Train one classifier in place, more and more on the examples that it gets wrong.

    Args:
        classifier: which is left ready to predict.
        examples: from all of the scans.
        kinds: int (N,), each example's class, or -1.
        chosen: bool (N,), the examples to train on.
        schedule: how many batches, and of what size.
        rng: draws and augments them.
        tick: is called after each.
    """
    chances = _chances(examples, chosen, _CLASSIFIER_CLEAN)
    mined, stored, steps = np.flatnonzero(chances), torch.as_tensor(examples.views), schedule.steps
    overlays = Overlays.draw(min(steps, _MOST_OVERLAYS), classifier.large, rng)
    batches = _batches(chances, schedule.batch, rng)
    source, margins = examples.source[mined], np.zeros(len(mined))
    for done, step in enumerate(_training_steps(classifier, schedule), 1):
        batch = next(batches)
        crops, boxes = tensor(stored[batch]), tensor(examples.edges[batch])
        clean = examples.source[batch] == CLEAN
        on_object, kind = tensor(~clean), tensor(kinds[batch]).long()
        some = np.flatnonzero(clean & (rng.random(len(batch)) < _OVERLAID))
        on_object[overlays.lay(crops, boxes, some, rng)] = 1
        views, edges = augment(crops, boxes, classifier.large, rng)
        with torch.autocast(device().type, torch.bfloat16, _has_bfloat16()):
            outputs = classifier(views)
        step(_loss(outputs.float(), on_object, edges, kind))
        tick()
        if done < steps and done % -(-steps // (_MINING_ROUNDS + 1)) == 0:
            unsettled = margins < _SETTLED
            logits = _outputs(classifier, stored, mined[unsettled])[:, 0]
            margins[unsettled] = np.where(source[unsettled] == CLEAN, -logits, logits)
            chances[mined] = _harder(chances[mined], source, margins)
            batches = _batches(chances, schedule.batch, rng)
            classifier.train()


def _loss(
    outputs: torch.Tensor, on_object: torch.Tensor, edges: torch.Tensor, kind: torch.Tensor
) -> torch.Tensor:
    """For whether each crop shows an object; if it does, its box; and if known, its kind."""
    box_loss = functional.smooth_l1_loss(
        outputs[:, EDGES], edges.clamp(max=_FURTHEST_EDGE) / REACH, reduction="none", beta=_BOX_BETA
    )
    loss = functional.binary_cross_entropy_with_logits(outputs[:, 0], on_object)
    loss = loss + (box_loss.mean(dim=1) * on_object).mean()
    if (kinds := outputs[:, KINDS]).shape[1] > 1:
        kind_loss = functional.cross_entropy(kinds, kind, ignore_index=-1, reduction="sum")
        loss = loss + _KIND_WEIGHT * kind_loss / len(kind)
    return loss


def _harder(chances: np.ndarray, source: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """New chances that favour mistakes, whose margins are negative. Each source keeps its share."""
    error = np.exp(-margins.clip(0))
    # Objects are favoured less: some cannot be seen at all, and would only teach noise.
    least = np.where(source == CLEAN, _LEAST_CLEAN_WEIGHT, _LEAST_OBJECT_WEIGHT)
    weight = least + np.minimum(error, _MOST_ERROR)
    return weight * (np.bincount(source, chances) / np.bincount(source, weight).clip(1e-9))[source]


def _held_out(classifier: CropClassifier, stored: torch.Tensor, which: np.ndarray) -> np.ndarray:
    """One classifier's outputs for some stored crops, standing in for the ensemble's.

    Its logit is the mean of four turned views, about as steady as that of four classifiers.
    """
    outputs = _outputs(classifier, stored, which)
    unsettled = outputs[:, 0] > -_SETTLED
    for turns in (1, 2, 3):
        outputs[unsettled, 0] += _outputs(classifier, stored, which[unsettled], turns)[:, 0]
    outputs[unsettled, 0] /= 4
    return outputs


def _outputs(
    classifier: CropClassifier, stored: torch.Tensor, which: np.ndarray, turns: int = 0
) -> np.ndarray:
    """For some stored crops, cut to the classifier's size and turned about their peak."""
    around = slice(MARGIN // 2, MARGIN // 2 + SIDE + 1)
    views = stored[:, :, around, around][which].rot90(turns, (2, 3))
    return predict(without_batch_norm(classifier.eval()), views[:, :, :SIDE, :SIDE])


def _has_bfloat16() -> bool:
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _chances(examples: Examples, chosen: np.ndarray, clean: float) -> np.ndarray:
    """How often to draw each example. A handful of labelled objects is not shown over and over."""
    groups = {source: chosen & (examples.source == source) for source in (CLEAN, LABELLED, PLANTED)}
    labelled = (1 - clean) / 2 * min(groups[LABELLED].sum() / _PLENTY_LABELLED, 1)
    shares = {CLEAN: clean, LABELLED: labelled, PLANTED: 1 - clean - labelled}
    return np.sum(
        [group * shares[source] / max(group.sum(), 1) for source, group in groups.items()], axis=0
    )


def _batches(chances: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    running = chances.cumsum()
    while True:
        yield running.searchsorted(rng.random(size) * running[-1], side="right")


def _training_steps(network: nn.Module, plan: Schedule) -> Iterator[Callable[[torch.Tensor], None]]:
    """Yields, for each step, a function that takes a loss and makes that step of the optimiser."""
    network.to(device()).train()
    optimiser = torch.optim.AdamW(
        network.parameters(), plan.rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, plan.rate, total_steps=plan.steps, pct_start=_WARM_UP
    )

    def step(loss: torch.Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    yield from [step] * plan.steps
    network.eval()


def _patch_symmetries() -> list[np.ndarray]:
    """The eight ways to turn and mirror a patch, as orders of its features."""
    starts = np.cumsum([0, *(side**2 for side in PATCH_SIDES)])
    grids = [
        start + np.arange(side**2).reshape(side, side)
        for start, side in zip(starts, PATCH_SIDES, strict=False)
    ]
    return [
        np.concatenate([np.rot90(grid.T if mirror else grid, turns).ravel() for grid in grids])
        for mirror in (False, True)
        for turns in range(4)
    ]
