"""What a watched run stores besides its results: the scans that are waiting, and its windows."""

import time
from dataclasses import asdict
from typing import Any

from pickglass.schemas import Row
from pickglass.schemas.tables import among
from pickglass.storage import files
from pickglass.storage.manifests.naming import Naming
from pickglass.storage.runs import Run, not_reached

_WAITING, _NAMING = "pending/waiting.parquet", "naming.json"
_MOST_WINDOWS = 10_000


def kept_naming(run: Run) -> Naming:
    """What a watched run's paths say. Any other run has none."""
    return Naming(**files.read_json(f"{run.url}/{_NAMING}"))


def keep_naming(run: Run, naming: Naming) -> None:
    """What it leaves out stays as the run has it."""
    given = {name: value for name, value in asdict(naming).items() if value is not None}
    if given:
        files.write_json(f"{run.url}/{_NAMING}", asdict(kept_naming(run)) | given)


def note_waiting(run: Run, rows: list[Row]) -> None:
    """Store which scans have arrived, and may have no result yet."""
    if rows:
        files.write_table(f"{run.url}/{_WAITING}", not_reached(rows))
    else:
        run.remove(_WAITING)


def give_up_waiting(run: Run) -> None:
    """Commit an error for each waiting scan that has no result in the compacted run."""
    if not files.exists(url := f"{run.url}/{_WAITING}"):
        return
    waiting = {each["id"]: each for each in files.read_table(url).to_pylist()}
    for records in run.records(["id", "manifest_row"]):
        for stored in among(records, list(waiting)).to_pylist():
            if stored["manifest_row"] >= waiting[stored["id"]]["manifest_row"]:
                del waiting[stored["id"]]
    if waiting:
        run.commit(list(waiting.values()))
    files.remove(url)


def note_window(window: dict[str, Any], run: Run, job: str) -> None:
    """Any worker may hand in the counts of a window."""
    files.write_json(f"{run.url}/windows/{time.time_ns():020}.json", window | {"job": job})


def gather_windows(run: Run) -> list[dict[str, Any]]:
    """Move those handed in to `windows.json`, which keeps the latest, and return them.

    A job that goes back to a checkpoint counts the scans since then again, so a window replaces
    those of its job from its own number on.
    """
    urls = [f"{run.url}/windows/{name}" for name in files.names(f"{run.url}/windows")]
    if not (new := list(map(files.read_json, urls))):
        return []
    windows = run.windows
    for window in new:
        while (
            windows
            and windows[-1].get("job") == window.get("job", "")
            and windows[-1]["number"] >= window["number"]
        ):
            windows.pop()
        windows.append(window)
    files.write_json(f"{run.url}/windows.json", {"windows": windows[-_MOST_WINDOWS:]})
    files.remove_all(urls)
    return new
