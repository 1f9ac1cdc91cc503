"""Where things go on the map of a roll, in percent of a strip's length and width."""

from math import ceil, floor, log10
from typing import Any

MOST_MARKS, _FEWEST_MARKS, _MARKS_A_PAGE = 2000, 10, 10_000
_MOST_TICKS = 8


def strips(roll: dict[str, Any], count: int = 1, every: int = 1) -> list[dict[str, Any]]:
    """A roll of `run.json`, cut into about `count` strips, with one in `every` of its defects.

    Returns:
        For each strip its `share` of a full one, and its `ticks`, `unseen` stretches and `marks`.
        A mark is a defect, with its `number` from 1.
    """
    end = roll["end_mm"] or 1.0
    span = end if count == 1 else _round_up(end / count)
    step = _round_up(span / _MOST_TICKS)
    width = max([roll["width_mm"], 1, *(each["right"] for each in roll["defects"])])
    marks = [
        each
        | {"number": number, "y": 100 * each["left"] / width}
        | {"height": 100 * (each["right"] - each["left"]) / width}
        for number, each in list(enumerate(roll["defects"], 1))[::every][:MOST_MARKS]
    ]
    found = []
    for start in (span * n for n in range(ceil(round(end / span, 6)))):
        stop = min(start + span, end)
        ticks = [step * n for n in range(ceil(start / step), floor(stop / step) + 1)]
        found.append(
            {
                "share": 100 * (stop - start) / span,
                "ticks": [(100 * (at - start) / (stop - start), at / 1000) for at in ticks],
                "unseen": _placed(roll["unseen"][:MOST_MARKS], start, stop),
                "marks": _placed(marks, start, stop),
            }
        )
    return found


def marks_allowed(counts: list[int]) -> int:
    """The most marks for one roll, so that a page of rolls with so many defects opens quickly."""
    most = MOST_MARKS
    while most > _FEWEST_MARKS and sum(min(count, most) for count in counts) > _MARKS_A_PAGE:
        most //= 2
    return most


def _placed(stretches: list[dict[str, Any]], start: float, stop: float) -> list[dict[str, Any]]:
    """Those that reach into a strip, each with its `x` and `length` there."""
    scale = 100 / (stop - start)
    return [
        each
        | {"x": scale * (max(each["start"], start) - start)}
        | {"length": scale * (min(each["end"], stop) - max(each["start"], start))}
        for each in stretches
        if each["start"] < stop and each["end"] > start
    ]


def _round_up(length: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** floor(log10(length))
    return next(each * power for each in (1, 2, 5, 10) if each * power >= length * (1 - 1e-9))
