"""Cancelling jobs on a cluster. Beam's own cancel only stops waiting for them."""

import json
from urllib.request import Request, urlopen

from pickglass.schemas import RunError
from pickglass.storage.files import redact

_OVER = ("FINISHED", "FAILED", "CANCELED", "CANCELLING")


def cancel_jobs(master: str, name: str) -> None:
    """Every job of this name that is still going."""
    try:
        with urlopen(f"{master}/jobs/overview", timeout=30) as response:
            jobs = json.load(response)["jobs"]
        for job in jobs:
            if job["name"] == name and job["state"] not in _OVER:
                cancel = Request(f"{master}/jobs/{job['jid']}?mode=cancel", method="PATCH")
                urlopen(cancel, timeout=30).close()
    except OSError as error:
        raise RunError(redact(f"cannot reach Flink at {master}: {error}")) from error
