"""The first blocks of DINOv2-S, a vision transformer, which describe each patch of an image.

Later blocks say what kind of thing is pictured. These say what its surface is like.
"""

import hashlib
import itertools
import threading
from collections.abc import Mapping
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from pickglass.models import networks

PATCH, FEATURES, BLOCKS = 14, 384, 6
"""A patch's side in pixels, the length of its description, and how many of 12 blocks are run."""
TILE = 32
"""The most patches each way that are seen at once, since attention costs their number squared."""
PREFIX = "network."
"""Comes before the name of each weight in a model's arrays."""

_HEADS, _TRAINED_SIDE, _EPSILON = 6, 37, 1e-6
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_BRIGHTNESS = 0.45  # each image is brought to this mean, so exposure has no effect

_loaded: WeakValueDictionary[bytes, Backbone] = WeakValueDictionary()
_loading = threading.Lock()


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(FEATURES, _EPSILON) for _ in range(2))
        self.qkv, self.proj = nn.Linear(FEATURES, 3 * FEATURES), nn.Linear(FEATURES, FEATURES)
        self.fc1, self.fc2 = nn.Linear(FEATURES, 4 * FEATURES), nn.Linear(4 * FEATURES, FEATURES)
        self.ls1, self.ls2 = (nn.Parameter(torch.empty(FEATURES)) for _ in range(2))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.norm1(tokens)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        tokens = tokens.addcmul(self.ls1, self.proj(mixed))
        return tokens.addcmul_(self.ls2, self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))))


class Backbone(nn.Module):
    """From images of (N, 3, H, W) to features of (N, H / PATCH, W / PATCH, FEATURES)."""

    def __init__(self) -> None:
        super().__init__()
        self.patch_embed = nn.Conv2d(3, FEATURES, PATCH, PATCH)
        self.cls_token = nn.Parameter(torch.empty(1, 1, FEATURES))
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + _TRAINED_SIDE**2, FEATURES))
        self.blocks = nn.Sequential(*(_Block() for _ in range(BLOCKS)))

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Backbone:
        """The network whose weights are among `arrays`. Models of many styles share one."""
        own = {name: arrays[name] for name in sorted(arrays) if name.startswith(PREFIX)}
        key = hashlib.sha256(b"".join(map(np.ndarray.tobytes, own.values()))).digest()
        with _loading:
            if (network := _loaded.get(key)) is None:
                with networks.seeded(0):
                    network = _loaded[key] = networks.restore(cls(), own, PREFIX)
        return network

    def arrays(self) -> dict[str, np.ndarray]:
        """Its weights as a model stores them, in float16."""
        return {k: v.astype(np.float16) for k, v in networks.weights(self, PREFIX).items()}

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        patches = self.patch_embed(images)
        grid = patches.shape[2:]
        places = self.pos_embed[:, 1:].unflatten(1, (_TRAINED_SIDE, -1)).permute(0, 3, 1, 2)
        patches += functional.interpolate(places, grid, mode="bicubic", antialias=True)
        summary = (self.cls_token + self.pos_embed[:, :1]).expand(len(images), -1, -1)
        tokens = self.blocks(torch.cat([summary, patches.flatten(2).transpose(1, 2)], dim=1))
        return functional.layer_norm(tokens[:, 1:], [FEATURES]).unflatten(1, grid)

    def describe(self, image: np.ndarray) -> np.ndarray:
        """How each patch differs from the image's median patch.

        What all of a frame shares, such as its angle and its focus, is so left out.

        Args:
            image: float32 (H, W, 1 or 3) on any scale, with sides that are multiples of `PATCH`.

        Returns:
            float32 (H / PATCH, W / PATCH, FEATURES).
        """
        image = (image * np.float32(_BRIGHTNESS / max(image.mean(), 1e-6)) - _MEAN) / _DEVIATION
        planes = image.transpose(2, 0, 1)[None]
        rows, columns = (side // PATCH for side in image.shape[:2])
        features = np.empty((rows, columns, FEATURES), np.float32)
        for (top, bottom), (left, right) in itertools.product(_spans(rows), _spans(columns)):
            tile = planes[..., PATCH * top : PATCH * bottom, PATCH * left : PATCH * right]
            features[top:bottom, left:right] = networks.predict(self, tile)[0]
        return features - np.median(features[::2, ::2], axis=(0, 1))


def _spans(patches: int) -> list[tuple[int, int]]:
    """The fewest equal parts of an axis that are no longer than `TILE`."""
    parts = -(-patches // TILE)
    return list(itertools.pairwise(n * patches // parts for n in range(parts + 1)))
