"""`report.html` and `hold.csv`."""

import base64
import contextlib
import hashlib
from functools import cache
from typing import Any

import jinja2

from pickglass.models.drawing import HEAT_TOP
from pickglass.report.mistakes import worst_mistakes
from pickglass.report.queue import gather
from pickglass.report.rolls import describe_coverage
from pickglass.report.summary import Summary, notices
from pickglass.storage import files
from pickglass.storage.runs import Run

_EMBEDDED = 300  # pictures within the page; the rest load from beside it as they come into view


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pickglass.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["commas"] = lambda value: f"{value:,.0f}"
    environment.filters["coverage"] = describe_coverage
    return environment


def write_page(run: Run, figures: dict[str, Any], summary: Summary) -> None:
    metrics = run.metrics
    queue = gather(run, summary, bool(metrics))
    files.write_bytes(f"{run.url}/hold.csv", bytes(queue.hold_list))
    shown = [
        entry
        for entry in (*queue.entries[:_EMBEDDED], *queue.misses, *queue.false_alarms)
        if entry["picture"]
    ]

    def embed(entry: dict[str, Any]) -> None:
        with contextlib.suppress(FileNotFoundError):
            entry["picture"] = (
                "data:image/jpeg;base64,"
                + base64.b64encode(files.read_bytes(f"{run.url}/{entry['picture']}")).decode()
            )

    list(files.overlapped(embed, shown, run.url))
    # Decisions are remembered by this key, so two runs with the same ids do not share them.
    key = hashlib.sha256(str(run).encode()).hexdigest()[:16]
    data = {
        "key": key,
        "name": files.leaf(run.url),
        "columns": queue.columns,
        "entries": queue.entries,
        "held": queue.held,
        "misses": queue.misses,
        "falseAlarms": queue.false_alarms,
    }
    page = (
        templates()
        .get_template("report.html")
        .render(
            run=figures,
            data=data,
            metrics=metrics,
            mistakes=worst_mistakes(run) if metrics else None,
            notices=notices(figures),
            windows=run.windows,
            heat_top=HEAT_TOP,
        )
    )
    files.write_bytes(f"{run.url}/report.html", page.encode())
