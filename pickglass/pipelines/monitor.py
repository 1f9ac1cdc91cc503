"""Following a local audit: showing its progress, and stopping it if nearly every scan fails."""

import threading
from collections import Counter

from pickglass.pipelines.signals import Stop
from pickglass.schemas.errors import cause_of
from pickglass.storage.run_index import RunIndex, State
from pickglass.storage.scans import Outage

_FEWEST_TO_JUDGE, _HOPELESS = 100, 0.95


class AuditMonitor:
    def __init__(self, index: RunIndex, stop: Stop) -> None:
        counts = index.count()
        self._new, self._total, self._kept = counts[State.NEW], counts.total(), counts[State.KEPT]
        self._stop, self._seen, self._outage = stop, 0, Outage()
        self._causes: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._lock = threading.Lock()

    @property
    def progress(self) -> tuple[int, int]:
        """How many items have their result, and of how many."""
        return min(self._kept + self._seen, self._total), self._total

    def done(self, item: str, verdict: str, error: str | None) -> None:
        """A scan has been dealt with. Called from any thread."""
        with self._lock:
            self._seen += 1
            if error:
                self._causes[cause_of(error)] += 1
                self._examples[cause_of(error)] = error
            if outage := self._outage.add(error):
                self._stop.because(f"stopped early, since {outage},")
            # Rows that failed in an earlier run come last, and are expected to fail again.
            failed = self._causes.total()
            if _FEWEST_TO_JUDGE <= self._seen < self._new and failed >= _HOPELESS * self._seen:
                commonest = self._examples[self._causes.most_common(1)[0][0]]
                self._stop.because(
                    f"stopped early, since {failed} of the first {self._seen} scans "
                    f"failed ({commonest}),"
                )
