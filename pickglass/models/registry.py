"""The kinds of detector. One entry says all that the pipeline needs to know of one.

Another package adds a kind through an entry point in the group `pickglass.detectors`, which gives
a `Kind` of the entry's name.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from pickglass.schemas import InputError

if TYPE_CHECKING:
    from pickglass.models.detector import Detector


@dataclass(frozen=True)
class Method:
    """Where a method's classes are, as "module:Class". They are imported only when needed."""

    detector: str
    """A `Detector`."""
    recipe: str
    """A dataclass of its settings, which fits it."""
    refit_adds: str | None = None
    """The checks that a model of format 1 lacks."""


@dataclass(frozen=True)
class Kind:
    name: str
    methods: Mapping[str, Method] = field(hash=False)
    stages: tuple[str, ...] = ("RunDetector",)
    """The stages that inspect its scans, in order. The default one calls `Detector.inspect`."""
    lowest_kept: float = 0.25
    """Candidates that score less are not stored, so no threshold may be lower."""

    def detector_class(self, method: str) -> type[Detector]:
        return _load(self._method(method).detector)

    def recipe_class(self, method: str) -> type[Any]:
        return _load(self._method(method).recipe)

    def _method(self, name: str) -> Method:
        if name not in self.methods:
            raise InputError(f"unknown method {name!r}: choose {' or '.join(self.methods)}")
        return self.methods[name]


def _load(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


FABRIC = Kind(
    "fabric",
    {
        "default": Method(
            "pickglass.models.fabric.default:DefaultFabricDetector",
            "pickglass.models.fabric.default.fit:DefaultFabricRecipe",
            "the checks of width, edges, focus and weave",
        ),
        "thorough": Method(
            "pickglass.models.fabric.thorough:ThoroughFabricDetector",
            "pickglass.models.fabric.thorough.fit:ThoroughFabricRecipe",
        ),
        "published": Method(
            "pickglass.models.fabric.published:PublishedFabricDetector",
            "pickglass.models.fabric.published.fit:PublishedFabricRecipe",
        ),
    },
    stages=("Normalize", "ScoreMotifs", "SegmentDefects"),
    lowest_kept=0.8,
)

_XRAY_REFIT = "the search for large objects and the check of focus against the line's own"
XRAY = Kind(
    "xray",
    {
        "default": Method(
            "pickglass.models.xray.default:DefaultXrayDetector",
            "pickglass.models.xray.default.fit:DefaultXrayRecipe",
            _XRAY_REFIT,
        ),
        "published": Method(
            "pickglass.models.xray.published:PublishedXrayDetector",
            "pickglass.models.xray.published.fit:PublishedXrayRecipe",
            _XRAY_REFIT,
        ),
    },
    stages=("SegmentThresholdStack", "ExtractCrops", "ClassifyCrops"),
)

_BUILT_IN = {kind.name: kind for kind in (FABRIC, XRAY)}


@cache
def kind_named(name: str) -> Kind:
    """Raises `InputError` if neither pickglass nor an installed package has it."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    for entry in entry_points(group="pickglass.detectors", name=name):
        return entry.load()
    raise InputError(f"unknown kind of detector {name!r}: install the package that provides it")
