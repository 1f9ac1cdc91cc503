"""Telling a jump in the flag rate from chance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pickglass.models.rates import wilson

_MEMORY = 2000  # scans; older windows fade from the usual rate


@dataclass(frozen=True)
class Count:
    """Scans in a window of time, and how many of them did not pass."""

    scans: int = 0
    flagged: int = 0

    def __add__(self, other: Count) -> Count:
        return Count(self.scans + other.scans, self.flagged + other.flagged)


def judge(usual: Count, window: Count) -> tuple[Count, str | None]:
    """The usual counts after this window, and an alert if its rate is well above theirs."""
    if usual.scans and window.flagged >= 3:
        rate, before = window.flagged / window.scans, usual.flagged / usual.scans
        if wilson(window.flagged, window.scans)[0] > wilson(usual.flagged, usual.scans)[
            1
        ] and rate >= min(2 * before, before + 0.25):
            return (
                usual,
                f"the flag rate jumped to {rate:.0%} ({window.flagged} "
                f"of {window.scans}), from {before:.0%}",
            )
    usual += window
    return Count(usual.scans // 2, usual.flagged // 2) if usual.scans > _MEMORY else usual, None


class Windows:
    """Fixed windows of the clock, counted as verdicts come.

    Beam's local engine closes none until the end.
    """

    def __init__(self, seconds: float, now: float) -> None:
        self._seconds, self._end = seconds, (now // seconds + 1) * seconds
        self._usual, self._flags = Count(), list[bool]()

    def add(self, flagged: bool) -> None:
        self._flags.append(flagged)

    def close(self, now: float) -> dict[str, Any] | None:
        """The `summary` of the window, if it has ended and held any scans."""
        if now < self._end:
            return None
        flags, end = self._flags, self._end
        self._flags, self._end = [], (now // self._seconds + 1) * self._seconds
        if not flags:
            return None
        count = Count(len(flags), sum(flags))
        self._usual, alert = judge(self._usual, count)
        return summary(end, count, alert)


def summary(end: float, count: Count, alert: str | None) -> dict[str, Any]:
    return {"end": end, **vars(count), "alert": alert}
