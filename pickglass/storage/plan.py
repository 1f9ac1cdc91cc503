"""`plan/`: all that a run holds about a cluster's job, for as long as that has the run to write."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from pickglass.storage import files
from pickglass.storage.runs import Run


@dataclass
class Plan:
    run: Run
    _worker: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    _noted: int = 0

    @property
    def url(self) -> str:
        return f"{self.run.url}/plan"

    @property
    def card(self) -> dict[str, Any]:
        """The job's `name` and `address`, and what it was asked; empty if there is no job."""
        return files.read_json(f"{self.url}/job.json")

    def write(self, card: dict[str, Any]) -> None:
        files.write_json(f"{self.url}/job.json", card)

    def clear(self) -> None:
        """Within a few seconds the job stops writing results, even if it is still running."""
        files.remove(f"{self.url}/job.json")
        files.remove_all([f"{self.url}/{name}" for name in files.names(self.url)])

    def note_progress(self, scans: int) -> None:
        """A worker's count is in a file's name, so that one listing reads those of all."""
        files.write_bytes(f"{self.url}/done-{self._worker}-{scans}", b"")
        if self._noted not in (0, scans):
            files.remove(f"{self.url}/done-{self._worker}-{self._noted}")
        self._noted = scans

    def progress(self) -> int:
        """About how many scans the job has inspected."""
        notes = (name.split("-") for name in files.names(self.url) if name.startswith("done-"))
        return sum({worker: int(scans) for _, worker, scans in notes}.values())
