"""Fitting the published fabric method (the paper's sections 3.3, 3.4 and 4.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import cv2
import numpy as np

from pickglass.models.detector import Confirmed, Fitted, Samples
from pickglass.models.fabric.lines import frozen_share
from pickglass.models.fabric.published import PublishedFabricDetector
from pickglass.models.fabric.published.distance import quantise
from pickglass.models.fabric.published.explain import learned
from pickglass.models.fabric.published.layers import Layer
from pickglass.models.fabric.published.motifs import Selection
from pickglass.models.fabric.published.preprocess import detect_period, equalise
from pickglass.models.levels import to_bytes, to_grey, white_level
from pickglass.schemas import InputError, Pixels, Step, Thresholds
from pickglass.schemas.progress import Progress, quietly

_SIDES = (3, 63)  # the period is held to these, since time grows with its square
_CHUNK = 960  # patches that are cut out at once
_MOTIF_RANGE = (64, 20_000)  # the limit on motifs is held to these, whatever the scan's size
_MOST_WORK = 4e11  # pixel comparisons to score a scan the size of the reference: several seconds


@dataclass(frozen=True)
class Reference:
    """One clean scan, ready to be learned from."""

    image: np.ndarray
    """float32 (H, W), equalised."""
    white: int
    """The value that means full scale."""
    frozen: float
    """Its `frozen_share`."""


@dataclass(frozen=True)
class PublishedFabricRecipe:
    """The settings and steps by which a `PublishedFabricDetector` is fitted."""

    most_frames: ClassVar[int] = 200

    similarity: float = 0.7
    """The cosine at which a patch supports a motif rather than starting one."""
    patch_size: int | None = None
    """The period, if not set; made odd."""
    layers: int = 1
    stride: int = 1
    """The downsampling from one layer to the next."""
    contrast: float = 0.0
    """Patches of no more variance than this are not used."""
    seed: int = 0

    def normalize(self, pixels: Pixels) -> Reference:
        grey = to_bytes(to_grey(pixels))
        return Reference(equalise(grey), white_level(pixels), frozen_share(grey))

    def detect_period(self, frame: Reference) -> tuple[int, int]:
        return detect_period(frame.image)

    def fit(
        self,
        frames: Sequence[Reference],
        periods: Sequence[tuple[int, int]],
        samples: Samples,
        progress: Progress = quietly,
        confirmed: Confirmed | None = None,
    ) -> Fitted:
        """Fit a model.

        Args:
            frames: `normalize` of each reference.
            periods: `detect_period` of each: its repeat across and down, in pixels.
            samples: Not used, since the method learns from `frames` alone.
            progress: Told how many patches have been taken in.
            confirmed: Not used, since the paper sets its threshold by clean cloth alone.
        """
        across, down = np.median(periods, axis=0).astype(int).tolist()
        side = (self.patch_size or int(np.clip(max(across, down), *_SIDES))) | 1
        images, layers = [frame.image for frame in frames], list[Layer]()
        for _ in range(self.layers):
            if layers:
                images = [layers[-1].respond(image, self.stride) for image in images]
            layers.append(self._train_layer(images, side, progress))
        white, frozen = max(each.white for each in frames), max(each.frozen for each in frames)
        model = PublishedFabricDetector(white, self.stride, layers, frozen)
        figures = {
            "period": [across, down],
            "patch_size": side,
            "motifs": [len(layer.motifs) for layer in layers],
        }
        period = Step("Period", f"{across} px across and {down} px down, so patches are {side} px.")
        steps = [period, *learned(model)]
        if len(layers[0].motifs) == _most_motifs(frames[0].image, side):
            steps.append(
                Step(
                    "Limit",
                    "That is the most motifs for a scan of this size; "
                    "later patches joined the nearest.",
                )
            )
        return Fitted(model, Thresholds(), steps, figures)

    def _train_layer(self, images: list[np.ndarray], side: int, progress: Progress) -> Layer:
        from skimage.util import view_as_windows  # only fitting needs it

        rng = np.random.default_rng(self.seed)
        selection = Selection(side**2, self.similarity, _most_motifs(images[0], side))
        for image in images:
            corners = self._useful_corners(image, side)
            corners = corners[rng.permutation(len(corners))]
            patches = view_as_windows(image, side)
            for start in range(0, len(corners), _CHUNK):
                x, y = corners[start : start + _CHUNK].T
                selection.add(patches[y, x].reshape(len(x), -1))
                progress("Selecting motifs", min(start + _CHUNK, len(corners)), len(corners))
        layer = Layer(
            quantise(selection.motifs).reshape(-1, side, side), selection.supporters, np.inf
        )
        # At least one grey level, or a noiseless reference would leave nothing to divide by.
        return replace(
            layer,
            threshold=max(1 / 255, *(float(layer.distances(image).max()) for image in images)),
        )

    def _useful_corners(self, image: np.ndarray, side: int) -> np.ndarray:
        """The top left x, y of each patch with enough variance."""
        if min(image.shape) < side:
            raise InputError(
                f"a layer sees {image.shape[1]}x{image.shape[0]} of the "
                f"reference, less than its {side} px patch"
            )
        window = {"ksize": (side, side), "anchor": (0, 0)}
        variance = (
            cv2.sqrBoxFilter(image, cv2.CV_64F, **window)
            - cv2.boxFilter(image, cv2.CV_64F, **window) ** 2
        )
        corners = np.argwhere(
            variance[: len(image) - side + 1, : image.shape[1] - side + 1] > self.contrast + 1e-9
        )[:, ::-1]
        if not len(corners):
            raise InputError(f"no patch of the reference has a variance above {self.contrast}")
        return corners


def _most_motifs(image: np.ndarray, side: int) -> int:
    """The paper has no limit, but a long strip of fine weave gives tens of thousands."""
    return int(np.clip(_MOST_WORK / (image.size * side**2), *_MOTIF_RANGE))
