"""Taking a file of decisions into a run."""

import getpass
import hashlib
import uuid
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pickglass.schemas import InputError
from pickglass.schemas.decisions import CONFIRMED, DISMISSED, Decision, basis_of, settled
from pickglass.schemas.tables import Record
from pickglass.schemas.wording import counted, listed
from pickglass.storage import files
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.lookup import Lookup
from pickglass.storage.manifests import cells
from pickglass.storage.manifests.tables import read_table
from pickglass.storage.runs import Run

MOST_BYTES = 500_000_000
_WORDS = {
    **dict.fromkeys((CONFIRMED, "confirm"), CONFIRMED),
    **dict.fromkeys((DISMISSED, "dismiss"), DISMISSED),
    "undecided": None,
}


def login_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have none
        return "someone"


@dataclass(frozen=True)
class _Line:
    number: int
    decision: str | None
    cells: dict[str, str | None]


class _Left(Exception):
    """A row is not taken, for this reason."""


def take_decisions(run: Run, path: files.PathLike) -> list[str]:
    """Add a file's decisions to the run's record: all of them, or none if any makes no sense.

    Returns:
        Sentences that say how many were taken, and which were left and why.
    """
    url = files.absolute(path)
    try:
        lines, source = _read(url)
    except OSError as error:
        raise InputError(files.redact(f"cannot read {url}: {error.strerror or error}")) from error
    log, taken, left = DecisionLog(run), [], defaultdict(list)
    # A file that does not say which scan it means stays with those that it was first taken for.
    bases = defaultdict(set)
    for each in log.since(0):
        if each.key.startswith(source):
            bases[each.id].add(each.basis)
    for line, record in _matched(lines, run, url):
        try:
            meant = {basis} if (basis := line.cells.get("review_basis")) else bases[record["id"]]
            before = log.latest(record["id"], basis_of(record))
            decision = _decision(line, record, meant, before)
            if not (meant and before and _same(decision, before)):
                taken.append(replace(decision, key=f"{source}-{uuid.uuid4().hex[:12]}"))
        except _Left as reason:
            left[str(reason)].append(record["id"])
        except ValueError as error:
            raise InputError(f"{files.redact(url)}, row {line.number}: {error}") from error
    if taken:
        log.append(taken)
    return [f"Took {counted(len(taken), 'new decision')}."] + [
        f"Left {len(ids):,} because {reason}: {listed(ids)}." for reason, ids in left.items()
    ]


def _read(url: str) -> tuple[list[_Line], str]:
    """The rows that have a decision, and a digest of the file as it was saved."""
    if (stat := files.stat(url))[0] > MOST_BYTES:
        raise InputError(f"{files.redact(url)} is over the limit of {MOST_BYTES:,} bytes")
    sheet, lines = read_table(url, "id"), []
    names = list(map(cells.word, sheet.schema.names))
    if names.count("decision") != 1 or names.count("id") != 1:
        raise InputError(f"{files.redact(url)} needs one `id` column and one `decision` column")
    for number, line in sheet.lines():
        values = dict(zip(names, line, strict=True))
        if (word := cells.word(values["decision"] or "")) in _WORDS:
            lines.append(_Line(number, _WORDS[word], values))
        elif word:
            raise InputError(
                f"{files.redact(url)}, row {number}: a decision is {CONFIRMED}, {DISMISSED} or "
                f"undecided, not {values['decision']!r}. Nothing was taken"
            )
    return lines, hashlib.sha256(stat[1].encode() + files.read_bytes(url)).hexdigest()[:16]


def _matched(lines: list[_Line], run: Run, url: str) -> list[tuple[_Line, Record]]:
    """Each item's one line, with its record."""
    records = Lookup(run).records(line.cells["id"] or "" for line in lines)
    found: dict[str, tuple[_Line, Record]] = {}
    unknown = []
    for line in lines:
        if (record := records.get(written := line.cells["id"] or "")) is None:
            unknown.append(f"{written!r} (row {line.number})")
        elif (first := found.setdefault(record["id"], (line, record))[0]).decision != line.decision:
            raise InputError(
                f"{files.redact(url)}: rows {first.number} and {line.number} disagree about "
                f"{written!r}. Nothing was taken"
            )
    if unknown:
        raise InputError(
            f"{run} has no result for {listed(unknown)} of {files.redact(url)}. Nothing was taken. "
            "If a spreadsheet has changed ids such as 007, begin from hold.xlsx"
        )
    return list(found.values())


def _decision(line: _Line, record: Record, meant: set[str], before: Decision | None) -> Decision:
    """What a line leaves unsaid stays as it was `before`."""
    if record["error"] is not None:
        raise _Left("what was not inspected stays held")
    if record.get("control"):
        raise _Left("controls are not decided")
    if meant and basis_of(record) not in meant:
        raise _Left("the scan or its findings have changed since")
    boxes = cells.boxes(line.cells.get("boxes"))
    if boxes is None:
        boxes = before.boxes if before and line.decision else ()
    note = (
        line.cells.get("review_note") or line.cells.get("note") or (before.note if before else "")
    )
    by, time = line.cells.get("reviewed_by") or login_name(), _time(line.cells.get("reviewed_at"))
    decision = Decision(record["id"], basis_of(record), line.decision, boxes, note, by, time)
    decision = settled(decision, record)
    if before and not _same(decision, before) and _overlooks(line, decision, before):
        raise _Left("the run has a later decision, or one that its reviewer had not seen")
    # A row that was exported and then edited still names its first reviewer.
    return (
        replace(decision, by=login_name(), time="") if before and time == before.time else decision
    )


def _overlooks(line: _Line, decision: Decision, before: Decision) -> bool:
    """Nobody releases an item over a decision that they had not seen. A bare list may."""
    if decision.time and decision.time < before.time:
        return True
    own_change = decision.time and decision.by == before.by
    unseen = "review_after" in line.cells and _time(line.cells.get("review_after")) != before.time
    return unseen and not own_change and decision.decision != CONFIRMED


def _same(one: Decision, other: Decision) -> bool:
    return (one.decision, one.boxes, one.note) == (other.decision, other.boxes, other.note)


def _time(cell: str | None) -> str:
    """As `Decision.time`; empty, which means now, if a spreadsheet has made it ambiguous."""
    try:
        return datetime.fromisoformat(cell or "").astimezone(UTC).isoformat(timespec="microseconds")
    except ValueError, OverflowError:
        return ""
