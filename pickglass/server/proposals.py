"""Decisions as a browser sends them."""

from typing import Any

from pickglass.schemas import Box
from pickglass.schemas.decisions import MOST_NAME, Decision
from pickglass.server.review import Proposal

MOST_AT_ONCE = 100
_TEXT = (str, type(None))
_DECISION = {"id": (str,), "basis": (str,), "key": (str,)} | dict.fromkeys(
    ("decision", "note", "by", "after"), _TEXT
)
_BOX = dict.fromkeys(("x", "y", "width", "height"), (int,)) | {"label": _TEXT}


def parse(body: Any, anonymous: str) -> list[Proposal]:
    """Raises ValueError, with the cause. `anonymous` is the reviewer where none is named."""
    if not isinstance(body, list) or len(body) > MOST_AT_ONCE:
        raise ValueError(f"send a list of up to {MOST_AT_ONCE} decisions")
    return [_proposal(each, anonymous) for each in body]


def _proposal(entry: Any, anonymous: str) -> Proposal:
    values = _fields(entry, _DECISION | {"boxes": (list, type(None))}, "a decision")
    if not 0 < len(values["key"]) <= MOST_NAME:
        raise ValueError(f"a decision's `key` has 1 to {MOST_NAME} letters")
    after = values.pop("after")
    values["boxes"] = tuple(Box(**_fields(each, _BOX, "a box")) for each in values["boxes"] or ())
    values |= {"note": values["note"] or "", "by": values["by"] or anonymous}
    return Proposal(Decision(**values), after)


def _fields(entry: Any, types: dict[str, Any], what: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise ValueError(f"{what} is a JSON object")
    values = {name: entry.get(name) for name in types}
    for name, value in values.items():
        if type(value) not in types[name]:
            raise ValueError(f"{what} needs `{name}`, as {types[name][0].__name__}")
        if isinstance(value, str):  # half an emoji, cut off by a length limit, is not text
            values[name] = value.encode(errors="replace").decode()
    return values
