"""Charting many runs, night by night."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pickglass.report import trend_page, trend_table
from pickglass.report.trend_run import tally_run
from pickglass.schemas import InputError
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.manifests.cells import word
from pickglass.storage.runs import Run


@dataclass(frozen=True)
class Trend:
    table: pa.Table
    """As in `trend.parquet`."""
    repeated: list[str]
    """The paths that were left out, for being a run that was already given or a copy of one."""


def trend(
    runs: files.PathLike | Run | Iterable[files.PathLike | Run],
    output: files.PathLike | None = None,
    *,
    by: str | Sequence[str] | None = None,
    night_starts: int = 12,
    progress: Progress = quietly,
) -> Trend:
    """Add up runs by night: their flag rate, confirmed rate, points, kinds, shade and drift.

    Args:
        runs: run folders, or folders of them. They need no labels, and may be unfinished.
        output: a folder for `index.html` and `trend.parquet`. With none, nothing is written.
        by: columns of the items, by whose values to give the figures too.
        night_starts: the hour of local time at which one night ends and the next begins.
        progress: told how many runs have been read, and their total.

    Raises:
        InputError: before anything is written.
    """
    if not 0 <= night_starts < 24:
        raise InputError(f"a night starts at an hour from 0 to 23, not {night_starts}")
    url = None if output is None else files.absolute(output)
    given = [runs] if isinstance(runs, str | os.PathLike | Run) else runs
    opened, repeated = _once_each(run for path in given for run in _runs_at(path, url))
    if not opened:
        raise InputError("no run folder was given")
    if url:
        _check_output(url)
    columns = _columns([by] if isinstance(by, str) else by or (), opened)
    tallied = []
    for run, name in zip(opened, _names(opened), strict=True):
        try:
            tallied.append(tally_run(run, name, columns, night_starts))
        except pa.ArrowInvalid as error:
            raise InputError(f"{run} is damaged: {error}") from error
        progress("Reading runs", len(tallied), len(opened))
    tallied.sort(key=lambda run: (run.nights[0], run.began, run.name))
    table = trend_table.trend_table(tallied, columns)
    if url:
        page = trend_page.trend_page(tallied, columns, repeated)
        files.write_table(f"{url}/trend.parquet", table)
        files.write_bytes(f"{url}/index.html", page.encode())
    return Trend(table, repeated)


def _runs_at(path: files.PathLike | Run, output: str | None) -> Iterator[Run]:
    """The run at a path, or those directly within it."""
    url = path.url if isinstance(path, Run) else files.absolute(path)
    if not _is_run(url):
        inner = [f"{url}/{name}" for name in files.names(url)] if files.is_folder(url) else []
        if found := list(filter(_is_run, inner)):
            yield from map(Run.open, found)
            return
        if url == output or (url.endswith(".log") and files.exists(url)):  # as `runs/*` gives
            return
    yield Run.open(url)


def _is_run(url: str) -> bool:
    return files.exists(f"{url}/pickglass.json")


def _once_each(runs: Iterable[Run]) -> tuple[list[Run], list[str]]:
    """The runs that differ, and the paths of the others."""
    kept, repeated = dict[tuple[str, str], Run](), []
    for run in runs:
        # Old runs of the same models share a key, so a copy is known by its timings as well.
        place = os.path.realpath(run.url) if files.is_local(run.url) else run.url
        identity = run.key, str(run.summary.get("timings") or place)
        if kept.setdefault(identity, run) is not run:
            repeated.append(str(run))
    return list(kept.values()), repeated


def _names(runs: list[Run]) -> list[str]:
    """Each one's folder, with as many of those above it as tell it from the others."""
    paths, depths = [str(run).split("/") for run in runs], [1] * len(runs)
    for _ in range(max(map(len, paths))):
        names = ["/".join(path[-depth:]) for path, depth in zip(paths, depths, strict=True)]
        counts = Counter(names)
        depths = [depth + (counts[name] > 1) for name, depth in zip(names, depths, strict=True)]
    return names


def _columns(asked: Sequence[str], runs: list[Run]) -> list[str]:
    """Those asked for, as the items spell them. It is enough that one run has each."""
    if not asked:
        return []
    known = {"run_name": pa.string()}
    for run in runs:
        for part in _first_part(run):
            known |= {each.name: each.type for each in part.schema if each.name != "detail"}
    usable = [name for name, kind in known.items() if not pa.types.is_nested(kind)]
    spelt = {word(name): name for name in usable} | {name: name for name in usable}
    columns = []
    for name in asked:
        if found := spelt.get(name) or spelt.get(word(name)):
            columns.append(found)
        elif name != "night":  # which the figures are always by
            cause = "its cells are lists" if name in known else "no run has such a column"
            raise InputError(f"cannot chart by {name!r}: {cause}. They have {', '.join(usable)}")
    return list(dict.fromkeys(columns))


def _first_part(run: Run) -> Iterator[pa.Table]:
    for folder in ("items", "pending"):
        for part in run.parts(folder)[:1]:
            try:
                yield files.read_table(run.part_url(part, folder))
            except pa.ArrowInvalid as error:
                raise InputError(f"{run} is damaged: {error}") from error


def _check_output(url: str) -> None:
    """An earlier trend is replaced, and nothing else."""
    shown = files.redact(url)
    if files.exists(url) and not files.is_folder(url):
        raise InputError(f"{shown} is a file: give a folder")
    present = files.names(url)
    if any(name == "pickglass.json" or name.startswith("part-") for name in present):
        raise InputError(f"{shown} holds a run's results: choose another folder")
    for name, is_ours in (("index.html", _is_our_page), ("trend.parquet", _is_our_table)):
        if name in present and not is_ours(f"{url}/{name}"):
            raise InputError(
                f"{shown} is not a trend's folder, and its {name} would be overwritten: "
                "choose another"
            )


def _is_our_page(url: str) -> bool:
    page = files.read_bytes(url)
    return b'content="pickglass"' in page and trend_page.MARK in page


def _is_our_table(url: str) -> bool:
    try:
        return files.read_table(url).schema.metadata == trend_table.MARK
    except pa.ArrowInvalid:
        return False
