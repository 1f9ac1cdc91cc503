"""One writer to a run at a time, even after a kill."""

import contextlib
import hashlib
import json
import math
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from pickglass.schemas import InputError, RunError
from pickglass.storage import files

_LEASE = 90.0  # seconds
_HELD_UNTIL: dict[str, float] = {}


@contextlib.contextmanager
def exclusive(url: str) -> Iterator[None]:
    """Hold the folder. The system frees a file lock when its holder dies; a lease runs out."""
    busy = InputError(
        f"another process is writing {files.redact(url)}: wait for it, or choose another folder"
    )
    digest = hashlib.sha256(url.encode()).hexdigest()[:16]
    path = (
        Path(url, ".pickglass.lock")
        if files.is_local(url)
        else Path(tempfile.gettempdir(), f"pickglass-{digest}.lock")
    )
    lock = FileLock(path, blocking=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise busy from None
    except OSError as error:
        raise InputError(f"cannot write to {files.redact(url)}: {error.strerror}") from error
    try:
        with contextlib.nullcontext() if files.is_local(url) else _lease(url, busy):
            yield
    finally:
        lock.release()


def check(url: str) -> None:
    """Raise `RunError` if this process had a lease on the folder, and has lost it."""
    if time.time() > _HELD_UNTIL.get(url, math.inf):
        raise RunError(f"the lease on {files.redact(url)} was lost, and another may be writing it")


@contextlib.contextmanager
def _lease(url: str, busy: InputError) -> Iterator[None]:
    """Keeps other machines out of a folder in object storage.

    Leases are numbered, and the highest counts. Of two machines, only one can create the next.
    """
    machine = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:16]
    folder, done = f"{url}/_leases", threading.Event()

    def highest() -> int:
        return max(map(int, files.names(folder)), default=0)

    def write(how: Callable[[str, bytes], None], seconds: float) -> None:
        until = time.time() + seconds
        how(f"{folder}/{before + 1}", json.dumps({"machine": machine, "until": until}).encode())
        _HELD_UNTIL[url] = until if highest() == before + 1 else 0

    def renew() -> None:
        while not done.wait(_LEASE / 3) and time.time() < _HELD_UNTIL[url]:
            with contextlib.suppress(OSError):  # an outage is the run's to report
                write(files.write_bytes, _LEASE)

    lease = files.read_json(f"{folder}/{(before := highest())}")
    if lease and lease["machine"] != machine and lease["until"] > time.time():
        raise busy
    try:
        write(files.create, _LEASE)
    except FileExistsError:
        raise busy from None
    (renewing := threading.Thread(target=renew, daemon=True)).start()
    try:
        check(url)
        files.remove(f"{folder}/{before}")
        yield
    finally:
        done.set()
        renewing.join()
        with contextlib.suppress(OSError):
            write(files.write_bytes, 0)
        del _HELD_UNTIL[url]
