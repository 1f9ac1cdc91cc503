"""Fetching scans, a few ahead, and telling whether a stored result still stands for one."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from functools import partial

from pickglass.schemas import InputError, Row, RunError, ScanError
from pickglass.schemas.errors import cause_of
from pickglass.storage import files
from pickglass.storage.images import MOST_BYTES

_STORAGE_FAILED = "storage failed"
_OUTAGE = 30  # storage failures in a row
_WORTH_THREADS = 0.05  # the share of the time that goes on reading
_AHEAD_BYTES = 32_000_000  # larger files wait their turn, lest several sit in memory


@dataclass(frozen=True)
class File:
    data: bytes
    stamp: str

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


def fetch(url: str, most: int = MOST_BYTES) -> File:
    """The stamp is taken first, so a file that changes meanwhile is inspected again next time."""
    try:
        size, stamp = files.stat(url)
        if size > most:
            raise TooLarge(f"too large: {size:,} bytes, and the limit is {most:,}")
        return File(files.read_bytes(url) if size else b"", stamp)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ScanError(f"missing file: {url} was not found") from error
    except (IsADirectoryError, PermissionError, InputError, ValueError) as error:
        raise ScanError(f"unreadable: {error}") from error
    except OSError as error:
        raise ScanError(f"{_STORAGE_FAILED}: {error}") from error


def read(row: Row, most: int = MOST_BYTES) -> File:
    """A row's file, wherever it is."""
    return fetch(row.url, most) if row.data is None else File(row.data, "")


class Outage:
    """Tells storage that is down from a file that failed."""

    _in_a_row = 0

    def add(self, error: str | None) -> str | None:
        """Takes each scan's error in turn. Says so once too many in a row could not be read."""
        self._in_a_row = self._in_a_row + 1 if error and cause_of(error) == _STORAGE_FAILED else 0
        down = self._in_a_row >= _OUTAGE
        return f"{_OUTAGE} scans in a row could not be read ({error})" if down else None


class TooLarge(ScanError):
    pass


def fetch_ahead(rows: Iterable[Row], depth: int) -> Iterator[tuple[Row, Callable[[], File]]]:
    """Each row with the function that gives its file.

    Once reading proves slow enough to pay for them, up to `depth` threads begin on the files.
    """
    rows, start, waited = iter(rows), time.monotonic(), 0.0

    def timed(row: Row) -> File:
        nonlocal waited
        began = time.monotonic()
        try:
            return read(row)
        finally:
            waited += time.monotonic() - began

    def finish(row: Row, begun: Future[File]) -> File:
        try:
            return begun.result()
        except TooLarge:
            return read(row)

    for row in rows:
        yield row, partial(timed, row)
        if depth and waited > _WORTH_THREADS * (time.monotonic() - start):
            break
    else:
        return
    waiting: deque[tuple[Row, Callable[[], File]]] = deque()
    with ThreadPoolExecutor(depth) as pool:
        for row in rows:
            waiting.append((row, partial(finish, row, pool.submit(read, row, _AHEAD_BYTES))))
            if len(waiting) > depth:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()


def request_of(row: Row, evaluating: bool) -> str:
    """A digest of what the row asks for.

    An evaluation's begins with the audit's, and so serves it.
    """

    def digest(*values: object) -> str:
        return hashlib.sha256(repr(values).encode()).hexdigest()[:12]

    request = digest(row.image_path, row.page, row.model, *filter(None, [row.problem]))
    return (
        request
        + digest(row.label, row.boxes, *(map(_stamp, row.mask_urls) if row.mask_url else [None]))
        if evaluating
        else request
    )


def _stamp(url: str) -> str | None:
    try:
        return files.stat(url)[1]
    except OSError, InputError, ValueError:
        return None


class Since(Enum):
    """What has become of a file since it was inspected."""

    SAME, CHANGED, GONE = range(3)


def since(url: str, stamp: str, sha256: str) -> Since:
    """The file is read only if its stamp has moved. Raises `RunError` if storage fails."""
    try:
        return Since.SAME if files.stat(url)[1] == stamp else _compared(url, sha256)
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return Since.GONE
    except OSError as error:
        raise RunError(files.redact(f"cannot tell whether {url} has changed: {error}")) from error


def _compared(url: str, sha256: str) -> Since:
    try:
        return Since.SAME if fetch(url).sha256 == sha256 else Since.CHANGED
    except ScanError as error:
        if cause_of(str(error)) == _STORAGE_FAILED:
            raise OSError(error) from error
        return Since.CHANGED
