"""The default fabric method beside the published one and PatchCore, from one reference."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import precision_recall_curve, roc_auc_score

import pickglass
from benchmarks.common import parser, table, workspace
from pickglass.models.fabric.default.cloth import find_cloth
from pickglass.models.rates import Confusion
from pickglass.schemas import Inspection, Sample
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import DEFECTS, PERIODS, ROUGH, plant_defect, simulate_fabric
from pickglass.storage.images import decode, decode_mask
from tests.helpers import findings, fit_arrays, write_parquet

METHODS = ("default", "published", "patchcore")
PHOTOS = (
    "gingham_green/checkered_00061",
    "gingham_green/checkered_00062",
    "stripe_beige/striped_00055",
    "stripe_navy/striped_00069",
    "stripe_navy/striped_00071",
    "check_brown/checkered_00077",
)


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
        window = find_cloth(pixels).slices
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


def _f1(samples: list[Sample], inspections: list[Inspection]) -> float:
    confusions = (
        Confusion.of(sample.mask, paint(inspection.reaching(1), sample.mask.shape))
        for sample, inspection in zip(samples, inspections, strict=True)
    )
    return sum(confusions, Confusion()).f_score(1)


def _best_f1(samples: list[Sample], maps: list[np.ndarray]) -> float:
    precision, recall, _ = precision_recall_curve(
        np.ravel([sample.mask[::2, ::2] for sample in samples]),
        np.ravel([each[::2, ::2] for each in maps]),
    )
    return float(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9)))


def outlines(
    name: str, cases: list[tuple[np.ndarray, list[Sample]]], methods: list[str]
) -> list[object]:
    """Pooled pixel F1, averaged over the cases, each a reference and its defective frames."""
    figures = np.full((len(cases), 4), np.nan)
    peer = _patchcore() if "patchcore" in methods else None
    for row, (reference, samples) in zip(figures, cases, strict=True):
        detector = fit_arrays(reference).detector
        scored = [detector.score(detector.normalize(sample.pixels)) for sample in samples]
        inspections = [detector.segment(each) for each in scored]
        row[0] = _f1(samples, inspections)
        levels = (
            _f1(samples, [detector.segment(each, level) for each in scored])
            for level in (2, 3, 4, 6, 8, 12)
        )
        row[1] = max(row[0], _best_f1(samples, [each.score_map for each in inspections]), *levels)
        if "published" in methods:
            published = fit_arrays(reference, method="published").detector
            row[2] = _f1(samples, [published.inspect(sample.pixels) for sample in samples])
        if peer:
            peer.fit(reference)
            row[3] = _best_f1(samples, [peer.score(sample.pixels)[1] for sample in samples])
    return [name, *figures.mean(axis=0)]


def simulated_cases(pattern: str) -> list[tuple[np.ndarray, list[Sample]]]:
    return [
        (
            simulate_fabric((70, choice), pattern).pixels,
            [simulate_fabric((71, choice, n), pattern, DEFECTS[n % 7]) for n in range(21)],
        )
        for choice in range(3)
    ]


def photo_cases(data: Path) -> Iterator[tuple[np.ndarray, list[Sample]]]:
    """At half size, the left half of a photo is the reference; faint defects go in the right."""
    for name in PHOTOS:
        photo = cv2.resize(
            decode((data / f"{name}.png").read_bytes())[12:-12, 12:-12],
            None,
            fx=0.5,
            fy=0.5,
            interpolation=cv2.INTER_AREA,
        )
        reference, rest = np.hsplit(photo, 2)
        planted = (
            plant_defect(rest, DEFECTS[n % 7], np.random.default_rng(n), 0.5) for n in range(14)
        )
        yield (
            reference.copy(),
            [
                Sample(each.pixels.clip(0, 255).astype(np.uint8), each.boxes, each.mask)
                for each in planted
            ],
        )


def false_alarms(pattern: str) -> list[object]:
    detectors = [
        fit_arrays(simulate_fabric((70, choice), pattern).pixels).detector for choice in range(3)
    ]
    frames = (simulate_fabric((72, n), pattern, camera=ROUGH).pixels for n in range(1500))
    return [
        pattern,
        f"{sum(bool(findings(detectors[n % 3], frame)) for n, frame in enumerate(frames))} "
        "of 1,500",
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=["weaves", "outlines", "alarms"])
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments.add_argument(
        "--references", nargs="+", type=int, default=[1, 8, 15], help="of weaves"
    )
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
        sets = {
            f"Simulated {pattern}": simulated_cases(pattern)
            for pattern in PERIODS
            if pattern != "plain"
        }
        sets["Planted in photos"] = list(photo_cases(data / "patterns"))
        header = [
            "Pixel F1",
            "Default",
            "Default, best threshold",
            "Published",
            "PatchCore, best threshold",
        ]
        table(header, (outlines(name, cases, settings.methods) for name, cases in sets.items()))
    if "alarms" in settings.parts:
        table(["Simulated, rough camera", "Clean frames flagged"], map(false_alarms, PERIODS))


if __name__ == "__main__":
    main()
