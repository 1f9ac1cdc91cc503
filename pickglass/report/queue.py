"""What the page is told of the items: a line for each, and the findings of the worst."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.report.lists import own_columns
from pickglass.report.standing import PASS, Items, Standing
from pickglass.schemas.candidates import flagged
from pickglass.schemas.decisions import basis_of
from pickglass.schemas.inspection import TOP_SCORE
from pickglass.schemas.tables import Record
from pickglass.storage.runs import evidence_path

MOST_LISTED, MOST_DETAILED = 200_000, 20_000
_MOST_FINDINGS = 200_000  # of all the detailed items together
_LINE = (
    "id",
    "score",
    "verdict",
    "own",
    "doubted",
    "lapsed",
    "model",
    "error",
    "image_path",
    "unit",
)


def details_of(record: Record, models: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """All that is needed to decide an item that was inspected. `models` are the run's."""
    detail = record["detail"]
    return {
        "basis": basis_of(record),
        "url": detail["url"],
        "verdict": record["verdict"],
        "detector": models[record["model_sha256"]]["kind"],
        "layers": bool(detail["segmented"]),
        "size": [detail["width"], detail["height"]],
        "findings": [
            [
                *(each[key] for key in ("x", "y", "width", "height", "label")),
                round(each["score"], 2),
            ]
            for each in flagged(detail)
        ],
        "tiles": detail["tiles"],
        "picture": detail["tiles"] and evidence_path(record["id"]),
    }


class Queue:
    """Goods only, worst first. Memory is bounded by `MOST_LISTED`."""

    def __init__(self, standing: Standing, find: str = "") -> None:
        """With `find`, it has only the items whose ids contain that, in any case."""
        self._find, self._lines = find, list[pa.Table]()
        self._models = standing.models
        self._details: list[tuple[float, str, dict[str, Any]]] = []
        self._columns: list[str] = []
        self._total = 0

    def add(self, items: Items) -> None:
        records, chosen = items.records, items.goods
        if self._find:
            matches = pc.match_substring(records["id"], self._find, ignore_case=True)
            chosen = chosen & matches.to_numpy()
        # By verdict, then by score. What has passed but is held comes before other passes.
        scores = records["score"].fill_null(0).to_numpy()
        ranks = 2 * items.own + ~items.held * (items.own == PASS)
        ranks = ranks - np.minimum(scores, TOP_SCORE) / (2 * TOP_SCORE)
        columns = own_columns(records)
        self._columns = list(dict.fromkeys([*self._columns, *columns]))
        holdable = items.held | (items.verdicts < PASS)  # a decision in the page may hold it again
        holdable[list(items.notable)] = True
        needed = pc.and_(pc.not_equal(records["image_path"], records["id"]), pa.array(holdable))
        line = {
            "rank": ranks,
            **{name: records[name] for name in ("id", "score", "model", "error")},
            "verdict": items.verdicts,
            "own": items.own,
            "doubted": items.doubted,
            "lapsed": pa.array(items.lapsed, pa.string()),
            "image_path": pc.if_else(needed, records["image_path"], None),
            "unit": pa.array(items.units, pa.string()),
            **{f"_{name}": records[name] for name in columns},
        }
        self._lines.append(pa.table(line).filter(chosen))
        self._total += int(chosen.sum())
        for place, record in items.notable.items():
            if chosen[place] and record["error"] is None:
                self._details.append((ranks[place], record["id"], details_of(record, self._models)))
        if sum(map(len, self._lines)) > 2 * MOST_LISTED or len(self._details) > 2 * MOST_DETAILED:
            self._keep_worst()

    def _keep_worst(self) -> None:
        lines = pa.concat_tables(self._lines, promote_options="permissive")
        self._lines = [lines.take(pc.sort_indices(lines["rank"])[:MOST_LISTED])]
        self._details = sorted(self._details, key=lambda each: each[0])[:MOST_DETAILED]

    def finish(self) -> dict[str, Any]:
        """For the page's script: see `items.js`."""
        if not self._lines:
            none: dict[str, Any] = {name: {"values": []} for name in _LINE} | {"id": []}
            return {"total": 0, "lines": none, "columns": [], "details": []}
        self._keep_worst()
        (lines,) = self._lines
        sizes = np.cumsum([len(details["findings"]) for *_, details in self._details])
        detailed = self._details[: np.searchsorted(sizes, _MOST_FINDINGS, side="right")]
        return {
            "total": self._total,
            "lines": {
                "id": lines["id"].to_pylist(),
                "score": [score and round(score, 3) for score in lines["score"].to_pylist()],
                **{name: _coded(lines[name]) for name in _LINE[2:]},
            },
            "columns": [[name, _coded(lines[f"_{name}"], text=True)] for name in self._columns],
            "details": [[item, details] for _, item, details in detailed],
        }


def _coded(column: pa.ChunkedArray, text: bool = False) -> dict[str, list[Any]]:
    """Its distinct values, and each row's place among them unless all rows have the same."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    values = coded.dictionary.to_pylist()
    return {
        "values": [str(each) if text and each is not None else each for each in values],
        "codes": coded.indices.to_numpy().tolist() if len(values) > 1 else [],
    }
