"""Fitting with people's decisions: confirmed defects stay flagged, and then dismissals pass.

Every fit is tried on the confirmed items. If it loses one that a fit without dismissals flags,
the dismissals to blame are taken out, and it is made again.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pickglass.models.detector import Detector
from pickglass.models.registry import FABRIC, kind_named
from pickglass.pipelines import previous, screening
from pickglass.pipelines.decided import Decided, Seen, inspect_all, near, scan_of
from pickglass.pipelines.refit_account import Account
from pickglass.pipelines.targets import Target
from pickglass.pipelines.training import Trained, Trainer
from pickglass.schemas import InputError, Step, Thresholds
from pickglass.storage import files
from pickglass.storage.models import Model

_FABRIC_FITS = 4, 12  # the fewest and the most that are spent on telling who is to blame,
_FABRIC_WORK = 1000  # which is this many over the number of decided items
_OTHER_FITS = 3  # networks take minutes
_MARK_REACH = 32  # pixels from a dismissed finding, within which its mark can hide another
_SLIGHT = 0.7  # lowering the review threshold this far costs less than dropping dismissals
_ROOM = 0.97  # of an object's score, at which a lowered threshold lies


@dataclass
class Attempt:
    """One fit, and what it makes of the decided items that it has been tried on."""

    learned: list[Decided]
    """The dismissals that it was fitted on."""
    trained: Trained
    seen: dict[Decided, Seen]

    def lower_to(self, review: float) -> None:
        fitted = self.trained.fitted
        fitted.thresholds = replace(fitted.thresholds, review=min(review, fitted.thresholds.review))
        self.seen = {
            item: replace(each, thresholds=fitted.thresholds) for item, each in self.seen.items()
        }


class Refit:
    """The refit of one model."""

    def __init__(self, trainer: Trainer, target: Target) -> None:
        self._trainer, self._target, self._base = trainer, target, target.rows
        self._fabric = trainer.kind == FABRIC.name
        self._confirmed = [each for each in target.decided if each.confirmed]
        self._dismissed = [each for each in target.decided if not each.confirmed]
        self._left_out: dict[Decided, str] = {}
        self._conflicts: dict[Decided, list[Decided]] = {}
        fewest, most = _FABRIC_FITS
        affordable = min(max(_FABRIC_WORK // len(target.decided), fewest), most)
        self._fits_left = affordable if self._fabric else _OTHER_FITS

    def run(self) -> Model:
        """Fit the model, and store it with an account of every decided item."""
        url, model = self._target.url, self._target.previous
        best = self._reconcile(self._screen_fabric() if self._fabric else self._screen_other())
        if not self._fabric:
            lowest = kind_named(self._trainer.kind).lowest_kept
            self._lower(best, [each for each in self._confirmed if each.was_flagged], lowest)
        fitted, chosen = best.trained.fitted, previous.no_blunter(Thresholds(), model).review
        # The last word is that of the model as an audit will load it.
        stored = type(fitted.detector).from_state(*fitted.detector.state())
        new = self._inspect(stored, fitted.thresholds, self._target.decided)
        account = Account(self._old, new, self._left_out, self._conflicts, not self._fabric, chosen)
        if model and self._old and (lost := account.lost):
            account = replace(account, new=self._old, left_out={}, conflicts={})
            why = Step("Not refitted", account.why_kept(lost))
            saved = previous.keep_model(model, url, [why, *account.steps], account.figures)
        else:
            fitted.figures |= account.figures
            saved = self._trainer.save(url, best.trained, account.steps)
        files.write_bytes(f"{url}/learned/decided.csv", account.csv())
        return saved

    @cached_property
    def _old(self) -> dict[Decided, Seen] | None:
        model = self._target.previous
        if model is None:
            return None
        return self._inspect(model.detector, model.thresholds, self._target.decided)

    def _inspect(
        self, detector: Detector, thresholds: Thresholds, items: Sequence[Decided]
    ) -> dict[Decided, Seen]:
        trainer = self._trainer
        return inspect_all(detector, thresholds, items, trainer.workers, trainer.progress)

    def _screen_fabric(self) -> list[Decided]:
        """The dismissed frames that may be learned, beside any that are references already."""
        if self._trainer.unlabelled:  # a decision says more of a frame than that it was produced
            decided = {scan_of(each.row) for each in self._dismissed}
            self._base = [
                row for row in self._base if row.label is not None or scan_of(row) not in decided
            ]
        self._left_out = screening.blank_frames(self._trainer, self._dismissed)
        usable = [each for each in self._dismissed if each not in self._left_out]
        if all(row.label == 1 for row in self._base):
            if not usable:
                raise InputError(
                    f"there is no clean cloth to fit {files.leaf(self._target.url)} on: "
                    "give its references as well as the decisions"
                )
            # The mildest stands in for the references. Without scores that is the last.
            mildest = min(reversed(usable), key=lambda each: each.old_score or 0)
            self._base = [mildest.row, *self._base]
        references = set(map(scan_of, self._base))
        usable = [each for each in usable if scan_of(each.row) not in references]
        self._conflicts = screening.outscoring(self._bare.seen, usable)
        usable = [each for each in usable if each not in self._conflicts]
        fitted = self._bare.trained.fitted
        self._left_out |= screening.unlike_frames(self._trainer, self._base, fitted, usable)
        return [each for each in usable if each not in self._left_out]

    def _screen_other(self) -> list[Decided]:
        self._left_out = screening.unfit_scans(self._trainer, self._base, self._target.decided)
        for each in self._confirmed:
            if not each.row.boxes and not each.row.mask_url:  # its object would pass for harmless
                self._left_out.setdefault(each, "it does not say where the object is")
        return [each for each in self._dismissed if each not in self._left_out]

    @cached_property
    def _bare(self) -> Attempt:
        """The fit without dismissals, tried on every item."""
        return self._fit([], self._target.decided)

    def _attempt(self, learned: list[Decided]) -> Attempt:
        self._fits_left -= 1
        if self._fabric:
            return self._fit(learned, self._confirmed, self._bare)
        return self._fit(learned, self._confirmed) if learned else self._bare

    def _fit(
        self, learned: list[Decided], tried_on: list[Decided], earlier: Attempt | None = None
    ) -> Attempt:
        defects = [each for each in self._confirmed if each not in self._left_out]
        chosen = {*learned, *defects}
        rows = self._base + [each.row for each in self._target.decided if each in chosen]
        if earlier:
            found = [
                (each.row, earlier.seen[each].on(each.row.boxes))
                for each in defects
                if each.was_flagged or each.row.boxes or earlier.seen[each].verdict.flagged
            ]
            trained = self._trainer.train(rows, earlier.trained.fitted.detector, found)
        else:
            trained = self._trainer.train(rows)
        fitted = trained.fitted
        fitted.thresholds = previous.no_blunter(fitted.thresholds, self._target.previous)
        attempt = Attempt(
            learned, trained, self._inspect(fitted.detector, fitted.thresholds, tried_on)
        )
        if not self._fabric:
            self._lower(attempt, self._confirmed, _SLIGHT)
        return attempt

    def _lower(self, attempt: Attempt, items: list[Decided], floor: float) -> None:
        """Lower the review threshold to the faintest of their objects that reaches `floor`.

        Below `_SLIGHT`, an object that the previous model missed too does not count.
        """
        for item in items:
            scores = attempt.seen[item].scores_on(item.row.boxes)
            found = self._old[item].flags(item.row.boxes) if self._old else [True] * len(scores)
            for score, before in zip(scores, found, strict=True):
                review = attempt.trained.fitted.thresholds.review
                if (floor if before else _SLIGHT) <= score < review:
                    attempt.lower_to(max(_ROOM * score, floor))

    def _lost(self, attempt: Attempt) -> list[Decided]:
        """The confirmed items that the fit without dismissals flags, and this one does not."""
        missed = [
            each
            for each in self._confirmed
            if not all(attempt.seen[each].flags(each.row.boxes))
            and not (attempt.seen[each].error and each in self._left_out)
        ]
        return [
            each
            for each in missed
            if attempt.seen[each].loses(self._bare.seen[each], each.row.boxes, not self._fabric)
        ]

    def _reconcile(self, wanted: list[Decided]) -> Attempt:
        """The fit with as many of the `wanted` dismissals as lose no confirmed item."""
        best, blamed = self._attempt(wanted), dict[Decided, list[Decided]]()
        while lost := self._lost(best):
            if not best.learned:
                best = self._bare
                break
            last = self._fits_left <= 0
            blamed |= dict.fromkeys(best.learned, lost) if last else self._suspects(best, lost)
            best = self._attempt([each for each in wanted if each not in blamed])
        # Some were blamed only for their company. The mildest get another chance first.
        groups = deque(_halves(sorted(blamed, key=self._score)))
        while groups and self._fits_left > 0:
            group = groups.popleft()
            again = self._attempt(best.learned + group)
            if lost := self._lost(again):
                blamed |= dict.fromkeys(group, lost)
                groups += _halves(group)
            else:
                best, blamed = again, {each: blamed[each] for each in blamed if each not in group}
        self._conflicts |= blamed
        return best

    def _score(self, item: Decided) -> float:
        """How bad a dismissed scan looks to a model that has not learned it."""
        return self._bare.seen[item].score

    def _suspects(self, attempt: Attempt, lost: list[Decided]) -> dict[Decided, list[Decided]]:
        """The dismissals most likely to have cost the `lost` items, each with those."""
        suspects: dict[Decided, list[Decided]] = {}
        for item in lost:
            for each in next(filter(None, self._likely(attempt.learned, item))):
                suspects.setdefault(each, []).append(item)
        return suspects

    def _likely(self, learned: list[Decided], lost: Decided) -> Iterator[list[Decided]]:
        """Ever wider guesses at the dismissals that hide one defect. The last is never empty."""
        seen = self._bare.seen
        defects = seen[lost].on(lost.row.boxes)
        pairs = [
            (item, finding, defect)
            for item in learned
            for finding in seen[item].candidates
            for defect in defects
        ]
        if self._fabric:  # a mark hides what lies at its place
            yield list({item: 0 for item, one, other in pairs if near(one, other, _MARK_REACH)})
        stronger = [(item, one, other) for item, one, other in pairs if one.score >= other.score]
        yield list({item: 0 for item, one, other in stronger if one.label == other.label})
        yield list({item: 0 for item, _, _ in stronger})
        yield sorted(learned, key=self._score)[len(learned) // 2 :]


def _halves(items: list[Decided]) -> list[list[Decided]]:
    """Nothing, if there are too few to divide."""
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else []
