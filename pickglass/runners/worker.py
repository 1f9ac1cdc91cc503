"""A local worker: one Beam pipeline, whose source asks the supervising process for rows.

Messages are pickles on its standard input and output, which only its parent holds.
"""

import contextlib
import gc
import json
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from pickglass import process
from pickglass.schemas import InputError, Row


class Channel:
    """The worker's end of the pipes. Iterating it gives rows until the supervisor has no more."""

    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever a stage prints must not end up among the messages

    def note(self, *message: object) -> None:
        """To go with the next message that is sent, which spares waking the supervisor."""
        pickle.dump(message, self._out)

    def report(self, result: tuple[str, str, str | None]) -> None:
        self.note("done", *result)
        if not gc.isenabled():  # by now all is imported
            gc.freeze()
            gc.enable()

    def send(self, *message: object) -> None:
        self.note(*message)
        self._out.flush()

    def receive(self) -> Any:
        return pickle.load(sys.stdin.buffer)

    def __iter__(self) -> Iterator[Row]:
        while True:
            self.send("want")
            if not (rows := self.receive()):
                return
            yield from rows


class _Rows:
    """The channel as a pipeline's element."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel

    def __iter__(self) -> Iterator[Row]:
        return iter(self._channel.value)


def _follow(parent: int) -> None:
    """End this process once its parent has gone."""

    def wait() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            followed = psutil.Process(parent)
            while followed.is_running() and followed.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def fork_on_request(serve: Callable[..., None]) -> None:
    """For a pool: each line of input, in JSON, is a worker's arguments and its environment."""
    parent = os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that none lingers once it has ended
    gc.freeze()
    for arguments, environment in map(json.loads, sys.stdin):
        if not os.fork():
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.environ.update(environment)
                _follow(parent)
                serve(*arguments)
            finally:
                os._exit(0)


def main(supervisor: int) -> None:
    """`supervisor` is its process id. On Windows, a launcher may stand between the two."""
    process.take_over()
    for number in (signal.SIGINT, signal.SIGTERM):  # the supervisor decides how to stop
        signal.signal(number, signal.SIG_IGN)
    _follow(supervisor)
    channel = Channel()
    gc.disable()  # starting up makes many objects, and next to no garbage

    import apache_beam as beam

    from pickglass.runners import embedded

    try:
        work, flags = channel.receive()
        work.warm_up()
        here, pipeline = embedded.InProcess(channel), embedded.embedded_pipeline(flags=flags)
        rows = pipeline | beam.Impulse() | beam.Map(lambda _: _Rows(here))
        results = work.attach(rows, lambda row: here.value.send("begun", row.id))
        results | "Report" >> beam.Map(lambda result: here.value.report(result))
        embedded.run(pipeline)
        channel.send("ended")
    except EOFError, BrokenPipeError:  # the supervisor has gone
        pass
    except Exception as error:
        channel.send(
            "failed",
            str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}",
        )
    sys.stdout.flush()
    os._exit(0)  # all is committed, and tearing the interpreter down takes longer than a scan
