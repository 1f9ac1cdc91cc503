"""The networks that a fit starts from. The checkout's `pretraining` package makes their weights.

They have seen millions of made-up objects on simulated goods, so a line's own scans only have to
teach them that line.
"""

from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from pickglass.models import networks
from pickglass.models.xray.default.network import CropClassifier, Prefilter

WEIGHTS = Path(__file__).with_name("pretrained.safetensors")


@cache
def _arrays() -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(WEIGHTS)


def prefilter() -> Prefilter:
    return networks.restore(Prefilter(), _arrays(), "prefilter.")


def classifier(kinds: int = 0, large: bool = False) -> CropClassifier:
    """A classifier whose outputs for the `kinds` of object start at 0."""
    prefix, arrays = "large." if large else "small.", dict(_arrays())
    for name in (f"{prefix}head.2.weight", f"{prefix}head.2.bias"):
        arrays[name] = np.pad(arrays[name], [(0, kinds), (0, 0)][: arrays[name].ndim])
    return networks.restore(CropClassifier(kinds, large), arrays, prefix)
