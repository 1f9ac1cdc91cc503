"""Checking, as a pipeline is built, that no stage is missing from it."""

from dataclasses import dataclass

import apache_beam as beam

from pickglass.models.registry import Kind
from pickglass.schemas import InputError


@dataclass(frozen=True)
class Link:
    """What one DoFn of a chain contributes, as its `link()` says."""

    stage: str | None = None
    """The name of a detector's stage."""
    custom: bool = False
    """Whether it is a user's stage, which might do anything."""
    kinds: frozenset[Kind] | None = None
    """For the DoFn that loads the scans: the kinds of their models."""


@dataclass(frozen=True)
class Chain:
    """All that lies upstream of a PCollection of scans."""

    links: list[Link]

    @classmethod
    def before(cls, scans: beam.PCollection) -> Chain:
        links, waiting, seen = [], [scans.producer], set()
        while waiting:
            if (step := waiting.pop()) is None or step in seen:
                continue
            seen.add(step)
            if link := getattr(getattr(step.transform, "fn", None), "link", None):
                links.append(link())
            waiting += [each.producer for each in step.inputs]
        return cls(links)

    def require(self, kind: Kind, stage: str) -> None:
        """Raise `InputError` unless the stages that come before `stage` are there."""
        if self._kinds is None or stage not in kind.stages:
            return
        if missing := self._missing(kind, kind.stages.index(stage)):
            raise InputError(f"{stage} needs {' and '.join(missing)} before it")

    def require_inspected(self, stage: str) -> None:
        """Raise `InputError` unless the scans of some model have been through all its stages."""
        if not self._kinds or any(link.custom for link in self.links):
            return
        lacking = (self._missing(kind, len(kind.stages)) for kind in self._kinds)
        if missing := min(lacking, key=len):
            raise InputError(f"{stage} needs {' and '.join(missing)} before it, or DetectDefects")

    @property
    def _kinds(self) -> frozenset[Kind] | None:
        """None if the scans were loaded elsewhere, so that nothing is known of their past."""
        loaded = [link.kinds for link in self.links if link.kinds is not None]
        return frozenset().union(*loaded) if loaded else None

    def _missing(self, kind: Kind, count: int) -> list[str]:
        present = {link.stage for link in self.links}
        return [stage for stage in kind.stages[:count] if stage not in present]
