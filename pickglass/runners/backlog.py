"""The scans of a watched folder that wait for a local worker."""

import threading

from pickglass.schemas import Row


class Backlog:
    """A file that changes while it is being inspected waits for that to end.

    Otherwise the result for its older content could arrive last, and stand.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, Row] = {}
        self._begun: dict[str, Row] = {}
        self._changed = threading.Condition()

    def add(self, row: Row) -> None:
        with self._changed:
            self._waiting[row.id] = row
            self._changed.notify()

    def take(self, seconds: float) -> Row | None:
        """The one that has waited longest, or None if there is none within this time."""

        def ready() -> Row | None:
            return next((row for row in self._waiting.values() if row.id not in self._begun), None)

        with self._changed:
            if row := self._changed.wait_for(ready, seconds):
                self._begun[row.id] = self._waiting.pop(row.id)
            return row

    def done(self, item: str) -> None:
        with self._changed:
            del self._begun[item]
            self._changed.notify()

    def unfinished(self) -> list[Row]:
        with self._changed:
            return list((self._begun | self._waiting).values())
