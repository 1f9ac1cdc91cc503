"""The default fabric method beside the published one and PatchCore, from one reference."""

import runpy
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

import pickglass
from benchmarks.common import parser, table, workspace
from pickglass.models.fabric.default.cloth import find_cloth
from pickglass.models.levels import to_grey
from pickglass.models.rates import Confusion
from pickglass.schemas import Sample
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import (
    DEFECTS,
    HANDHELD,
    PERIODS,
    ROUGH,
    Camera,
    photograph,
    plant_defect,
    simulate_fabric,
)
from pickglass.storage.images import decode
from pickglass.storage.masks import decode_mask
from tests.helpers import findings, fit_arrays, write_parquet

Case = tuple[np.ndarray, list[Sample], int]
"""A reference, defective frames, and their period."""

METHODS = ("default", "published", "patchcore")
PHOTOS = {
    "patterns/gingham_check_diff_2k.jpg": (239, 26),
    "patterns/gingham_green/checkered_00061.png": (78, 36),
    "patterns/stripe_beige/striped_00054.png": (91, 44),
    "patterns/stripe_navy/striped_00069.png": (57, 28),
    "cloth/tilda-check/good/*": (67, 30),
    "cloth/tilda-stripe/good/*": (48, 24),
    "cloth/mesh/good/*": (99, 28),
}
"""Each photo's period in pixels, and the period that it is shrunk to."""
CHANGING = Camera(exposure=0.15, vignette=0.15, contrast=0.33, defocus=0.9)


def weaves(data: Path, folder: Path, method: str, choice: int) -> list[object]:
    """Through `fit` and `evaluate`. The reference is each fabric's clean strip number `choice`."""
    rows, hits, alarms, aurocs = pq.read_table(data / "manifest.parquet").to_pylist(), 0, 0, []
    for row in rows:
        row |= {name: row[name] and str(data / row[name]) for name in ("image_path", "mask_path")}
    for fabric in sorted({row["model"] for row in rows}):
        test = [row for row in rows if row["model"] == fabric]
        reference = [row for row in test if not row["label"]][choice]
        test.remove(reference)
        if method == "patchcore":
            hit, alarm, auroc = _patchcore_on_weave(reference, test)
        else:
            place = folder / f"{method}-{fabric}-{choice}"
            pickglass.fit_fabric(
                reference["image_path"], place / "model", method=method, overwrite=True
            )
            image = pickglass.evaluate(
                write_parquet(place / "test.parquet", test), place / "model", place / "run"
            ).metrics["image"]
            hit = round(image["located"] * (image["tp"] + image["fn"]))
            alarm = image["fp"]
            auroc = image["auroc"]
        hits, alarms, aurocs = hits + hit, alarms + alarm, [*aurocs, auroc]
    defective = sum(row["label"] for row in rows)
    return [
        method,
        choice + 1,
        f"{hits} of {defective}",
        f"{alarms} of {len(rows) - defective - len(aurocs)}",
        " / ".join(f"{each:.2f}" for each in aurocs),
        np.mean(aurocs),
    ]


@cache
def _patchcore() -> Any:
    from benchmarks.patchcore import PatchCore

    return PatchCore()


def _patchcore_on_weave(reference: dict, test: list[dict]) -> tuple[int, int, float]:
    """It is given our crop of the cloth, and a threshold picked afterwards: one false alarm."""

    def cloth(row: dict) -> tuple[np.ndarray, tuple[slice, slice]]:
        pixels = cv2.imread(row["image_path"], 0)
        window = find_cloth(pixels)[0].slices
        return pixels[window], window

    peer, scores, on_defect = _patchcore(), [], []
    peer.fit(cloth(reference)[0])
    for row in test:
        pixels, window = cloth(row)
        score, heat = peer.score(pixels)
        scores.append((score, heat.max()))
        if row["label"]:
            on_defect.append(
                heat[decode_mask(Path(row["mask_path"]).read_bytes())[window]].max(initial=0)
            )
    labels, (image, peaks) = np.array([row["label"] for row in test]), np.transpose(scores)
    return (
        int((np.array(on_defect) > np.sort(peaks[labels == 0])[-2]).sum()),
        1,
        roc_auc_score(labels, image),
    )


def outlines(name: str, case: Case, peer: Callable | None) -> list[object]:
    """Pooled pixel F1: of the default, of the published method, and of the `peer`."""
    reference, samples, period = case

    def f1(segment: Callable[[np.ndarray], np.ndarray]) -> float:
        found = (Confusion.of(sample.mask, segment(sample.pixels)) for sample in samples)
        return sum(found, Confusion()).f_score(1)

    def by(method: str) -> float:
        detector = fit_arrays(reference, method=method).detector
        return f1(lambda pixels: paint(findings(detector, pixels), pixels.shape))

    theirs = f1(lambda pixels: peer(reference, pixels, period)) if peer else ""
    return [name, by("default"), by("published"), theirs]


def simulated_case(pattern: str) -> Case:
    samples = [simulate_fabric((71, n), pattern, DEFECTS[n % 7]) for n in range(42)]
    return simulate_fabric(70, pattern).pixels, samples, max(PERIODS[pattern])


def photo_case(path: Path, period: int, shrunk: int) -> Case:
    """The left of a photo is the reference. Half of the defects in the rest are of its own yarn."""
    rng, grey = np.random.default_rng(73), to_grey(decode(path.read_bytes()))
    grey = np.tile(grey, (2, 2)) if min(grey.shape) > 2000 else grey[14:-30, 14:-14]
    cloth = cv2.resize(
        grey, None, fx=shrunk / period, fy=shrunk / period, interpolation=cv2.INTER_AREA
    )
    cloth = cloth[:256] * np.float32(200 / np.quantile(cloth, 0.97))
    left, right = np.hsplit(cloth, [int(0.42 * cloth.shape[1])])
    planted = [
        plant_defect(right[:, :256], DEFECTS[n % 7], rng, rng.uniform(0.6, 1), own_yarn=n >= 21)
        for n in range(42)
    ]
    samples = [replace(each, pixels=photograph(each.pixels, CHANGING, rng)) for each in planted]
    return photograph(left, CHANGING, rng), samples, shrunk


def kinds() -> Iterator[list[object]]:
    detectors = {name: fit_arrays(simulate_fabric(70, name).pixels).detector for name in PERIODS}
    for defect in DEFECTS:
        named = Counter(
            found[0].label
            for name, detector in detectors.items()
            for n in range(10)
            if (
                found := findings(
                    detector, simulate_fabric((74, n), name, defect, 0.6 + n / 25).pixels
                )
            )
        )
        yield [defect, ", ".join(f"{count} {kind}" for kind, count in named.most_common())]


def false_alarms(pattern: str) -> list[object]:
    detectors = [
        fit_arrays(simulate_fabric((70, choice), pattern).pixels).detector for choice in range(3)
    ]
    row: list[object] = [pattern]
    for camera in (ROUGH, HANDHELD):
        frames = (simulate_fabric((72, n), pattern, camera=camera).pixels for n in range(600))
        row.append(sum(bool(findings(detectors[n % 3], frame)) for n, frame in enumerate(frames)))
    return row


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=["weaves", "outlines", "kinds", "alarms"])
    arguments.add_argument("--peer", help="a Python file with `segment(reference, scan, period)`")
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments.add_argument("--references", nargs="+", type=int, default=[1], help="of weaves")
    settings = arguments.parse_args()
    data = settings.data.resolve()
    if "weaves" in settings.parts:
        with workspace(settings.keep) as folder:
            rows = (
                weaves(data / "weaves", folder, method, number - 1)
                for method in settings.methods
                for number in settings.references
            )
            table(
                ["Method", "Reference", "Found on the defect", "Clean flagged", "AUROC", "Mean"],
                rows,
            )
    if "outlines" in settings.parts:
        peer = settings.peer and runpy.run_path(settings.peer)["segment"]
        cases = {f"Simulated {name}": simulated_case(name) for name in PERIODS if name != "plain"}
        cases |= {name: photo_case(next(data.glob(name)), *sizes) for name, sizes in PHOTOS.items()}
        table(
            ["Pixel F1", "Default", "Published", "Peer"],
            (outlines(name, case, peer) for name, case in cases.items()),
        )
    if "kinds" in settings.parts:
        table(["Simulated", "Named"], kinds())
    if "alarms" in settings.parts:
        table(["Of 600 clean frames", "Rough camera", "Handheld"], map(false_alarms, PERIODS))


if __name__ == "__main__":
    main()
