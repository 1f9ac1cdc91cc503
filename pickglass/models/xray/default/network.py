"""The networks: a prefilter that sees every peak, and classifiers for the few that it keeps."""

from functools import cached_property

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from pickglass.models import networks
from pickglass.models.xray.pyramid import Pyramid

PATCH_SIDES = (11, 9, 9)
"""The side of the prefilter's patch at each octave, in that octave's pixels."""
SIDE = 32
"""The side of a classifier's views: one at full size, and one of the surroundings at a quarter."""
REACH = 16.0
"""The classifier gives a box's edges in units of this many pixels."""
EDGES, KINDS = slice(1, 5), slice(5, None)
"""The columns of a classifier's outputs that follow its logit: the box, and the kinds' logits."""

_SLACK = 5.0  # in logits: a crop this far below the threshold is not shown to further classifiers
_KNEE = 0.03  # in log brightness: `compress` is about linear below this, so noise is not blown up
_GAIN = 3  # brings the inputs of the networks to about 1


def patches(pyramid: Pyramid, points: np.ndarray) -> np.ndarray:
    """The prefilter's input for int (N, 2) x, y: float32 (N, features) of log brightness."""
    return pyramid.flat_views(points, PATCH_SIDES)


def crops(pyramid: Pyramid, points: np.ndarray, side: int = SIDE) -> np.ndarray:
    """A classifier's input for int (N, 2) x, y: float32 (N, 2, side, side) of log brightness.

    The first plane is at full size, and the second shows the surroundings at a quarter.
    """
    return np.stack([pyramid.view(points, 0, side), pyramid.view(points, 2, side)], axis=1)


def compress(contrast: torch.Tensor) -> torch.Tensor:
    """A soft square root, so that a faint speck and a steel needle both fit the network's range."""
    # In place, which is twice as fast. No gradient is wanted of a network's input.
    return contrast.abs().add_(_KNEE).rsqrt_().mul_(contrast).mul_(_GAIN)


class Prefilter(nn.Module):
    """A small dense network, from `patches` of (N, features) to logits of (N,)."""

    def __init__(self) -> None:
        super().__init__()
        features = sum(side**2 for side in PATCH_SIDES)
        self.first, self.level = nn.Linear(features, 64), nn.Linear(1, 64, bias=False)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        level = views[:, : PATCH_SIDES[0] ** 2].mean(dim=1, keepdim=True)
        return self.rest(self.first(compress(views - level)) + self.level(level))[:, 0]


def conv_stack(inputs: int, *layers: tuple[int, int, int]) -> nn.Sequential:
    """Convolutions, each followed by a batch norm and a ReLU.

    Args:
        inputs: how many channels the first takes.
        layers: for each, its channels, the side of its kernel, and its stride.
    """
    stack = nn.Sequential()
    for channels, kernel, stride in layers:
        stack.append(nn.Conv2d(inputs, channels, kernel, stride, (kernel - 1) // 2, bias=False))
        stack.extend([nn.BatchNorm2d(channels), nn.ReLU(inplace=True)])
        inputs = channels
    return stack.to(memory_format=torch.channels_last)


def middle_level(views: torch.Tensor) -> torch.Tensor:
    """Shape (N, 1): the log brightness in the middle of each close view."""
    return views[:, 0, 8:-8, 8:-8].mean(dim=(1, 2))[:, None]


class CropClassifier(nn.Module):
    """A small CNN, from `crops` or `Blobs.crops` to outputs of (N, 5 + kinds).

    The outputs are a logit; the distances from the crop's centre to the box's left, top, right
    and bottom, in units of `REACH`; and a logit for each kind.

    An object is told by its outline, which may lie anywhere in the view. So the network is given
    the edges too, and weighs the strongest response of each filter as well as where it lies.

    Args:
        kinds: how many kinds of object it names.
        large: whether it classifies blobs, whose crops have a third plane for their scale.
    """

    def __init__(self, kinds: int = 0, large: bool = False) -> None:
        super().__init__()
        self.large, self.outputs = large, KINDS.start + kinds
        self.fine = conv_stack(3, (16, 4, 2), (16, 3, 1), (32, 3, 2))
        self.coarse = conv_stack(32, (48, 3, 1))
        self.layout = conv_stack(48, (48, 3, 2))
        self.wide = conv_stack(3, (8, 4, 2), (16, 3, 2), (16, 3, 2))
        features = (48 + 16) * 16 + 32 + 48 + 1 + large
        self.head = nn.Sequential(nn.Linear(features, 96), nn.ReLU(), nn.Linear(96, self.outputs))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        level, scale = middle_level(views), views[:, 2:, 0, 0]
        planes = _with_edges(views[:, :2] - level[:, :, None, None])
        fine = self.fine(planes[:, 0])
        coarse = self.coarse(fine)
        seen = [
            self.layout(coarse),
            self.wide(planes[:, 1]),
            *(functional.adaptive_max_pool2d(each, 1) for each in (fine, coarse)),
        ]
        return self.head(torch.cat([*(each.flatten(1) for each in seen), level, scale], dim=1))


def _with_edges(views: torch.Tensor) -> torch.Tensor:
    """Shape (N, views, 3, side, side): each view, its slope and its Laplacian.

    In log brightness, an object's edge adds the same to these on any background.
    """
    padded = functional.pad(views, (1, 1, 1, 1), mode="replicate")
    left, right = padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]
    above, below = padded[..., :-2, 1:-1], padded[..., 2:, 1:-1]
    across, down = right - left, below - above
    slope = across.square_().addcmul_(down, down).add_(1e-3).sqrt_().sqrt_().mul_(_GAIN)
    laplacian = (left + right).add_(above).add_(below).sub_(views, alpha=4)
    return torch.stack([views, slope, compress(laplacian)], dim=2)


class Ensemble(nn.ModuleList):
    """The mean of the classifiers of all folds."""

    @cached_property
    def _fused(self) -> list[nn.Module]:
        return [networks.without_batch_norm(classifier) for classifier in self]

    def outputs(self, views: np.ndarray, review_logit: float) -> np.ndarray:
        """The classifiers' mean outputs. A crop that is clearly clean is not shown to them all.

        Args:
            views: float32 (N, planes, side, side).
            review_logit: the threshold. A crop that falls far below it keeps its mean so far.

        Returns:
            float32 (N, outputs).
        """
        first, *others = self._fused
        outputs = networks.predict(first, views)
        unsure = np.arange(len(views))
        for voted, classifier in enumerate(others, 1):
            slack = _SLACK * (1 - (voted - 1) / len(others))
            unsure = unsure[outputs[unsure, 0] > review_logit - slack]
            if len(unsure):
                change = networks.predict(classifier, views[unsure]) - outputs[unsure]
                outputs[unsure] += change / (voted + 1)
        return outputs
