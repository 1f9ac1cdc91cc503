"""A trend's `index.html`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from math import ceil

from pickglass.report import trend_charts as charts
from pickglass.report.templating import templates
from pickglass.report.trend_charts import Axis, Chart, Column, Measure
from pickglass.report.trend_run import Group, RunTallies
from pickglass.report.trend_tally import Tally

MARK = b'id="trend"'
"""In the page, so that it can be told from any other."""


_LINES = 6  # in one chart
_ROWS = 50  # of a column's values
_KINDS = 8
_LABELS = 4  # along the nights
_LISTED = 5  # runs in one notice


@dataclass
class Night:
    """A place along the charts: a night, or one run if there is only one night."""

    position: int
    label: str
    title: str
    runs: list[RunTallies]
    groups: list[tuple[Group, Tally]]

    def __post_init__(self) -> None:
        self.total = Tally.total(tally for _, tally in self.groups)
        self.unfinished = not all(run.summary for run in self.runs)


@dataclass
class Breakdown:
    """The goods by the values of one column."""

    title: str
    totals: dict[str, Tally]
    """Of the values that are shown, with the surely highest flag rate first."""
    series: dict[str, list[Tally]]
    """Night by night, of the values with the most items."""
    values: int

    @classmethod
    def of(cls, title: str, value: Callable[[Group], str | None], nights: list[Night]) -> Breakdown:
        found: dict[str, dict[int, list[Tally]]] = defaultdict(lambda: defaultdict(list))
        for night in nights:
            for group, tally in night.groups:
                found[value(group) or "(none)"][night.position].append(tally)
        everything = {
            name: [tally for some in found[name].values() for tally in some] for name in found
        }
        counted = {  # without the histograms, which only those that are shown need
            name: Tally.total(Tally(tally.counts) for tally in tallies)
            for name, tallies in sorted(everything.items())
        }
        worst = sorted(counted, key=lambda name: -_surely(counted[name]))[:_ROWS]
        largest = sorted(counted, key=lambda name: -counted[name].counts["items"])[:_LINES]
        series = {
            name: [Tally.total(found[name][position]) for position in range(len(nights))]
            for name in sorted(largest)
        }
        totals = {name: Tally.total(everything[name]) for name in worst}
        return cls(title, totals, series, len(found))

    def charts(self, measures: Iterable[Measure]) -> list[Chart]:
        return _alike([Chart.of(each, self.series) for each in measures])

    def columns(self, measures: Iterable[Measure]) -> list[Column]:
        return _alike([Column.of(each, self.totals.values()) for each in measures])


def _alike[Plot: (Chart, Column)](plots: list[Plot]) -> list[Plot]:
    """Those with anything to show. Kinds share the widest axis, so that they can be compared."""
    plots = [plot for plot in plots if plot]
    axes = [plot.axis for plot in plots if plot.measure.of_kind]
    widest = max(axes, key=lambda axis: axis.high, default=None)
    return [replace(plot, axis=widest) if widest else plot for plot in plots]


def _value(place: int, group: Group) -> str | None:
    return group.values[place]


def _surely(tally: Tally) -> float:
    """The least that its flag rate may be. One with none inspected goes before all others."""
    estimate = tally.estimate("flag_rate")
    return (estimate.low or 0.0) if estimate else 2.0


def trend_page(runs: Sequence[RunTallies], by: Sequence[str], repeated: Sequence[str]) -> str:
    """`repeated` are the paths that were left out, for being a run that was already given."""
    dates = sorted({night for run in runs for night in run.nights})
    by_run = len(dates) == 1 and len(runs) > 1
    nights = list(_each_run(runs) if by_run else _each_night(runs, dates))
    total = Tally.total(night.total for night in nights)
    styles = Breakdown.of("style", lambda group: group.model, nights)
    breakdowns = [Breakdown.of(name, partial(_value, n), nights) for n, name in enumerate(by)]
    if styles.values > 1 and "model" not in by:
        breakdowns.append(styles)
    limits = {run.summary["grading"]["limit"] for run in runs if run.summary.get("rolls")}
    points = charts.POINTS
    if len(limits) == 1:
        points = replace(
            points, usual=min(limits), meaning=f"{points.meaning}; roll limit {min(limits):g}"
        )
    rates = [charts.FLAG_RATE, charts.CONFIRMED_RATE, points]
    kinds = [charts.kind_measure(kind) for kind, _ in total.kinds.most_common(_KINDS)]
    whole = Breakdown("", {"": total}, {"": [night.total for night in nights]}, 1)
    return (
        templates()
        .get_template("trend.html")
        .render(
            runs=runs,
            dates=dates,
            nights=nights,
            labelled=range(0, len(nights), ceil(len(nights) / (_LABELS - by_run))),
            step="run" if by_run else "night",
            total=total,
            whole=whole,
            breakdowns=breakdowns,
            volume=Axis.over([0, 1, *(night.total.counts["items"] for night in nights)], True),
            rates=rates,
            kinds=kinds,
            shades=charts.SHADES,
            drifts=charts.DRIFTS,
            notices=list(_notices(runs, total, repeated)),
        )
    )


def _each_night(runs: Sequence[RunTallies], dates: list[date]) -> Iterator[Night]:
    for position, night in enumerate(dates):
        own = [run for run in runs if night in run.nights]
        groups = [pair for run in own for pair in run.groups.items() if pair[0].night == night]
        yield Night(position, f"{night.day} {night:%b}", night.isoformat(), own, groups)


def _each_run(runs: Sequence[RunTallies]) -> Iterator[Night]:
    for position, run in enumerate(runs):
        label = run.name if len(run.name) <= 10 else f"…{run.name[-9:]}"
        yield Night(position, label, run.name, [run], list(run.groups.items()))


def _notices(
    runs: Sequence[RunTallies], total: Tally, repeated: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """What limits the figures, gravest first: a level and a text."""

    def listed(names: Sequence[str]) -> str:
        more = len(names) - _LISTED
        return ", ".join(names[-_LISTED:]) + (f" and {more:,} more" if more > 0 else "")

    if failed := [run.name for run in runs if run.controls_failed]:
        doubted = f"Items in doubt, which are in no rate: {total.counts['in_doubt']:,}."
        yield "alarm", f"A control failed in {listed(failed)}. {doubted}"
    if unfinished := [run.name for run in runs if not run.summary]:
        yield "warning", f"Unfinished, so with partial figures and no points: {listed(unfinished)}."
    if count := total.counts["not_inspected"]:
        yield "warning", f"Items not inspected, which are in no rate: {count:,}."
    drifted: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for drift in run.summary.get("drift", ()):
            drifted[drift["model"]][run.name] = None
    for model in sorted(drifted, key=lambda name: -len(drifted[name]))[:_LISTED]:
        yield "warning", f"Drift was reported on {model} in {listed([*drifted[model]])}."
    if repeated:
        yield (
            "note",
            f"Given twice, or a copy of another run, and counted once: {listed(repeated)}.",
        )
