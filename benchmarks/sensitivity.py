"""Whether `sensitivity` foretells which real, labelled objects of xray-boxes a model finds."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import pickglass
from benchmarks.common import parser, table
from pickglass.models.levels import to_grey
from pickglass.models.matching import on_objects
from pickglass.models.sensitivity.trials import Trial
from pickglass.report.sensitivity import Sensitivity
from pickglass.schemas import Box
from pickglass.storage.images import decode

SIZES, CONTRASTS = (0, 4.5, 8, np.inf), (0, 0.35, 0.55, 1)


def measured(grey: np.ndarray, box: Box) -> tuple[float, float]:
    """An object's diameter at half its depth, by area; and the share of the beam that it takes."""
    reach = max(box.width, box.height) | 1
    left, top = max(box.x - 2 * reach, 0), max(box.y - 2 * reach, 0)
    window = grey[top : box.y + box.height + 2 * reach, left : box.x + box.width + 2 * reach]
    inside = np.zeros(window.shape, np.uint8)
    inside[Box(box.x - left, box.y - top, box.width, box.height).slices] = 1
    behind = cv2.inpaint(window, inside, 3, cv2.INPAINT_NS)
    depth = np.log((behind + 1.0) / (window + 1.0))[inside > 0]
    return 2 * np.sqrt((depth >= depth.max() / 2).sum() / np.pi), 1 - np.exp(-depth.max())


def foretold(found: Sensitivity, objects: np.ndarray) -> np.ndarray:
    """The chance of each size and contrast, from the balls on the goods that measure the same."""
    rig, looks, rates = found.rig, [], []
    for curve in found.curves[:3]:
        for point in curve.points:
            flat, trial = (
                np.full((200, 200), 200, np.uint8),
                Trial("", "ball", curve.strength, point.size_px),
            )
            box = rig.plant(flat, trial, np.array([100.3, 100.3]), np.random.default_rng(0))
            looks.append(measured(flat, box))
            rates.append(point.rate)
    looks, rates = np.reshape(looks, (3, -1, 2))[::-1], np.reshape(rates, (3, -1))[::-1]
    chances = []
    for size, contrast in objects:
        contrasts, chance = np.transpose(
            [
                [
                    np.interp(size, np.maximum.accumulate(own[:, 0]), values)
                    for values in (own[:, 1], rate)
                ]
                for own, rate in zip(looks, rates, strict=True)
            ]
        )
        chances.append(np.interp(contrast, [0, *contrasts], [0, *chance]))
    return np.array(chances)


def real_objects(manifest: Path, model: Path) -> Iterator[tuple[float, float, bool]]:
    """The size and contrast of each test object, and whether it is found."""
    loaded = pickglass.load_model(model)
    for row in pickglass.open_manifest(manifest, "test").rows():
        grey = to_grey(decode(Path(row.url).read_bytes()))
        hits = on_objects(loaded.inspect(grey).findings, row.boxes, None, grey.size).any(axis=0)
        yield from ((*measured(grey, box), hit) for box, hit in zip(row.boxes, hits, strict=True))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("model", type=Path, help="fitted on `train`, as by `xray_real --keep`")
    settings = arguments.parse_args()
    manifest = settings.data / "xray-boxes/manifest.parquet"
    found = pickglass.sensitivity(manifest, settings.model, split="test")
    print(*found.answer, sep="\n")
    objects = np.array(list(real_objects(manifest, settings.model)))
    chances, groups = foretold(found, objects[:, :2]), {"All": np.full(len(objects), True)}
    for column, (name, edges) in enumerate((("Size", SIZES), ("Contrast", CONTRASTS))):
        for low, high in itertools.pairwise(edges):
            groups[f"{name} {low} to {high}"] = (objects[:, column] >= low) & (
                objects[:, column] < high
            )
    table(
        ["Real objects", "Count", "Found", "Foretold"],
        (
            [name, own.sum(), int(objects[own, 2].sum()), f"{chances[own].sum():.1f}"]
            for name, own in groups.items()
        ),
    )


if __name__ == "__main__":
    main()
