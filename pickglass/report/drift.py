"""Where in a run the scans drifted from what their model knows."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.drift import WINDOW, drifted
from pickglass.schemas.tables import IMAGE_STATISTICS


class Drift:
    def __init__(self, models: dict[str, dict[str, Any]]) -> None:
        """`models` are the run's, by hash."""
        self._models = models
        self._baselines: dict[str, Any] = {}  # by name, since two styles may share one model
        self._waiting: dict[str, np.ndarray] = defaultdict(
            lambda: np.empty((0, 1 + len(IMAGE_STATISTICS)))
        )
        self._found: dict[tuple[str, str], dict[str, Any]] = {}

    def add(self, records: pa.Table) -> None:
        statistics = pc.struct_field(records["detail"], "vitals")
        named = zip(records["model"].to_pylist(), records["model_sha256"].to_pylist(), strict=True)
        self._baselines |= {name: self._models[sha]["vitals"] for name, sha in set(named) if sha}
        table = pa.table(
            {"model": records["model"], "row": records["manifest_row"]}
            | {name: pc.struct_field(statistics, name) for name in IMAGE_STATISTICS}
        ).drop_null()
        values = np.column_stack([column.to_numpy() for column in table.columns[1:]])
        owners = table["model"].combine_chunks().dictionary_encode()
        for number, model in enumerate(owners.dictionary.to_pylist()):
            scans = np.vstack([self._waiting[model], values[owners.indices.to_numpy() == number]])
            while len(scans) >= 1.5 * WINDOW:  # the last window takes up the remainder
                self._judge(model, scans[:WINDOW])
                scans = scans[WINDOW:]
            self._waiting[model] = scans

    def finish(self) -> list[dict[str, Any]]:
        """For each model and statistic that drifted: the worst ratio, its scans and first row."""
        for model, scans in self._waiting.items():
            self._judge(model, scans)
        return list(self._found.values())

    def _judge(self, model: str, scans: np.ndarray) -> None:
        for drift in drifted(scans[:, 1:], self._baselines[model]):
            found = self._found.setdefault(
                (model, drift["vital"]),
                {"model": model, **drift, "scans": 0, "from_row": int(scans[0, 0])},
            )
            found["scans"] += len(scans)
            found["ratio"] = max(
                found["ratio"], drift["ratio"], key=lambda ratio: abs(np.log(ratio))
            )
