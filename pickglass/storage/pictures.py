"""A stored record's scan and strip, read again to draw from. Neither need still be there."""

from pickglass.models import drawing
from pickglass.models.evidence import TILE, Strip
from pickglass.schemas import InputError, Pixels, ScanError
from pickglass.schemas.rows import EMBEDDED
from pickglass.schemas.tables import Record
from pickglass.storage import files, images, scans
from pickglass.storage.manifests import open_manifest
from pickglass.storage.runs import Run, evidence_path


class Pictures:
    """Gives None rather than pixels that may not be those of a record."""

    def __init__(self, run: Run) -> None:
        card, self._run = run.card, run
        self._readable = not card.get("stages")  # a user's stage may have changed the pixels
        self._ranges = {sha: model.get("range") for sha, model in card["models"].items()}
        self._outage = scans.Outage()
        # Format 1's `threshold` copied strips that were drawn for another threshold.
        self._stale = (card["format"], card.get("command")) == (1, "threshold")

    def scan(self, record: Record) -> Pixels | None:
        """The scan as it was inspected, if its file still has that hash."""
        if not self._readable:
            return None
        try:
            pixels = self.read(record)
        except ScanError as error:
            self._readable &= not self._outage.add(str(error))
            return None
        self._outage.add(None)
        return pixels

    def read(self, record: Record) -> Pixels:
        """The record's file, decoded. Raises `ScanError`, with the cause, if it is not the same."""
        detail = record["detail"]
        embedded = detail["url"].startswith(EMBEDDED)
        file = self._embedded(record) if embedded else scans.fetch(detail["url"])
        if file.sha256 != record["scan_sha256"]:
            raise ScanError("the scan's file has changed since it was inspected")
        pixels = images.read(file.data, record.get("page")).pixels(
            self._ranges.get(record["model_sha256"])
        )
        if pixels.shape[:2] != (detail["height"], detail["width"]):
            raise ScanError("a custom stage changed the scan's size, so its file does not match")
        return pixels

    def _embedded(self, record: Record) -> scans.File:
        source = self._run.summary.get("settings", {}).get("input")
        try:
            row = open_manifest(source).row(record["manifest_row"]) if source else None
        except (InputError, OSError) as error:
            raise ScanError(f"its manifest cannot be read: {error}") from error
        if row is None:
            raise ScanError("the scan is inside a manifest, where it cannot be found")
        return scans.read(row)

    def strip_file(self, record: Record) -> bytes | None:
        """The JPEG whose tiles the record names."""
        if self._stale or not record["detail"]["tiles"]:
            return None
        try:
            return files.read_bytes(f"{self._run.url}/{evidence_path(record['id'])}")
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
