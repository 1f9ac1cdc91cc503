"""The addresses that the page asks for. None takes a path: an item is always named by its id."""

import io
from typing import Any

from flask import Flask, Response, abort, jsonify, request, send_file
from werkzeug.exceptions import HTTPException

from pickglass.report.queue import details_of
from pickglass.report.results import Results
from pickglass.report.sheet import RollSheet
from pickglass.schemas import Box, PickglassError
from pickglass.schemas.decisions import basis_of
from pickglass.schemas.tables import Record
from pickglass.server import access, proposals
from pickglass.server.layers import LAYERS, Layers, outlines
from pickglass.server.review import Conflict, Review
from pickglass.storage import files
from pickglass.storage.runs import is_evidence

MOST_BYTES = 32 << 20
"""Of a request."""
_LARGEST_PICTURE = 4096  # pixels a side


def create_app(review: Review, layers: Layers, secret: str | None, user: str) -> Flask:
    """`user` is offered as the reviewer's name. With none, an unnamed one is known by address."""
    app, routes = Flask(__name__, static_folder=None), _Routes(review, layers, user)
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES
    access.guard(app, secret, f"pickglass-{review.key}")
    app.before_request(routes.check_run)
    for rule, view in {
        "/": routes.page,
        "/report.html": routes.page,
        "/state": routes.state,
        "/items": routes.items,
        "/layer": routes.layer,
        "/outlines": routes.outlines,
        "/evidence/<name>": routes.evidence,
        "/<any('hold.csv', 'hold.xlsx', 'decisions.csv'):name>": routes.listed,
        "/roll.<any(html, xlsx):form>": routes.roll,
    }.items():
        app.add_url_rule(rule, rule, view)  # type: ignore[arg-type]
    app.add_url_rule("/decisions", "decide", routes.decide, methods=["POST"])
    for kind in (HTTPException, PickglassError, OSError):
        app.register_error_handler(kind, _refusal)
    return app


def _refusal(error: Exception) -> Response:
    """Plain text, which the page shows as it is."""
    if isinstance(error, HTTPException):
        text, status = error.description or error.name, error.code
    elif isinstance(error, OSError):
        text, status = f"the run's storage failed: {error.strerror or error}", 503
    else:
        text, status = str(error), 422
    return Response(files.redact(text) + "\n", status, mimetype="text/plain")


class _Routes:
    def __init__(self, review: Review, layers: Layers, user: str) -> None:
        self._review, self._run, self._layers, self._user = review, review.run, layers, user

    def check_run(self) -> None:
        """A page left open must not talk to the next run that is served on this port."""
        if request.args.get("run", self._review.key) != self._review.key:
            abort(421, "this address now serves another run")

    def page(self) -> str:
        snapshot, find = self._review.snapshot, request.args.get("find", "").strip()
        if snapshot.sources.records != self._review.lookup.stamp:
            snapshot = self._review.refresh()
        heard, later = self._review.since(snapshot.sources.decisions)
        results = Results.read(self._run, find) if find else snapshot.results
        state = {"heard": heard, "figures": snapshot.name, "records": snapshot.sources.records}
        return results.page.served(state | {"user": self._user, "find": find}, later)

    def state(self) -> Response:
        snapshot = self._review.snapshot
        heard, decisions = self._review.news(request.args.get("heard", ""))
        known = request.args.get("figures") == snapshot.name
        return jsonify(
            heard=heard,
            figures=snapshot.name,
            records=snapshot.sources.records,
            decisions=[each.as_json() for each in decisions],
            fragments=None if known else snapshot.results.page.fragments,
        )

    def decide(self) -> tuple[Response, int]:
        if not request.is_json:
            abort(415, "send decisions as application/json")
        try:
            anonymous = self._user or f"someone at {request.remote_addr}"
            proposed = proposals.parse(request.get_json(silent=True), anonymous)
        except (ValueError, RecursionError) as error:
            abort(400, str(error))
        standing, refused = self._review.decide(proposed)
        conflict = any(isinstance(each, Conflict) for each in refused.values())
        answer = jsonify(
            standing=[each.as_json() for each in standing],
            refused={key: str(error) for key, error in refused.items()},
        )
        return answer, 409 if conflict else 422 if refused else 200

    def items(self) -> Response:
        records, models = self._review.lookup.records(request.args.getlist("id")), self._run.models
        inspected = (each for each in records.values() if each["error"] is None)
        return jsonify([[each["id"], details_of(each, models)] for each in inspected])

    def layer(self) -> Response:
        record, layer = self._record(), request.args.get("layer", "scan")
        if layer not in LAYERS:
            abort(400, f"`layer` is one of {', '.join(LAYERS)}")
        width, height = record["detail"]["width"], record["detail"]["height"]
        x, y = _number("x", 0, width - 1, 0), _number("y", 0, height - 1, 0)
        region = Box(x, y, _number("width", 1, width - x), _number("height", 1, height - y))
        picture = self._layers.draw(record, layer, region, _number("size", 1, _LARGEST_PICTURE))
        return Response(picture, mimetype="image/png")

    def outlines(self) -> Response:
        return jsonify(outlines(self._record()))

    def _record(self) -> Record:
        item = request.args.get("id", "")
        record = self._review.lookup.records([item]).get(item)
        if record is None or record["error"] is not None:
            abort(404, "this run has inspected no such item")
        if request.args.get("basis", basis_of(record)) != basis_of(record):
            abort(409, "its scan or its findings have changed: reload the page")
        return record

    def evidence(self, name: str) -> Response:
        url = f"{self._run.url}/evidence/{name}"
        if not (is_evidence(name) and files.exists(url) and not files.is_link(url)):
            abort(404, "this run has no such picture")
        return Response(files.read_bytes(url), mimetype="image/jpeg")

    def listed(self, name: str) -> Response:
        content = self._review.refresh().results.lists.file(name)
        if content is None:
            abort(404, "there is no workbook of a run that is unfinished, or holds very many items")
        return _download(content, name)

    def roll(self, form: str) -> Any:
        sheet = RollSheet.of(request.args.get("roll", ""), [self._run])
        return sheet.page() if form == "html" else _download(sheet.workbook(), f"{sheet.stem}.xlsx")


def _number(name: str, least: int, most: int, default: int | None = None) -> int:
    """From the query; by default, `most`."""
    if name not in request.args:
        return most if default is None else default
    number = request.args.get(name, type=int)
    if number is None or not least <= number <= most:
        abort(400, f"`{name}` is a whole number from {least} to {most}")
    return number


def _download(content: bytes, name: str) -> Response:
    return send_file(io.BytesIO(content), as_attachment=True, download_name=name)
