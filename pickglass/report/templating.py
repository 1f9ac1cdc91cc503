"""The templates of all pages, with the filters that they share."""

import base64
from functools import cache

import jinja2

from pickglass.report import roll_map
from pickglass.report.rolls import describe_coverage
from pickglass.schemas.wording import counted


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pickglass.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "commas": lambda value: f"{value:,.0f}",
        "counted": counted,
        "metres": lambda millimetres: f"{millimetres / 1000:,.2f}",
        "css": lambda text: "".join(f"\\{ord(char):06x}" for char in text),  # within a CSS string
        "coverage": describe_coverage,
        "strips": roll_map.strips,
    }
    return environment


def data_url(picture: bytes) -> str:
    """Of a JPEG."""
    return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
