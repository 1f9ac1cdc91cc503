"""Stopping a command in good order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Stop:
    """A request to stop, which any thread may make."""

    event: threading.Event = field(default_factory=threading.Event)
    reason: str = "interrupted"
    signal: int | None = None

    def __bool__(self) -> bool:
        return self.event.is_set()

    def because(self, reason: str) -> None:
        if not self:
            self.reason = reason
            self.event.set()

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Within the block, Ctrl-C and SIGTERM make the request."""

        def handle(number: int, _: object) -> None:
            self.signal = number
            self.event.set()

        main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
        before = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
