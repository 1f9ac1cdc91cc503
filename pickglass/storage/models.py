"""Model folders: `model.json` and one safetensors file."""

from __future__ import annotations

import hashlib
import json
import threading
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import safetensors.numpy

import pickglass
from pickglass.models.registry import Kind, kind_named
from pickglass.schemas import InputError, Thresholds
from pickglass.storage import files

if TYPE_CHECKING:
    from pickglass.models.detector import Detector
    from pickglass.models.levels import Range
    from pickglass.schemas import Pixels
    from pickglass.storage.images import Picture

FORMAT = 2
KEPT_LOADED = 32
"""How many of the models that it used last a process keeps."""
_CARD = "model.json"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _checksum(card: dict[str, Any]) -> str:
    return sha256(
        json.dumps(
            {key: value for key, value in card.items() if key != "checksum"}, sort_keys=True
        ).encode()
    )


@dataclass(frozen=True)
class Model:
    """A stored model. Its detector is loaded when first asked for.

    It is pickled as its folder and its hash, so that each process loads it once.
    """

    url: str
    card: dict[str, Any]
    """What `model.json` holds."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self.url, self.sha256)

    @property
    def kind(self) -> Kind:
        return kind_named(self.card["kind"])

    @property
    def name(self) -> str:
        return files.leaf(self.url)

    @property
    def sha256(self) -> str:
        """Covers the settings, the thresholds and the weights."""
        return self.card["checksum"]

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds(**self.card["thresholds"])

    @cached_property
    def fitted_on(self) -> frozenset[str]:
        """The hashes of the scans that it learned from."""
        return frozenset(self.card["fit"]["scans"])

    @cached_property
    def detector(self) -> Detector:
        method = self.kind.detector_class(self.card["method"])
        return method.from_card(self.card, safetensors.numpy.load(self.weights()))

    @property
    def value_range(self) -> Range | None:
        """None unless it was fitted on signed or float scans."""
        return self.card["fit"].get("range")

    def pixels_of(self, picture: Picture) -> Pixels:
        """Raises `ScanError` if the picture's values are not in its range."""
        return picture.pixels(self.value_range, self.detector.full_scale)

    def inspect(self, scans: Any) -> Any:
        """Give scans the verdicts and findings that an audit would, here and with nothing stored.

        Args:
            scans: an array, or an image's path or bytes; or several, as `audit` takes them.

        Returns:
            For one scan its `Outcome`, and for several a list of them.

        Raises:
            InputError: if an array cannot be a scan of this model's, by its type, shape or range.
        """
        from pickglass.storage.inspecting import inspect

        return inspect(self, scans)

    def weights(self) -> bytes:
        try:
            data = files.read_bytes(f"{self.url}/{_weights_name(self.card)}")
        except FileNotFoundError as error:
            raise _damaged(self.url, f"{_weights_name(self.card)} is missing") from error
        if sha256(data) != self.card["weights_sha256"]:
            raise _damaged(self.url, f"{_weights_name(self.card)} does not match its hash")
        return data


def _weights_name(card: dict[str, Any]) -> str:
    return f"weights-{card['weights_sha256'][:12]}.safetensors"


def _damaged(url: str, cause: str) -> InputError:
    return InputError(
        f"the model {files.redact(url)} is damaged: {cause}. Restore it, or fit it again"
    )


def load_model(path: files.PathLike) -> Model:
    """Open a model's folder. Raises `InputError` if it is missing, damaged or of a newer format."""
    url = files.absolute(path)
    try:
        card = json.loads(files.read_bytes(f"{url}/{_CARD}"))
        if card["format"] > FORMAT:
            raise InputError(
                f"the model {files.redact(url)} has format {card['format']}, newer than "
                f"the {FORMAT} that this pickglass reads: upgrade pickglass"
            )
        intact = card["checksum"] == _checksum(card)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{files.redact(url)} is not a model folder: it has no {_CARD}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(url, f"{_CARD} cannot be read") from error
    if not intact:
        raise _damaged(
            url,
            f"{_CARD} does not match its checksum (`pickglass "
            "threshold` is the way to change thresholds)",
        )
    return Model(url, card)


def check_free(url: str, overwrite: bool) -> None:
    """Refuse to fit into a folder whose model, or other content, would be lost or mixed in.

    One that cannot be written is refused too, before a long fit is spent on it.
    """
    try:
        if files.exists(url) and not files.is_folder(url):
            raise InputError(f"{files.redact(url)} is a file, and a model is a folder")
        files.check_writable(url)
    except OSError as error:
        raise InputError(files.redact(f"cannot write a model to {url}: {error}")) from error
    if files.names(url) and not overwrite:
        raise InputError(
            f"{files.redact(url)} already exists: choose another folder, or pass --overwrite"
        )


def save_model(url: str, detector: Detector, thresholds: Thresholds, fit: dict[str, Any]) -> Model:
    settings, arrays = detector.state()
    card = {
        "format": FORMAT,
        "pickglass": pickglass.__version__,
        "kind": detector.kind,
        "method": detector.method,
    }
    weights = safetensors.numpy.save(
        {name: array.copy(order="C") for name, array in arrays.items()}
    )
    return write_model(
        url, card | {"thresholds": asdict(thresholds), "settings": settings, "fit": fit}, weights
    )


def write_model(url: str, card: dict[str, Any], weights: bytes) -> Model:
    """The card goes last, so an interrupted save leaves any earlier model whole."""
    card = json.loads(json.dumps(card | {"weights_sha256": sha256(weights)}))
    card["checksum"] = _checksum(card)
    files.write_bytes(f"{url}/{_weights_name(card)}", weights, durable=True)
    files.write_json(f"{url}/{_CARD}", card)
    for name in files.names(url):
        if name.startswith("weights-") and name != _weights_name(card):
            files.remove(f"{url}/{name}")
    return Model(url, card)


@dataclass(frozen=True)
class ModelStore:
    """MODEL: one model, or a folder of them. Small enough to send to workers."""

    url: str
    hashes: dict[str, str]
    """By name, as they were when the store was opened."""
    kinds: frozenset[Kind]
    single: bool

    @classmethod
    def open(cls, path: files.PathLike | ModelStore) -> ModelStore:
        """Raises `InputError` if there is no model at `path`, or a damaged one."""
        if isinstance(path, ModelStore):
            return path
        url = files.absolute(path)
        if files.exists(f"{url}/{_CARD}"):
            return cls._of(url, [url])
        if not files.is_folder(url):
            raise InputError(
                f"the model folder {files.redact(url)} does not "
                "exist: make one with `pickglass fit`"
            )
        names = [name for name in files.names(url) if files.exists(f"{url}/{name}/{_CARD}")]
        if not names:
            raise InputError(
                f"{files.redact(url)} is not a model folder, nor a "
                f"folder of them: no {_CARD} was found"
            )
        return cls._of(url, [f"{url}/{name}" for name in names])

    @classmethod
    def _of(cls, url: str, folders: list[str]) -> ModelStore:
        found = [(model.name, model.sha256, model.kind) for model in map(load_model, folders)]
        names, hashes, kinds = zip(*found, strict=True)
        return cls(url, dict(zip(names, hashes, strict=True)), frozenset(kinds), folders == [url])

    def choose(self, wanted: str | None) -> str:
        """The name of the model for a row that asks for `wanted`."""
        if self.single or (wanted is None and len(self.hashes) == 1):
            return next(iter(self.hashes))
        if wanted not in self.hashes:
            problem = (
                f"unknown model {wanted!r}" if wanted else "no model is named in its `model` column"
            )
            raise InputError(
                f"{problem}; {files.redact(self.url)} has {', '.join(list(self.hashes)[:20])}"
            )
        return wanted

    def chosen(self, wanted: str | None) -> str | None:
        """As `choose`; but a name that no model has is left as it is, to become its row's error."""
        try:
            return self.choose(wanted)
        except InputError:
            return wanted

    def model(self, wanted: str | None) -> Model:
        """Loaded once in each process, while it is among the last `KEPT_LOADED` used."""
        name = self.choose(wanted)
        return _shared(self.url if self.single else f"{self.url}/{name}", self.hashes[name])


_LOADING = threading.Lock()


def _shared(url: str, expected: str) -> Model:
    with _LOADING:
        return _cached(url, expected)


@lru_cache(maxsize=KEPT_LOADED)
def _cached(url: str, expected: str) -> Model:
    model = load_model(url)
    if model.sha256 != expected:
        raise InputError(f"the model {files.redact(url)} was changed during the run")
    return model
