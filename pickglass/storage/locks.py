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

_LEASE, _LONGEST_WAIT = 90.0, 600.0  # seconds
_HELD_UNTIL: dict[str, float] = {}


@contextlib.contextmanager
def exclusive(url: str, *, brief: bool = False) -> Iterator[None]:
    """Hold the folder. The system frees a file lock when its holder dies; a lease runs out.

    Raises `InputError` if another holds it, but waits for one on this machine that is `brief`.
    """
    busy = InputError(
        f"another process is writing {files.redact(url)}: wait for it, or choose another folder"
    )
    digest = hashlib.sha256(url.encode()).hexdigest()[:16]
    stem = (
        Path(url, ".pickglass")
        if files.is_local(url)
        else Path(tempfile.gettempdir(), f"pickglass-{digest}")
    )
    with contextlib.ExitStack() as held:
        try:
            stem.parent.mkdir(parents=True, exist_ok=True)
            turn = held.enter_context(FileLock(f"{stem}.turn", timeout=_LONGEST_WAIT))
            held.enter_context(FileLock(f"{stem}.lock", blocking=False))
        except Timeout:
            raise busy from None
        except OSError as error:
            raise InputError(f"cannot write to {files.redact(url)}: {error.strerror}") from error
        if not brief:
            turn.release()
        if not files.is_local(url):
            held.enter_context(_lease(url, busy))
        yield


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
