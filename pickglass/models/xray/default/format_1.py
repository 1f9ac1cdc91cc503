"""The classifier of a model stored in format 1, which is run but no longer trained."""

import torch
from torch import nn

from pickglass.models.xray.default.network import compress, conv_stack, middle_level


class Format1Classifier(nn.Module):
    """Takes and gives what a `CropClassifier` does, but sees the brightness alone."""

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.close = conv_stack(1, (16, 5, 2), (16, 3, 1), (32, 3, 2), (48, 3, 1), (48, 3, 2))
        self.wide = conv_stack(1, (16, 5, 2), (16, 3, 2), (32, 3, 2))
        self.head = nn.Sequential(nn.Linear(80 * 16 + 1, 96), nn.ReLU(), nn.Linear(96, 5 + kinds))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        level = middle_level(views)
        views = compress(views - level[:, :, None, None])
        seen = [self.close(views[:, :1]).flatten(1), self.wide(views[:, 1:]).flatten(1), level]
        return self.head(torch.cat(seen, dim=1))
