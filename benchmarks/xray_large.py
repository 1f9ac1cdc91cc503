"""The paper's experiment, simulated: fit on 590 scans, and test on 11,008."""

import multiprocessing
import time
from collections import Counter
from functools import partial

import numpy as np

import pickglass
from benchmarks.common import parser, simulated, table, workspace
from pickglass.models.threads import use_one_thread
from pickglass.runners.base import cores
from pickglass.schemas import ScanError
from pickglass.simulate.xray import USUAL, Day, simulate_xray
from pickglass.storage.models import ModelStore

TRAINING, OBJECTS = 590, 17  # in every other scan, which gives the paper's 5,000 true crops
TEST_SEED = 2029
_LARGE = ("large object", "opaque area", "blank area")


def other_day(number: int) -> Day:
    """Each of the four differs from training, by its own amount."""
    low, high = (0.7, 0.01, 0.85, 0.8), (1.5, 0.7, 1.08, 1.25)
    return Day(*np.random.default_rng((TEST_SEED, number, 1)).uniform(low, high).tolist())


def outcomes(
    store: ModelStore, contaminated: set[int], differ: bool, number: int
) -> Counter[tuple[str, str]]:
    """What each of the models makes of one garment, simulated from its seed."""
    day, counts = other_day(number) if differ else USUAL, Counter()
    sample = simulate_xray((TEST_SEED, number), int(number in contaminated), day=day)
    for name in store.hashes:
        detector = store.model(name).detector
        use_one_thread()
        try:
            inspection = detector.inspect(sample.pixels)
        except ScanError:
            counts[name, "held" if sample.boxes else "stopped"] += 1
            continue
        findings = inspection.reaching(1)
        counts[name, "crops"] += len(inspection.proposals)
        for box in sample.boxes:
            counts[name, "missed"] += not any(box.holds(*each.centre) for each in findings)
        if findings and not sample.boxes:
            counts[name, "large" if findings[0].label in _LARGE else "small"] += 1
    return counts


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--scans", type=int, default=11_008)
    arguments.add_argument("--objects", type=int, default=113, help="how many scans hold one")
    arguments.add_argument("--differ", action="store_true", help="vary the scanner and the trims")
    arguments.add_argument("--models", nargs="+", default=["default", "clean-only", "published"])
    settings = arguments.parse_args()
    with workspace(settings.keep) as folder:
        sets = {
            "labelled": {"objects": OBJECTS, "seed": 10},
            "clean": {"defective": 0, "seed": 11},
        }
        for name in settings.models:
            if not (folder / "models" / name).exists():
                kind = "clean" if name == "clean-only" else "labelled"
                manifest = simulated(folder / kind, "xray", TRAINING, **sets[kind])
                method = "published" if name == "published" else "default"
                start = time.monotonic()
                model = pickglass.fit_xray(manifest, folder / "models" / name, method=method)
                print(
                    f"{name}, fitted in {time.monotonic() - start:.0f} s:",
                    *model.card["fit"]["learned"].values(),
                    sep="\n  ",
                    flush=True,
                )

        store, objects = ModelStore.open(folder / "models"), settings.objects
        chosen = np.random.default_rng(TEST_SEED).permutation(settings.scans)[:objects]
        test = partial(outcomes, store, set(chosen.tolist()), settings.differ)
        with multiprocessing.get_context("spawn").Pool(cores()) as pool:
            counts = sum(pool.imap_unordered(test, range(settings.scans), 20), Counter())

    def row(name: str) -> list[object]:
        causes = {cause: counts[name, cause] for cause in ("small", "large", "stopped")}
        flagged = sum(causes.values())
        return [
            name,
            f"{counts[name, 'missed']} of {objects}, and {counts[name, 'held']} stopped",
            f"{flagged:,} ({flagged / (settings.scans - objects):.2%})",
            ", ".join(f"{count} {cause}" for cause, count in causes.items()),
            f"{counts[name, 'crops'] / settings.scans:.0f}",
        ]

    header = ["Model (simulated scans)", "Missed", "Clean scans flagged", "For", "Crops a scan"]
    table(header, map(row, store.hashes))


if __name__ == "__main__":
    main()
