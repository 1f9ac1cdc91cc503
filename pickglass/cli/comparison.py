"""What changed between runs, as text."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from pickglass.cli.shared import say
from pickglass.schemas.wording import listed

if TYPE_CHECKING:
    from pickglass.models.metrics.paired import Shift
    from pickglass.pipelines.compare import Comparison
    from pickglass.pipelines.shifts import Shifts

_LISTED, _NAMED = 50, 10
_TITLES = {
    "misses": "Defective items missed",
    "false_alarms": "Clean items flagged",
    "missed_objects": "Objects missed",
    "strays": "Defective items with a stray finding",
}


def tell_comparison(found: Comparison, written: bool) -> None:
    """`written` is whether all the changes go to a file too."""
    changes, moves = found.changes, found.moves
    say(
        f"{found.items:,} items: {moves.total():,} changed verdict, and "
        f"{len(changes) - moves.total():,} more changed score, findings or scan."
    )
    for (old, new), count in moves.most_common():
        say(f"  {old} -> {new}: {count:,}")
    for row in changes.slice(0, _LISTED).to_pylist():
        sides = (
            f"{row[f'verdict_{side}']} (score "
            f"{row[f'score_{side}'] or 0:.2f}, {row[f'findings_{side}']} findings)"
            for side in ("before", "after")
        )
        say(
            f"{row['id']}: {' -> '.join(sides)}" + ("; another scan" if row["scan_changed"] else "")
        )
    if len(changes) > _LISTED and not written:
        say(f"... and {len(changes) - _LISTED:,} more; -o writes them all.")
    if found.shifts:
        _tell_shifts(found.shifts)


def _tell_shifts(shifts: Shifts) -> None:
    from pickglass.pipelines.shifts import WORDS

    for name, title in _TITLES.items():
        _tell_shift(title, getattr(shifts, name), *WORDS[name])
    if shifts.relabelled:
        say(f"Left out where the runs' labels differ: {_named(shifts.relabelled)}")


def _tell_shift(title: str, shift: Shift, worse: str, better: str) -> None:
    if shift.difference is None or shift.interval is None:
        return
    low, high = shift.interval
    reading = "worse" if low > 0 else "better" if high < 0 else "within chance"
    say(
        f"{title}: {shift.both + len(shift.better):,} -> {shift.both + len(shift.worse):,} of "
        f"{shift.cases:,}, {shift.difference:+.1%} "
        f"(paired 95% interval {low:+.1%} to {high:+.1%}): {reading}."
    )
    for items, word in ((shift.worse, worse), (shift.better, better)):
        if items:
            say(f"  {word} ({len(items):,}): {_named(items)}")


def _named(items: list[str]) -> str:
    names = [item if n == 1 else f"{item} x{n}" for item, n in Counter(items).items()]
    return listed(names, _NAMED)
