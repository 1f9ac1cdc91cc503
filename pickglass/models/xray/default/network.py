"""The two networks: a screen that glances at every peak, and a judge for the few it keeps."""

import numpy as np
import torch
from torch import nn

from pickglass.models.xray import networks
from pickglass.models.xray.pyramid import Pyramid

GLANCE = (11, 9, 9)
"""The side of the screen's view at each octave."""
SIDE = 32
"""The side of the judge's two views: one at full size, one of the surroundings at a quarter."""
REACH = 16.0
"""The judge gives a box's edges in units of this many pixels."""

_SLACK = 5.0  # in logits; the other judges do not lift the first one's opinion by this much


def glances(pyramid: Pyramid, points: np.ndarray) -> np.ndarray:
    """The screen's input, (N, features)."""
    views = [
        pyramid.view(points, octave, side).reshape(-1, side**2)
        for octave, side in enumerate(GLANCE)
    ]
    return np.concatenate(views, axis=1)


def crops(pyramid: Pyramid, points: np.ndarray, side: int = SIDE) -> np.ndarray:
    """The judge's input, (N, 2, side, side)."""
    return np.stack([pyramid.view(points, 0, side), pyramid.view(points, 2, side)], axis=1)


def _compress(contrast: torch.Tensor) -> torch.Tensor:
    """A soft square root, so that a faint speck and a steel needle both fit the network's range."""
    return 3 * contrast * torch.rsqrt(contrast.abs() + 0.03)


class Screen(nn.Module):
    """Gives one logit for each of `glances`."""

    def __init__(self) -> None:
        super().__init__()
        features = sum(side**2 for side in GLANCE)
        self.first, self.level = nn.Linear(features, 64), nn.Linear(1, 64, bias=False)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        level = views[:, : GLANCE[0] ** 2].mean(dim=1, keepdim=True)
        return self.rest(self.first(_compress(views - level)) + self.level(level))[:, 0]


def _tower(*layers: tuple[int, int, int]) -> nn.Sequential:
    """Convolutions, each given as its channels, kernel and stride."""
    tower, inputs = nn.Sequential(), 1
    for channels, kernel, stride in layers:
        tower.append(nn.Conv2d(inputs, channels, kernel, stride, (kernel - 1) // 2, bias=False))
        tower.extend([nn.BatchNorm2d(channels), nn.ReLU(inplace=True)])
        inputs = channels
    return tower.append(nn.Flatten()).to(memory_format=torch.channels_last)


class Judge(nn.Module):
    """For each of `crops`: a logit; the box's left, top, right and bottom; a logit a kind.

    A `scaled` judge sees crops of many scales, and a third plane of each says which.
    """

    def __init__(self, kinds: int, scaled: bool = False) -> None:
        super().__init__()
        self.scaled = scaled
        self.close = _tower((16, 5, 2), (16, 3, 1), (32, 3, 2), (48, 3, 1), (48, 3, 2))
        self.wide = _tower((16, 5, 2), (16, 3, 2), (32, 3, 2))
        features = 80 * 16 + 1 + scaled
        self.head = nn.Sequential(nn.Linear(features, 96), nn.ReLU(), nn.Linear(96, 5 + kinds))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        level, scale = views[:, 0, 8:-8, 8:-8].mean(dim=(1, 2))[:, None], views[:, 2:, 0, 0]
        views = _compress(views[:, :2] - level[:, :, None, None])
        seen = [self.close(views[:, :1]), self.wide(views[:, 1:]), level, scale]
        return self.head(torch.cat(seen, dim=1))


class Panel(nn.Module):
    """The mean of the judges of all folds."""

    def __init__(self, judges: list[Judge]) -> None:
        super().__init__()
        self.judges = nn.ModuleList(judges)

    def outputs(self, views: np.ndarray, review_logit: float) -> np.ndarray:
        """For `crops`. What the first judges put far below the threshold, no other need see."""
        first, *others = self.judges
        outputs = networks.predict(first, views)
        unsure = np.arange(len(views))
        for heard, judge in enumerate(others, 1):
            slack = _SLACK * (1 - (heard - 1) / len(others))
            unsure = unsure[outputs[unsure, 0] > review_logit - slack]
            if len(unsure):
                change = networks.predict(judge, views[unsure]) - outputs[unsure]
                outputs[unsure] += change / (heard + 1)
        return outputs
