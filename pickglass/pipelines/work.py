"""The pipeline that every audit runs, on every runner."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pickglass.pipelines.stages import CustomStages
from pickglass.schemas import Row
from pickglass.storage.manifests.naming import Naming
from pickglass.storage.models import KEPT_LOADED, ModelStore
from pickglass.storage.runs import Run


@dataclass(frozen=True)
class Audit:
    """A `supervisor.Work`.

    Beam is imported only where it runs, which locally is not the supervisor.
    """

    run: Run
    store: ModelStore
    evaluating: bool = False
    live: bool = False
    """Whether each result is wanted at once, rather than the most results an hour."""
    stages: CustomStages = field(default_factory=lambda: CustomStages([]))
    naming: Naming = field(default_factory=Naming)
    """In a watch, what its scans' paths say."""

    def attach(self, rows: Any, announce: Callable[[Row], None] | None = None) -> Any:
        from pickglass.transforms import CommitResults, Decide, DetectDefects, LoadScans

        return (
            rows
            | LoadScans(self.store, ahead=0 if self.live else 6, announce=announce)
            | DetectDefects(*self.stages.load())
            | Decide(self.evaluating)
            | CommitResults(self.run, seconds=0 if self.live else 2)
        )

    def style_of(self, item: str) -> str | None:
        """The model of a watched folder's scan; or what it asks for, if no model has that name."""
        return self.store.chosen(self.naming.row(item, item, 0).model)

    def warm_up(self) -> None:
        for name in list(self.store.hashes)[:KEPT_LOADED] if self.live else ():
            self.store.model(name).detector.warm_up()

    def give_up(self, row: Row, cause: str) -> None:
        from pickglass.transforms import Decide
        from pickglass.transforms.load import LoadFn

        scan = replace(LoadFn(self.store).start(row), error=cause)
        result = Decide(self.evaluating).run(scan)
        self.run.commit([result.record], result.counts)

    def claim(self, names: Iterable[str], command: str) -> None:
        """Mark the run as belonging to the models of these names, or refuse if it is others'."""
        cards: dict[str, dict[str, Any]] = {}
        for model in map(self.store.model, names):
            card = {key: model.card[key] for key in ("format", "kind", "method", "thresholds")}
            card |= {"name": model.name, "names": [], "vitals": model.card["fit"]["vitals"]}
            figures = model.card["fit"]["figures"]
            card |= {key: figures.get(key) for key in ("line_width", "cloth_width")}
            card |= {"range": model.value_range} if model.value_range else {}
            cards.setdefault(model.sha256, card)["names"].append(model.name)
        available = set(self.store.hashes.values())
        self.run.begin(cards, available, command, self.stages.names, self.stages.settings)
