"""Which rows and decisions go to which model's folder."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pickglass.models.registry import FABRIC
from pickglass.pipelines.decided import Decided, is_decided
from pickglass.schemas import InputError, Row
from pickglass.schemas.wording import counted
from pickglass.storage.models import Model, ModelStore, load_model


@dataclass
class Target:
    """One model to fit."""

    url: str
    rows: list[Row]
    """What it is fitted on, apart from decisions."""
    decided: list[Decided] = field(default_factory=list)
    previous: Model | None = None


def models_in(store: ModelStore) -> dict[str, Model]:
    return {
        name: load_model(store.url if store.single else f"{store.url}/{name}")
        for name in store.hashes
    }


def targets(
    kind: str,
    rows: list[Row],
    url: str,
    store: ModelStore | None,
    only: str | None,
    notify: Callable[[str], None],
) -> list[Target]:
    """Share the rows out among models of one kind.

    Args:
        kind: decisions on another detector's items are passed over.
        rows: decided or not.
        url: the model's folder, or the folder of several.
        store: the previous models. If it is a folder of them, so is `url`.
        only: the name that the rows were chosen by, if any.
        notify: is told of decisions that no model can learn.
    """
    previous = models_in(store) if store else {}
    foreign = {name for name, model in previous.items() if model.kind.name != kind}
    base = [row for row in rows if not is_decided(row)]
    night = [Decided.of(row) for row in rows if is_decided(row)]
    decided = [each for each in night if each.detector in (None, kind)]
    if store and not store.single:
        base = [row for row in base if row.model not in foreign]
        decided = [each for each in decided if each.row.model not in foreign]
        ours = {name: model for name, model in previous.items() if name not in foreign}
        found = _following(kind, base, decided, url, ours, only)
    else:
        if foreign:
            raise InputError(f"{min(foreign)} is not a model of the kind {kind}")
        if own := [each for each in decided if each.row.model in previous]:
            night = decided = own
        found = _fresh(kind, base, decided, url, _names(each.row for each in night))
        if previous and len(found) > 1:
            raise InputError("the rows are for several models, and --from names one: add --only")
        for target in found:
            target.previous = next(iter(previous.values()), None)
    used = {each for target in found for each in target.decided}
    for name, count in Counter(each.row.model for each in decided if each not in used).items():
        notify(
            f"Not learned: {counted(count, 'decision')} for {name or 'no model'}, "
            f"since nothing else was given to fit it on as {kind}."
        )
    return found


def _fresh(
    kind: str, base: list[Row], decided: list[Decided], url: str, night: set[str]
) -> list[Target]:
    """One model at `url`; or for several styles of cloth, one each below it."""
    fabric = kind == FABRIC.name
    names = _names(row for row in base if row.label != 1 or not fabric)
    if not base and not decided:
        raise InputError(f"none of the decisions is for a model of the kind {kind}")
    if not names:
        if len(wanted := _names(each.row for each in decided)) <= 1:
            return [Target(url, base, decided)]
        if base or not fabric:
            raise _several(wanted)
    elif len(names) == 1 and (len(night) <= 1 or not fabric):
        own = {*names, None}
        decided = [each for each in decided if each.row.model in own or len(night) <= 1]
        return [Target(url, [row for row in base if row.model in own], decided)]
    elif not fabric:
        raise _several(names)
    # A style with no references is learned from its dismissed frames, if they are surely of cloth.
    styles = names | _names(
        each.row for each in decided if not each.confirmed and (each.detector or not base)
    )
    if not styles:
        raise InputError("every decided item is defective, and a fabric model needs clean cloth")
    return _below(url, base, decided, styles, min(names) if len(names) == 1 else None)


def _following(
    kind: str,
    base: list[Row],
    decided: list[Decided],
    url: str,
    previous: dict[str, Model],
    only: str | None,
) -> list[Target]:
    """The previous models that have decisions, and any new ones, below `url`."""
    names = _names(row for row in base if row.label != 1 or kind != FABRIC.name)
    wanted, unnamed = _names(each.row for each in decided), only
    if not names and not only:
        if not decided:
            return []
        if len(choice := wanted or set(previous)) != 1:
            raise _several(choice)
        unnamed = min(choice)
    if unnamed and base:
        names.add(unnamed)
    found = _below(url, base, decided, names, unnamed or (min(names) if len(names) == 1 else None))
    for target in found:
        target.previous = previous.get(target.url.removeprefix(f"{url}/"))
    return [each for each in found if each.decided or not each.previous]


def _below(
    url: str, base: list[Row], decided: list[Decided], names: set[str], unnamed: str | None
) -> list[Target]:
    """A target below `url` for each of the `names`. Rows with no model go to `unnamed`."""
    stray = next((row for row in base if row.model is None and row.label != 1), None)
    if stray and unnamed is None:
        raise InputError(
            f"{stray.id} belongs to none of the styles: move it into a style's subfolder, "
            "or fill in its `model`"
        )
    found: dict[str | None, Target] = {}
    for row in [*base, *(each.row for each in decided)]:
        if (name := row.model or unnamed) is None or name not in names or name in found:
            continue
        if name != os.path.basename(name) or name.startswith("."):
            raise InputError(
                f"{name!r} cannot name a model's folder: fix the "
                "`model` column, or choose one with --only"
            )
        found[name] = Target(f"{url}/{name}", [])
    for row in base:
        if target := found.get(row.model or unnamed):
            target.rows.append(row)
    for each in decided:
        if target := found.get(each.row.model or unnamed):
            target.decided.append(each)
    return list(found.values())


def _names(rows: Iterable[Row]) -> set[str]:
    return {row.model for row in rows if row.model}


def _several(names: set[str]) -> InputError:
    return InputError(
        f"the rows are for several models ({', '.join(sorted(names))}): choose one with --only"
    )
