"""Selecting motifs from the references: typical patches, each averaged with its likes."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse

from pickglass.models.fabric.default.bank import COMPONENTS, Bank
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.default.lighting import lighting
from pickglass.models.fabric.patches import gather

_SIDE = 32  # motifs of larger repeats are shrunk to about this many pixels
_MOTIFS, _PATCHES = 448, 4000  # from each half of the references
_LIKES = 8
_POSES = 12
_SKEW, _STRETCH = 6.0, 0.06


@dataclass(frozen=True)
class Selected:
    """The motifs from either half of the references, so that each can be tried on the other."""

    halves: list[np.ndarray]
    basis: np.ndarray
    shrink: int
    dropped: int

    def bank(self, half: int | None = None) -> Bank:
        return Bank(
            np.concatenate(self.halves) if half is None else self.halves[half],
            self.basis,
            self.shrink,
        )


def select_motifs(
    frames: Sequence[Frame], flaws: Sequence[np.ndarray], side: int, rng: np.random.Generator
) -> Selected:
    """Motifs `side` pixels of the scan wide, clear of each frame's mask of `flaws`."""
    shrink = -(-side // _SIDE)
    side = side // shrink
    count = -(-2 * _PATCHES // len(frames))
    drawn = [
        _draw(frame, flaw, side, shrink, count, rng)
        for frame, flaw in zip(frames, flaws, strict=True)
    ]
    patches, half = (np.concatenate(part) for part in zip(*drawn, strict=True))
    # Hue takes part in matching only where it carries the pattern.
    spread = patches[::16].std(axis=(2, 3)).mean(axis=0)
    flat = patches.reshape(len(patches), -1)
    matched = flat[:, : side**2 * (len(spread) if spread[1:].sum() > spread[0] else 1)]
    basis = _principal_components(matched[:: 1 + len(flat) // 2000], side, rng)
    codes = matched @ basis
    halves = [
        _average_likes(flat, codes, np.flatnonzero(half == which), rng) for which in (False, True)
    ]
    motifs = [motifs.reshape(-1, *patches.shape[1:]) for motifs, _ in halves]
    return Selected(motifs, basis, shrink, sum(dropped for _, dropped in halves))


def _draw(
    frame: Frame, flaws: np.ndarray, side: int, shrink: int, count: int, rng: np.random.Generator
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
    if min(half.mean() for half in np.array_split(clean[inner, inner], 2, axis=1 - along)) < 0.2:
        clean[:] = True  # too little would be left, so dropping rare motifs must do
    patches, halves = [], []
    for _ in range(_POSES):
        pose = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-_SKEW, _SKEW), 1)
        pose *= rng.uniform(1 - _STRETCH, 1 + _STRETCH, (2, 1))
        corners = rng.integers(0, (width - side + 1, height - side + 1), (6 * count // _POSES, 2))
        places = (corners + side / 2) @ pose[:, :2].T + pose[:, 2]
        whole = ((places >= 0.55 * side) & (places < np.array([width, height]) - 0.55 * side)).all(
            axis=1
        )
        whole[whole] = clean[places[whole, 1].astype(int), places[whole, 0].astype(int)]
        keep = np.flatnonzero(whole)[: count // _POSES]
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        posed = (
            cv2.warpAffine(plane, pose, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)
            for plane in planes
        )
        patches.append(np.stack([gather(plane, corners[keep], side) for plane in posed], axis=1))
        halves.append(places[keep, along] >= (width, height)[along] / 2)
    return np.concatenate(patches).reshape(-1, len(planes), side, side), np.concatenate(halves)


def _principal_components(patches: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """By subspace iteration. Each plane's mean is left out, so matching ignores the lighting."""
    planes = patches.reshape(len(patches), -1, side**2)
    centred = (planes - planes.mean(axis=2, keepdims=True)).reshape(len(patches), -1)
    basis = rng.standard_normal((centred.shape[1], COMPONENTS), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    planes = basis.reshape(-1, side**2, COMPONENTS)
    return (planes - planes.mean(axis=1, keepdims=True)).reshape(basis.shape)


def _average_likes(
    patches: np.ndarray, codes: np.ndarray, among: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Motifs, and how many were dropped for having few supporters, as those of a flaw have."""
    codes = codes[among]
    seeds = codes[rng.permutation(len(among))[:_MOTIFS]]
    distances = (seeds**2).sum(axis=1)[:, None] - 2 * seeds @ codes.T + (codes**2).sum(axis=1)
    radius = np.partition(distances, _LIKES, axis=1)[:, _LIKES]
    supporters = np.count_nonzero(distances <= 2 * np.median(radius) + 1e-4, axis=1)
    kept = supporters >= _LIKES // 2
    likes = sparse.csr_array(distances[kept] <= radius[kept, None], dtype=np.float32)
    likes = sparse.csr_array(
        (likes.data, among[likes.indices], likes.indptr), (likes.shape[0], len(patches))
    )
    return (likes @ patches) / likes.sum(axis=1)[:, None], int((~kept).sum())
