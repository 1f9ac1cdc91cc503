"""An item's strip of pictures, for another threshold than it was drawn at."""

from pickglass.models import evidence
from pickglass.models.metrics import missed_objects
from pickglass.schemas import Box, Finding, Inspection
from pickglass.schemas.candidates import unpack
from pickglass.schemas.tables import Record
from pickglass.storage import images
from pickglass.storage.pictures import Pictures


def redraw(pictures: Pictures, old: Record, review: float) -> tuple[bytes, list[str]] | None:
    """The JPEG and the names of its tiles; None if there is nothing true to show.

    The stored strip serves if it shows the same findings and misses. Its heat is left out, since
    the colours stand for the old threshold and no score map is kept.

    Args:
        pictures: of the run that holds `old`.
        old: the record as it was stored.
        review: the new threshold.
    """
    detail = old["detail"]
    if old["error"] or not (detail["candidates"] or detail["truth"]):
        return None
    inspection = Inspection([unpack(each) for each in detail["candidates"]], old["score"], 0)

    def content(threshold: float) -> tuple[list[Finding], list[Box | None]]:
        missed = missed_objects(detail | {"review": threshold})
        return evidence.pictured(inspection, threshold), [box for box, _ in missed]

    shown, missed = content(review)
    if not shown and not missed:
        return None
    same = (shown, missed) == content(detail["review"])
    heat = review != detail["review"] and "heat" in (detail["tiles"] or ())
    if same and not heat and (data := pictures.strip_file(old)):
        return data, detail["tiles"]
    stored = pictures.strip(old)
    if same and stored:
        strip: evidence.Strip | None = stored.without("heat")
    elif (pixels := pictures.scan(old)) is not None:
        if stored and (expected := stored.tiles("expected")):  # always of the worst candidate
            inspection.expected = lambda _: expected[0]
        boxes = [box for box in missed if box]
        strip = evidence.evidence(pixels, inspection, review, boxes, detail["segmented"])
    else:
        return None
    return (images.encode(strip.picture, ".jpg"), strip.names) if strip else None
