"""How long jobs tell of their progress."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]
"""Called with a task's name, how much of it is done, and its total."""


def quietly(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
