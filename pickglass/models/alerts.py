"""Telling a jump in the flag rate from chance."""

from __future__ import annotations

from collections import deque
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


@dataclass
class RateMonitor:
    """Takes a stream's windows in turn, and remembers their usual rate."""

    usual: Count = Count()
    windows: int = 0

    def report(self, end: float, count: Count) -> dict[str, Any]:
        """The window's `number`, `end`, `scans` and `flagged`, and its `alert` or None."""
        self.windows += 1
        if not (alert := self._alert(count)):
            self.usual += count
            if self.usual.scans > _MEMORY:
                self.usual = Count(self.usual.scans // 2, self.usual.flagged // 2)
        return {"number": self.windows, "end": end, **vars(count), "alert": alert}

    def _alert(self, window: Count) -> str | None:
        usual = self.usual
        if not usual.scans or window.flagged < 3:
            return None
        rate, before = window.flagged / window.scans, usual.flagged / usual.scans
        clear = wilson(window.flagged, window.scans)[0] > wilson(usual.flagged, usual.scans)[1]
        if not clear or rate < min(2 * before, before + 0.25):
            return None
        return (
            f"the flag rate jumped to {rate:.0%} ({window.flagged} "
            f"of {window.scans}), from {before:.0%}"
        )


class Windows:
    """Fixed windows of the clock, counted as verdicts come.

    Beam's local engine closes none until the end.
    """

    def __init__(self, seconds: float, now: float) -> None:
        self._seconds, self._end = seconds, (now // seconds + 1) * seconds
        self._monitor, self._flags = RateMonitor(), deque[bool]()

    def add(self, flagged: bool) -> None:
        """From any thread."""
        self._flags.append(flagged)

    def close(self, now: float, *, early: bool = False) -> dict[str, Any] | None:
        """The window's report, if it held any scans and has ended or is to end `early`."""
        if now < self._end and not early:
            return None
        flags, end = [self._flags.popleft() for _ in range(len(self._flags))], min(self._end, now)
        self._end = (now // self._seconds + 1) * self._seconds
        return self._monitor.report(end, Count(len(flags), sum(flags))) if flags else None
