"""The whole product on simulated scans: simulate, fit both detectors, and audit a mixed night."""

import itertools
from typing import Any

import pyarrow as pa

from pickglass.pipelines.audit import evaluate
from pickglass.pipelines.datasets import simulate_scans
from pickglass.pipelines.fit import fit_fabric, fit_xray
from pickglass.schemas.progress import Progress, quietly
from pickglass.storage import files
from pickglass.storage.runs import Run

_STYLES = ("box", "star", "dot", "plain")
_FRAME_MM = 256 * 1.5


def demo(output: files.PathLike, *, progress: Progress = quietly) -> Run:
    """Whatever an earlier demo left in `output` is used again. The run is `output/run`."""
    url = files.absolute(output)

    def simulated(name: str, kind: str, count: int, **settings: Any) -> str:
        folder = f"{url}/scans/{name}"
        for turn in itertools.count(2):
            if files.exists(manifest := f"{folder}/manifest.parquet"):
                return manifest
            if not files.names(folder):
                break
            folder = f"{url}/scans/{name}-{turn}"  # an interrupted demo left that one half made
        return simulate_scans(kind, count, folder, progress=progress, **settings)

    def unfitted(name: str) -> bool:
        return not files.exists(f"{url}/models/{name}/model.json")

    night = []
    for number, style in enumerate(_STYLES):
        if unfitted(style):
            fit_fabric(
                simulated(f"{style}-reference", "fabric", 1, pattern=style, defective=0),
                f"{url}/models/{style}",
            )
        rows = _rows(
            simulated(
                style, "fabric", 60, pattern=style, defective=0.03 + 0.04 * number, seed=1 + number
            ),
            style,
        )
        night += [
            row | {"roll": f"R-{101 + number}", "position_mm": n * _FRAME_MM, "mm_per_pixel": 1.5}
            for n, row in enumerate(rows)
        ]
    if unfitted("garments"):  # briefly, on a few scans; a real line takes minutes
        fit_xray(
            simulated("garments-training", "xray", 24, objects=12),
            f"{url}/models/garments",
            steps=150,
            folds=2,
            progress=progress,
        )
    night += _rows(simulated("garments", "xray", 24, defective=0.25, seed=1), "garments")
    files.write_table(
        f"{url}/manifest.parquet",
        pa.concat_tables(
            [pa.Table.from_pylist([row]) for row in night], promote_options="permissive"
        ),
    )
    evaluate(f"{url}/manifest.parquet", f"{url}/models", f"{url}/run", progress=progress)
    return Run.open(f"{url}/run")


def _rows(manifest: str, model: str) -> list[dict[str, Any]]:
    """A simulated set's rows, as part of the night's manifest."""
    rows, folder = files.read_table(manifest).to_pylist(), files.leaf(files.parent(manifest))
    for number, row in enumerate(rows):
        row |= {
            name: row[name] and f"scans/{folder}/{row[name]}"
            for name in ("image_path", "mask_path")
        }
        row |= {
            "id": f"{model}-{number:03}",
            "model": model,
            "lot": f"L-{7 + number * 2 // len(rows):03}",
        }
    return rows
