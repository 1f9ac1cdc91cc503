"""The paper's CNN (its sections 3.3 and 4.2): convolution, ReLU and pooling, then dense layers."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import nn

from pickglass.models.xray.places import cut

SIDE = 120
"""Of a crop, in pixels, as in the paper."""


def crops(grey: np.ndarray, white: int, points: np.ndarray) -> np.ndarray:
    """float32 (N, 1, 120, 120) around each x, y, from -1 for black to 1 for white."""
    return cut(grey, points, SIDE, _table(white))[:, None]


@cache
def _table(white: int) -> np.ndarray:
    return np.linspace(-1, 1, white + 1, dtype=np.float32)


@dataclass(frozen=True)
class Design:
    """The hyper-parameters that the paper searches over. It does not report the ones it chose."""

    channels: tuple[int, ...] = (8, 16, 32)
    kernels: tuple[int, ...] = (5, 3, 3)
    pools: tuple[int, ...] = (3, 2, 2)
    dense: tuple[int, ...] = (64,)
    dropout: float = 0.25
    learning_rate: float = 1e-3
    momentum: float = 0.9
    batch: int = 32
    epochs: int = 24
    class_weight: float = 2.0
    """What a true contamination weighs in the loss, beside 1 for a false one."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Design:
        """A random design, for the search."""
        depth, width = int(rng.integers(2, 5)), int(rng.choice([4, 8, 12]))
        return cls(
            channels=tuple(width << layer for layer in range(depth)),
            kernels=tuple(rng.choice([3, 5], depth).tolist()),
            pools=(int(rng.choice([3, 4])), *rng.choice([2, 3], depth - 1).tolist()),
            dense=tuple(rng.choice([32, 64, 128], rng.integers(1, 3)).tolist()),
            dropout=float(rng.uniform(0, 0.5)),
            learning_rate=float(10 ** rng.uniform(-3.7, -2.5)),
            momentum=float(rng.uniform(0.8, 0.95)),
            batch=int(rng.choice([16, 32, 64])),
            epochs=int(rng.integers(10, 31)),
            class_weight=float(rng.choice([1, 2, 5, 10])),
        )

    def build(self) -> nn.Sequential:
        """A network that gives one logit a crop, as (N, 1)."""
        network, inputs, side = nn.Sequential(), 1, SIDE
        for channels, kernel, pool in zip(self.channels, self.kernels, self.pools, strict=True):
            # Pooling before the ReLU gives the same values for less work.
            network.extend(
                [
                    nn.Conv2d(inputs, channels, kernel, padding=kernel // 2),
                    nn.MaxPool2d(pool),
                    nn.ReLU(),
                ]
            )
            inputs, side = channels, side // pool
        network.append(nn.Flatten())
        inputs *= side**2
        for neurons in self.dense:
            network.extend([nn.Linear(inputs, neurons), nn.ReLU(), nn.Dropout(self.dropout)])
            inputs = neurons
        return network.append(nn.Linear(inputs, 1)).to(memory_format=torch.channels_last)
