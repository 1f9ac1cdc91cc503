"""Stages as numbered pictures, with a page that shows them in order."""

import re

from pickglass.report.templating import templates
from pickglass.schemas import InputError, Step
from pickglass.storage import files, images

_OURS = re.compile(r"index\.html|\d\d-[a-z0-9-]+\.png")


def check_ours(url: str) -> None:
    """Refuse a folder for a page if it is a file, or holds an `index.html` of someone else's."""
    if files.exists(url) and not files.is_folder(url):
        raise InputError(f"{files.redact(url)} is a file: choose a folder")
    page = f"{url}/index.html"
    if files.exists(page) and b'content="pickglass"' not in files.read_bytes(page):
        raise InputError(
            f"{files.redact(url)} has an index.html that would be overwritten: "
            "choose another folder"
        )


def write_steps(url: str, title: str, steps: list[Step]) -> None:
    """Replaces the pictures of an earlier call, and nothing else."""
    check_ours(url)
    if "index.html" in (present := files.names(url)):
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
