"""A row of the speed table: some work beside its peer or its floor."""

from benchmarks.timing import Cost

HEADER = ["Work", "Time", "Beside", "Its time", "Ratio", "Target", "Peak memory"]


def row(
    work: str, ours: Cost | float, beside: str, theirs: Cost | float, target: str
) -> list[object]:
    """The ratio is given in the target's terms: so many times faster, or so many times the time."""
    mine, other = (each.seconds if isinstance(each, Cost) else each for each in (ours, theirs))
    ratio = f"{other / mine:.3g}x faster" if "faster" in target else f"{mine / other:.3g}x"
    memory = f"{ours.megabytes:,.0f} MB" if isinstance(ours, Cost) else ""
    return [work, _duration(mine), beside, _duration(other), ratio, target, memory]


def _duration(value: float) -> str:
    return f"{value:.1f} s" if value >= 1 else f"{1000 * value:.3g} ms"
