"""Selecting motifs from the references: typical patches, each averaged with its nearest."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse

from pickglass.models.fabric.default.bank import COMPONENTS, MotifBank
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lighting import lighting
from pickglass.models.fabric.default.pose import Pose, square_offsets

_SIDE = 32  # motifs of larger repeats are shrunk to about this many pixels
_MOTIFS, _PATCHES = 448, 4000  # from each half of the references
_NEIGHBOURS = 8  # nearest patches that are averaged into each motif, to remove noise
_HUE = 0.012  # hue that tone predicts to within this needs no motifs
_SKEW, _STRETCH = 6.0, 0.06  # degrees, and a share; patches vary by about one step of a pose
_MOST_FOR_BASIS = 2000  # patches are enough for the principal components
_ITERATIONS = 3  # of subspace iteration
_LEAST_CLEAN = 0.2  # flaws are avoided only if this share of each half of the frame is left
_TRIES = 6  # places are drawn for each patch, so that enough are clear of flaws


@dataclass(frozen=True)
class MotifHalves:
    """The motifs from either half of the references, so that each can be tried on the other."""

    halves: list[np.ndarray]
    basis: np.ndarray
    shrink: int

    def bank(self, half: int | None = None) -> MotifBank:
        """The motifs of half 0 or 1, or by default of both."""
        return MotifBank(
            np.concatenate(self.halves) if half is None else self.halves[half],
            self.basis,
            self.shrink,
        )


def select_motifs(
    frames: Sequence[Frame],
    flaws: Sequence[np.ndarray],
    poses: Sequence[Pose],
    side: int,
    rng: np.random.Generator,
) -> MotifHalves:
    """Select motifs from each half of some frames.

    Args:
        frames: Clean cloth.
        flaws: For each, uint8 of the cloth's size: not 0 where no patch should be taken.
        poses: How each one's cloth lies. The motifs lie upright.
        side: A motif's side in the scan's pixels.
        rng: For the places of the patches.
    """
    shrink = -(-side // _SIDE)
    side = side // shrink
    count = -(-2 * _PATCHES // len(frames))
    drawn = [
        _sample_patches(frame, flaw, pose, side, shrink, count, rng)
        for frame, flaw, pose in zip(frames, flaws, poses, strict=True)
    ]
    patches, half = (np.concatenate(part) for part in zip(*drawn, strict=True))
    # Hue takes part in matching only where it carries the pattern.
    spread = patches[::16].std(axis=(2, 3)).mean(axis=0)
    if len(spread) > 1 and spread[1:].sum() <= spread[0] and _hue_follows_tone(patches[::16]):
        patches, spread = patches[:, :1], spread[:1]
    flat = patches.reshape(len(patches), -1)
    matched = flat[:, : side**2 * (len(spread) if spread[1:].sum() > spread[0] else 1)]
    basis = principal_components(matched[:: 1 + len(flat) // _MOST_FOR_BASIS], side, rng)
    codes = matched @ basis
    halves = [
        _average_neighbours(flat, codes, np.flatnonzero(half == which), rng)
        for which in (False, True)
    ]
    motifs = [motifs.reshape(-1, *patches.shape[1:]) for motifs in halves]
    return MotifHalves(motifs, basis, shrink)


def _hue_follows_tone(patches: np.ndarray) -> bool:
    """Whether hue adds nothing to the pattern, once its noise is blurred away."""
    side = patches.shape[-1]
    tone, *hues = (plane.reshape(-1, side) for plane in patches.swapaxes(0, 1))
    *terms, red, blue = (_centred(plane, side) for plane in (tone, tone * tone, *hues))
    left = np.linalg.lstsq(np.transpose(terms), np.transpose([red, blue]))[0]
    return bool((np.transpose([red, blue]) - np.transpose(terms) @ left).std(axis=0).max() < _HUE)


def _centred(rows: np.ndarray, side: int) -> np.ndarray:
    """Patches that are stacked as `rows`, a little blurred, and each less its own mean."""
    patches = cv2.blur(rows, (3, 3)).reshape(-1, side * side)
    return (patches - patches.mean(axis=1, keepdims=True)).ravel()


def _sample_patches(
    frame: Frame,
    flaws: np.ndarray,
    pose: Pose,
    side: int,
    shrink: int,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Patches of the evenly lit cloth in slightly different poses, and which half each is from."""
    planes = [plane - lighting(plane, 2 * side, cell=side) for plane in frame.planes(shrink=shrink)]
    height, width = planes[0].shape
    along, inner = frame.longer_axis, slice(side // 2, -side // 2)
    clean = (
        cv2.dilate(
            cv2.resize(flaws, (width, height), interpolation=cv2.INTER_AREA), np.ones((side, side))
        )
        == 0
    )
    if (
        min(half.mean() for half in np.array_split(clean[inner, inner], 2, axis=1 - along))
        < _LEAST_CLEAN
    ):
        clean[:] = True  # too little would be left, so dropping rare motifs must do
    # Each patch is skewed and stretched in its own way, and lies wholly within the frame.
    tries, size = _TRIES * count, np.array([width, height])
    angles = np.radians(rng.uniform(-_SKEW, _SKEW, tries))
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]])
    stretches = rng.uniform(1 - _STRETCH, 1 + _STRETCH, (tries, 1, 2))
    matrices = pose.matrix @ turns.transpose(2, 0, 1) * stretches
    reach = np.minimum(np.abs(matrices).sum(axis=2) * side / 2, (size - 1) / 2)
    places = reach + rng.random((tries, 2)) * (size - 1 - 2 * reach)
    keep = np.argsort(~clean[places[:, 1].astype(int), places[:, 0].astype(int)], kind="stable")
    matrices, places = matrices[keep[:count]], places[keep[:count]]
    x, y = (np.float32(matrices) @ square_offsets(side) + np.float32(places[..., None])).swapaxes(
        0, 1
    )
    patches = [
        cv2.remap(plane, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT) for plane in planes
    ]
    second = places[:, along] > np.median(places[:, along])
    return np.stack(patches, axis=1).reshape(-1, len(planes), side, side), second


def principal_components(patches: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Find a basis for patches. Each plane's mean is left out, so matching ignores the lighting.

    Args:
        patches: float32 (N, planes * side * side).
        side: Of a patch, in pixels.
        rng: For the start of the subspace iteration.

    Returns:
        float32 (planes * side * side, COMPONENTS).
    """
    planes = patches.reshape(len(patches), -1, side**2)
    centred = (planes - planes.mean(axis=2, keepdims=True)).reshape(len(patches), -1)
    basis = rng.standard_normal((centred.shape[1], COMPONENTS), np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    planes = basis.reshape(-1, side**2, COMPONENTS)
    return (planes - planes.mean(axis=1, keepdims=True)).reshape(basis.shape)


def _average_neighbours(
    patches: np.ndarray, codes: np.ndarray, among: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Average random patches with their neighbours. Rare ones, such as a flaw's, are dropped."""
    codes = codes[among]
    seeds = codes[rng.permutation(len(among))[:_MOTIFS]]
    distances = (seeds**2).sum(axis=1)[:, None] - 2 * seeds @ codes.T + (codes**2).sum(axis=1)
    radius = np.partition(distances, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS]
    supporters = np.count_nonzero(distances <= 2 * np.median(radius) + 1e-4, axis=1)
    kept = supporters >= _NEIGHBOURS // 2
    neighbours = sparse.csr_array(distances[kept] <= radius[kept, None], dtype=np.float32)
    neighbours = sparse.csr_array(
        (neighbours.data, among[neighbours.indices], neighbours.indptr),
        (neighbours.shape[0], len(patches)),
    )
    return (neighbours @ patches) / neighbours.sum(axis=1)[:, None]
