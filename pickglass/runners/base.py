"""What all runners have."""

import os
from contextlib import AbstractContextManager, nullcontext


def cores() -> int:
    """How many this process may use."""
    return os.process_cpu_count() or 1


class Runner:
    """Either `Direct`, which is fed rows, or a `Cluster`, which is given a whole job."""

    name: str
    workers: int | None = None
    dry_run = False
    """Whether the job is only to be built."""
    can_detach = False
    """Whether a job can go on without this process."""
    tries = 1
    """How many jobs a command may submit, if they fail."""

    def services(self) -> AbstractContextManager[None]:
        """What must be running for as long as it is used."""
        return nullcontext()

    def check(self, what: str, url: str) -> None:
        """Raise `InputError` if its workers could not reach `url`."""
