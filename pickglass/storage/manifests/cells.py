"""What the cells of a manifest mean. Each parser raises ValueError with the fix."""

import json
import re
from typing import Any

from pickglass.schemas import Box
from pickglass.storage.manifests import numbers

LENGTHS = ("position_mm", "mm_per_pixel", "roll_length_mm")
MOST_MM_PER_PIXEL, _MOST_MM, _MOST_COORDINATE = 100, 1_000_000_000, 1e9

CLEAN_WORDS = frozenset(
    {
        "good",
        "ok",
        "clean",
        "normal",
        "pass",
        "sound",
        "defect_free",
        "no_defect",
        "nodefect",
        "non_defective",
        "negative",
    }
)
DEFECT_WORDS = frozenset(
    {
        "defect",
        "defects",
        "anomalies",
        "defective",
        "bad",
        "ng",
        "nok",
        "not_ok",
        "fail",
        "reject",
        "faulty",
        "abnormal",
        "anomaly",
        "anomalous",
        "contaminated",
        "positive",
    }
)
_NO, _YES = frozenset({"0", "false", "no", "n"}), frozenset({"1", "true", "yes", "y", "x"})
_BLANK = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "_", "_1", "unknown"})


def word(value: Any) -> str:
    """A header or a cell without its case, spacing or decimal zeros."""
    return re.sub(r"[.,]0+$", "", re.sub(r"[\s_-]+", "_", str(value).strip().lower()))


def text(value: Any) -> str | None:
    """A name or path; None for an empty cell.

    Whole numbers lose the `.0` that pandas gives them.
    """
    if isinstance(value, float):
        value = None if value != value else int(value) if value.is_integer() else value
    return None if value is None else str(value) or None


def image(value: Any) -> tuple[bytes | None, str | None]:
    """A file's bytes and its path, from bytes or from Hugging Face's struct of the two."""
    data, path = (
        (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, None)
    )
    if data is not None and not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError(
            f"the image is a {type(data).__name__}, where a file's bytes are needed: "
            "for paths, name the column `image_path`"
        )
    return None if data is None else bytes(data), text(path)


def label(value: Any) -> int | None:
    cell = word(value)
    if cell in _BLANK:
        return None
    if cell in CLEAN_WORDS or cell in _NO:
        return 0
    if cell in DEFECT_WORDS or cell in _YES:
        return 1
    raise ValueError(f"the label {value!r} is neither clean nor defective: write 0 or 1")


def control(value: Any, known: int | None) -> str | None:
    """`clean` or `defective` for a control row. The cell says which, or says yes beside a label."""
    cell = word(value)
    if cell in _BLANK or cell in _NO:
        return None
    if cell in CLEAN_WORDS:
        return "clean"
    expected = known if cell in _YES else 1 if cell in {*DEFECT_WORDS, "test_piece"} else None
    if expected is None:
        raise ValueError(
            f"the control {value!r} does not say what is expected: write clean or defective"
        )
    return "defective" if expected else "clean"


def page(value: Any) -> int | None:
    cell = word(value)
    if cell in _BLANK - {"_1"}:
        return None
    if not re.fullmatch(r"[0-9]{1,9}", cell) or int(cell) < 1:
        raise ValueError(f"the page {value!r} is not a number from 1")
    return int(cell)


def boxes(value: Any) -> tuple[Box, ...] | None:
    """A list of boxes or points, or the same as JSON."""
    if not isinstance(value, list) and word(value) in _BLANK:
        return None
    try:
        return tuple(
            box(**entry) for entry in (json.loads(value) if isinstance(value, str) else value)
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"cannot read the boxes ({error}): write a list of x, y, "
            "and optionally width, height and label"
        ) from error


def box(
    x: float,
    y: float,
    width: float | None = None,
    height: float | None = None,
    label: Any = None,
    **_: Any,
) -> Box:
    """Whole pixels; with no size, a point."""
    if (width or 0) < 0 or (height or 0) < 0:
        raise ValueError("a size is negative")
    if not all(abs(each or 0) < _MOST_COORDINATE for each in (x, y, width, height)):
        raise ValueError("a place is not a number of pixels")
    return Box(
        max(round(x), 0),
        max(round(y), 0),
        max(round(width or 1), 1),
        max(round(height or 1), 1),
        text(label),
    )


def millimetres(value: Any, mark: str | None = "", most: float = _MOST_MM) -> float | None:
    """`mark` is the file's decimal mark, as `numbers.number` takes it."""
    if word(value) in _BLANK - {"_1"}:
        return None
    if (number := numbers.number(value, mark)) is None or not 0 <= number <= most:
        raise ValueError(f"{value!r} is not a number of millimetres, from 0 to {most:,}")
    return number


def paths(value: Any) -> list[str]:
    """A list of them, or the same as JSON."""
    try:
        found = (json.loads(value) if isinstance(value, str) and value else value) or []
    except ValueError, RecursionError:
        found = None
    if not isinstance(found, list) or not all(isinstance(each, str) for each in found):
        raise ValueError('cannot read `more_mask_paths`: write a list, such as ["a.png"]')
    return found
