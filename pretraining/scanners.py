"""Made-up scanners, each with its own sharpness, noise, response and compression."""

from dataclasses import dataclass

import cv2
import numpy as np

from pickglass.models.fields import log_uniform


@dataclass(frozen=True)
class MadeUpScanner:
    blur: float
    """The deviation of its blur, in pixels."""
    belt: float
    """The grey level of the bare belt. It is clipped above 255."""
    scatter: float
    """The share of the beam that arrives whatever is in its way."""
    photon_noise: float
    """The variance for each grey level."""
    read_noise: float
    """The variance at any level."""
    grain: float
    """The deviation, in pixels, over which its software smooths the noise."""
    sharpening: float
    quality: int | None
    """Of its JPEG files; None if it writes a lossless format."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> MadeUpScanner:
        return cls(
            rng.uniform(0.2, 1),
            rng.uniform(170, 270),
            rng.uniform(0, 0.06),
            log_uniform(rng, 0.004, 0.12),
            log_uniform(rng, 0.2, 3),
            rng.choice([0.1, 0.1, 0.5, 0.7, 1]),
            rng.uniform(-1, 0.8),
            int(rng.integers(65, 98)) if rng.random() < 0.5 else None,
        )

    def expose(self, attenuation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The uint8 scan of a float32 `attenuation`, before it is `finish`ed."""
        passed = cv2.GaussianBlur(np.exp(-attenuation), (0, 0), self.blur)
        levels = self.belt * (self.scatter + (1 - self.scatter) * passed)
        noise = cv2.GaussianBlur(rng.standard_normal(levels.shape, np.float32), (0, 0), self.grain)
        noise *= np.sqrt(self.photon_noise * levels + self.read_noise) / noise.std() ** 0.5
        return np.round(levels + noise).clip(0, 255).astype(np.uint8)

    def finish(self, scan: np.ndarray) -> np.ndarray:
        """What its software does to a uint8 scan."""
        if self.sharpening > 0:
            soft = cv2.GaussianBlur(scan, (0, 0), 1)
            scan = cv2.addWeighted(scan, 1 + self.sharpening, soft, -self.sharpening, 0)
        if self.quality:
            packed = cv2.imencode(".jpg", scan, [cv2.IMWRITE_JPEG_QUALITY, self.quality])[1]
            scan = cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE)
        return scan
