"""Bytes in and out of any fsspec URL.

Paths are taken literally: `fsspec.open` would read `[`, `?` and `*` in a name as a pattern.
"""

import contextlib
import io
import json
import os
import posixpath
import re
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import tenacity
from fsspec import AbstractFileSystem

from pickglass.schemas import InputError

type PathLike = str | os.PathLike[str]

_PROTOCOL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_SECRETS = re.compile(
    r"(?<=://)[^/\s]+@|(?<=[?&])[\w-]*(?:sig|token|key|credential)[\w-]*=[^&\s]*", re.I
)
_LASTING = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
_RETRYING = tenacity.Retrying(
    # Each back end has its own classes of error.
    retry=tenacity.retry_if_exception_type() & tenacity.retry_if_not_exception_type(_LASTING),
    wait=tenacity.wait_exponential(0.2, exp_base=4),
    stop=tenacity.stop_after_attempt(4),
    reraise=True,
)
# Windows cannot replace or delete a file while another program, or a virus scanner, has it open.
_WHILE_OPEN = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(PermissionError),
    wait=tenacity.wait_exponential(0.01, max=0.5),
    stop=tenacity.stop_after_delay(10 if sys.platform == "win32" else 0),
    reraise=True,
)

MOST_DEPTH = 100


def is_local(url: str) -> bool:
    return not _PROTOCOL.match(url)


def absolute(path: PathLike) -> str:
    """A path or URL that means the same in any working directory."""
    url = os.fspath(path).removeprefix("file://")
    return (
        Path(os.path.abspath(os.path.expanduser(url))).as_posix()
        if is_local(url)
        else url.rstrip("/")
    )


def locate(url: str) -> tuple[AbstractFileSystem, str]:
    """The file system that holds `url`, and the path within it."""
    if is_local(url):
        return fsspec.filesystem("file", auto_mkdir=True), url
    # Or s3fs would ask for each file's size first, to see whether to fetch it in pieces.
    options = {"max_concurrency": 1} if url.startswith(("s3://", "s3a://")) else {}
    try:
        return fsspec.core.url_to_fs(url, use_listings_cache=False, **options)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"cannot open {redact(url)}: {error} (see the `s3` and `gcs` extras)"
        ) from error


def redact(text: str) -> str:
    """`text` without the passwords and signatures that URLs can carry."""
    return _SECRETS.sub("", text)


def public(url: str) -> str:
    """A path as it is, or a URL without its credentials."""
    return redact(url) if "://" in url else url


def retrying[T](action: Callable[[], T]) -> T:
    """Run `action`, again after a pause if it fails in a way that may pass. Raises only OSError."""
    try:
        return _RETRYING(action)
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {error}") from error


def overlapped[T, U](
    action: Callable[[T], U], each: Iterable[T], url: str, threads: int = 16
) -> Iterator[U]:
    """`map`, with several requests under way at once if `url`, where they go, is remote."""
    if is_local(url):
        yield from map(action, each)
        return
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[U]] = deque()
        for one in each:
            begun.append(pool.submit(action, one))
            if len(begun) > threads:
                yield begun.popleft().result()
        yield from (future.result() for future in begun)


def exists(url: str) -> bool:
    fs, path = locate(url)
    return retrying(lambda: fs.exists(path))


def is_link(url: str) -> bool:
    return is_local(url) and Path(url).is_symlink()


def read_bytes(url: str) -> bytes:
    if is_local(url):
        return retrying(Path(url).read_bytes)
    fs, path = locate(url)
    return retrying(lambda: fs.cat_file(path))


def write_bytes(url: str, data: bytes, *, durable: bool = False) -> None:
    """Write a whole file or nothing. With `durable`, it also survives a power cut."""
    if not is_local(url):  # an object appears only once it is complete
        fs, path = locate(url)
        retrying(lambda: fs.pipe_file(path, data))
        return
    target = Path(url)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")  # Parquet readers skip dot files
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        _WHILE_OPEN(draft.replace, target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        _sync_folder(target.parent)


def check_writable(url: str) -> None:
    """Raise an `OSError` unless files could be written in this folder, which need not exist yet."""
    if is_local(url):
        nearest = next(filter(os.path.lexists, (Path(url), *Path(url).parents)), Path(url))
        url = str(nearest)
    write_bytes(probe := f"{url}/.{uuid.uuid4().hex}.tmp", b"")
    remove(probe)


def _sync_folder(folder: Path) -> None:
    """Make a new name in it last. Windows and some shares cannot, and have no need to."""
    with contextlib.suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def rewrite_pause(url: str, seconds: float) -> float:
    """`seconds`, or as long as it takes before a file may be written again: in GCS, a second."""
    return max(seconds, 1.2) if url.startswith(("gs://", "gcs://")) else seconds


def create(url: str, data: bytes) -> None:
    """Write an object, by a conditional request. Raises FileExistsError if it is there."""
    fs, path = locate(url)
    try:
        fs.pipe_file(path, data, mode="create")
    except OSError as error:  # each back end has its own word for a failed condition
        raise FileExistsError(url) if exists(url) else error from None


def names(url: str) -> list[str]:
    """The sorted names in a folder, hidden ones aside; none if it does not exist."""
    fs, path = locate(url)
    try:
        entries = retrying(lambda: fs.ls(path, detail=False))
    except FileNotFoundError:
        return []
    found = (entry.rstrip("/").rpartition("/")[2] for entry in entries if entry.rstrip("/") != path)
    return sorted(name for name in found if not name.startswith("."))


def stamps(url: str) -> dict[str, str]:
    """By name, a stamp for each file in a folder that changes when the file does."""
    fs, path = locate(url)
    try:
        entries = retrying(lambda: fs.ls(path, detail=True))
    except FileNotFoundError:
        return {}
    found = {leaf(entry["name"]): stamp_of(entry) for entry in entries if entry["type"] == "file"}
    return {name: found[name] for name in sorted(found) if not name.startswith(".")}


def remove(url: str) -> None:
    """Delete a file, if it is there."""
    fs, path = locate(url)
    try:
        retrying(lambda: _WHILE_OPEN(fs.rm_file, path))
    except FileNotFoundError:
        return


def remove_all(urls: list[str]) -> None:
    if urls:
        list(overlapped(remove, urls, urls[0]))


def move(url: str, to: str) -> None:
    """Move a small file, if it is there."""
    try:
        write_bytes(to, read_bytes(url))
    except FileNotFoundError:
        return
    remove(url)


def stat(url: str) -> tuple[int, str]:
    """A file's size, and a stamp that changes whenever its content may have."""
    if is_local(url):
        status = os.stat(url)
        return status.st_size, f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    fs, path = locate(url)
    if "gs" in fs.protocol:  # whose `info` also makes a listing, at ten times the price
        info = retrying(lambda: fs.call("GET", "b/{}/o/{}", *path.split("/", 1), json_out=True))
    else:
        info = retrying(lambda: fs.info(path))
    return int(info["size"]), stamp_of(info)


def stamp_of(info: dict[str, Any]) -> str:
    """The stamp of an entry that fsspec described. Each back end has its own word for a version."""
    version = next((info[key] for key in ("ETag", "etag", "mtime", "created") if key in info), "")
    return f"{info['size']}:{version}"


def is_folder(url: str) -> bool:
    fs, path = locate(url)
    return retrying(lambda: fs.isdir(path))


def walk(url: str) -> list[str]:
    """The sorted paths, relative to a folder, of all files below it."""
    if not is_local(url):
        fs, path = locate(url)
        return sorted(
            found[len(path) :].lstrip("/")
            for found in retrying(lambda: fs.find(path))
            if not found.endswith("/")
        )

    def refuse(error: OSError) -> None:
        raise error

    found = []
    for folder, inner, leaves in os.walk(url, onerror=refuse, followlinks=True):
        check_depth(url, folder[len(url) :].replace(os.sep, "/"))
        inner[:] = [name for name in inner if not leads_back(folder, name)]
        prefix = Path(folder).relative_to(url).as_posix()
        found += leaves if prefix == "." else [f"{prefix}/{leaf}" for leaf in leaves]
    return sorted(found)


def leads_back(folder: str, name: str) -> bool:
    """Whether a subfolder is a link that would be followed round in a circle."""
    return Path(folder).resolve().is_relative_to(Path(folder, name).resolve())


def check_depth(folder: str, inner: str) -> None:
    if inner.count("/") > MOST_DEPTH:
        raise InputError(f"{folder} has folders within folders past the limit of {MOST_DEPTH} deep")


def parent(url: str) -> str:
    return url.rpartition("/")[0]


def leaf(url: str) -> str:
    return url.rpartition("/")[2]


def resolve(folder: str, written: str) -> str:
    """The URL of a path that a manifest in `folder` gives, with either kind of slash."""
    written = written.replace("\\", "/").removeprefix("file://")
    if not is_local(written) or os.path.isabs(written):
        return written
    if is_local(folder):
        return f"{folder}/{written}"
    protocol, _, path = folder.rpartition("://")  # an object store knows nothing of `..`
    return f"{protocol}://{posixpath.normpath(f'{path}/{written}')}"


def read_json(url: str) -> dict[str, Any]:
    """Empty if the file is not there."""
    try:
        return json.loads(read_bytes(url))
    except FileNotFoundError, NotADirectoryError:
        return {}
    except ValueError as error:
        raise InputError(f"{redact(url)} is damaged: {error}") from error


def write_json(url: str, value: Any) -> None:
    write_bytes(url, json.dumps(value, indent=1, allow_nan=False).encode(), durable=True)


def read_table(url: str, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(read_bytes(url))).read(columns, use_threads=False)


def write_table(url: str, table: pa.Table, *, durable: bool = False) -> None:
    sink = io.BytesIO()
    pq.write_table(table, sink)
    write_bytes(url, sink.getvalue(), durable=durable)
