"""The pipeline that every audit runs, on every runner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pickglass.schemas import Row
from pickglass.storage.models import KEPT_LOADED, Shelf
from pickglass.storage.runs import Run

if TYPE_CHECKING:
    from pickglass.transforms import Stage


@dataclass(frozen=True)
class Audit:
    """A `runners.Work`.

    Beam is imported only where it runs, which locally is not the supervisor.
    """

    run: Run
    shelf: Shelf
    evaluating: bool = False
    live: bool = False
    """Whether each result is wanted at once, rather than the most results an hour."""
    stages: bytes | None = None
    """The user's own, from `freeze`."""

    def attach(self, rows: Any, announce: Callable[[Row], None] | None = None) -> Any:
        from apache_beam.internal import pickler

        from pickglass.transforms import CommitResults, Decide, DetectDefects, LoadScans

        scans = (
            rows
            | LoadScans(self.shelf, ahead=0 if self.live else 6, announce=announce)
            | DetectDefects()
        )
        for number, stage in enumerate(pickler.loads(self.stages) if self.stages else (), 1):
            scans |= f"{number}. {type(stage).__name__}" >> stage
        return (
            scans | Decide(self.evaluating) | CommitResults(self.run, seconds=0 if self.live else 2)
        )

    def warm_up(self) -> None:
        for name in list(self.shelf.hashes)[:KEPT_LOADED]:
            self.shelf.model(name).detector.warm_up()

    def give_up(self, row: Row, cause: str) -> None:
        from pickglass.transforms import Decide, Scan

        scan = Scan(row, self.shelf.model(row.model), error=cause)
        result = Decide(self.evaluating).run(scan)
        self.run.commit([result.record], result.counts)


def freeze(stages: Sequence[Stage]) -> bytes | None:
    """With Beam's pickler, which can also send classes that a script or notebook defines."""
    if not stages:
        return None
    from apache_beam.internal import pickler

    return pickler.dumps(list(stages))


def claim(
    run: Run, shelf: Shelf, names: Sequence[str], command: str, stages: Sequence[Stage]
) -> None:
    """Mark the run as belonging to these models, or refuse if it belongs to others."""
    cards = {}
    for model in map(shelf.model, names):
        cards[model.sha256] = {"name": model.name, "vitals": model.card["fit"]["vitals"]} | {
            key: model.card[key] for key in ("format", "kind", "method", "thresholds")
        }
    run.begin(
        cards, set(shelf.hashes.values()), command, [type(stage).__name__ for stage in stages]
    )
