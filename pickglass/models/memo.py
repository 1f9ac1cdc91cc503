"""A base for dataclasses that have cached properties."""

from dataclasses import fields
from typing import Any


class Memoised:
    """Leaves its cached properties out of a pickle, so that reading one changes no Beam element."""

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]
