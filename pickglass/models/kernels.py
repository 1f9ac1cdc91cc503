"""Compiling inner loops with numba, once for each install."""

import os
import stat
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached, and without the interpreter lock."""
    compiled = numba.njit(cache=True, nogil=True, **options)

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return compiled(function)
        except RuntimeError:  # numba can write neither beside the code nor in the user's home
            numba.config.CACHE_DIR = _private_folder()
            return compiled(function)

    return decorate


def _private_folder() -> str:
    """What is cached there gets run, so one that others could write to is passed over."""
    if sys.platform == "win32":  # where each user has a temporary folder of their own
        return str(Path(tempfile.gettempdir(), "pickglass-kernels"))
    folder = Path(tempfile.gettempdir(), f"pickglass-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    ours = (status.st_uid, status.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700)
    return str(folder) if ours else tempfile.mkdtemp(prefix="pickglass-kernels-")
