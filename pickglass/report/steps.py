"""Stages as numbered pictures, with a page that shows them in order."""

import re

from pickglass.report.templating import templates
from pickglass.schemas import InputError, Step
from pickglass.storage import files, images

_OURS = re.compile(r"index\.html|\d\d-[a-z0-9-]+\.png")


def write_steps(url: str, title: str, steps: list[Step]) -> None:
    """Replaces the pictures of an earlier call, and nothing else."""
    present = files.names(url)
    if "index.html" in present:
        if b'content="pickglass"' not in files.read_bytes(f"{url}/index.html"):
            raise InputError(
                f"{files.redact(url)} has an index.html that would be "
                "overwritten: choose another folder"
            )
        for name in filter(_OURS.fullmatch, present):
            files.remove(f"{url}/{name}")
    shown = []
    for number, step in enumerate(steps, 1):
        picture = None
        if step.picture is not None:
            picture = f"{number:02}-{re.sub(r'[^a-z0-9]+', '-', step.title.lower()).strip('-')}.png"
            files.write_bytes(f"{url}/{picture}", images.encode(step.picture))
        shown.append((step, picture))
    files.write_bytes(
        f"{url}/index.html",
        templates().get_template("steps.html").render(title=title, steps=shown).encode(),
    )
