"""Which mistakes one run makes that another does not."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from pickglass.models.metrics.paired import Shift
from pickglass.schemas.tables import column_of, goods
from pickglass.storage.runs import Run

WORDS = {
    "misses": ("newly missed", "newly found"),
    "false_alarms": ("newly false", "no longer false"),
    "missed_objects": ("object newly missed", "object newly found"),
    "strays": ("newly with a stray finding", "no longer with a stray finding"),
}
"""For each of `Shifts`, what its `worse` and its `better` cases are called."""

_TRUTH = ("label", "object_scores", "false_scores")
_COLUMNS = ["id", "verdict", "control", "detail.review", "detail.objects"]
_COLUMNS += [f"detail.truth.{name}" for name in _TRUTH]


@dataclass
class Shifts:
    """Over the labelled items that both runs have. One that was not inspected counts as wrong."""

    misses: Shift = field(default_factory=Shift)
    """Of the defective items."""
    false_alarms: Shift = field(default_factory=Shift)
    """Of the clean items."""
    missed_objects: Shift = field(default_factory=Shift)
    """Of the labelled objects."""
    strays: Shift = field(default_factory=Shift)
    """Of the defective items whose objects are known, those with a finding on none."""
    relabelled: list[str] = field(default_factory=list)
    """Items whose label differs, which are left out; or whose objects do, which then are."""

    def by_item(self) -> dict[str, str]:
        """What became of each item that changed, in words."""
        said: dict[str, dict[str, None]] = defaultdict(dict)
        for name, (worse, better) in WORDS.items():
            shift = getattr(self, name)
            for items, word in ((shift.worse, worse), (shift.better, better)):
                for item in items:
                    said[item][word] = None
        return {item: "; ".join(words) for item, words in said.items()}


class _Answer(NamedTuple):
    """What a run made of one item. Only an evaluation knows more than the verdict."""

    verdict: str
    label: int | None
    objects: list[tuple[int, ...]] | None
    missed: list[bool] | None
    """For each object."""
    stray: bool

    def wrong(self, label: int) -> bool:
        return self.verdict == "error" or (self.verdict == "pass") == bool(label)


def shifts_between(before: Run, after: Run) -> Shifts:
    """If only one of the runs was evaluated, its labels serve for both."""
    found, earlier = Shifts(), _answers(before)
    for item, new in _answers(after).items():
        old = earlier.get(item)
        if not old or not (labels := {each for each in (old.label, new.label) if each is not None}):
            continue
        if len(labels) > 1:
            found.relabelled.append(item)
            continue
        (label,) = labels
        shift = found.misses if label else found.false_alarms
        shift.add(item, old.wrong(label), new.wrong(label))
        if not label or old.missed is None or new.missed is None:
            continue
        moved = old.objects and new.objects and old.objects != new.objects
        if moved or len(old.missed) != len(new.missed):
            found.relabelled.append(item)
            continue
        found.strays.add(item, old.stray, new.stray)
        for pair in zip(old.missed, new.missed, strict=True):
            found.missed_objects.add(item, *pair)
    return found


def _answers(run: Run) -> dict[str, _Answer]:
    answers = {}
    for records in map(goods, run.records(_COLUMNS)):
        records = records.flatten().flatten()
        columns = (column_of(records, name).to_pylist() for name in _COLUMNS)
        for item, verdict, _, review, boxes, label, objects, false in zip(*columns, strict=True):
            answers[item] = _Answer(
                verdict,
                label,
                boxes and [(box["x"], box["y"], box["width"], box["height"]) for box in boxes],
                objects and [score < review for score in objects],
                max(false or [0]) >= review,
            )
    return answers
