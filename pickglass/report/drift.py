"""Where in a run the scans drifted from what their model knows."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.models.drift import WINDOW, drifted
from pickglass.schemas.tables import VITALS


class Drift:
    def __init__(self, models: dict[str, dict[str, Any]]) -> None:
        """`models` are the run's, by hash."""
        self._models = models
        self._waiting: dict[str, np.ndarray] = defaultdict(lambda: np.empty((0, 1 + len(VITALS))))
        self._found: dict[tuple[str, str], dict[str, Any]] = {}

    def add(self, records: pa.Table) -> None:
        vitals = pc.struct_field(records["detail"], "vitals")
        table = pa.table(
            {"model": records["model_sha256"], "row": records["manifest_row"]}
            | {name: pc.struct_field(vitals, name) for name in VITALS}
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
        """For each model and vital that drifted: the worst ratio, its scans, and its first row."""
        for model, scans in self._waiting.items():
            self._judge(model, scans)
        return list(self._found.values())

    def _judge(self, model: str, scans: np.ndarray) -> None:
        card = self._models[model]
        for drift in drifted(scans[:, 1:], card["vitals"]):
            found = self._found.setdefault(
                (model, drift["vital"]),
                {"model": card["name"], **drift, "scans": 0, "from_row": int(scans[0, 0])},
            )
            found["scans"] += len(scans)
            found["ratio"] = max(
                found["ratio"], drift["ratio"], key=lambda ratio: abs(np.log(ratio))
            )
