"""Old against new on every decided item: in sentences, in figures and as a spreadsheet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pickglass.pipelines.decided import Decided, Seen
from pickglass.schemas import Step, Verdict
from pickglass.schemas.wording import listed
from pickglass.storage import files
from pickglass.storage.spreadsheet import to_csv

_MOST_CONFLICTS = 10  # that are told in sentences
_MOST_RIVALS = 200  # in one cell, which a spreadsheet holds to 32,767 characters
_COLUMNS = (
    *("id", "image_path", "decision", "old_verdict", "old_score", "new_verdict", "new_score"),
    *("right", "boxes_marked", "boxes_flagged", "learned", "reason", "conflicts_with"),
)


@dataclass(frozen=True)
class Account:
    """How a refit went."""

    old: dict[Decided, Seen] | None
    """By the previous model; None if there is only what the decisions say of it."""
    new: dict[Decided, Seen]
    left_out: dict[Decided, str]
    """Scans that were unfit to learn from, with the reason."""
    conflicts: dict[Decided, list[Decided]]
    """Dismissals that were not learned, with the confirmed items that they would have cost."""
    each_box: bool
    """Whether a confirmed item is right only if every one of its boxes is flagged."""
    chosen_review: float
    """The review threshold before any lowering for confirmed objects."""

    def _right(self, item: Decided) -> bool:
        seen = self.new[item]
        if not item.confirmed:
            return seen.verdict == Verdict.PASS
        return (all if self.each_box else any)(seen.flags(item.row.boxes))

    def _was_flagged(self, item: Decided) -> bool:
        return self.old[item].verdict.flagged if self.old else item.was_flagged

    @property
    def _review(self) -> float:
        return next(iter(self.new.values())).thresholds.review

    @property
    def lost(self) -> list[Decided]:
        """The confirmed items that the old model flagged, and the new one lets through."""
        seen = {item: each for item, each in self.new.items() if item.confirmed and not each.error}
        if old := self.old:
            return [
                item for item in seen if seen[item].loses(old[item], item.row.boxes, self.each_box)
            ]
        return [item for item in seen if item.was_flagged and not seen[item].verdict.flagged]

    @property
    def figures(self) -> dict[str, Any]:
        def counts(confirmed: bool) -> dict[str, int]:
            items = [item for item in self.new if item.confirmed == confirmed]
            return {
                "items": len(items),
                "flagged_before": sum(map(self._was_flagged, items)),
                "flagged_now": sum(self.new[item].verdict.flagged for item in items),
                "not_inspected": sum(bool(self.new[item].error) for item in items),
            }

        return {
            "decided": {
                "confirmed": counts(True),
                "dismissed": counts(False),
                "lost": [item.row.id for item in self.lost],
                "review": self._review,
                "chosen_review": self.chosen_review,
            }
        }

    @property
    def steps(self) -> list[Step]:
        wrong = [item for item in self.new if not self._right(item)]
        reasons = [f"{item.row.id} ({reason})" for item, reason in self.left_out.items()]
        texts = {
            "Left out": reasons and f"Not learned from: {listed(reasons)}.",
            "Conflicts": self._conflicts(),
            "Worth a second look": self._strong(),
            "Review threshold": self._review < self.chosen_review
            and f"Lowered to {self._review:.2f} to flag the confirmed objects, which brings "
            "more false findings than are expected above.",
            "Kept threshold": self.chosen_review < 1
            and f"Review stays at {self.chosen_review:.2f}, as in the previous model.",
            "Still wrong": self._wrong(wrong),
            "Decisions": f"The model is right on {len(self.new) - len(wrong):,} of "
            f"{len(self.new):,} decided items. All are listed in learned/decided.csv.",
        }
        return [Step(title, text) for title, text in texts.items() if text]

    def why_kept(self, lost: Sequence[Decided]) -> str:
        return (
            f"The previous model is kept, since a refit would have passed {_ids(lost)}. "
            "Check that it was given all that the previous one was fitted on."
        )

    def _conflicts(self) -> str:
        groups = defaultdict(list)
        for item, cost in self.conflicts.items():
            if not self._right(item):
                groups[tuple(cost)].append(item)
        sentences = [
            f"Dismissing {_ids(items)} conflicts with {len(cost):,} confirmed: {_ids(cost)}."
            for cost, items in list(groups.items())[:_MOST_CONFLICTS]
        ]
        if len(groups) > _MOST_CONFLICTS:
            sentences.append(f"There are {len(groups) - _MOST_CONFLICTS:,} more such conflicts.")
        advice = "The defects win, so those dismissals were not learned. Look at both sides again."
        return " ".join([*sentences, advice]) if sentences else ""

    def _strong(self) -> str:
        """Dismissals that were learned, though they had scored above most of the confirmed."""
        scores = {item: self._old_of(item)[1] for item in self.new}
        known = {item: score for item, score in scores.items() if score is not None}
        confirmed = sorted(score for item, score in known.items() if item.confirmed)
        strong = [
            item
            for item, score in known.items()
            if confirmed and score > confirmed[len(confirmed) // 2]
            if not item.confirmed and self._right(item)
        ]
        if not strong:
            return ""
        return f"These pass now, but had scored above most of the confirmed: {_ids(strong)}."

    def _wrong(self, wrong: list[Decided]) -> str:
        groups = defaultdict(list)
        for item in wrong:
            verdict = self.new[item].verdict
            if verdict == Verdict.ERROR:
                groups["Not inspected"].append(item)
            elif not item.confirmed:
                groups["Dismissed, but flagged"].append(item)
            elif verdict.flagged:
                groups["Confirmed and flagged, but not at every marked place"].append(item)
            else:
                groups["Confirmed, but passed"].append(item)
        return " ".join(f"{what}: {_ids(items)}." for what, items in sorted(groups.items()))

    def _old_of(self, item: Decided) -> tuple[str, float | None]:
        if self.old and not self.old[item].error:
            return self.old[item].verdict.value, self.old[item].score
        return item.old_verdict, item.old_score

    def csv(self) -> bytes:
        """Every item, those that are still wrong first."""
        rivals = defaultdict[Decided, list[Decided]](list)
        for item, cost in self.conflicts.items():
            rivals[item] += cost
            for other in cost:
                rivals[other].append(item)

        def line(item: Decided) -> tuple[Any, ...]:
            seen, row = self.new[item], item.row
            reason = self.left_out.get(item, "conflict" if item in self.conflicts else seen.error)
            return (
                *(row.id, files.public(row.url), "confirmed" if item.confirmed else "dismissed"),
                *self._old_of(item),
                *(seen.verdict.value, None if seen.error else seen.score),
                "yes" if self._right(item) else "no",
                *(len(row.boxes or ()), sum(seen.flags(row.boxes)) if row.boxes else 0),
                *("no" if reason else "yes", reason),
                _ids(rivals[item], _MOST_RIVALS),
            )

        return to_csv([_COLUMNS, *map(line, sorted(self.new, key=self._right))])


def _ids(items: Sequence[Decided], most: int = 10) -> str:
    return listed([item.row.id for item in items], most)
