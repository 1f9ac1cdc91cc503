"""A copy of a manifest, for a cluster's workers that could not read it where it is."""

import pickle
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cryptography.fernet import Fernet

from pickglass.storage import files
from pickglass.storage.manifests import Manifest
from pickglass.storage.manifests.sheet import Line

_PIECE_BYTES = 64 << 20


def staged(manifest: Manifest, folder: str) -> Manifest:
    """The same manifest, read from a few large files in `folder`.

    Its URLs may be signed, so the files are encrypted, with a key that only the result holds.
    """
    key, pieces = Fernet.generate_key(), list[partial[Iterator[Line]]]()

    def store(lines: list[bytes]) -> None:
        url = f"{folder}/rows-{len(pieces)}"
        files.write_bytes(url, Fernet(key).encrypt(zlib.compress(pickle.dumps(lines), 1)))
        pieces.append(partial(_read, url, key))

    lines, size = list[bytes](), 0
    for line in map(pickle.dumps, manifest.sheet.lines()):
        if size > _PIECE_BYTES:
            store(lines)
            lines, size = [], 0
        lines.append(line)
        size += len(line)
    store(lines)
    copy = replace(manifest, sheet=replace(manifest.sheet, pieces=pieces, skipped=[]), stamp=None)
    vars(copy)["mark"] = manifest.mark  # or each worker would read every piece to find it
    return copy


def _read(url: str, key: bytes) -> Iterator[Line]:
    """Fernet refuses a file that was changed, so no stranger's pickle is loaded."""
    packed = Fernet(key).decrypt(files.read_bytes(url))
    return map(pickle.loads, pickle.loads(zlib.decompress(packed)))
