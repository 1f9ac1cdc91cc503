"""What all methods do with torch: pick a device, run in batches, keep weights as arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache

import numpy as np
import torch
from torch import nn


@cache
def device() -> torch.device:
    """CUDA when present, in full float32 so that it agrees with the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and give the caller's random state back afterwards."""
    with torch.random.fork_rng([device()] if device().type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def tensor(values: np.ndarray | torch.Tensor) -> torch.Tensor:
    """The array as float32 on the `device`."""
    return torch.as_tensor(values).to(device(), torch.float32)


def predict(network: nn.Module, inputs: np.ndarray | torch.Tensor, batch: int = 128) -> np.ndarray:
    """The network's outputs, (N, ...), for `inputs` of (N, ...), run `batch` at a time.

    N may be 0. If the GPU has filled up, the network moves to the CPU.
    """

    def run() -> np.ndarray:
        place = next(network.parameters()).device
        parts = torch.as_tensor(inputs).split(batch)
        with torch.inference_mode():
            outputs = [network(part.to(place, torch.float32)) for part in parts]
        return torch.cat(outputs).cpu().numpy()

    try:
        return run()
    except RuntimeError:
        if device().type == "cpu":
            raise
        network.cpu()  # the GPU has filled up since; each of its libraries says so its own way
        return run()


def without_batch_norm[Network: nn.Module](network: Network) -> Network:
    """A faster copy of a trained network, with each batch norm merged into its convolution.

    One on the GPU is returned as it is, since there may be no room for a copy.
    """
    if next(network.parameters()).is_cuda:
        return network
    fused = deepcopy(network).eval()
    for stack in [each for each in fused.modules() if isinstance(each, nn.Sequential)]:
        for n in reversed(range(1, len(stack))):
            convolution, norm = stack[n - 1], stack[n]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                stack[n - 1] = nn.utils.fuse_conv_bn_eval(convolution, norm)
                del stack[n]
    return fused


def weights(network: nn.Module, prefix: str) -> dict[str, np.ndarray]:
    """A copy of the network's state as arrays, with `prefix` before each name."""
    return {
        prefix + name: value.cpu().numpy().copy() for name, value in network.state_dict().items()
    }


def restore[Network: nn.Module](
    network: Network, arrays: dict[str, np.ndarray], prefix: str
) -> Network:
    """`network` with the `weights` saved under `prefix`, ready to predict.

    Each worker takes its own share of the GPU, and one that finds no room goes on with the CPU.
    """
    network.load_state_dict(
        {name: torch.tensor(arrays[prefix + name]) for name in network.state_dict()}
    )
    try:
        return network.to(device()).eval()
    except RuntimeError:
        return network.cpu().eval()


def folds_by_scan(scans: int, folds: int, seed: int) -> np.ndarray:
    """int (scans,): each scan's fold.

    All crops of a scan share its fold, so none is scored by a network that saw its neighbours.
    """
    return np.random.default_rng(seed).permutation(scans) % folds
