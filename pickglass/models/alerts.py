"""What someone should be told at once: a jump in a stream's flag rate, or an audit's faults."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pickglass.models.rates import wilson
from pickglass.schemas.wording import counted

type Alert = dict[str, Any]
"""Its `kind`, its style as `model`, a `message` that names the style, and the kind's own facts."""

_MEMORY = 2000  # scans; older windows fade from the usual rate
_FEWEST = 3  # flagged scans that can make an alert of a rate
_HIGH = 0.2  # a flag rate that ordinary production stays under
_LISTED = 100  # ids, controls or rolls in one alert


def alert(kind: str, model: str | None, text: str, **facts: Any) -> Alert:
    return {"kind": kind, "model": model, "message": f"{model}: {text}" if model else text, **facts}


def alert_for_all(kind: str, models: Iterable[str], text: str, **facts: Any) -> Alert:
    """Of a fault that touches every style. It has a `model` only if there is just one."""
    names = sorted(models)
    return alert(kind, names[0] if len(names) == 1 else None, text, models=names, **facts)


@dataclass(frozen=True)
class Count:
    """Scans, and how many of them did not pass."""

    scans: int = 0
    flagged: int = 0

    def __add__(self, other: Count) -> Count:
        return Count(self.scans + other.scans, self.flagged + other.flagged)

    def __str__(self) -> str:
        return f"{self.rate:.0%} ({self.flagged:,} of {self.scans:,})"

    @property
    def rate(self) -> float:
        return self.flagged / self.scans

    def above(self, rate: float) -> bool:
        """Whether its own rate is higher by more than chance would explain."""
        return self.flagged >= _FEWEST and wilson(self.flagged, self.scans)[0] > rate


type ByStyle = dict[str | None, Count]


def add_up(counts: Iterable[ByStyle]) -> ByStyle:
    total: ByStyle = {}
    for each in counts:
        total |= {model: total.get(model, Count()) + count for model, count in each.items()}
    return total


def _high_rate(model: str | None, count: Count) -> Iterator[Alert]:
    if count.above(_HIGH):
        yield alert("high_flag_rate", model, f"the flag rate is {count}", **vars(count))


@dataclass
class RateMonitor:
    """Takes a stream's windows in turn, and remembers each style's usual rate."""

    usual: ByStyle = field(default_factory=dict)
    windows: int = 0
    streaks: Counter[str | None] = field(default_factory=Counter)
    """For each style, how many of its latest windows have jumped."""

    def report(self, end: float, counts: ByStyle) -> dict[str, Any]:
        """An entry of `windows.json`. Its `alert` is the text of all its `alerts`, or None."""
        self.windows += 1
        styles = sorted(counts.items(), key=lambda pair: pair[0] or "")
        alerts = [each for model, count in styles for each in self._take(model, count)]
        return {
            "number": self.windows,
            "end": end,
            **vars(sum(counts.values(), Count())),
            "styles": [{"model": model, **vars(count)} for model, count in styles],
            "alert": "; ".join(each["message"] for each in alerts) or None,
            "alerts": alerts,
        }

    def _take(self, model: str | None, window: Count) -> Iterator[Alert]:
        usual = self.usual.get(model, Count())
        if not usual.scans:  # or a style that fails from its first scan would never be told of
            yield from _high_rate(model, window)
        elif _jumped(window, usual):
            self.streaks[model] += 1
            text = f"the flag rate jumped to {window}, from {usual.rate:.0%}"
            facts = {"usual_rate": usual.rate, "in_a_row": self.streaks[model]}
            yield alert("flag_rate_jump", model, text, **vars(window), **facts)
            return
        del self.streaks[model]
        usual += window
        fading = usual.scans > _MEMORY
        self.usual[model] = Count(usual.scans // 2, usual.flagged // 2) if fading else usual


def _jumped(window: Count, usual: Count) -> bool:
    clear = window.above(wilson(usual.flagged, usual.scans)[1])
    return clear and window.rate >= min(2 * usual.rate, usual.rate + 0.25)


class Windows:
    """Fixed windows of the clock, counted as verdicts come.

    Beam's local engine closes none until the end.
    """

    def __init__(self, seconds: float, now: float) -> None:
        self._seconds, self._end = seconds, (now // seconds + 1) * seconds
        self._monitor, self._scans = RateMonitor(), deque[ByStyle]()

    def add(self, model: str | None, flagged: bool) -> None:
        """From any thread."""
        self._scans.append({model: Count(1, int(flagged))})

    def close(self, now: float, *, early: bool = False) -> dict[str, Any] | None:
        """The window's report, if it held any scans and has ended or is to end `early`."""
        if now < self._end and not early:
            return None
        counts = add_up(self._scans.popleft() for _ in range(len(self._scans)))
        end, self._end = min(self._end, now), (now // self._seconds + 1) * self._seconds
        return self._monitor.report(end, counts) if counts else None


@dataclass
class Audited:
    """What became of one style's goods in an audit."""

    count: Count = Count()
    """Of those that were inspected."""
    not_inspected: int = 0
    examples: list[dict[str, str]] = field(default_factory=list)
    """The `id` and `error` of the first that were not."""
    in_doubt: int = 0
    rolls: set[str] = field(default_factory=set)

    def add_error(self, item: str, error: str) -> None:
        self.not_inspected += 1
        if len(self.examples) < _LISTED:
            self.examples.append({"id": item, "error": error})


def audit_alerts(
    summary: dict[str, Any], styles: Mapping[str, Audited], any_flagged: bool
) -> Iterator[Alert]:
    """At most one of each kind for a style, and failed controls first.

    Args:
        summary: the run's `run.json`.
        styles: by their models' names.
        any_flagged: whether one flagged item is an alert.
    """
    for model, style in sorted(styles.items()):
        if failed := [each for each in summary["controls"]["failed"] if each["model"] == model]:
            text = f"control {failed[0]['id']} failed: {failed[0]['problem']}"
            text += f"; {style.in_doubt:,} in doubt"
            facts = {"controls": failed[:_LISTED], "in_doubt": style.in_doubt}
            yield alert("control_failed", model, text, **facts)
    for model, style in sorted(styles.items()):
        yield from _style_alerts(summary, model, style)
        if any_flagged and style.count.flagged:
            text = f"{style.count.flagged:,} of {style.count.scans:,} flagged"
            yield alert("flagged", model, text, **vars(style.count))


def _style_alerts(summary: dict[str, Any], model: str, style: Audited) -> Iterator[Alert]:
    if count := style.not_inspected:
        text = f"{count:,} not inspected, such as {{id}} ({{error}})".format(**style.examples[0])
        yield alert("not_inspected", model, text, count=count, items=style.examples)
    rolls = [roll for roll in summary["rolls"] if roll["roll"] in style.rolls]
    for grade, word in (("reject", "rejected"), ("incomplete", "incomplete")):
        if graded := [roll for roll in rolls if roll["grade"] == grade]:
            names = ", ".join(roll["roll"] for roll in graded[:5]) + ", ..." * (len(graded) > 5)
            text = f"{counted(len(graded), f'{word} roll')}: {names}"
            keys = "roll", "points_per_100_square_yards", "coverage"
            listed = [{key: roll[key] for key in keys} for roll in graded[:_LISTED]]
            yield alert(f"roll_{word}", model, text, count=len(graded), rolls=listed)
    yield from _high_rate(model, style.count)
    if drift := [each for each in summary["drift"] if each["model"] == model]:
        moves = ", ".join(f"{each['vital']} by a factor of {each['ratio']:.2f}" for each in drift)
        yield alert("drift", model, f"drift in {moves}", drift=drift)
