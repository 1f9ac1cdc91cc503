"""Bytes in and out of any fsspec URL.

Paths are taken literally: `fsspec.open` would read `[`, `?` and `*` in a name as a pattern.
"""

import os
import re
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

import fsspec
from fsspec import AbstractFileSystem

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]

_PROTOCOL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_SECRETS = re.compile(
    r"(?<=://)[^/\s]+@|(?<=[?&])[\w-]*(?:sig|token|key|credential)[\w-]*=[^&\s]*", re.I
)
_LASTING = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
_PAUSES = (0.2, 1, 3)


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
    return fsspec.core.url_to_fs(url, use_listings_cache=False)


def redact(text: str) -> str:
    """`text` without the passwords and signatures that URLs can carry."""
    return _SECRETS.sub("", text)


def retrying(action: Callable[[], T]) -> T:
    """Run `action`, again after a pause if storage fails in a way that may pass."""
    for pause in _PAUSES:
        try:
            return action()
        except _LASTING:
            raise
        except Exception:  # each back end has its own classes of error
            time.sleep(pause)
    return action()


def exists(url: str) -> bool:
    fs, path = locate(url)
    return retrying(lambda: fs.exists(path))


def read_bytes(url: str) -> bytes:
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
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def names(url: str) -> list[str]:
    """The sorted names in a folder, hidden ones aside; none if it does not exist."""
    fs, path = locate(url)
    try:
        entries = retrying(lambda: fs.ls(path, detail=False))
    except FileNotFoundError:
        return []
    found = (entry.rstrip("/").rpartition("/")[2] for entry in entries if entry.rstrip("/") != path)
    return sorted(name for name in found if not name.startswith("."))


def remove(url: str) -> None:
    """Delete a file, if it is there."""
    fs, path = locate(url)
    try:
        retrying(lambda: fs.rm_file(path))
    except FileNotFoundError:
        return
