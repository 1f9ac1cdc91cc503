"""How much of a roll was seen. Lengths are in millimetres along the roll, from its start."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

NOT_SCANNED, NOT_INSPECTED, BLANK, IN_DOUBT = "not scanned", "not inspected", "blank", "in doubt"


@dataclass(frozen=True)
class Stretch:
    start: float
    end: float
    cause: str | None = None
    """Why it was not seen; None if it was."""

    @property
    def length(self) -> float:
        return self.end - self.start


def tolerance(frame_length: float) -> float:
    """The widest gap that is put down to an encoder's jitter and to rounding.

    It is 2% of a frame, from 2 to 10 mm, and never over a tenth of a frame.
    """
    return min(max(0.02 * frame_length, 2.0), 10.0, 0.1 * frame_length)


def gaps(stretches: Iterable[Stretch], end: float, slack: float) -> Iterator[Stretch]:
    """What the stretches leave out between 0 and `end`, where that is longer than `slack`."""
    reached = 0.0
    for stretch in [*sorted(stretches, key=lambda each: each.start), Stretch(end, end)]:
        if round(stretch.start - reached, 6) > slack:
            yield Stretch(reached, stretch.start, NOT_SCANNED)
        reached = max(reached, stretch.end)


def unseen(frames: Sequence[Stretch], end: float, slack: float) -> list[Stretch]:
    """The gaps and the frames that were not seen, in order. Neighbours of one cause are joined."""
    joined: list[Stretch] = []
    found = [*gaps(frames, end, slack), *(frame for frame in frames if frame.cause)]
    for stretch in sorted(found, key=lambda each: (each.cause, each.start)):
        if joined and joined[-1].cause == stretch.cause and stretch.start - joined[-1].end <= slack:
            joined[-1] = replace(joined[-1], end=max(joined[-1].end, stretch.end))
        else:
            joined.append(stretch)
    return sorted(joined, key=lambda each: each.start)


def missing(numbers: set[int], controls: set[int]) -> int:
    """How many numbers from the lowest to the highest are neither a frame's nor a control's."""
    span = range(min(numbers, default=0), max(numbers, default=-1) + 1)
    return len(span) - sum(number in span for number in numbers | controls)
