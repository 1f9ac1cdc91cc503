"""A stored record's scan and strip, read again to draw from. Neither need still be there."""

from __future__ import annotations

from pickglass.models import drawing
from pickglass.models.evidence import TILE, Strip
from pickglass.schemas import Pixels, ScanError
from pickglass.schemas.tables import Record
from pickglass.storage import files, images, scans
from pickglass.storage.runs import Run, evidence_path


class Pictures:
    """Gives None rather than pixels that may not be those of a record."""

    def __init__(self, run: Run) -> None:
        card, self._url = run.card, run.url
        self._readable = not card.get("stages")  # a user's stage may have changed the pixels
        self._outage = scans.Outage()
        # Format 1's `threshold` copied strips that were drawn for another threshold.
        self._stale = (card["format"], card.get("command")) == (1, "threshold")

    def scan(self, record: Record) -> Pixels | None:
        """The scan as it was inspected, if its file still has that hash."""
        if not self._readable:
            return None
        try:
            file = scans.fetch(record["detail"]["url"])
            self._outage.add(None)
            same = file.sha256 == record["scan_sha256"]
            return images.decode(file.data, record.get("page")) if same else None
        except ScanError as error:
            self._readable &= not self._outage.add(str(error))
            return None

    def strip_file(self, record: Record) -> bytes | None:
        """The JPEG whose tiles the record names."""
        if self._stale or not record["detail"]["tiles"]:
            return None
        try:
            return files.read_bytes(f"{self._url}/{evidence_path(record['id'])}")
        except FileNotFoundError:
            return None

    def strip(self, record: Record) -> Strip | None:
        """The same, decoded."""
        if not (data := self.strip_file(record)):
            return None
        try:
            picture = drawing.rgb(images.decode(data))
        except ScanError:
            return None
        names = record["detail"]["tiles"]
        return Strip(picture, names) if picture.shape[:2] == (TILE, TILE * len(names)) else None
