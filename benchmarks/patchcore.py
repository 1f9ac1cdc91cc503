"""The peer: anomalib's PatchCore, with WideResNet-50."""

import warnings

import numpy as np
import torch

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its own, about its imports
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


def as_batch(pixels: np.ndarray) -> torch.Tensor:
    """At the scan's own size: the usual resizing to 256x256 would erase a strip's defects."""
    image = torch.from_numpy(np.atleast_3d(pixels).copy()).permute(2, 0, 1) / 255
    return ((image - _MEAN) / _DEVIATION)[None]


class PatchCore:
    def __init__(self) -> None:
        self.model = PatchcoreModel(layers=["layer2", "layer3"], backbone="wide_resnet50_2").eval()

    @torch.no_grad()
    def fit(self, *references: np.ndarray) -> None:
        """With anomalib's default coreset of a tenth of the patches."""
        torch.manual_seed(0)
        for reference in references:
            self.model.train()(as_batch(reference))
        self.model.subsample_embedding(sampling_ratio=0.1)
        self.model.eval()

    @torch.no_grad()
    def score(self, pixels: np.ndarray) -> tuple[float, np.ndarray]:
        """The image's score, and the map."""
        found = self.model(as_batch(pixels))
        return found.pred_score.item(), found.anomaly_map[0, 0].numpy()

    @torch.no_grad()
    def backbone(self, pixels: np.ndarray) -> dict[str, torch.Tensor]:
        """Only the network, to layer 3."""
        return self.model.feature_extractor(as_batch(pixels))
