"""A run's page: as `report.html`, which stands alone, and as `pickglass review` serves it."""

import contextlib
import hashlib
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from pickglass.models.drawing import HEAT_TOP
from pickglass.models.grading import Grading
from pickglass.report import lists, roll_map
from pickglass.report.mistakes import Mistakes, worst_mistakes
from pickglass.report.notices import notices
from pickglass.report.templating import data_url, templates
from pickglass.schemas.decisions import MOST_NAME, MOST_NOTE, Decision
from pickglass.storage import files
from pickglass.storage.runs import Run

_EMBEDDED = 300  # pictures within the page; the rest load from beside it as they come into view
_SCRIPTS = ("dom", "items", "decisions", "server", "cards", "viewer", "queue", "exports", "main")


@cache
def script() -> str:
    """The page's one script, whose files share a scope."""
    parts = (templates().get_template(f"script/{name}.js").render() for name in _SCRIPTS)
    return "\n".join(['"use strict";', *parts])


@lru_cache(maxsize=1)
def _mistakes(run: Run, _stamp: str) -> Mistakes:
    """Drawing them reads scans, and no decision changes them."""
    return worst_mistakes(run)


class Page:
    def __init__(
        self,
        run: Run,
        summary: dict[str, Any],
        queue: dict[str, Any],
        decisions: list[Decision],
        has_workbook: bool,
    ) -> None:
        """`queue` is from `Queue.finish`, and `decisions` are those that stand."""
        self._run, self._decisions = run, decisions
        self._pictures = [details["picture"] for _, details in queue["details"][:_EMBEDDED]]
        metrics = run.metrics if summary.get("status") else {}
        self._context: dict[str, Any] = {
            "name": files.leaf(str(run)),
            "run": summary,
            "queue": htmlsafe_json_dumps(queue, separators=(",", ":")),
            "metrics": metrics,
            "mistakes": metrics and _mistakes(run, files.stat(f"{run.url}/metrics.json")[1]),
            "notices": notices(summary),
            "rules": Grading(**summary["grading"]).rules,
            "windows": run.windows,
            "heat_top": HEAT_TOP,
            "has_workbook": has_workbook,
        }

    def offline(self) -> str:
        def embed(path: str) -> tuple[str, str]:
            with contextlib.suppress(FileNotFoundError):
                return path, data_url(files.read_bytes(f"{self._run.url}/{path}"))
            return path, path

        pictures = dict(files.overlapped(embed, filter(None, self._pictures), self._run.url))
        return self._render(None, (), pictures)

    def served(self, server: dict[str, Any], later: Iterable[Decision]) -> str:
        """`server` is for `server.js`; `later` are decisions made since the page was gathered."""
        return self._render(server, later, {})

    @cached_property
    def fragments(self) -> dict[str, Any]:
        """The parts that follow decisions, as HTML. Each roll's comes with a digest of it."""
        return self._fragments(served=True)

    def _fragments(self, served: bool) -> dict[str, Any]:
        def render(name: str) -> str:
            return templates().get_template(name).render(self._context)

        panel = templates().get_template("rolls.html").module.panel  # type: ignore[attr-defined]
        graded = self._context["run"]["rolls"]
        most = roll_map.marks_allowed([len(roll["defects"]) for roll in graded])
        rolls = [str(panel(roll, served, most)) for roll in graded]
        return {
            "summary": render("summary.html"),
            "grades": render("grades.html"),
            "rolls": [(hashlib.sha256(each.encode()).hexdigest()[:12], each) for each in rolls],
        }

    def _render(
        self, server: dict[str, Any] | None, later: Iterable[Decision], pictures: dict[str, str]
    ) -> str:
        settings = {
            "key": self._run.key,
            "name": self._context["name"],
            "server": server,
            "decisions": [each.as_json() for each in (*self._decisions, *later)],
            "pictures": pictures,
            "limits": {"name": MOST_NAME, "note": MOST_NOTE},
            "exports": {"hold": lists.HOLD, "decided": lists.DECIDED, "left": lists.REPLACED},
        }
        fragments = self.fragments if server else self._fragments(served=False)
        template = templates().get_template("report.html")
        return template.render(
            self._context, settings=settings, fragments=fragments, script=script(), served=server
        )
