"""Reading the weights of DINOv2-S, from the model hub or from a folder."""

import re

import numpy as np
import safetensors
import safetensors.torch
import torch

from pickglass.models.fabric.thorough.backbone import PREFIX, Backbone
from pickglass.schemas import InputError
from pickglass.storage import files

HUB_NAME, _FILE = "timm/vit_small_patch14_dinov2.lvd142m", "model.safetensors"
_ADVICE = (
    f"fetch {_FILE} from https://huggingface.co/{HUB_NAME} on any machine, "
    "and give its folder as --network"
)

# From the names in timm's file, and those in transformers', to ours.
_RENAMED = {
    r"^embeddings\.|\.(attn|mlp|attention\.attention)(?=\.)|\.(gamma|lambda1)$": "",
    r"^patch_embed(\.proj|dings\.projection)": "patch_embed",
    r"^position_embeddings": "pos_embed",
    r"^encoder\.layer": "blocks",
    r"attention\.output\.dense": "proj",
    r"layer_scale": "ls",
}


def read_backbone(source: files.PathLike | None) -> dict[str, np.ndarray]:
    """The weights that `Backbone.of` takes.

    Args:
        source: a safetensors file as timm or transformers saves it, or its folder. With None,
            it is downloaded into the hub's cache, unless it is there.
    """
    url = files.absolute(_downloaded() if source is None else source)
    url = f"{url}/{_FILE}" if files.is_folder(url) else url
    try:
        found = _by_our_names(safetensors.torch.load(files.read_bytes(url)))
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            files.redact(f"cannot read the network {url}: {error}; {_ADVICE}")
        ) from error
    with torch.device("meta"):
        wanted = Backbone().state_dict()
    if any(name not in found or found[name].shape != each.shape for name, each in wanted.items()):
        raise InputError(f"{files.redact(url)} is not DINOv2-S without registers: {_ADVICE}")
    return {PREFIX + name: found[name].half().numpy() for name in wanted}


def _downloaded() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(HUB_NAME, _FILE)
    except Exception as error:  # the hub's client and its transports share no base class
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise InputError(f"cannot download the network: {cause}. Or {_ADVICE}") from error


def _by_our_names(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    for pattern, ours in _RENAMED.items():
        weights = {re.sub(pattern, ours, name): value for name, value in weights.items()}
    for name in [name for name in weights if ".query." in name]:
        parts = [weights[name.replace("query", part)] for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    return {} if "register_tokens" in weights else weights
