"""One of our fabric methods on every real style, through `fit fabric` and `evaluate`."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

from benchmarks.common import parser, table, workspace
from benchmarks.timing import command
from pickglass import Run
from pickglass.schemas import Box
from pickglass.storage.images import decode
from tests.helpers import fit_arrays, write_parquet

FITS = {"1 reference": 1, "8 references": 8, "Unlabelled": 16}
ALLOWED = {"1 reference": 0.1, "8 references": 0.05, "Unlabelled": 0.05}
DRAPED = ("checkered_00189", "checkered_00191")
_SPLITS = ("reference", "more", "test")
_COLUMNS = ("image_path", "model", "label", "mask_path", "boxes")


@dataclass(frozen=True)
class Scores:
    """Of one style's test frames."""

    clean: np.ndarray
    defective: np.ndarray
    on_defect: np.ndarray
    """The best score of a finding on the defect. A whole-frame finding is on nothing."""

    def figures(self, threshold: float = 1.0) -> list[float]:
        """The shares located and of clean frames flagged, and the AUROC."""
        located = float((self.on_defect >= threshold).mean())
        if not len(self.clean):
            return [located, np.nan, np.nan]
        labels = np.repeat([0, 1], [len(self.clean), len(self.defective)])
        auroc = roc_auc_score(labels, np.concatenate([self.clean, self.defective]))
        return [located, float((self.clean >= threshold).mean()), auroc]


def styles(data: Path) -> dict[str, list[dict]]:
    """Each style's rows, its reference first."""
    found = defaultdict(list)
    for name in ("weaves", "cloth"):
        rows = pq.read_table(data / name / "manifest.parquet").to_pylist()
        for row in sorted(rows, key=lambda row: _SPLITS.index(row["split"])):
            paths = {key: row[key] and str(data / name / row[key]) for key in _COLUMNS[::3]}
            found[row["model"]].append({key: row.get(key) for key in _COLUMNS} | paths)
    return found


def split(rows: list[dict], fit: str, choice: int) -> tuple[list[dict], list[dict]]:
    """The rows to fit on, and to test. Each `choice` starts a third further through the frames."""
    clean, defective = ([row for row in rows if row["label"] == label] for label in (0, 1))
    start = choice * len(clean) // 3
    clean = clean[start:] + clean[:start]
    if fit != "Unlabelled":
        return clean[: FITS[fit]], clean[FITS[fit] :] + defective
    count = min(FITS[fit], len(clean) - 4)
    mixed = [defective[(choice + n * len(defective) // 3) % len(defective)] for n in range(3)]
    given = sorted(clean[:count] + mixed, key=lambda row: Path(row["image_path"]).stem[::-1])
    unlabelled = [{"image_path": row["image_path"], "model": row["model"]} for row in given]
    return unlabelled, clean[count:] + [row for row in defective if row not in mixed]


def evaluated(
    folder: Path, chosen: dict[str, list[dict]], fit: str, choice: int, method: str
) -> Run:
    folder = folder / f"{method}-{fit[0]}-{choice}"
    if not (folder / "run/run.json").exists():
        folder.mkdir(exist_ok=True)
        parts = [split(rows, fit, choice) for rows in chosen.values()]
        given, test = (
            write_parquet(folder / f"{name}.parquet", [row for part in parts for row in part[n]])
            for n, name in enumerate(("given", "test"))
        )
        options = [f"--method={method}"] + ["--unlabelled"] * (fit == "Unlabelled")
        command("fit", "fabric", given, "-o", folder / "models", "--overwrite", *options)
        command("evaluate", test, "--model", folder / "models", "-o", folder / "run")
    return Run.open(folder / "run")


def records(run: Run) -> list[dict]:
    return [record for part in run.records() for record in part.to_pylist()]


def _outlined(candidate: dict) -> bool:
    return candidate["mask"] is not None


def scores(run: Run) -> dict[str, Scores]:
    found: dict[str, tuple[list, list, list]] = defaultdict(lambda: ([], [], []))
    for record in records(run):
        score, touched = record["score"], record["detail"]["truth"]["touched_at"]
        found[record["model"]][record["label"]].append(score)
        if record["label"]:  # where the labels do not say where, any outline counts
            whole = any(not _outlined(each) for each in record["detail"]["candidates"])
            found[record["model"]][2].append(0 if whole else score if touched is None else touched)
    return {style: Scores(*map(np.array, lists)) for style, lists in found.items()}


def left_out(fit: str, choices: list[dict[str, Scores]], names: list[str]) -> list[object]:
    """Each style at the lowest threshold that keeps the other styles' false alarms in bounds."""

    def mean(among: list[str], threshold: float) -> np.ndarray:
        return np.mean([each[name].figures(threshold) for each in choices for name in among], 0)

    thresholds = {
        name: next(
            (
                threshold
                for threshold in np.arange(0.85, 1.3, 0.01)
                if mean([other for other in names if other != name], threshold)[1] <= ALLOWED[fit]
            ),
            1.3,
        )
        for name in names
    }
    located, flagged, _ = np.mean([mean([name], thresholds[name]) for name in names], axis=0)
    low, high = min(thresholds.values()), max(thresholds.values())
    return [fit, f"{low:.2f} to {high:.2f}", f"{located:.1%}", f"{flagged:.1%}"]


def kinds(run: Run) -> list[list[object]]:
    """What the strongest finding on each labelled box was called."""
    named: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for record in records(run):
        flagged = [
            each
            for each in record["detail"]["candidates"]
            if each["score"] >= 1 and _outlined(each)
        ]
        for box in (Box(**box) for box in record["boxes"] or []):
            centres = (
                (each["x"] + each["width"] / 2, each["y"] + each["height"] / 2) for each in flagged
            )
            on = [
                each["label"] for each, at in zip(flagged, centres, strict=True) if box.holds(*at)
            ]
            named[record["model"].partition("-")[0], str(box.label)].update(on[:1])
    return [
        [*key, ", ".join(f"{count} {kind}" for kind, count in counts.most_common())]
        for key, counts in sorted(named.items())
    ]


def patterns(folder: Path) -> list[object]:
    """Each undraped photo of one cloth, under the model of each other."""
    photos = [
        decode(path.read_bytes())
        for path in sorted(folder.glob("*.png"))
        if path.stem not in DRAPED
    ]
    models = [fit_arrays(photo).detector for photo in photos]
    found = [
        models[a].inspect(photos[b]).score for a, b in itertools.permutations(range(len(photos)), 2)
    ]
    return [folder.name, f"{sum(score < 1 for score in found)} of {len(found)}", max(found)]


def _cell(figures: np.ndarray) -> str:
    return f"{figures[0]:.1%} / {figures[1]:.1%} / {figures[2]:.3f}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--method", choices=["default", "thorough"], default="default")
    arguments.add_argument("--fits", nargs="+", choices=FITS, default=[*FITS])
    settings = arguments.parse_args()
    fits = settings.fits
    every = styles(settings.data.resolve())
    names = [name for name, rows in every.items() if sum(not row["label"] for row in rows) > 8]
    with workspace(settings.keep) as folder:
        widest = evaluated(folder, every, "1 reference", 0, settings.method)
        runs = {
            (fit, choice): evaluated(
                folder, {name: every[name] for name in names}, fit, choice, settings.method
            )
            for fit in fits
            for choice in range(3)
        }
        found = {fit: [scores(runs[fit, choice]) for choice in range(3)] for fit in fits}
        # Shape (fits, choices, styles, figures).
        figures = np.array(
            [[[each[name].figures() for name in names] for each in found[fit]] for fit in fits]
        )
        rows = [[name, *map(_cell, figures[:, :, n].mean(axis=1))] for n, name in enumerate(names)]
        rows.append(["Mean", *map(_cell, figures.mean(axis=(1, 2)))])
        rows += [
            [f"Mean, choice {n + 1}", *map(_cell, figures[:, n].mean(axis=1))] for n in range(3)
        ]
        table(["Located / clean flagged / AUROC", *fits], rows)
        table(
            ["Each style left out", "Thresholds", "Located", "Clean flagged"],
            (left_out(fit, found[fit], names) for fit in fits),
        )
        table(
            ["No clean test frames", "Located"],
            (
                [name, f"{(each.on_defect >= 1).sum()} of {len(each.on_defect)}"]
                for name, each in scores(widest).items()
                if name not in names
            ),
        )
        table(["Set", "Labelled", "Named"], kinds(widest))
    cloths = sorted(path for path in (settings.data / "patterns").iterdir() if path.is_dir())
    table(["Cloth", "Pairs that pass", "Highest score"], map(patterns, cloths))


if __name__ == "__main__":
    main()
