"""What the names of a scan's folders say of it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from pickglass.storage.manifests.cells import CLEAN_WORDS, DEFECT_WORDS

_SPLIT = re.compile(
    r"(train(ing)?|test(ing)?|val|valid|validation|reference)(_public|_private(_mixed)?|\d{4})?",
    re.I,
)
_UNLABELLED = re.compile(r"un(labell?ed|known|sorted|classified)", re.I)
_MASK_WORDS = {"mask", "masks", "gt", "groundtruth", "truth", "segmentation", "label", "labels"}
_MASK_WORDS |= {"annotation", "annotations", "ann"}
# Words of which a folder's whole name may be made, and that say only what kind of file it holds.
_ROLE_WORDS = _MASK_WORDS | {"image", "images", "img", "imgs", "jpeg", "jpegimages", "data", "dir"}
_ROLE_WORDS |= {"ground", "class", "object", "png", "xml", "xmls", "txt", "json"}


@lru_cache(4096)
def tokens(name: str) -> tuple[str, ...]:
    """The words of `Mask_images` or `SegmentationClass`, in lower case."""
    return tuple(re.split(r"[\s_-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_role(name: str) -> bool:
    return _ROLE_WORDS.issuperset(tokens(name))


def is_mask_folder(name: str) -> bool:
    return is_role(name) and not _MASK_WORDS.isdisjoint(tokens(name))


def is_split(name: str) -> bool:
    return bool(_SPLIT.fullmatch(name))


@lru_cache(4096)
def class_of(name: str) -> int | None:
    """0 for a folder such as `good` or `NODefect_images`, 1 for `defect`, and otherwise None."""
    word = "_".join(each for each in tokens(name) if each not in ("images", "imgs"))
    return 0 if word in CLEAN_WORDS else 1 if word in DEFECT_WORDS else None


def style_folder(path: str) -> str | None:
    """The style that a listed scan's first folder names, unless that is a class or a split."""
    first, _, rest = path.partition("/")
    ours = class_of(first) is not None or is_split(first) or is_role(first)
    return first if rest and not ours else None


@dataclass(frozen=True)
class Place:
    model: str | None
    split: str | None
    label: int | None
    defect_type: str | None


def place_of(folder: str, labelled: set[str]) -> Place:
    """`[model/][split/]class/`. A class is a usual word, or lies in a folder that is `labelled`."""
    parts = folder.split("/")
    split = next((n for n, name in enumerate(parts) if is_split(name)), None)
    classes = (
        n
        for n, name in enumerate(parts)
        if class_of(name) is not None
        or (
            name
            and not _UNLABELLED.fullmatch(name)
            and not is_split(name)
            and not is_role(name)
            and "/".join(parts[:n]) in labelled
        )
    )
    kind = next(classes, None)
    first = min((n for n in (split, kind) if n is not None), default=0)
    label = None if kind is None else int(class_of(parts[kind]) != 0)
    return Place(
        model=next((name for name in reversed(parts[:first]) if not is_role(name)), None),
        split=None if split is None else parts[split],
        label=label,
        defect_type=parts[-1]
        if label and class_of(parts[-1]) is None and not is_role(parts[-1])
        else None,
    )
