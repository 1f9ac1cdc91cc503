"""Varying a batch of stored crops, as another day's goods and scanner might."""

import numpy as np
import torch

from pickglass.models.networks import device, tensor
from pickglass.models.xray.default.mining import STORED
from pickglass.models.xray.default.network import SIDE

# Zooms are ranges of a factor's log, and brightness is in logs too.
_ZOOM, _AXIS_ZOOM = (-0.1, 0.2), (-0.3, 0.45)
_LARGE_ZOOMING = 0.25  # of those: size is what tells many large objects from trims
_SHIFT = 0.7  # pixels
_UNRESAMPLED = 0.4  # the share left as they are: resampling smooths noise, which an audit does not
CONTRAST, _BRIGHTNESS = 0.15, 0.15  # deviations
_NOISE = 0.02  # the greatest deviation added; half of the crops get none
_AT_BORDER = 0.06  # the share that are made to look as if the frame ended beside them,
_BORDER_GAP = 12  # within this many pixels of the peak


def augment(
    views: torch.Tensor, edges: torch.Tensor, large: bool, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Mirror, zoom and shift crops with their boxes; vary their contrast, brightness and noise.

    Args:
        views: float32 (N, planes, side, side), with a `MARGIN`.
        edges: float32 (N, 4), as in `Examples`.
        large: whether they are crops of blobs.
        rng: draws the changes.

    Returns:
        The views at the classifier's size, and their edges.
    """
    count = len(views)
    if rng.random() < 0.5:
        views, edges = views.transpose(2, 3), edges[:, [1, 0, 3, 2]]
    # Each axis has its own zoom too, since belts vary in speed.
    zoom = np.exp(rng.uniform(*_ZOOM, (count, 1)) + rng.uniform(*_AXIS_ZOOM, (count, 2)))
    zoom **= _LARGE_ZOOMING if large else 1
    shift = rng.uniform(-_SHIFT, _SHIFT, (count, 2))
    exact = rng.random(count) < _UNRESAMPLED
    zoom[exact], shift[exact] = 1, 0
    zoom *= rng.choice([-1, 1], (count, 2))

    room = _room(count, rng)
    edges = edges.minimum(tensor((room + 0.5) / (2 if large else 1)))
    before, after = edges[:, :2] + tensor(shift), edges[:, 2:] - tensor(shift)
    mirrored = tensor(zoom) < 0
    edges = torch.cat([after.where(mirrored, before), before.where(mirrored, after)], dim=1)

    views = _resampled(views, zoom, shift, room)
    draws = (
        np.exp(rng.normal(0, CONTRAST, count)),
        rng.normal(0, _BRIGHTNESS, count),
        rng.uniform(-_NOISE, _NOISE, count).clip(0),
    )
    gain, offset, noise = tensor(np.array(draws))[:, :, None, None, None]
    views = views * gain + offset
    seeded = torch.Generator(device()).manual_seed(int(rng.integers(2**62)))
    views[:, :1] += noise * torch.randn(count, 1, SIDE, SIDE, generator=seeded, device=device())
    return views, edges / tensor(np.tile(np.abs(zoom), 2))


def _room(count: int, rng: np.random.Generator) -> np.ndarray:
    """Shape (count, 4): pixels from each peak to the frame's left, top, right and bottom.

    Beyond the frame, a crop repeats its last line, which draws any dark spot out into a rod. Goods
    seldom lie there in the training scans, so such rods would be taken for objects.
    """
    room = np.full((count, 4), 4 * STORED)
    near = np.flatnonzero(rng.random(count) < _AT_BORDER)
    room[near, rng.integers(4, size=len(near))] = rng.integers(_BORDER_GAP, size=len(near))
    return room


def _resampled(
    views: torch.Tensor, zoom: np.ndarray, shift: np.ndarray, room: np.ndarray
) -> torch.Tensor:
    """Output pixel i shows the stored pixel `shift + zoom * (i - SIDE / 2)` from the middle."""
    along = shift[:, None, :, None] + zoom[:, None, :, None] * (np.arange(SIDE) - SIDE // 2)
    reach = room[:, None, :, None] // np.array([1, 4, 4])[: views.shape[1], None, None]
    along = along.clip(-reach[:, :, :2], reach[:, :, 2:]) + STORED // 2
    positions = tensor(along.clip(0, STORED - 1))[..., None]
    weights = (positions - torch.arange(STORED, device=device())).abs_().neg_().add_(1).relu_()
    return weights[:, :, 1] @ views @ weights[:, :, 0].transpose(2, 3)
