"""How the cloth lies in a frame, and the motifs turned and stretched to lie the same way."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import cv2
import numpy as np
from scipy import sparse

from pickglass.models.fabric.default.bank import COMPONENTS, MotifBank

_TURN, _STRETCH = 5, 0.06  # the steps between poses: degrees, and shares of a length
_MOST_STRETCHED = 8  # steps
_ACCEPTED = 2  # steps of stretch; the motifs themselves allow for one more
_OTHER_SCALE = 0.5  # a further stretch counts only if it leaves this share of the misfit
_GAIN = 0.85  # a step is taken if it leaves less than this share of the misfit
_ROUGH_PATCHES, _PATCHES = 8, 32  # that are matched to rank every turn, and to compare the best
_BEST_TURNS = 4  # are kept from the ranking
_INSET = 0.75  # motifs from the frame's edge; a patch then lies within it at any angle
_R2_STEPS = np.array([0.7548777, 0.5698403])  # of the R2 low-discrepancy sequence


@dataclass(frozen=True)
class Pose:
    """A turn, stretch and shear from the first reference, in steps, along the cloth's own axes."""

    turn: int = 0
    across: int = 0
    down: int = 0
    shear: int = 0

    @property
    def degrees(self) -> int:
        """The turn, from 0 to 355, clockwise in the picture."""
        return self.turn * _TURN % 360

    @property
    def accepted(self) -> bool:
        """Whether tension could explain it, rather than another scale."""
        return max(abs(self.across), abs(self.down), abs(self.shear)) <= _ACCEPTED

    @property
    def warp_turn(self) -> int:
        """The turn in degrees, within 45 either way, as many patterns repeat each quarter turn."""
        return (self.degrees + 45) % 90 - 45

    @property
    def matrix(self) -> np.ndarray:
        """Shape (2, 2): from an x, y offset in a motif to the same in the frame."""
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        strain = np.array([[self.across, self.shear], [self.shear, self.down]]) * _STRETCH
        return np.array([[cos, -sin], [sin, cos]]) @ (np.eye(2) + strain)

    def neighbours(self) -> list[Pose]:
        """The poses one step away."""
        steps = [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 1, 1, 0), (0, 0, 0, 1)]
        here = np.array([self.turn, self.across, self.down, self.shear])
        poses = [here + sign * np.array(step) for step in steps for sign in (1, -1)]
        return [Pose(*each.tolist()) for each in poses if abs(each[1:]).max() <= _MOST_STRETCHED]


UPRIGHT = Pose()
_TURNS = tuple(Pose(turn) for turn in range(0, 360 // _TURN, 2))


def find_pose(bank: MotifBank, planes: list[np.ndarray]) -> Pose:
    """Find the pose in which patches from all over a frame best match the motifs.

    Args:
        bank: The upright motifs.
        planes: The frame's, each float32 (H, W), shrunk as the motifs are.
    """
    planes = planes[: bank.matched]
    upright = _misfits(bank, planes, (UPRIGHT,), _PATCHES)[0]
    rough = _misfits(bank, planes, _TURNS, _ROUGH_PATCHES)
    tried = {UPRIGHT: upright}
    candidates = [_TURNS[n] for n in np.argsort(rough, kind="stable")[:_BEST_TURNS]]
    while new := tuple(each for each in candidates if each not in tried):
        tried |= zip(new, _misfits(bank, planes, new, _PATCHES), strict=True)
        candidates = min(tried, key=tried.__getitem__).neighbours()
    best = min(tried, key=tried.__getitem__)
    accepted = min((each for each in tried if each.accepted), key=tried.__getitem__)
    if tried[best] > _OTHER_SCALE * tried[accepted]:
        best = accepted
    return replace(best, turn=best.degrees // _TURN) if tried[best] < _GAIN * upright else UPRIGHT


def _misfits(
    bank: MotifBank, planes: list[np.ndarray], poses: tuple[Pose, ...], count: int
) -> np.ndarray:
    """For each pose, the mean misfit of `count` patches. The worst quarter may be defective."""
    size = np.array(planes[0].shape[::-1])
    inset = np.minimum(_INSET * bank.side, size / 2)
    centres = np.round(inset + scattered(count) * (size - 2 * inset)) + (bank.side - 1) / 2 % 1
    offsets = np.stack([_offsets(bank.side, pose) for pose in poses], axis=1)
    x, y = (
        (along[:, None] + places[:, None]).reshape(-1, bank.side**2)
        for along, places in zip(offsets, centres.T.astype(np.float32), strict=True)
    )
    patches = [
        cv2.remap(plane, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for plane in planes
    ]
    misfit = np.sort(bank.nearest(bank.encode(patches))[1].reshape(len(poses), count))
    return misfit[:, : count * 3 // 4].mean(axis=1)


@cache
def scattered(count: int) -> np.ndarray:
    """Shape (count, 2): points spread evenly over the unit square, on no grid."""
    return (0.5 + np.arange(count)[:, None] * _R2_STEPS) % 1


@lru_cache(maxsize=512)
def _offsets(side: int, pose: Pose) -> np.ndarray:
    """Shape (2, side * side): where each pixel of a motif lies, from its patch's centre."""
    return (pose.matrix @ square_offsets(side)).astype(np.float32)


def square_offsets(side: int) -> np.ndarray:
    """Shape (2, side * side): the x and y of each pixel of a square, from its centre."""
    return np.indices((side, side), np.float32)[::-1].reshape(2, -1) - (side - 1) / 2


def posed(bank: MotifBank, pose: Pose) -> MotifBank:
    """The bank as the cloth would give it in `pose`."""
    return bank if pose == UPRIGHT else _posed(bank, pose)


@lru_cache(maxsize=8)
def _posed(bank: MotifBank, pose: Pose) -> MotifBank:
    wide = _widened(bank)
    planes, reach, count = len(wide), wide.shape[1], len(bank.motifs)
    places = np.linalg.inv(pose.matrix) @ square_offsets(bank.side) + (reach - 1) / 2
    sampling = _bilinear(places.clip(0, reach - 1.001), reach)
    turned = np.concatenate([sampling @ plane.reshape(reach**2, -1) for plane in wide])
    basis = turned[: len(bank.basis), count:].reshape(bank.matched, -1, COMPONENTS)
    basis = (basis - basis.mean(axis=1, keepdims=True)).reshape(-1, COMPONENTS)
    motifs = cv2.transpose(turned[:, :count]).reshape(count, planes, bank.side, bank.side)
    return MotifBank(motifs, np.linalg.qr(basis)[0], bank.shrink)


def _bilinear(places: np.ndarray, side: int) -> sparse.csr_array:
    """The matrix that samples a flattened square image at `places`, of shape (2, N)."""
    (x, y), (right, below) = places.astype(int), places % 1
    columns = (y * side + x)[:, None] + np.array([0, 1, side, side + 1])
    weights = np.einsum("in,jn->nij", [1 - below, below], [1 - right, right]).astype(np.float32)
    starts = np.arange(len(x) + 1) * 4
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), (len(x), side**2))


@lru_cache(maxsize=8)
def _widened(bank: MotifBank) -> np.ndarray:
    """Shape (planes, reach, reach, motifs + COMPONENTS): the motifs, then the basis, made larger.

    The corners of a turned patch lie outside its motif. So each motif is carried on past each of
    its sides, by the motif that overlaps it best there.
    """
    count, planes, side, _ = bank.motifs.shape
    extra = -(-side // 3)
    wide = np.pad(bank.motifs, [(0, 0), (0, 0), (extra, extra), (extra, extra)], "edge")
    for quarters in range(4):
        motifs, target = (np.rot90(each, quarters, (2, 3)) for each in (bank.motifs, wide))
        ends, starts = (
            part[:, : bank.matched, ::2, ::2].reshape(count, -1)
            for part in (motifs[..., extra:], motifs[..., :-extra])
        )
        following = (ends @ starts.T - (starts**2).sum(axis=1) / 2).argmax(axis=1)
        target[..., extra:-extra, -extra:] = motifs[following, ..., -extra:]
    flat = wide.reshape(count, -1).T
    basis = flat @ (bank.codes / (np.linalg.norm(bank.codes, axis=0) ** 2 + 1e-9))
    return np.hstack([flat, basis]).reshape(planes, side + 2 * extra, side + 2 * extra, -1)
