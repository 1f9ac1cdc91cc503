"""All that follows from a run's records, its rules and its decisions, in one pass over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pickglass.report.lists import Lists
from pickglass.report.page import Page
from pickglass.report.queue import Queue
from pickglass.report.standing import ERROR, VERDICTS, Items, Standing
from pickglass.report.summary import Summary
from pickglass.schemas.decisions import Decision
from pickglass.schemas.tables import renamed
from pickglass.storage import files
from pickglass.storage.runs import Run


@dataclass(frozen=True)
class Results:
    summary: dict[str, Any]
    """As `run.json`; but with no `status` if the run is not complete."""
    page: Page
    lists: Lists

    @classmethod
    def read(cls, run: Run, find: str = "") -> Results:
        """Writes nothing. With `find`, the page lists only the items whose ids contain that."""
        return cls._gather(run, run.summary, find, restate=False)

    @classmethod
    def write(cls, run: Run, facts: dict[str, Any]) -> Results:
        """Write the lists and the report. With a complete run's `facts`, also `run.json`."""
        results = cls._gather(run, facts, "", restate=bool(facts))
        run.check_writer()
        if not results.lists.has_workbook:
            run.remove("hold.xlsx")
        for name, content in results.lists.files():
            files.write_bytes(f"{run.url}/{name}", content)
        files.write_bytes(f"{run.url}/report.html", results.page.offline().encode())
        if facts:
            files.write_json(f"{run.url}/run.json", results.summary)
        return results

    @classmethod
    def _gather(cls, run: Run, facts: dict[str, Any], find: str, restate: bool) -> Results:
        standing = Standing.of(run)
        summary, lists = Summary(standing), Lists(standing, bool(facts))
        queue, decisions = Queue(standing, find), list[Decision]()
        had_rules = restate and files.exists(f"{run.url}/grading.json")
        for number, items in zip(standing.numbers, standing.parts(), strict=True):
            summary.add(items)
            lists.add(items)
            queue.add(items)
            decisions += items.decisions.values()
            if had_rules or (restate and "unit" in items.records.column_names):
                _restate(run, number, items, standing.grading.pass_smaller)
        figures = facts | summary.finish()
        return cls(
            figures, Page(run, figures, queue.finish(), decisions, lists.has_workbook), lists
        )


def _restate(run: Run, part: int, items: Items, by_size: bool) -> None:
    """Give `items/` the verdicts of the size rule and of units, beside each scan's own."""
    view = items.records.drop_columns("detail")
    if by_size or "unit" in view.column_names:
        view = view.rename_columns(renamed(view.column_names, ["scan_verdict"]))
        view = view.append_column("scan_verdict", view["verdict"])
        partly = pa.array((items.verdicts == ERROR) & (items.own != ERROR))
        for name, column in {
            "verdict": pa.array(VERDICTS[items.verdicts], pa.string()),
            "error": pc.if_else(
                partly, "another view of its unit was not inspected", view["error"]
            ),
        }.items():
            view = view.set_column(view.column_names.index(name), name, column)
    stored = files.read_table(url := run.part_url(part, "items"))
    if stored.column_names != view.column_names or not np.array_equal(
        stored["verdict"], view["verdict"]
    ):
        run.check_writer()
        files.write_table(url, view)
