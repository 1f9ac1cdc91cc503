"""The measures that a trend shows, and where their marks go. Places are in percent of a plot."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor, log10
from operator import methodcaller
from statistics import median
from typing import Any

from pickglass.report.trend_tally import Estimate, Tally


@dataclass(frozen=True)
class Measure:
    of: Callable[[Tally], Estimate | None]
    title: str
    meaning: str
    form: str
    """Of a figure, as `format` takes it."""
    shown: tuple[float, float]
    """The least that an axis spans, so that noise does not look like a trend."""
    usual: float | None = None
    """Where a line marks no change, or a limit."""
    of_kind: bool = False

    def text(self, value: float) -> str:
        small = self.form == ".1%" and 1e-9 < value < 0.01
        return format(value, ".2%" if small else self.form)

    def interval(self, estimate: Estimate) -> str:
        _, low, high = estimate
        return "" if low is None or high is None else f"{self.text(low)} to {self.text(high)}"


def _measure(name: str, *fields: Any) -> Measure:
    return Measure(methodcaller("estimate", name), *fields)


def kind_measure(kind: str) -> Measure:
    return Measure(methodcaller("kind_rate", kind), kind, "", *_SHARE, of_kind=True)


_SHARE = ".1%", (0.0, 0.01)
_LIGHTNESS = "+z.2f", (-1.0, 1.0), 0.0
_RATIO = ".2f", (0.9, 1.1), 1.0
FLAG_RATE = _measure("flag_rate", "Flag rate", "of the items inspected", *_SHARE)
CONFIRMED_RATE = _measure(
    "confirmed_rate", "Confirmed rate", "of the flags reviewed", ".0%", (0, 1)
)
POINTS = _measure("points_rate", "Points", "per 100 yd² seen", ".1f", (0, 10))
SHADES = (
    _measure("shade_delta_l", "Lightness", "ΔL*; below 0 is darker", *_LIGHTNESS),
    _measure("shade_delta_e", "Colour difference", "ΔE", ".2f", (0, 1)),
    _measure("shade_side_to_side", "Side to side", "ΔL*, right less left", *_LIGHTNESS),
    _measure("shade_side_to_centre", "Side to centre", "ΔL*, sides less middle", *_LIGHTNESS),
)
DRIFTS = (
    _measure("drift_brightness", "Brightness", "", *_RATIO),
    _measure("drift_focus", "Focus", "", *_RATIO),
    _measure("drift_noise", "Noise", "", *_RATIO),
    _measure("drift_scale", "Scale", "", *_RATIO),
)


@dataclass(frozen=True)
class Axis:
    """From one round number to another."""

    low: float
    high: float
    step: float

    @classmethod
    def over(cls, values: Iterable[float], whole: bool = False) -> Axis:
        """With `whole`, its ticks are whole numbers."""
        low, high = min(values := list(values)), max(values)
        least = max((high - low) / 4, whole)
        power = 10.0 ** floor(log10(least))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= least * 0.8)
        return cls(step * floor(low / step + 1e-9), step * ceil(high / step - 1e-9), step)

    @classmethod
    def of(cls, measure: Measure, estimates: Iterable[Estimate | None]) -> Axis:
        """It holds every figure, but a few very wide intervals may run off its ends."""
        found = [each for each in estimates if each]
        values = [*measure.shown, *filter(None, [measure.usual]), *(each.value for each in found)]
        ends = [end for _, *both in found for end in both if end is not None]
        low, high = min(values), max(values)
        widths = [up - down for _, down, up in found if down is not None and up is not None]
        reach = max(high - low, median(widths or [0]))
        return cls.over([*values, *(min(max(end, low - reach), high + reach) for end in ends)])

    def place(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 1)

    def down(self, value: float) -> float:
        """Its place from the top."""
        return round(100 - self.place(value), 1)

    def ticks(self, form: str = "") -> list[tuple[float, str]]:
        """Each one's place and label. They are percentages if a measure's `form` is."""
        count = round((self.high - self.low) / self.step)
        values = [round(self.low + self.step * number, 9) for number in range(count + 1)]
        scale, unit = (100, "%") if form.endswith("%") else (1, "")
        return [(self.place(value), f"{scale * value:z,.9g}{unit}") for value in values]


@dataclass(frozen=True)
class Mark:
    position: int
    """Its night's place among the nights."""
    x: float
    estimate: Estimate


@dataclass(frozen=True)
class Line:
    name: str
    marks: list[Mark]

    @property
    def stretches(self) -> list[list[Mark]]:
        """Its marks, split wherever a night has none."""
        runs = groupby(enumerate(self.marks), lambda pair: pair[1].position - pair[0])
        return [[mark for _, mark in run] for _, run in runs]


@dataclass(frozen=True)
class Chart:
    """One measure, night by night, with a line for each series. False if it has no marks."""

    measure: Measure
    axis: Axis
    lines: list[Line]

    @classmethod
    def of(cls, measure: Measure, series: Mapping[str, Sequence[Tally]]) -> Chart:
        """Each series has a tally for each night."""
        lines = []
        for number, (name, tallies) in enumerate(series.items()):
            aside = 0.5 * ((number + 0.5) / len(series) - 0.5)  # so that intervals do not overlap
            marks = [
                Mark(position, round(100 * (position + 0.5 + aside) / len(tallies), 2), estimate)
                for position, tally in enumerate(tallies)
                if (estimate := measure.of(tally))
            ]
            lines.append(Line(name, marks))
        estimates = (mark.estimate for line in lines for mark in line.marks)
        return cls(measure, Axis.of(measure, estimates), lines)

    def __bool__(self) -> bool:
        return any(line.marks for line in self.lines)


@dataclass(frozen=True)
class Column:
    """One measure of each row of a table, on one axis. False if no row has it."""

    measure: Measure
    axis: Axis
    estimates: list[Estimate | None]

    @classmethod
    def of(cls, measure: Measure, tallies: Iterable[Tally]) -> Column:
        estimates = [measure.of(tally) for tally in tallies]
        return cls(measure, Axis.of(measure, estimates), estimates)

    def __bool__(self) -> bool:
        return any(self.estimates)
