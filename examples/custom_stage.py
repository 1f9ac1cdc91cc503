"""Add a stage of your own to the audit: here, one that flags glare from a broken lamp cover.

python examples/custom_stage.py INPUT MODEL RUN
"""

import sys
from dataclasses import dataclass

import cv2

import pickglass
from pickglass.models.levels import to_bytes, to_grey
from pickglass.schemas import Finding
from pickglass.transforms import Scan, Stage


@dataclass
class FlagGlare(Stage):
    """Adds a finding if more than `limit` of the scan is pure white."""

    limit: float = 0.002

    def apply(self, scan: Scan) -> None:
        white = to_bytes(to_grey(scan.pixels)) == 255
        if white.mean() > self.limit:
            box = cv2.boundingRect(white.view("uint8"))
            score = white.mean() / self.limit  # 1 is the review threshold
            scan.inspection.candidates.append(
                Finding(*box, "glare", area=int(white.sum()), score=score)
            )


if __name__ == "__main__":
    run = pickglass.audit(*sys.argv[1:4], stages=[FlagGlare()])
    for finding in run.findings.to_pylist():
        print(finding["id"], finding["label"])
