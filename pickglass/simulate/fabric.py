"""Woven cloth under a camera: five patterns, and seven kinds of defect from obvious to faint."""

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.fields import smooth_field, wander
from pickglass.schemas import Box, Sample

PERIODS = {"box": (26, 24), "star": (21, 16), "dot": (27, 27), "stripe": (18, 18), "plain": (4, 4)}
"""Each pattern's repeat in pixels, across and down."""
DEFECTS = ("broken_end", "hole", "netting", "thick_bar", "thin_bar", "knot", "stain")


@dataclass(frozen=True)
class Camera:
    """The most by which a frame differs from the ideal; each frame draws its own within these."""

    skew: float = 1.0
    """Degrees."""
    stretch: float = 0.01
    """The share by which the cloth may be longer or shorter, each way."""
    exposure: float = 0.08
    """The share by which the frame may be brighter or darker."""
    vignette: float = 0.1
    """The share of the light that its corners may lose."""
    contrast: float = 0.0
    """The pattern's contrast may fall by this share."""
    defocus: float = 0.0
    """The deviation of an added blur, in pixels."""
    specks: tuple[tuple[int, int], ...] = ()
    """The x, y of dust on the lens, the same in every frame."""
    seams: tuple[int, ...] = ()
    """The columns at which a line sensor's segments meet, which read bright."""


ROUGH = Camera(skew=5, stretch=0.05, exposure=0.3, vignette=0.35)
HANDHELD = Camera(skew=180, stretch=0.1, exposure=0.3, vignette=0.35, contrast=0.33, defocus=1.0)
BACKGROUNDS = ("white", "black", "roller", "belt", "grating")


def simulate_fabric(
    seed: int | tuple[int, ...],
    pattern: str = "box",
    defect: str | None = None,
    strength: float | None = None,
    shape: tuple[int, int] = (256, 256),
    camera: Camera = Camera(),
) -> Sample:
    """Simulate one frame of cloth.

    Args:
        seed: the same seed gives the same cloth and lighting, with or without a defect.
        pattern: a key of `PERIODS`.
        defect: one of `DEFECTS`, or None for clean cloth.
        strength: of the defect, from 0.3, faint, to 1; random if None.
        shape: (H, W), in pixels.
        camera: how far the frame may be from the ideal.

    Returns:
        The uint8 (H, W) frame, with its true box and mask.
    """
    cloth_rng, defect_rng, camera_rng = np.random.default_rng(seed).spawn(3)
    cloth = _weave(pattern, shape, camera, cloth_rng)
    sample = Sample(cloth, mask=np.zeros(shape, bool))
    if defect:
        sample = plant_defect(cloth, defect, defect_rng, strength)
    return Sample(photograph(sample.pixels, camera, camera_rng), sample.boxes, sample.mask)


def _weave(
    pattern: str, shape: tuple[int, int], camera: Camera, rng: np.random.Generator
) -> np.ndarray:
    """float32 reflectance, 0 to 255."""
    y, x = np.indices(shape, np.float32)
    angle = np.radians(rng.uniform(-camera.skew, camera.skew))
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u, v = (  # position on the cloth, which is under uneven tension
        (
            along * rng.uniform(1 - camera.stretch, 1 + camera.stretch)
            + 0.8 * smooth_field(rng, shape, 70)
            + rng.uniform(500, 600)
        )
        for along in (cos * x + sin * y, cos * y - sin * x)
    )
    across, down = PERIODS[pattern]
    a, b = ((u % across) - across / 2), ((v % down) - down / 2)
    dark = _motif(pattern, np.abs(a), np.abs(b), across, down)
    pitch = 2.0 if pattern == "plain" else 1.6
    yarns = rng.normal(0, 0.012, (2, 4096)).astype(np.float32)  # each yarn has its own thickness
    streaks = yarns[0, (u / pitch).astype(int) % 4096] + yarns[1, (v / pitch).astype(int) % 4096]
    interlace = np.sin(u * (np.pi / pitch)) * np.sin(v * (np.pi / pitch))
    fibres = 0.022 * smooth_field(rng, shape, 1.7) + 0.008 * smooth_field(rng, shape, 9)
    return (165 - 85 * dark) * (
        1 + (0.2 if pattern == "plain" else 0.06) * interlace + streaks + fibres
    )


def _motif(pattern: str, a: np.ndarray, b: np.ndarray, across: int, down: int) -> np.ndarray:
    """How dark the pattern is, 0 to 1, at `a` and `b` pixels from the middle of its repeat."""

    def inside(distance: np.ndarray) -> np.ndarray:
        return np.clip(0.5 - distance / 1.6, 0, 1)

    if pattern == "box":
        return np.maximum(
            inside(np.minimum(a, b) - 2),
            0.45 * inside(np.minimum(across / 2 - a, down / 2 - b) - 1),
        )
    if pattern == "star":
        star = inside(np.hypot(a, b) - 4.2 - 2.4 * np.cos(4 * np.arctan2(b, a)))
        return 0.85 - 0.85 * np.maximum(
            star, 0.6 * inside(np.hypot(across / 2 - a, down / 2 - b) - 2.5)
        )
    if pattern == "dot":
        return inside(np.minimum(np.hypot(a, b), np.hypot(across / 2 - a, down / 2 - b)) - 5.5)
    return inside(a - across / 4) if pattern == "stripe" else np.full_like(a, 0.4)


def plant_defect(
    cloth: np.ndarray,
    kind: str,
    rng: np.random.Generator,
    strength: float | None = None,
    own_yarn: bool = False,
) -> Sample:
    """Put one defect into a copy of any picture of cloth.

    Args:
        cloth: (H, W) or (H, W, 3), from 0 to 255.
        kind: one of `DEFECTS`.
        rng: chooses its place and shape.
        strength: from 0.3, faint, to 1; random if None.
        own_yarn: gives it the shade of the pattern's darkest or lightest yarn, as a weaving fault
            has, so that it vanishes where it crosses that yarn.

    Returns:
        The float32 picture, with the defect's box and mask.
    """
    strength = rng.uniform(0.3, 1) if strength is None else strength
    mask = _outline(kind, cloth.shape[:2], rng)
    grain = smooth_field(rng, mask.shape, 2.5)
    cover = (
        cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.5 if kind == "stain" else 0.6)
        * strength
    )
    if cloth.ndim == 3:
        grain, cover = grain[..., None], cover[..., None]
    mean = cloth.mean(axis=(0, 1), dtype=np.float32)
    flawed = {
        "broken_end": lambda: 0.3 * cloth + mean * (0.2 + 0.05 * grain),
        "hole": lambda: mean * (0.25 + 0.05 * grain),
        "netting": lambda: 0.3 * cloth + mean * (1.05 + 0.2 * grain),
        "thick_bar": lambda: 0.35 * cloth + mean * (0.25 + 0.07 * grain),
        "thin_bar": lambda: 0.3 * cloth + mean * (1.15 + 0.05 * grain),
        "knot": lambda: mean * (1.6 + 0.1 * grain),
        "stain": lambda: 0.6 * cloth,
    }[kind]()
    if own_yarn and kind != "stain":
        lighter = flawed[mask].mean() > mean.mean()
        yarn = np.quantile(cloth, 0.9 if lighter else 0.1, axis=(0, 1))
        flawed = 0.15 * cloth + 0.85 * yarn * (1 + 0.04 * grain)
    box = Box(*cv2.boundingRect(mask.view(np.uint8)), kind)  # type: ignore[call-arg]
    return Sample((cloth + cover * (flawed - cloth)).astype(np.float32), (box,), mask)


def _outline(kind: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    height, width = shape
    mask = np.zeros(shape, np.uint8)
    x, y = (int(rng.uniform(0.06, 0.94) * side) for side in (width, height))
    if kind == "broken_end":
        half = int(rng.integers(25, 110))
        mask[max(y - half, 0) : y + half, x : x + rng.integers(2, 5)] = 1
    elif kind in ("thick_bar", "thin_bar"):
        thickness = rng.integers(16, 40) if kind == "thick_bar" else rng.integers(3, 7)
        mask[y : y + thickness] = 1
    elif kind == "netting":
        for _ in range(rng.integers(3, 6)):
            thread = wander(
                rng, rng.normal((x, y), 5), rng.uniform(0, 6.3), rng.uniform(15, 40), 1.0
            )
            cv2.polylines(mask, [thread.astype(np.int32)], False, 1, int(rng.integers(2, 5)))
    else:
        low, high = {"hole": (4, 11), "knot": (3, 6), "stain": (10, 26)}[kind]
        cv2.ellipse(
            mask, (x, y), rng.integers(low, high, 2).tolist(), rng.uniform(0, 180), 0, 360, 1, -1
        )
    return mask.view(bool)


def photograph(cloth: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    """Add a camera's lighting, dust, blur and noise, but not its skew or stretch.

    Args:
        cloth: float32 (H, W) or (H, W, 3), from 0 to 255.
        camera: the most of each that there may be.
        rng: draws this frame's own.

    Returns:
        A uint8 frame of the same shape.
    """
    height, width = cloth.shape[:2]
    optics = rng.spawn(1)[0]
    y, x = (
        np.linspace(-1, 1, side, dtype=np.float32) - rng.uniform(-0.2, 0.2)
        for side in (height, width)
    )
    light = 1 - rng.uniform(0, camera.vignette) * (y[:, None] ** 2 + x**2) / 2
    light *= rng.uniform(1 - camera.exposure, 1 + camera.exposure)
    for column, row in camera.specks:
        distance = np.hypot(np.arange(height)[:, None] - row, np.arange(width) - column)
        light *= 1 - 0.3 * np.exp(-((distance / 4) ** 2))
    light[:, list(camera.seams)] *= 1.25
    cloth = cloth + optics.uniform(0, camera.contrast) * (cloth.mean(axis=(0, 1)) - cloth)
    blur = np.hypot(0.5, optics.uniform(0, camera.defocus))
    frame = cv2.GaussianBlur(cloth * (light if cloth.ndim == 2 else light[..., None]), (0, 0), blur)
    frame += 2 * rng.standard_normal(cloth.shape, np.float32)
    return np.clip(np.round(frame), 0, 255).astype(np.uint8)


def background(kind: str, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """What a camera sees beside the cloth, uint8 (H, W). `kind` is one of `BACKGROUNDS`."""
    levels = {
        "white": lambda: np.full(shape, 300),
        "black": lambda: np.full(shape, 8),
        "roller": lambda: rng.normal(115, 7, (shape[0], 1)) + 6 * smooth_field(rng, shape, 40),
        "belt": lambda: 90 + 35 * smooth_field(rng, shape, 1),
        "grating": lambda: np.tile(120 + 70 * np.sin(np.arange(shape[0]) / 1.5), (shape[1], 1)).T,
    }[kind]()
    return np.clip(levels + rng.normal(0, 1.5, shape), 0, 255).astype(np.uint8)
