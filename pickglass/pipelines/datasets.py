"""Writing simulated scans, and their manifest."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from pickglass.runners.base import cores
from pickglass.schemas import InputError, Sample
from pickglass.schemas.progress import Progress, quietly
from pickglass.schemas.tables import BOX
from pickglass.storage import files, images

_SIMULATED = pa.schema(
    {
        "id": pa.string(),
        "image_path": pa.string(),
        "label": pa.int64(),
        "defect_type": pa.string(),
        "mask_path": pa.string(),
        "boxes": pa.list_(BOX),
    }
)
_SIZES = {"fabric": (64, 16_000), "xray": (400, 8_000)}


def simulate_scans(
    kind: str,
    count: int,
    output: files.PathLike,
    *,
    defective: float = 0.5,
    seed: int = 0,
    pattern: str = "box",
    objects: int | None = None,
    size: tuple[int, int] | None = None,
    progress: Progress = quietly,
) -> str:
    """Write simulated scans with exact labels, and return their manifest's URL.

    Args:
        kind: "fabric" or "xray".
        count: how many.
        output: the folder to write them to.
        defective: the share that is, from 0 to 1. They are spread evenly, and the first scan is
            clean unless all are defective.
        seed: the same one gives the same scans.
        pattern: of fabric: "box", "star", "dot", "stripe" or "plain".
        objects: the contaminants in each defective X-ray; by default 1 to 3.
        size: (width, height) in pixels.
        progress: told of each task, how much of it is done, and its total.
    """
    from pickglass.simulate import fabric, xray

    url = files.absolute(output)
    if kind not in _SIZES or pattern not in fabric.PERIODS:
        raise InputError(
            f"the kind must be fabric or xray, and the pattern one of {', '.join(fabric.PERIODS)}"
        )
    if size and not _SIZES[kind][0] <= min(size) <= max(size) <= _SIZES[kind][1]:
        raise InputError("each side must be from {} to {:,} pixels".format(*_SIZES[kind]))
    if files.names(url):
        raise InputError(f"{files.redact(url)} is not empty: choose another folder")
    shape: dict[str, Any] = {"shape": size[::-1]} if size else {}

    def simulate(index: int) -> Sample:
        before = int(index * defective)
        flawed = int((index + 1) * defective) > before
        if kind == "fabric":
            return fabric.simulate_fabric(
                (seed, index),
                pattern,
                fabric.DEFECTS[before % len(fabric.DEFECTS)] if flawed else None,
                **shape,
            )
        return xray.simulate_xray((seed, index), flawed * (objects or 1 + before % 3), **shape)

    def write(index: int) -> dict[str, Any]:
        sample, name = simulate(index), f"{kind}-{index:05}"
        row: dict[str, Any] = {
            "id": name,
            "label": int(bool(sample.boxes)),
            "boxes": [vars(box) for box in sample.boxes],
        }
        row |= {
            "image_path": f"{'defect' if sample.boxes else 'good'}/{name}.png",
            "defect_type": sample.boxes[0].label if sample.boxes else None,
        }
        files.write_bytes(f"{url}/{row['image_path']}", images.encode(sample.pixels))
        if sample.boxes and sample.mask is not None:
            row["mask_path"] = f"masks/{name}_mask.png"
            files.write_bytes(f"{url}/{row['mask_path']}", images.encode_mask(sample.mask))
        return row

    rows = []
    with ThreadPoolExecutor(cores()) as pool:
        for row in pool.map(write, range(count)):
            rows.append(row)
            progress(f"Simulating {kind}", len(rows), count)
    files.write_table(f"{url}/manifest.parquet", pa.Table.from_pylist(rows, _SIMULATED))
    return f"{url}/manifest.parquet"
