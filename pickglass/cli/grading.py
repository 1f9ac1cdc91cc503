"""The buyer's settings, as options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer


def _number(what: str, metavar: str = "MM") -> Any:
    return Annotated[float | None, typer.Option(min=0, metavar=metavar, help=f"Rolls: {what}")]


def _points(what: str) -> Any:
    return Annotated[int | None, typer.Option(min=1, max=4, help=f"Rolls: {what}")]


# Each option's field of `Grading`, and its type.
_OPTIONS = {
    "point_limit": ("limit", _number("most points per 100 square yards. [default: 40]", "POINTS")),
    "shipment_limit": ("shipment_limit", _number("the same, for a whole shipment.", "POINTS")),
    "hole_points": ("hole_points", _points("points for a defect labelled hole.")),
    "small_hole_points": ("small_hole_points", _points("points for a small hole.")),
    "small_hole": ("small_hole_mm", _number("the largest small hole. [default: 25.4]")),
    "ignore_edge": ("edge_mm", _number("this much at each edge scores nothing.")),
    "longest_defect": ("longest_mm", _number("a defect that runs further rejects its roll.")),
    "smallest_defect": ("smallest_mm", _number("shorter defects score nothing.")),
    "pass_smaller": (
        "pass_smaller",
        Annotated[
            bool | None,
            typer.Option(
                "--pass-smaller/--flag-smaller",
                help="Whether cloth passes if all its defects are under --smallest-defect.",
            ),
        ],
    ),
}
_RESET = Annotated[
    bool | None, typer.Option("--reset-grading", help="Forget the rules that the run has kept.")
]


def with_grading(command: Callable[..., None]) -> Callable[..., None]:
    """Put these options in place of a command's parameter `grading`, which is given their sum."""

    @wraps(command)
    def run(*, reset_grading: bool | None, **arguments: Any) -> None:
        from pickglass.models.grading import Grading

        values = {field: arguments.pop(name) for name, (field, _) in _OPTIONS.items()}
        given = {field: value for field, value in values.items() if value is not None}
        command(**arguments, grading=Grading(**given) if reset_grading else given)

    own = inspect.signature(command)
    types = {name: kind for name, (_, kind) in _OPTIONS.items()} | {"reset_grading": _RESET}
    parameters = [each for each in own.parameters.values() if each.name != "grading"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in types.items()
    ]
    run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
