"""Printed cloth, whose design is larger than a frame."""

import cv2
import numpy as np

from pickglass.simulate.fabric import Camera, photograph, plant_defect, simulate_fabric

SIDE = 320
DEFECTS = ("hole", "stain", "netting", "thin_bar", "broken_end")


def flowers(seed, side=900):
    """One repeat of a made-up floral print on a plain weave, float32 RGB."""
    rng = np.random.default_rng(seed)
    ground, *inks = rng.uniform(50, 235, (5, 3)).tolist()
    design, radius = np.full((side, side, 3), ground, np.uint8), rng.uniform(25, 60)
    for _ in range(int(0.15 * (side / radius) ** 2)):
        middle, size, petals = (
            rng.random(2) * side,
            radius * rng.uniform(0.6, 1.3),
            rng.integers(5, 9),
        )
        ink = inks[rng.integers(3)]
        for angle in rng.uniform(0, 7) + np.arange(petals) * 2 * np.pi / petals:
            at = middle + 0.55 * size * np.array([np.cos(angle), np.sin(angle)])
            petal = tuple(at), (0.9 * size, 0.35 * size), np.degrees(angle)
            cv2.ellipse(design, petal, ink, -1, cv2.LINE_AA)
        cv2.circle(design, middle.astype(int), int(size / 5), inks[3], -1, cv2.LINE_AA)
    weave = simulate_fabric(seed, "plain", shape=(side, side)).pixels[..., None]
    return design * (weave / weave.mean()).astype(np.float32)


def frame_of(cloth, seed, defect=None):
    """A random part of a large picture of cloth under a camera, and the box of any defect."""
    rng = np.random.default_rng(seed)
    mapping = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 1.5), 1)
    mapping[:, 2] = -rng.uniform(12, np.array(cloth.shape[1::-1]) - SIDE - 12)
    part = cv2.warpAffine(
        np.float32(cloth),
        mapping,
        (SIDE, SIDE),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REFLECT,
    )
    planted = defect and plant_defect(part, defect, rng, rng.uniform(0.7, 1))
    pixels = photograph(planted.pixels if planted else part, Camera(), rng)
    return pixels, planted and planted.boxes[0]
