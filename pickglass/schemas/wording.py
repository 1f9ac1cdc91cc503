"""Phrases that many messages share."""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str = "s") -> str:
    """Such as "1 frame" or "1,200 frames"."""
    return f"{count:,} {noun}{plural * (count != 1)}"


def listed(names: Sequence[str], most: int = 10) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
