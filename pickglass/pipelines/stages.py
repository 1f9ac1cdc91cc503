"""A user's own stages: sending them to workers, and telling whether a run was made with them."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pickglass.transforms import Stage

_BEAMS_OWN = ("_type_hints", "_user_label")  # attributes that Beam may add to a stage


@dataclass(frozen=True)
class CustomStages:
    names: list[str]
    settings: str | None = None
    """A digest of their attributes, and of which come before the detectors."""
    pickled: bytes | None = None
    """By Beam's pickler, which can also send classes that a script or notebook defines."""

    @classmethod
    def of(cls, before: Sequence[Stage], after: Sequence[Stage]) -> CustomStages:
        if not (before or after):
            return cls([])
        from apache_beam.internal import pickler

        stages = [list(before), list(after)]
        digest = hashlib.sha256(json.dumps(_plain(stages, ())).encode()).hexdigest()[:16]
        names = [type(stage).__name__ for stage in (*before, *after)]
        return cls(names, digest, pickler.dumps(stages))

    def load(self) -> list[list[Stage]]:
        """Those before the detectors, and those after."""
        from apache_beam.internal import pickler

        return pickler.loads(self.pickled) if self.pickled else [[], []]


def _plain(value: Any, within: tuple[int, ...]) -> Any:
    """JSON values that are the same in every process. A pickle's bytes are not."""
    if id(value) in within:
        return "..."
    inner = partial(_plain, within=(*within, id(value)))
    match value:
        case None | bool() | int() | float() | str():
            return value
        case dict():
            return sorted(([inner(key), inner(each)] for key, each in value.items()), key=repr)
        case set() | frozenset():
            return sorted(map(inner, value), key=repr)
        case list() | tuple():
            return list(map(inner, value))
        case type():
            return value.__qualname__
        case CodeType():
            return [value.co_code.hex(), inner(value.co_consts), value.co_names]
        case FunctionType():
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            return inner([value.__code__, value.__defaults__, value.__kwdefaults__, closure])
        case MethodType():
            return inner([value.__func__, value.__self__])
        case partial():
            return inner([value.func, value.args, value.keywords])
    if hasattr(value, "__array__"):
        array = value.__array__()
        content = inner(array.tolist()) if array.dtype == object else array.tobytes()
        return [array.shape, hashlib.sha256(repr(content).encode()).hexdigest()]
    if attributes := getattr(value, "__dict__", None):
        own = {name: each for name, each in attributes.items() if name not in _BEAMS_OWN}
        return [type(value).__name__, inner(own)]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
