"""Fitting the default X-ray method, from labelled scans, clean ones, or both."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pickglass.models.detector import Fitted, Samples
from pickglass.models.levels import to_grey, white_level
from pickglass.models.rates import poisson, wilson
from pickglass.models.xray import networks
from pickglass.models.xray.default import Filter, Model
from pickglass.models.xray.default.decide import merge
from pickglass.models.xray.default.mining import CLEAN, LABELLED, PLANTED, Examples, Lode, Miner
from pickglass.models.xray.default.network import Judge, Panel, Screen
from pickglass.models.xray.default.peaks import Pyramid, affordable_floors
from pickglass.models.xray.default.thresholds import Scores
from pickglass.models.xray.default.training import judge_held_out, train_judge, train_screen
from pickglass.models.xray.exposure import Exposure, levels_of
from pickglass.models.xray.places import to_score, within
from pickglass.schemas import InputError, Sample, Step, Thresholds
from pickglass.schemas.progress import Progress, quietly

MISS_RATE, FALSE_FINDINGS = 0.005, 0.015
_ENOUGH_OBJECTS = 30  # with fewer labelled, the miss rate is measured on planted ones too


@dataclass(frozen=True)
class Recipe:
    miss_rate: float | None = None
    """The share of objects that may be missed; `MISS_RATE` if not set. Set alone, it is held."""
    false_findings: float | None = None
    """False findings allowed a scan; `FALSE_FINDINGS` if not set. Set alone, it is held."""
    filter_recall: float = 0.995
    """The share of objects that the screen should pass to the CNN."""
    crops: int = 56
    """The most clean peaks a scan that the screen may pass on average, whatever its recall."""
    steps: int = 5000
    """Batches that each judge is trained on."""
    folds: int = 4
    seed: int = 0

    def fit(self, samples: Samples, progress: Progress = quietly) -> Fitted:
        if len(samples) < self.folds:
            raise InputError(
                f"fitting needs at least {self.folds} scans, and there are {len(samples)}"
            )
        levels, floors = zip(*samples.map("Measuring the scanner", _survey), strict=True)
        exposure = Exposure.learn(levels)
        miner = Miner(exposure.white, np.median(floors, axis=0).tolist(), None, 0, 0, False, ())
        screen = self._train_screen(samples, miner)
        miner = self._miner(
            miner,
            len(samples),
            2,
            screen,
            negatives=max(2.5 * self.crops, 40_000 / len(samples)),
            for_judge=True,
        )
        lodes = samples.map("Mining crops", miner)
        examples = Examples.join([lode.examples for lode in lodes])
        kinds = sorted({box.label for lode in lodes for box in lode.boxes if box.label})
        judges, outputs = self._train_judges(examples, lodes, kinds, samples.workers, progress)

        planted = sum(len(lode.boxes) for lode in lodes) < _ENOUGH_OBJECTS
        bar = self._bar(examples, lodes)
        scores = _out_of_fold(examples, lodes, outputs, bar, planted)
        targets = self.miss_rate or MISS_RATE, self.false_findings or FALSE_FINDINGS
        review, reject = scores.choose(*targets, self._held(planted))
        model = Model(
            exposure, Filter(miner.floors, screen, bar), Panel(judges).eval(), kinds, review
        )
        figures = _figures(examples, lodes, scores, bar, review, planted)
        return Fitted(
            model,
            Thresholds(1.0, float(to_score(reject, review))),
            _steps(figures, *targets),
            figures,
        )

    def _held(self, planted: bool) -> str | None:
        """Planted objects are as hard as we make them, so their miss rate gives way unless set."""
        if self.miss_rate and not self.false_findings:
            return "misses"
        return "false findings" if not self.miss_rate and (self.false_findings or planted) else None

    def _miner(
        self,
        miner: Miner,
        scans: int,
        turn: int,
        screen: Screen | None,
        *,
        negatives: float,
        for_judge: bool = False,
    ) -> Miner:
        return replace(
            miner,
            filter=Filter(miner.floors, screen, -np.inf) if screen else None,
            negatives=int(min(negatives, 1000)),
            plants=int(np.clip(5 * self.steps / scans, 4, 150)),
            for_judge=for_judge,
            seed=(self.seed, turn),
        )

    def _train_screen(self, samples: Samples, miner: Miner) -> Screen:
        """Train once on the strongest peaks, and again with those that it then gets wrong."""
        rng, found = np.random.default_rng(self.seed), []
        with networks.seeded(self.seed):
            screen = Screen()
        for turn, task in enumerate(("Mining peaks", "Mining hard peaks")):
            mine = self._miner(
                miner,
                len(samples),
                turn,
                screen if turn else None,
                negatives=max(20, 100_000 / len(samples)),
            )
            found += [lode.examples for lode in samples.map(task, mine)]
            train_screen(screen, Examples.join(found), self.steps * (1 + 5 * turn) // 2, rng)
        return screen

    def _train_judges(
        self,
        examples: Examples,
        lodes: list[Lode],
        kinds: list[str],
        workers: int,
        progress: Progress,
    ) -> tuple[list[Judge], np.ndarray]:
        """One judge a fold, and each example's outputs from the judge that never saw its scan."""
        kind = np.full(len(examples.source), -1)
        for index in np.flatnonzero(examples.source == LABELLED):
            if label := lodes[examples.scan[index]].boxes[examples.thing[index]].label:
                kind[index] = kinds.index(label)
        fold_of = networks.folds_by_scan(len(lodes), self.folds, self.seed)[examples.scan]
        with networks.seeded(self.seed):
            judges = [Judge(len(kinds)) for _ in range(self.folds)]
        outputs = np.empty((len(kind), 5 + len(kinds)), np.float32)
        ticks, lock = iter(range(1, self.folds * self.steps + 1)), threading.Lock()

        def tick() -> None:
            with lock:
                progress("Training", next(ticks), self.folds * self.steps)

        def train(fold: int) -> None:
            rng = np.random.default_rng((self.seed, fold))
            train_judge(judges[fold], examples, kind, fold_of != fold, self.steps, rng, tick)
            held_out = np.flatnonzero(fold_of == fold)
            outputs[held_out] = judge_held_out(judges[fold], examples.views[held_out])

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(train, range(self.folds)))
        return judges, outputs

    def _bar(self, examples: Examples, lodes: list[Lode]) -> float:
        """The screen's threshold: low enough for the recall, unless that costs too many crops."""
        for_recall = min(
            np.quantile(best, 1 - self.filter_recall, method="lower")
            for source in (LABELLED, PLANTED)
            if len(best := _best_screened(examples, source))
        )
        clean = np.sort(examples.screened[examples.source == CLEAN])[::-1]
        return float(max(for_recall, *clean[self.crops * len(lodes) :][:1], -np.inf))


def _survey(_: int, sample: Sample) -> tuple[tuple[int, np.ndarray], list[float]]:
    grey = to_grey(sample.pixels)
    return levels_of(grey), affordable_floors(Pyramid.of(grey, white_level(grey)))


def _best_of_objects(examples: Examples, which: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The highest of `values` on each object that the examples `which` are on."""
    keys = np.stack([examples.scan[which], examples.thing[which]], axis=1)
    objects, owner = np.unique(keys, axis=0, return_inverse=True)
    best = np.full(len(objects), -np.inf)
    np.maximum.at(best, owner.ravel(), values[which])
    return best


def _best_screened(examples: Examples, source: int) -> np.ndarray:
    return _best_of_objects(examples, examples.source == source, examples.screened)


def _out_of_fold(
    examples: Examples, lodes: list[Lode], outputs: np.ndarray, bar: float, planted: bool
) -> Scores:
    """Score the training scans as an audit would, and match the findings to their labels."""
    passed = examples.screened >= bar
    starts = np.cumsum([0, *(len(lode.examples.source) for lode in lodes)])
    objects, false = [], []
    for start, end, lode in zip(starts, starts[1:], lodes, strict=False):
        which = start + np.flatnonzero(passed[start:end] & (lode.examples.source != PLANTED))
        leaders, boxes = merge(examples.points[which], outputs[which], lode.shape)
        logits, hits = (
            outputs[which][leaders, 0],
            within(boxes[:, :2] + boxes[:, 2:] / 2, lode.boxes),
        )
        objects.append(np.where(hits, logits[:, None], -np.inf).max(axis=0, initial=-np.inf))
        false.append(logits[~hits.any(axis=1)])
    if planted:
        found = _best_of_objects(examples, passed & (examples.source == PLANTED), outputs[:, 0])
        objects += [found, np.full(sum(lode.planted for lode in lodes) - len(found), -np.inf)]
    return Scores(np.concatenate(objects), np.concatenate(false), len(lodes))


def _figures(
    examples: Examples, lodes: list[Lode], scores: Scores, bar: float, review: float, planted: bool
) -> dict[str, Any]:
    missed, false = int((scores.objects < review).sum()), int((scores.false >= review).sum())
    return {
        "scans": len(lodes),
        "objects": len(scores.objects),
        "objects_are_planted": planted,
        "peaks_per_scan": float(np.mean([lode.peaks for lode in lodes])),
        "crops_per_scan": float(
            ((examples.screened >= bar) & (examples.source != PLANTED)).sum() / len(lodes)
        ),
        "filter_recall": float(np.isfinite(scores.objects).mean()),
        "miss_rate": missed / len(scores.objects),
        "miss_rate_interval": wilson(missed, len(scores.objects)),
        "false_findings": false / len(lodes),
        "false_findings_interval": poisson(false, len(lodes)),
    }


def _steps(figures: dict[str, Any], miss_rate: float, false_findings: float) -> list[Step]:
    figures = figures | {
        "what": "planted (simulated)" if figures["objects_are_planted"] else "labelled"
    }
    cheap = (
        "{peaks_per_scan:,.0f} peaks a scan, of which the screen "
        "passes {crops_per_scan:.0f} to the CNN. "
        "They reach {filter_recall:.1%} of {objects:,} {what} objects."
    )
    rates = (
        "On scans that each judge had not seen, it misses {miss_rate:.1%} of {what} objects "
        "(95%: {miss_rate_interval[0]:.1%} to "
        "{miss_rate_interval[1]:.1%}) and makes {false_findings:.3f} "
        "false findings a scan ({false_findings_interval[0]:.3f} "
        "to {false_findings_interval[1]:.3f})."
    )
    gave_way = [
        f"The {name} gave way: {figures[key]:{form}} is "
        f"{figures[key] / target:.1f} times the {target:{form}} asked for."
        for name, key, target, form in (
            ("miss rate", "miss_rate", miss_rate, ".1%"),
            ("budget of false findings", "false_findings", false_findings, ".3f"),
        )
        if figures[key] > target
    ]
    met = f"Both were met: {miss_rate:.1%} missed and {false_findings:g} false findings a scan."
    return [
        Step("Filter", cheap.format(**figures)),
        Step("Expected rates", rates.format(**figures)),
        Step("Targets", " ".join(gave_way) or met),
    ]
