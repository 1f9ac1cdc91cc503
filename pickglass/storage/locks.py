"""One writer to a run at a time, even after a kill."""

import contextlib
import hashlib
import json
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from pickglass.schemas import InputError
from pickglass.storage import files

_LEASE = 90  # seconds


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
        with (
            contextlib.nullcontext()
            if files.is_local(url)
            else _lease(f"{url}/.pickglass.lease", busy)
        ):
            yield
    finally:
        lock.release()


@contextlib.contextmanager
def _lease(url: str, busy: InputError) -> Iterator[None]:
    """Keeps other machines out of a folder in object storage."""
    machine = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:16]
    done = threading.Event()

    def held_by_another() -> bool:
        lease = json.loads(files.read_bytes(url)) if files.exists(url) else None
        return bool(lease and lease["machine"] != machine and lease["until"] > time.time())

    def renew() -> None:
        files.write_json(url, {"machine": machine, "until": time.time() + _LEASE})

    def keep() -> None:
        while not done.wait(_LEASE / 3):
            with contextlib.suppress(Exception):  # an outage is the run's to report
                renew()

    if held_by_another():
        raise busy
    renew()
    if held_by_another():  # both started at once, and the other wrote last
        raise busy
    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with contextlib.suppress(Exception):
            files.remove(url)
