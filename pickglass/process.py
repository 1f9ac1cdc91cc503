"""Settings for a process that is pickglass's own: the command, or a worker that it started.

Imported into another program, pickglass leaves that program's settings as they are.
"""

import logging
import warnings

_ours = False


def take_over() -> None:
    """Call it first thing, before any library is imported."""
    global _ours
    _ours = True
    # Without its Google extras, importing Beam warns of BigQuery: once from every worker.
    logging.getLogger().addFilter(lambda record: "apitools not found" not in str(record.msg))
    warnings.filterwarnings(
        "ignore", module=r"(PIL|pydicom)\."
    )  # what they warn of becomes a ScanError


def is_ours() -> bool:
    return _ours
