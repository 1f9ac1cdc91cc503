"""What every detector offers to the pipeline.

A detector is immutable and is shared between threads. Its three stages hand each other whatever
they like; the transforms only carry it. A stage raises `ScanError` on a scan it cannot inspect.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from pickglass.models import drawing
from pickglass.models.levels import to_bytes
from pickglass.models.xray.integrity import Unchecked
from pickglass.models.xray.scanner import Scanner, from_format_1
from pickglass.schemas import Box, Inspection, Pixels, Sample, ScanError, Step, Thresholds
from pickglass.schemas.progress import Progress, quietly


class Detector(ABC):
    """A fitted method of inspection."""

    kind: ClassVar[str]
    """Its name in the registry, such as `fabric` or `xray`."""
    method: ClassVar[str]
    """Such as `default` or `published`."""

    @property
    @abstractmethod
    def full_scale(self) -> int:
        """The value that means white in the scans that it learned from."""

    @abstractmethod
    def inspect(self, pixels: Pixels) -> Inspection:
        """Run all stages on a uint8 or uint16 scan of (H, W) or (H, W, 3).

        Raises:
            ScanError: which names the cause, if the scan cannot be inspected.
        """

    def explain(
        self, pixels: Pixels, thresholds: Thresholds, at: tuple[int, int] | None = None
    ) -> list[Step]:
        """Draw every stage, with the `explain` module of the method's package.

        A method that has no such module gets one picture, of its findings.

        Args:
            pixels: the scan.
            thresholds: the model's.
            at: an x, y in the scan. A last step then says why it was flagged, or was not.
        """
        module = import_module(type(self).__module__)
        if hasattr(module, "__path__") and find_spec(name := f"{module.__name__}.explain"):
            return import_module(name).explain(self, pixels, thresholds, at)
        inspection, scan = self.inspect(pixels), to_bytes(pixels, self.full_scale)
        drawn = drawing.boxed(scan, inspection.reaching(thresholds.review))
        return [Step("Findings", thresholds.account(inspection.score), drawn)]

    def specimen(self) -> Pixels:
        """A small made-up scan that goes through every stage."""
        return np.random.default_rng(0).integers(100, 140, (256, 256), np.uint8)

    def warm_up(self) -> None:
        """Inspect the `specimen`, so that the first real scan does not wait for kernels to load."""
        with contextlib.suppress(ScanError):
            self.inspect(self.specimen())

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All that it has learned, as JSON values and named arrays."""

    @classmethod
    @abstractmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """The inverse of `state`."""

    @classmethod
    def from_card(cls, card: dict[str, Any], arrays: dict[str, np.ndarray]) -> Detector:
        """Restore it from a stored model's card and arrays, of any format.

        A method whose state has changed between formats migrates it here.
        """
        return cls.from_state(card["settings"], arrays)


class FabricDetector(Detector):
    """A detector of defects in cloth, whose stages are `normalize`, `score` and `segment`."""

    kind = "fabric"

    @abstractmethod
    def normalize(self, pixels: Pixels) -> Any:
        """The scan with its lighting taken out."""

    @abstractmethod
    def score(self, frame: Any) -> Any:
        """How far each place is from the motifs."""

    @abstractmethod
    def segment(self, scores: Any) -> Inspection:
        """The outlines of the defects."""

    def inspect(self, pixels: Pixels) -> Inspection:
        return self.segment(self.score(self.normalize(pixels)))


class XrayDetector(Detector):
    """A detector of foreign objects, whose stages are `segment`, `crop` and `classify`."""

    kind = "xray"
    scanner: Scanner

    @property
    def full_scale(self) -> int:
        return self.scanner.exposure.white

    @abstractmethod
    def segment(self, pixels: Pixels) -> Any:
        """Check the scan, and find the candidates that pass the cheap tests."""

    @abstractmethod
    def crop(self, objects: Any) -> Any:
        """Add to the result of `segment` the crop that the network will see of each candidate."""

    @abstractmethod
    def classify(self, crops: Any) -> Inspection:
        """Score each candidate in the result of `crop`."""

    def inspect(self, pixels: Pixels) -> Inspection:
        return self.classify(self.crop(self.segment(pixels)))

    def unchecked(self) -> Self:
        """A copy of the detector that inspects a scan even if it is not whole and sharp."""
        return replace(self, scanner=replace(self.scanner, integrity=Unchecked()))  # type: ignore[type-var]

    def warm_up(self) -> None:
        Detector.warm_up(self.unchecked())

    def specimen(self) -> Pixels:
        ignore, white = self.scanner.ignore, self.full_scale
        height, width = (128, 128) if ignore is None else ignore.shape
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        # The usual scan's levels, darkest in the middle, with a little noise.
        ranks = (100 * np.maximum(abs(x), abs(y)) ** 2).astype(int).clip(0, 99)
        levels = np.array(self.scanner.exposure.levels)[ranks] * white
        levels *= np.random.default_rng(0).uniform(0.98, 1, ranks.shape)
        return levels.astype(np.uint8 if white == 255 else np.uint16)

    @classmethod
    def from_card(cls, card: dict[str, Any], arrays: dict[str, np.ndarray]) -> Detector:
        lacking = from_format_1(card) if card["format"] == 1 else {}
        return cls.from_state(card["settings"] | lacking, arrays)


@dataclass
class Fitted:
    """What fitting returns."""

    detector: Detector
    thresholds: Thresholds
    steps: list[Step] = field(default_factory=list)
    """What was learned, in words and pictures."""
    figures: dict[str, Any] = field(default_factory=dict)
    """The same as JSON values."""


@dataclass(frozen=True)
class Confirmed:
    """Defects that people have confirmed, and that a refit must go on flagging."""

    detector: Detector
    """The model that found them, which has learned no dismissed scan."""
    places: Mapping[int, Sequence[Box]]
    """Where it found them, by the index of the scan among the `Samples`."""


class Samples(Protocol):
    """Scans with their labels, too many to hold in memory."""

    workers: int
    """How many threads fitting may use."""
    names: Sequence[str]
    labels: Sequence[int | None]
    """0 for clean, 1 for defective, and None where the user did not say."""

    def __len__(self) -> int: ...

    def map[T](
        self, task: str, function: Callable[[int, Sample], T], among: Sequence[int] | None = None
    ) -> list[T]:
        """Call a function on each scan, perhaps on several threads.

        Args:
            task: what to call this pass in the progress display.
            function: takes a scan's index and the scan.
            among: the indices of the scans to visit; all of them if None.

        Returns:
            The results in order, with None for an optional scan that cannot be used.
        """


def spread_over(count: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `count`, evenly spaced from 0."""
    taken = min(count, most)
    return [n * count // taken for n in range(taken)]


class FabricRecipe(Protocol):
    """A fabric method's settings, and its stages of fitting."""

    most_frames: ClassVar[int]
    """How many of the scans it wants to hold at once."""

    def normalize(self, pixels: Pixels) -> Any:
        """The scan with its lighting taken out, as a frame for the later stages."""

    def detect_period(self, frame: Any) -> Any:
        """How the pattern repeats in a frame from `normalize`."""

    def fit(
        self,
        frames: Sequence[Any],
        periods: Sequence[Any],
        samples: Samples,
        progress: Progress = quietly,
        confirmed: Confirmed | None = None,
    ) -> Fitted:
        """Learn the cloth.

        Args:
            frames: from `normalize`, of the first of `samples`. None is labelled defective.
            periods: from `detect_period`, one for each frame.
            samples: all of the scans.
            progress: is told how far each task has come.
            confirmed: in a refit, what to keep flagged if the method can. The caller checks.
        """
