"""Training the prefilter and the classifiers on mined examples."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from pickglass.models.detector import Samples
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
from pickglass.models.xray.networks import device, folds_by_scan, predict, tensor
from pickglass.schemas.progress import Progress

_BATCH = 128
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.05
_WARM_UP = 0.15  # the share of the steps over which the learning rate rises
_PREFILTER_CLEAN, _CLASSIFIER_CLEAN = 0.6, 0.66  # the share of a batch that is drawn clean
_PLENTY_LABELLED = 400  # with this many examples, labelled objects are shown as often as planted

# Hard example mining: an example is drawn in proportion to its error, within these bounds.
_MINING_ROUNDS = 3
_LEAST_CLEAN_WEIGHT, _LEAST_OBJECT_WEIGHT, _MOST_ERROR = 0.01, 0.06, 0.2

_FURTHEST_EDGE = 48  # pixels; a box's edge that lies further off is learned as this
_BOX_BETA = 0.1  # in units of `REACH`: the box's loss is quadratic below this, and linear above
_KIND_WEIGHT = 0.3  # naming an object matters less than finding it

# Augmentation. Zooms are ranges of a factor's log, and brightness is in logs too.
_ZOOM, _AXIS_ZOOM = (-0.1, 0.2), (-0.3, 0.45)
_LARGE_ZOOMING = 0.25  # of those: size is what tells many large objects from trims
_SHIFT = 0.7  # pixels
_UNRESAMPLED = 0.4  # the share left as they are: resampling smooths noise, which an audit does not
_CONTRAST, _BRIGHTNESS = 0.15, 0.15  # deviations
_NOISE = 0.02  # the greatest deviation added; half of the crops get none
_BORDER_GAP = 12  # pixels from the peak, within which a made-up border lies
_OVERLAID = 0.2  # the share of clean crops that get an object laid over them
_AT_BORDER = 0.06  # the share of all crops that are made to look as if the frame ended beside them


def train_prefilter(
    prefilter: Prefilter, examples: Examples, steps: int, rng: np.random.Generator
) -> None:
    """Train the prefilter in place, for `steps` batches of turned and mirrored examples."""
    turns = _patch_symmetries()
    chances = _chances(examples, np.ones(len(examples.source), bool), _PREFILTER_CLEAN)
    for step, batch in zip(
        _training_steps(prefilter, steps), _batches(chances, 4 * _BATCH, rng), strict=False
    ):
        views = tensor(examples.views[batch])[:, turns[rng.integers(8)]]
        views = views * tensor(np.exp(rng.normal(0, _CONTRAST, (len(batch), 1))))
        truth = tensor(examples.source[batch] != CLEAN)
        step(functional.binary_cross_entropy_with_logits(prefilter(views), truth))


def train_folds(
    classifiers: Sequence[CropClassifier],
    examples: Examples,
    kinds: np.ndarray,
    steps: int,
    seed: int,
    samples: Samples,
    progress: Progress,
) -> np.ndarray:
    """Train each classifier in place, on all folds of the scans but its own.

    Args:
        classifiers: one for each fold.
        examples: from all of the scans.
        kinds: int (N,), each example's class, or -1.
        steps: batches for each classifier.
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
            progress("Training", next(ticks), len(classifiers) * steps)

    def train(fold: int) -> None:
        rng = np.random.default_rng((seed, fold))
        train_classifier(classifiers[fold], examples, kinds, fold_of != fold, steps, rng, tick)
        held_out = np.flatnonzero(fold_of == fold)
        outputs[held_out] = _classifier_held_out(classifiers[fold], examples.views[held_out])

    with ThreadPoolExecutor(samples.workers) as pool:
        list(pool.map(train, range(len(classifiers))))
    return outputs


def train_classifier(
    classifier: CropClassifier,
    examples: Examples,
    kinds: np.ndarray,
    chosen: np.ndarray,
    steps: int,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> None:
    """Train one classifier in place, more and more on the examples that it gets wrong.

    Args:
        classifier: which is left ready to predict.
        examples: from all of the scans.
        kinds: int (N,), each example's class, or -1.
        chosen: bool (N,), the examples to train on.
        steps: how many batches.
        rng: draws and augments them.
        tick: is called after each.
    """
    chances = _chances(examples, chosen, _CLASSIFIER_CLEAN)
    mined = np.flatnonzero(chances)
    zooming = _LARGE_ZOOMING if classifier.large else 1.0
    overlays = Overlays.draw(steps, classifier.large, rng)
    batches = _batches(chances, _BATCH, rng)
    for done, step in enumerate(_training_steps(classifier, steps), 1):
        batch = next(batches)
        crops, boxes = examples.views[batch].astype(np.float32), examples.edges[batch]
        clean = examples.source[batch] == CLEAN
        some = np.flatnonzero(clean & (rng.random(_BATCH) < _OVERLAID))
        clean[overlays.lay(crops, boxes, some, rng)] = False
        for n in np.flatnonzero(rng.random(_BATCH) < _AT_BORDER):
            _put_at_border(crops[n], boxes[n], 0.5 if classifier.large else 1, rng)
        views, edges = _augment(tensor(crops), tensor(boxes), zooming, rng)
        on_object, kind = tensor(~clean), tensor(kinds[batch]).long()
        with torch.autocast("cpu", enabled=_has_bfloat16()):
            outputs = classifier(views)
        step(_loss(outputs.float(), on_object, edges, kind))
        tick()
        if done < steps and done % -(-steps // (_MINING_ROUNDS + 1)) == 0:
            logits = predict(classifier.eval(), _centred(examples.views[mined]))[:, 0]
            chances[mined] = _harder(chances[mined], examples.source[mined], logits)
            batches = _batches(chances, _BATCH, rng)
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
        loss = loss + _KIND_WEIGHT * kind_loss / _BATCH
    return loss


def _put_at_border(
    crop: np.ndarray, box: np.ndarray, unit: float, rng: np.random.Generator
) -> None:
    """Repeat one line of a stored crop outwards, as happens at the frame's border, in place.

    That draws any dark spot out into a rod. Goods seldom lie there in the training scans, so such
    rods would be taken for objects. `unit` is a pixel of the close view, in those of the box.
    """
    side, gap, middle = rng.integers(4), rng.integers(_BORDER_GAP), (SIDE + MARGIN) // 2
    for view, reach in zip(crop, (gap, gap // 4), strict=False):
        lines = view if side % 2 else view.T
        if side < 2:
            lines[: middle - reach] = lines[middle - reach]
        else:
            lines[middle + reach :] = lines[middle + reach]
    box[side] = min(box[side], (gap + 0.5) * unit)


def _harder(chances: np.ndarray, source: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """New chances that favour mistakes, with each source's share as it was."""
    error = np.exp(np.where(source == CLEAN, logits, -logits).clip(max=0))
    # Objects are favoured less: some cannot be seen at all, and would only teach noise.
    least = np.where(source == CLEAN, _LEAST_CLEAN_WEIGHT, _LEAST_OBJECT_WEIGHT)
    weight = least + np.minimum(error, _MOST_ERROR)
    return weight * (np.bincount(source, chances) / np.bincount(source, weight).clip(1e-9))[source]


def _classifier_held_out(classifier: CropClassifier, views: np.ndarray) -> np.ndarray:
    """One classifier's outputs for stored crops, standing in for the ensemble's.

    Its logit is the mean of four turned views, about as steady as that of four classifiers.
    """
    outputs = predict(classifier, _centred(views))
    for turns in (1, 2, 3):
        outputs[:, 0] += predict(classifier, _centred(views, turns))[:, 0]
    outputs[:, 0] /= 4
    return outputs


def _centred(views: np.ndarray, turns: int = 0) -> np.ndarray:
    """Stored crops at the classifier's size, turned about their peak."""
    around = slice(MARGIN // 2, MARGIN // 2 + SIDE + 1)
    return np.ascontiguousarray(
        np.rot90(views[:, :, around, around], turns, (2, 3))[:, :, :SIDE, :SIDE]
    )


def _has_bfloat16() -> bool:
    return device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()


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


def _training_steps(network: nn.Module, steps: int) -> Iterator[Callable[[torch.Tensor], None]]:
    """Yields, `steps` times, a function that takes a loss and makes one step of the optimiser."""
    network.to(device()).train()
    optimiser = torch.optim.AdamW(
        network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, total_steps=steps, pct_start=_WARM_UP
    )

    def step(loss: torch.Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    yield from [step] * steps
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


def _augment(
    views: torch.Tensor, edges: torch.Tensor, zooming: float, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Mirror, zoom and shift crops with their boxes; vary their contrast, brightness and noise."""
    count = len(views)
    if rng.random() < 0.5:
        views, edges = views.transpose(2, 3), edges[:, [1, 0, 3, 2]]
    # Each axis has its own zoom too, since belts vary in speed.
    zoom = np.exp(rng.uniform(*_ZOOM, (count, 1)) + rng.uniform(*_AXIS_ZOOM, (count, 2)))
    zoom **= zooming
    shift = rng.uniform(-_SHIFT, _SHIFT, (count, 2))
    exact = rng.random(count) < _UNRESAMPLED
    zoom[exact], shift[exact] = 1, 0
    zoom *= rng.choice([-1, 1], (count, 2))
    # Output pixel i shows stored pixel `centre + shift + zoom * (i - SIDE / 2)`.
    stored = SIDE + MARGIN
    along = stored // 2 + shift[:, :, None] + zoom[:, :, None] * (np.arange(SIDE) - SIDE // 2)
    positions = tensor(along.clip(0, stored - 1))[..., None]
    weights = (1 - (positions - torch.arange(stored, device=device())).abs()).clamp(min=0)
    views = weights[:, 1:] @ views @ weights[:, :1].transpose(2, 3)
    before, after = edges[:, :2] + tensor(shift), edges[:, 2:] - tensor(shift)
    mirrored = tensor(zoom) < 0
    edges = torch.cat(
        [after.where(mirrored, before), before.where(mirrored, after)], dim=1
    ) / tensor(np.tile(np.abs(zoom), 2))
    gain, offset, noise = (
        tensor(draw[:, None, None, None])
        for draw in (
            np.exp(rng.normal(0, _CONTRAST, count)),
            rng.normal(0, _BRIGHTNESS, count),
            rng.uniform(-_NOISE, _NOISE, count).clip(0),
        )
    )
    views = views * gain + offset
    views[:, :1] += noise * tensor(rng.standard_normal((count, 1, SIDE, SIDE), np.float32))
    return views, edges
