"""Findings to and from the form in which records keep them."""

import zlib
from typing import Any

import numpy as np

from pickglass.schemas.inspection import Finding


def pack(finding: Finding) -> dict[str, Any]:
    """A finding as a value of `tables.CANDIDATE`."""
    mask = None if finding.mask is None else zlib.compress(np.packbits(finding.mask).data, 1)
    return {**vars(finding), "mask": mask}


def unpack(candidate: dict[str, Any]) -> Finding:
    """The inverse of `pack`."""
    mask = candidate["mask"]
    if mask is not None:
        height, width = candidate["height"], candidate["width"]
        bits = np.unpackbits(np.frombuffer(zlib.decompress(mask), np.uint8), count=height * width)
        mask = bits.reshape(height, width).view(bool)
    return Finding(**{**candidate, "mask": mask})


def flagged(detail: dict[str, Any]) -> list[dict[str, Any]]:
    """The candidates in a record's `detail` that are findings."""
    return [each for each in detail["candidates"] if each["score"] >= detail["review"]]


def paint(findings: list[Finding], shape: tuple[int, int]) -> np.ndarray:
    """All the findings' pixels as one bool (H, W) mask."""
    canvas = np.zeros(shape, bool)
    for finding in findings:
        canvas[finding.slices] |= finding.pixels
    return canvas
