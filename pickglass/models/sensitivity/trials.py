"""Planting test objects in one scan, several at a time, and seeing which are found."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from pickglass.models.detector import Detector
from pickglass.models.matching import on_objects
from pickglass.schemas import Box, Inspection, Pixels, Sample, ScanError

GRID = 4
"""Zones are mapped in squares of this many pixels."""

_CLEARANCE = 24  # pixels around a test object, in which nothing was flagged or labelled before
_TRIES = 12  # places for an object, before it waits for the next copy of the scan
_FINE = 4  # objects are drawn this many times too large, so that they may be smaller than a pixel


@dataclass(frozen=True)
class Shape:
    """One shape of test object, and the ladder of sizes and strengths that it is tried at."""

    sizes: tuple[float, ...]
    """In pixels: its diameter, or the width of a long one."""
    strengths: Mapping[str, float]
    """By name, strongest first: the share of the light or the beam that is left at its middle."""
    shortest: float = 0.0
    """For a long one, its least length in pixels. It is at least ten times as long as wide."""

    def length(self, size: float) -> float:
        return max(self.shortest, 10 * size) if self.shortest else size


@dataclass(frozen=True)
class Trial:
    """One object to plant."""

    zone: str
    shape: str
    strength: str
    size: float


class Rig(ABC):
    """The zones and the test objects of one kind of detector. The first of each is the headline."""

    zones: ClassVar[Mapping[str, str]]
    """What each is, in words, by its name."""
    shapes: ClassVar[Mapping[str, Shape]]
    spacing: ClassVar[int]
    """The least gap in pixels between objects in one copy of a scan."""

    def __init__(self, detector: Detector, review: float) -> None:
        self.detector, self.review = detector, review

    @abstractmethod
    def map_zones(self, pixels: Pixels, inspection: Inspection) -> dict[str, np.ndarray]:
        """Each zone as bool (H / GRID, W / GRID), given the scan's own inspection."""

    @abstractmethod
    def plant(self, scan: Pixels, trial: Trial, at: np.ndarray, rng: np.random.Generator) -> Box:
        """Put the object into the scan, in place, with its middle at the float x, y `at`."""

    def inspect(self, planted: Pixels) -> Inspection:
        return self.detector.inspect(planted)

    def places(self, sample: Sample) -> tuple[dict[str, np.ndarray], list[Box]]:
        """The x, y of each zone's squares, and what is flagged or labelled in the scan as it is.

        Raises:
            ScanError: if an audit would not inspect the scan, or would reject it whole.
        """
        inspection = self.detector.inspect(sample.pixels)
        flagged = inspection.reaching(self.review)
        if whole := next((each for each in flagged if each.is_whole(sample.pixels.shape)), None):
            raise ScanError(str(whole.label))
        zones, taken = self.map_zones(sample.pixels, inspection), [*flagged, *sample.boxes]
        places = {name: np.argwhere(zone)[:, ::-1] * GRID for name, zone in zones.items()}
        reach = max(shape.length(shape.sizes[-1]) for shape in self.shapes.values()) / 2
        for box in taken:
            half = np.array([box.width, box.height]) / 2 + reach + _CLEARANCE
            places = {k: v[(np.abs(v - box.centre) > half).any(axis=1)] for k, v in places.items()}
        return {name: each for name, each in places.items() if len(each)}, taken

    def copies(
        self, sample: Sample, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[tuple[Pixels, list[Trial], list[Box]]]:
        """As many copies of a scan as the trials need, each with its trials and their boxes."""
        places, _ = self.places(sample)
        waiting = defaultdict(list)
        for trial in trials:
            waiting[trial.zone].append(trial)
        size = np.array(sample.pixels.shape[1::-1])
        while any(waiting.values()):
            copy, planted, boxes = sample.pixels.copy(), list[Trial](), list[Box]()
            used = np.empty((0, 3))  # the x, y and reach of each
            for zone in sorted(
                waiting, key=lambda zone: len(places[zone]) / (len(waiting[zone]) + 1)
            ):
                while waiting[zone]:
                    trial = waiting[zone][-1]
                    reach = self.shapes[trial.shape].length(trial.size) / 2
                    spots = rng.choice(places[zone], _TRIES) + GRID * rng.random((_TRIES, 2))
                    spots = spots.clip(trial.size / 2, size - trial.size / 2)
                    gaps = np.abs(spots[:, None] - used[:, :2]).max(axis=2) - used[:, 2] - reach
                    if not len(free := spots[(gaps > self.spacing).all(axis=1)]):
                        break
                    used = np.vstack([used, [*free[0], reach]])
                    boxes.append(self.plant(copy, trial, free[0], rng))
                    planted.append(waiting[zone].pop())
            yield copy, planted, boxes

    def run(
        self, sample: Sample, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[tuple[Trial, bool]]:
        """Each trial, and whether a finding lay on its object. A stopped copy finds none."""
        for copy, planted, boxes in self.copies(sample, trials, rng):
            try:
                flagged = self.inspect(copy).reaching(self.review)
            except ScanError:
                flagged = []
            flagged = [each for each in flagged if not each.is_whole(copy.shape)]
            found = on_objects(flagged, boxes, None, copy.shape[0] * copy.shape[1])
            yield from zip(planted, map(any, found.T), strict=True)

    def thickness(
        self, trial: Trial, at: np.ndarray, heading: float, frame: tuple[int, ...], blur: float
    ) -> tuple[np.ndarray, np.ndarray, Box]:
        """Draw an object.

        Args:
            trial: the object: a ball, or a rod with round ends.
            at: the float x, y of its middle.
            heading: of a rod, in radians.
            frame: the scan's shape.
            blur: the deviation of its edge, in pixels.

        Returns:
            Its thickness and the share of each pixel that it covers, both float32 from 0 to 1, in
            a window of the scan; and that window.
        """
        radius, length = trial.size / 2, self.shapes[trial.shape].length(trial.size)
        half = (length / 2 - radius) * np.abs([np.cos(heading), np.sin(heading)])
        half += radius + 2 * blur
        near = np.floor(at - half).clip(0).astype(int)
        size = np.minimum(np.ceil(at + half).astype(int), frame[1::-1]) - near
        x, y = (near[n] - at[n] + (np.arange(_FINE * size[n]) + 0.5) / _FINE for n in (0, 1))
        offset = (x + 1j * y[:, None]) * np.exp(-1j * heading)
        past_end = (np.abs(offset.real) - length / 2 + radius).clip(0)
        depth = np.sqrt((1 - (past_end**2 + offset.imag**2) / radius**2).clip(0), dtype=np.float32)
        depth, cover = (
            cv2.resize(
                cv2.GaussianBlur(each, (0, 0), _FINE * blur),
                size.tolist(),
                interpolation=cv2.INTER_AREA,
            )
            for each in (depth, np.sign(depth))
        )
        return depth, cover, Box(*near.tolist(), *size.tolist())


def shrunk(image: np.ndarray) -> np.ndarray:
    """float32: the mean of each whole square of the `GRID`."""
    rows, columns = (side // GRID for side in image.shape[:2])
    whole = image[: rows * GRID, : columns * GRID].astype(np.float32)
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)


def rim(area: np.ndarray, squares: int) -> np.ndarray:
    """The part of a bool grid that is within so many squares of its edge, or the grid's."""
    inner = cv2.erode(area.view(np.uint8), None, iterations=squares, borderValue=0)
    return area & (inner == 0)
