"""Practice frames: clean cloth as it might lie another time, with made-up defects in it.

Lengths are in pixels of the network's image, where a patch is 14 wide.
"""

import cv2
import numpy as np

from pickglass.models.fabric.default.frame import STRIP
from pickglass.models.fabric.thorough.backbone import PATCH, TILE
from pickglass.models.fields import fixed, log_uniform, smooth_field, wander

_TURNED = 0.5  # the share of frames that lie at any angle, unless they are strips
_STRETCH = 0.04  # the deviation of the log of each axis's scale
_LIGHT, _LIGHT_GRAINS = 0.12, (150, 400)  # the most uneven lighting, in logs; and its breadths
_CREASES, _CREASE_WIDTHS, _CREASE_DEPTHS = (0, 1, 2, 4), (2.5, 14), (0.02, 0.14)

_PIXELS_A_DEFECT = 30_000
_BLOB_RADII, _RING_RADII, _LINE_WIDTHS, _LINE_LENGTHS = (4, 45), (15, 50), (2, 10), (25, 160)
# A defect's depth in log brightness is at least the first, and the second times the cloth's own
# unevenness at its size. It is up to the third times that, and never over the fourth.
_FAINTEST, _VISIBLE, _DEEPER, _DEEPEST = 0.03, 3, 3.5, 0.9
_DARK = 0.8  # the share that are darker than the cloth
_TINT = 0.2  # the deviation of the log of the depth in each colour


def varied(
    image: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to one tile of an image: turned or mirrored, unevenly lit, and creased.

    Args:
        image: float32 (H, W, channels), with sides that are multiples of `PATCH`.
        labels: uint8 (H, W), which is moved as the image is.
        rng: draws the changes.
    """
    whole = np.array(labels.shape[::-1])
    size = np.minimum(whole, TILE * PATCH)
    turned = rng.random() < _TURNED and whole.max() < STRIP * whole.min()
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360) * turned, 1)[:, :2]
    linear = linear * rng.choice([-1, 1], 2) * np.exp(rng.normal(0, _STRETCH, 2))
    middle = size / 2 + (whole - size) * rng.random(2)
    mapping = np.column_stack([linear, size / 2 - linear @ middle])
    image, labels = (
        cv2.warpAffine(each, mapping, size.tolist(), flags=how, borderMode=cv2.BORDER_REFLECT)
        for each, how in ((image, cv2.INTER_CUBIC), (labels, cv2.INTER_NEAREST))
    )
    light = rng.uniform(0, _LIGHT) * smooth_field(rng, labels.shape, rng.uniform(*_LIGHT_GRAINS))
    light += sum(_crease(size, rng) for _ in range(rng.choice(_CREASES)))
    return np.atleast_3d(image) * np.exp(light)[..., None], labels


def _crease(size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In log brightness: a ridge with one side lit and the other in shade."""
    path = wander(rng, rng.random(2) * size, rng.uniform(0, 2 * np.pi), rng.uniform(100, 400), 0.25)
    ridge = _drawn(size, path, 3, log_uniform(rng, *_CREASE_WIDTHS))
    across, down = rng.normal(0, 1, 2).tolist()
    slope = across * cv2.Sobel(ridge, -1, 1, 0) + down * cv2.Sobel(ridge, -1, 0, 1)
    return slope * np.float32(rng.uniform(*_CREASE_DEPTHS) / (np.abs(slope).max() + 1e-6))


def _drawn(size: np.ndarray, path: np.ndarray, width: int | None, blur: float) -> np.ndarray:
    """float32 from 0 to 1: a path of this width, or with None all that it encloses."""
    canvas = np.zeros(size[::-1], np.uint8)
    if width:
        cv2.polylines(canvas, [fixed(path)], False, 255, width, cv2.LINE_AA, 4)
    else:
        cv2.fillPoly(canvas, [fixed(path)], 255, cv2.LINE_AA, 4)
    return cv2.GaussianBlur(canvas / np.float32(255), (0, 0), blur)


def with_defects(image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Plant a few defects in a copy of a float32 (H, W, channels) image.

    Returns:
        The copy, and float32 (H, W): how much of each pixel they cover.
    """
    grey, image = image.mean(axis=2), image.copy()
    size, covered = np.array(grey.shape[::-1]), np.zeros_like(grey)
    for _ in range(max(2, round(grey.size / _PIXELS_A_DEFECT))):
        centre = rng.random(2) * size
        cover, breadth = _shape(size, centre, rng)
        depth = max(_VISIBLE * _unevenness(grey, breadth), _FAINTEST) * log_uniform(rng, 1, _DEEPER)
        depth = min(depth, _DEEPEST) * (1 if rng.random() < _DARK else -1)
        depths = depth * np.exp(rng.normal(0, _TINT, image.shape[2])).astype(np.float32)
        image += cover[..., None] * (_spoiled(image, depths, centre, rng) - image)
        covered = np.maximum(covered, cover)
    return image, covered


def _shape(
    size: np.ndarray, centre: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A blob, a line or a ring, as the share of each pixel that it covers; and its breadth."""
    shape = rng.choice(["blob", "line", "ring"], p=[0.6, 0.3, 0.1])
    breadth = log_uniform(rng, *(_BLOB_RADII if shape == "blob" else _LINE_WIDTHS))
    if shape == "line":
        heading = rng.integers(4) * np.pi / 2 if rng.random() < 0.4 else rng.uniform(0, 2 * np.pi)
        length, bend = log_uniform(rng, *_LINE_LENGTHS), float(rng.choice([0, 0.2, 0.8]))
        path = wander(rng, centre, heading, length, bend)
    else:
        angles = np.linspace(0, 2 * np.pi, 25)
        lobes = (
            rng.normal(0, 0.25 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in (2, 3, 5)
        )
        radii = (breadth if shape == "blob" else log_uniform(rng, *_RING_RADII)) * np.exp(
            sum(lobes)
        )
        path = centre + np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    blur = max(0.6, breadth * rng.uniform(0, 0.25))
    return _drawn(size, path, None if shape == "blob" else int(breadth), blur), breadth


def _unevenness(grey: np.ndarray, breadth: float) -> float:
    """How much the cloth's brightness varies between places of this breadth, as a share."""
    near, far = (cv2.blur(grey, (int(side) | 1,) * 2) for side in (1.7 * breadth, 5 * breadth + 8))
    return float(np.std(near - far) / max(grey.mean(), 1e-6))


def _spoiled(
    image: np.ndarray, depths: np.ndarray, centre: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """All of the image as it would look within a defect."""
    effect = rng.choice(["stain", "bare", "rewoven"], p=[0.5, 0.2, 0.3])
    if effect == "rewoven":  # as at a cut or a snag, whose yarns lie another way
        turn = cv2.getRotationMatrix2D(
            tuple(centre), rng.uniform(20, 70), log_uniform(rng, 0.8, 2.2)
        )
        turned = cv2.warpAffine(image, turn, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
        mean = image.mean(axis=(0, 1))
        rough = mean + (np.atleast_3d(turned) - mean) * rng.uniform(1, 1.8)
        return rough * np.exp(-depths * rng.random())
    smooth = np.atleast_3d(cv2.GaussianBlur(image, (0, 0), 4 if effect == "bare" else 2.5))
    if effect == "bare":
        return smooth * np.exp(-depths * rng.uniform(0.5, 2))
    soaked = rng.random() * (rng.random() < 0.5)  # a wet stain hides some of the weave
    return (image + soaked * (smooth - image)) * np.exp(-depths)
