"""One line of a manifest."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from pickglass.schemas.inspection import Box

EMBEDDED = "embedded:"
"""Begins the `url` of a row whose scan is inside its manifest."""


@dataclass(frozen=True)
class Predecessor:
    """The scan that came before another in a stream."""

    id: str
    url: str
    pixel_hash: str | None = None
    """None if it has to be read to tell."""


@dataclass
class Row:
    """A scan to inspect, and whatever is known about it."""

    id: str
    image_path: str
    """As written in the manifest."""
    url: str
    """Where the scan is read from: an absolute path or an fsspec URL. With `data`, only a name."""
    model: str | None = None
    page: int | None = None
    """Which page of a multi-page file, from 1."""
    label: int | None = None
    mask_url: str | None = None
    boxes: tuple[Box, ...] | None = None
    """None when the objects were not labelled; empty when there are none."""
    number: int = 0
    """Its place in the manifest, as messages give it."""
    columns: dict[str, Any] = field(default_factory=dict)
    """The manifest's columns other than `id`, `image_path` and `model`, to pass through."""
    follows: Predecessor | None = None
    """In a stream, the scan that this one must differ from."""
    arrived_as: str | None = None
    """In a stream, the hash of its pixels on arrival. Another shows that it was overwritten."""
    data: bytes | None = field(default=None, repr=False)
    """The scan's file itself, if the manifest holds that in place of a path."""
    data_sha256: str | None = None
    """What stands for `data` in a row that is `listed`."""
    part: int | None = None
    """In a cluster's job, the part of the run that its result belongs in."""
    more_mask_urls: tuple[str, ...] = ()
    problem: str | None = None
    """Why it cannot be inspected, if that is known beforehand."""
    value_range: tuple[float, float] | None = None
    """In fitting, that of the model to be. See `levels.Range`."""

    @property
    def mask_urls(self) -> tuple[str, ...]:
        return (self.mask_url, *self.more_mask_urls) if self.mask_url else ()

    def without_data(self) -> Row:
        return self if self.data is None else replace(self, data=None)

    def listed(self) -> Row:
        """Small whatever the scan, and enough to tell whether a stored result stands for it."""
        if self.data is None:
            return self
        return replace(self, data=None, data_sha256=hashlib.sha256(self.data).hexdigest())
