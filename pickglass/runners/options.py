"""Beam's pipeline options, read strictly: Beam itself only warns of a misspelt one."""

import argparse
import difflib
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from apache_beam.options.pipeline_options import PipelineOptions

from pickglass.schemas import InputError


class _Strict(argparse.ArgumentParser):
    def add_value_provider_argument(self, *names: str, **settings: Any) -> None:
        self.add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _unknown_options(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags that Beam's Python side does not know, and the names of all that it does."""
    parser = _Strict(allow_abbrev=False, add_help=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return parser.parse_known_args(flags)[1], list(parser._option_string_actions)


def check_options(flags: Sequence[str], also: Collection[str] = ()) -> None:
    """`also` names the options, without dashes, that the runner's own side knows."""
    rest, known = _unknown_options(flags)
    known += [f"--{name}" for name in also]
    for before, flag in zip(["=", *rest], rest, strict=False):
        name = flag.partition("=")[0]
        if not flag.startswith("-") and "=" not in before and before in known:
            continue
        if name not in known:
            hint = "".join(
                f"; did you mean {close}?"
                for close in difflib.get_close_matches(name, known, 1, 0.8)
            )
            raise InputError(
                f"unknown option {name}{hint}"
                if flag.startswith("-")
                else f"unexpected argument {flag!r}"
            )


def with_defaults(flags: Sequence[str], **defaults: object) -> list[str]:
    """The flags, after those defaults that they do not set. A default of None is left out."""
    given = {flag.lstrip("-").partition("=")[0] for flag in flags}
    missing = {
        name: value for name, value in defaults.items() if name not in given and value is not None
    }
    return [
        *(f"--{name}" if value is True else f"--{name}={value}" for name, value in missing.items()),
        *flags,
    ]
