"""Keeping OpenCV, BLAS and torch to one thread.

Work is shared out by the scan, so the libraries' own thread pools would only fight each other.
One thread also makes sums come out the same, bit for bit, whatever the number of cores.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cv2
from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    """Limit the libraries for the rest of this process's life.

    Call it again once torch has been imported. Further calls cost nothing.
    """
    _limit("torch" in sys.modules)


@cache
def _limit(with_torch: bool) -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    if with_torch:
        sys.modules["torch"].set_num_threads(1)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the libraries for a block and then restore them, as suits a user's own process."""
    torch = sys.modules.get("torch")
    pools = [(cv2.setNumThreads, cv2.getNumThreads())] + (
        [(torch.set_num_threads, torch.get_num_threads())] if torch else []
    )
    with threadpool_limits(1):
        try:
            for limit, _ in pools:
                limit(1)
            yield
        finally:
            for limit, before in pools:
                limit(before)
