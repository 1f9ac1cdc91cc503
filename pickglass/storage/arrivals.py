"""Noticing the scans that arrive in a folder, once each is whole.

It looks, rather than waits for the system's events, which network shares and buckets do not give.
"""

import heapq
import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from pickglass.models.stuck import Cameras, camera_of
from pickglass.schemas import InputError, Row
from pickglass.schemas.rows import Predecessor
from pickglass.storage import files, images, scans, streams
from pickglass.storage.runs import Run
from pickglass.storage.sorting import is_scan
from pickglass.storage.streams import kept_naming

POLL = 0.1
"""Seconds between looks."""
PATIENCE = 30.0
"""A file that has not changed for this many seconds and still does not decode is an error."""

_SETTLE = 0.15  # a file must keep still this long before it is read
_AFTERWARDS = 5.0  # and is kept in view this long after, in case its writer only paused
_SWEEP_SHARE = 0.01  # of the time may go to looking at every file again
_RENAMING = 1.0  # a file that has gone is looked for under another name this long
_BLANK_PATIENCE = 1 / 3  # of the patience, for a file that decodes but ends in zeros


@dataclass
class _Recent:
    stamp: str
    since: float
    inode: int
    tried: bool = False
    blank_end: bool = False
    gone: float | None = None
    """When it was first missed."""
    pixel_hash: str | None = None


class Arrivals:
    """Gives each scan in `folder` that `run` has no result for, and again whenever it changes."""

    def __init__(
        self,
        folder: str,
        run: Run,
        patience: float = PATIENCE,
        given: int | None = None,
        retry: bool = True,
    ) -> None:
        """Rows are numbered on from `given`, and results with higher numbers count for nothing.

        Without `retry`, an item that is an error is not given again.
        """
        self._folder, self._run, self._patience = folder, run, patience
        self._naming = kept_naming(run)
        self._seen: dict[str, int] = {}  # the hash of the stamp last dealt with
        self._recent: dict[str, _Recent] = {}
        self._noted: list[tuple[int, str, str, int]] = []  # when written, path, stamp and inode
        self._failed: set[str] = set()
        self._folders: dict[str, int] = {}  # when each last changed
        self._waiting: list[Row] = []
        self._next_sweep = self._next_note = 0.0
        self.given = last_number(run) if given is None else given
        self._sequence = Cameras(one_model=len(run.card.get("models", ())) <= 1)
        latest: dict[str | None, list[tuple[int, str, str]]] = defaultdict(list)
        for records in run.records(
            ["id", "error", "scan_sha256", "manifest_row", "detail.stamp", "detail.pixel_hash"]
        ):
            for record in records.flatten().to_pylist():
                path, number = record["id"], record["manifest_row"]
                if number > self.given:
                    continue
                if record["error"] and not retry:
                    self._failed.add(path)
                self._remember(path, record["detail.stamp"], record["scan_sha256"])
                if found := record.get("detail.pixel_hash"):
                    two = latest[camera_of(path)]
                    two[:] = heapq.nlargest(2, [*two, (number, path, found)])
        for _, path, found in sorted(itertools.chain(*latest.values())):
            self._sequence.add(Predecessor(path, f"{folder}/{path}", found))

    def _remember(self, path: str, stamp: str | None, sha256: str | None) -> None:
        url = f"{self._folder}/{path}"
        if stamp and not files.is_local(url):
            self._seen[path] = hash(stamp)
        elif stamp and sha256 and scans.since(url, stamp, sha256) is scans.Since.SAME:
            self._seen[path] = hash(files.stat(url)[1])

    def poll(self) -> Iterator[tuple[Row, str]]:
        """What has become ready since the last call, each with its file's stamp."""
        yield from self._look()
        now = looked = time.monotonic()
        for path in list(self._recent):
            if self._is_ready(path, now):
                recent = self._recent.pop(path) if self._recent[path].gone else self._recent[path]
                yield self._give(path, recent.stamp, recent.pixel_hash)
            if time.monotonic() > looked + POLL:  # in a burst, others may come and go meanwhile
                yield from self._look()
                looked = time.monotonic()

    def note_waiting(self, unfinished: Callable[[], Iterable[Row]]) -> None:
        """Now and then, store the scans that a kill would leave unaccounted for.

        `unfinished` gives those that were given, and may have no result yet.
        """
        if (began := time.monotonic()) > self._next_note:
            if (rows := [*unfinished(), *self._ungiven()]) != self._waiting:
                streams.note_waiting(self._run, rows)
            pause = max(files.rewrite_pause(self._run.url, 0.5), 20 * (time.monotonic() - began))
            self._waiting, self._next_note = rows, began + pause

    def _ungiven(self) -> list[Row]:
        """The scans that have been seen and not given, whole or not, and there or not.

        All have the next number, which is the least that any will be given.
        """
        return [
            self._row(path, self.given + 1)
            for path, recent in self._recent.items()
            if self._seen.get(path) != hash(recent.stamp)
            and not self._was_renamed(path)
            and self._is_scan(path)
        ]

    def remaining(self) -> list[Row]:
        """For when it stops: every scan that a last look shows to have no result."""
        rows = [row for row, _ in self._look()] + self._ungiven()
        return [row for row in rows if row.id not in self._failed]

    def _look(self) -> Iterator[tuple[Row, str]]:
        """Note what is new. What is new in a bucket is whole, and is given at once."""
        if time.monotonic() >= self._next_sweep:
            yield from self._sweep()
        else:
            for folder in list(self._folders):
                self._glance(folder)
        # Files that are found together settle together, and go in the order they were written.
        now = time.monotonic()
        self._recent |= {
            path: _Recent(stamp, now, inode) for _, path, stamp, inode in sorted(self._noted)
        }
        self._noted.clear()

    def _give(self, path: str, stamp: str, found: str | None = None) -> tuple[Row, str]:
        """`found` is the hash of its pixels, which in a bucket only the workers read."""
        self.given += 1
        row = replace(self._row(path, self.given), arrived_as=found)
        if found or not files.is_local(self._folder):
            row.follows = self._sequence.add(Predecessor(row.id, row.url, found))
        return row, stamp

    def _row(self, path: str, number: int) -> Row:
        if (name := path.encode(errors="backslashreplace").decode()) != path:
            problem = "bad name: it is not Unicode: rename the file"
            return replace(self._row(name, number), problem=problem)
        return self._naming.row(path, f"{self._folder}/{path}", number)

    def _sweep(self) -> Iterator[tuple[Row, str]]:
        """Look at every file. An object store has no cheaper way, but shows only whole objects."""
        start, changed = time.monotonic(), []
        if files.is_local(self._folder):
            before, self._seen = self._seen, {}  # so that files which have left are forgotten
            self._glance("", before)
            if "" not in self._folders:  # it has gone as a whole, as a share does, and may return
                self._seen |= before
            pause = max((time.monotonic() - start) / _SWEEP_SHARE, POLL)
        else:
            fs, root = files.locate(self._folder)
            for name, info in files.retrying(lambda: fs.find(root, detail=True)).items():
                path, stamp = name[len(root) :].lstrip("/"), files.stamp_of(info)
                news = self._seen.get(path) != hash(stamp) and not name.endswith("/")
                if news and self._is_scan(path):
                    changed.append((path, stamp))
                self._seen[path] = hash(stamp)
            pause = max(4 * (time.monotonic() - start), 0.5)
        self._next_sweep = time.monotonic() + pause
        return itertools.starmap(self._give, changed)

    def _is_scan(self, path: str) -> bool:
        return not f"{self._folder}/{path}".startswith(f"{self._run.url}/") and is_scan(
            self._folder, path
        )

    def _glance(self, folder: str, before: dict[str, int] | None = None) -> None:
        """Note the new names in a folder, if it changed; or check each file against `before`."""
        thorough = before is not None
        url = f"{self._folder}/{folder}"
        files.check_depth(self._folder, folder)
        try:
            changed = os.stat(url).st_mtime_ns
            if changed == self._folders.get(folder) and not thorough:
                return
            # Within the clock's grain a second change would not show, so look again next time.
            self._folders[folder] = changed if abs(time.time_ns() - changed) > 1e8 else 0
            with os.scandir(url) as entries:
                for entry in entries:
                    path = folder + entry.name
                    if before and path in before:
                        self._seen[path] = before.pop(path)
                    if path in self._recent or (path in self._seen and not thorough):
                        continue
                    if not entry.is_dir():
                        self._note(path)
                    elif entry.is_symlink() and files.leads_back(url, entry.name):
                        continue
                    elif f"{url}{entry.name}" != self._run.url and (
                        thorough or f"{path}/" not in self._folders
                    ):
                        self._glance(f"{path}/", before)
        except FileNotFoundError:
            self._folders.pop(folder, None)
        except PermissionError as error:
            raise InputError(f"the folder {url} may hold scans, and cannot be read") from error

    def _note(self, path: str) -> None:
        url = f"{self._folder}/{path}"
        try:
            stamp = files.stat(url)[1]
            if self._seen.get(path) != hash(stamp):
                status = os.stat(url)
                self._noted.append((status.st_mtime_ns, path, stamp, status.st_ino))
        except OSError:
            return

    def _is_ready(self, path: str, now: float) -> bool:
        url, recent = f"{self._folder}/{path}", self._recent[path]
        try:
            stamp = files.stat(url)[1]
        except OSError:
            return self._has_left_unseen(path, now)
        still, recent.gone = now - recent.since, None
        if stamp != recent.stamp:
            self._recent[path] = _Recent(stamp, time.monotonic(), recent.inode)
        elif self._seen.get(path) == hash(stamp):
            if still > _AFTERWARDS:
                del self._recent[path]
        else:
            if still > _SETTLE and not recent.tried:
                recent.tried, (recent.pixel_hash, recent.blank_end) = True, _try_decoding(url)
            patience = self._patience * (_BLANK_PATIENCE if recent.blank_end else 1)
            if (recent.pixel_hash and not recent.blank_end) or still > patience:
                self._seen[path] = hash(stamp)
                return self._is_scan(path)
        return False

    def _has_left_unseen(self, path: str, now: float) -> bool:
        """For a file that has gone. If it was never given, it is now, so that it gets an error."""
        recent = self._recent[path]
        recent.gone = recent.gone or now
        given = self._seen.get(path) == hash(recent.stamp)
        if not given and now < recent.gone + _RENAMING:
            return False
        if given or self._was_renamed(path) or not self._is_scan(path):
            del self._recent[path]
            return False
        return True

    def _was_renamed(self, path: str) -> bool:
        """Whether it is still there under another name, as a finished download is."""
        if os.path.exists(f"{self._folder}/{path}"):
            return False
        own = self._recent[path]
        # A new file may be given the inode of one that was deleted, but seldom its size and time.
        return any(
            other is not own
            and other.inode == own.inode
            and not other.gone
            and (other.stamp.split(":")[:2] == own.stamp.split(":")[:2] or not own.pixel_hash)
            for other in self._recent.values()
        )


def last_number(run: Run) -> int:
    """The highest number of any row that has a result."""
    parts = run.records(["manifest_row"])
    return max((pc.max(part["manifest_row"]).as_py() or 0 for part in parts), default=0)


def _try_decoding(url: str) -> tuple[str | None, bool]:
    """The hash of the file's pixels, if it decodes; and whether it ends in a row's worth of zeros.

    Some writers set a file's size first. If it is not compressed, it then decodes from the start.
    """
    try:
        picture = images.read(data := scans.fetch(url).data, 1)
    except Exception:  # a worker will say what is wrong with it
        return None, False
    return picture.hash, data.endswith(bytes(picture.values[0].nbytes))
