"""Replaying one scan through a model's stages."""

from pickglass.models.threads import one_thread
from pickglass.report.steps import write_steps
from pickglass.schemas import InputError, ScanError, Step
from pickglass.storage import files, images, scans
from pickglass.storage.models import load_model


def explain(
    image: files.PathLike,
    model: files.PathLike,
    output: files.PathLike | None = None,
    *,
    at: tuple[int, int] | None = None,
    page: int | None = None,
) -> list[Step]:
    """Inspect one scan, and give a picture and an account of each stage.

    Args:
        image: the scan's file.
        model: a model's folder.
        output: a folder for the pictures and `index.html`. With none, nothing is written.
        at: (x, y) in the scan's pixels. A last step then says what became of that spot.
        page: of a file with several, from 1.
    """
    loaded, url = load_model(model), files.absolute(image)
    detector = loaded.detector
    try:
        pixels = loaded.pixels_of(images.read(scans.fetch(url).data, page))
        height, width = pixels.shape[:2]
        if at and not (0 <= at[0] < width and 0 <= at[1] < height):
            raise InputError(f"{at[0]},{at[1]} is outside the {width}x{height} scan")
        with one_thread():
            steps = detector.explain(pixels, loaded.thresholds, at)
    except ScanError as error:
        raise InputError(files.redact(f"{url} cannot be inspected: {error}")) from error
    if output is not None:
        write_steps(
            files.absolute(output), f"{files.leaf(files.redact(url))} through {loaded.name}", steps
        )
    return steps
