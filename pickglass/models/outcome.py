"""One scan's verdict, for a program that holds the scan."""

from dataclasses import dataclass, field

import cv2

from pickglass.models import drawing
from pickglass.models.levels import to_bytes
from pickglass.schemas import Finding, Pixels, Verdict

_WIDEST = 1200  # pixels, of the picture in a notebook


@dataclass(frozen=True)
class Outcome:
    """What an audit would store of a scan. In a notebook it shows as the scan with its outlines."""

    verdict: Verdict
    score: float | None = None
    findings: list[Finding] = field(default_factory=list)
    """Worst first."""
    error: str | None = None
    pixels: Pixels | None = field(default=None, repr=False, compare=False)

    def picture(self) -> Pixels | None:
        """uint8 RGB, with a frame around each finding and its outline."""
        if self.pixels is None:
            return None
        outlined = drawing.outlined(to_bytes(self.pixels), self.findings)
        return drawing.boxed(outlined, self.findings, drawing.AMBER)

    def _repr_png_(self) -> bytes | None:
        if (picture := self.picture()) is None:
            return None
        if (scale := _WIDEST / max(picture.shape)) < 1:
            size = [max(round(scale * side), 1) for side in picture.shape[1::-1]]
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        picture = cv2.copyMakeBorder(picture, 26, 0, 0, 0, cv2.BORDER_CONSTANT, value=(255,) * 3)
        caption = (
            self.error or f"{self.verdict}: score {self.score:.2f}, findings {len(self.findings)}"
        )
        cv2.putText(picture, caption, (2, 17), 0, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
        return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
