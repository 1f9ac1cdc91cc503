"""The command line. Each command imports what it needs when it is run."""

import gc
import sys
from contextlib import ExitStack

from pickglass import process


def main() -> None:
    process.take_over()
    with ExitStack() as stack:
        if _is_local_audit(sys.argv[1:]):
            from pickglass.runners.supervisor import head_start

            stack.enter_context(head_start())
            # Leave without sweeping all that was imported. Torch would report that as a leak,
            # but a supervisor never imports it.
            stack.callback(gc.freeze)
        from pickglass.cli.app import run

        run()


def _is_local_audit(words: list[str]) -> bool:
    """A guess, made before anything is imported. A wrong one costs only time."""
    other = any(word.startswith(("--runner", "--help")) for word in words)
    return words[:1] in (["audit"], ["evaluate"]) and not other
