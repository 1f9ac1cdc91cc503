"""Bulk textile inspection on Apache Beam.

>>> import pickglass
>>> pickglass.fit_fabric("clean.png", "model")  # doctest: +SKIP
>>> pickglass.audit("scans/", "model", "run").items  # doctest: +SKIP

The Beam stages are in `pickglass.transforms`. Names are imported when first used, so that the
command line starts at once.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "pipelines.audit": ("audit", "evaluate"),
    "pipelines.compare": ("compare",),
    "pipelines.datasets": ("simulate_scans",),
    "pipelines.manifest": ("write_manifest",),
    "pipelines.demo": ("demo",),
    "pipelines.explain": ("explain",),
    "pipelines.finish": ("finish", "write_report"),
    "pipelines.fit": ("fit_fabric", "fit_model", "fit_xray"),
    "pipelines.review": ("review",),
    "pipelines.roll": ("roll_sheet",),
    "pipelines.sensitivity": ("sensitivity",),
    "pipelines.threshold": ("try_threshold",),
    "pipelines.trend": ("trend",),
    "pipelines.watch": ("watch",),
    "models.grading": ("Grading",),
    "models.outcome": ("Outcome",),
    "schemas": ("InputError", "PickglassError", "RunError", "ScanError"),
    "storage.manifests": ("open_manifest",),
    "storage.models": ("load_model",),
    "storage.runs": ("Run",),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"pickglass.{home}"), name)
    raise AttributeError(f"module 'pickglass' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
