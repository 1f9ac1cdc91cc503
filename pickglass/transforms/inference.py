"""A handler for Beam's `RunInference`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from apache_beam.ml.inference.base import ModelHandler, PredictionResult

from pickglass.schemas import Row
from pickglass.schemas.tables import renamed
from pickglass.storage import files, images
from pickglass.storage.manifests.rows import as_columns
from pickglass.storage.models import ModelStore
from pickglass.transforms.decide import Decide
from pickglass.transforms.detect import DetectDefects
from pickglass.transforms.load import LoadFn
from pickglass.transforms.scan import Scan
from pickglass.transforms.stage import attempt


class PickglassModelHandler(ModelHandler[Any, PredictionResult, ModelStore]):
    """Inspects scans in `RunInference`. Wrap it in a `KeyedModelHandler` to keep keys.

    An example is an array of shape (H, W) or (H, W, 3), uint8 or uint16; a file's bytes; its path;
    or a row as `Inspect` takes it. Its `inference` is the item's dict, with a list of `findings`.
    A bad example gets the verdict `error`, so that it costs its batch nothing.

    Args:
        model: a model's folder, or a folder of them, from which each row's `model` picks.
        **options: those of any `ModelHandler`. Batches are of one scan unless these say otherwise,
            since larger ones would be no faster.
    """

    def __init__(self, model: files.PathLike, **options: Any) -> None:
        super().__init__(**{"max_batch_size": options.get("min_batch_size", 1)} | options)
        self._store = ModelStore.open(model)

    def load_model(self) -> ModelStore:
        return self._store

    def update_model_path(self, model_path: str | None = None) -> None:
        if model_path:
            self._store = ModelStore.open(model_path)

    def run_inference(
        self, batch: Sequence[Any], model: ModelStore, inference_args: dict[str, Any] | None = None
    ) -> list[PredictionResult]:
        return list(_predictions(batch, LoadFn(model)))

    def get_num_bytes(self, batch: Sequence[Any]) -> int:
        arrays = [each.nbytes for each in batch if isinstance(each, np.ndarray)]
        return sum(arrays) if len(arrays) == len(batch) else super().get_num_bytes(batch)


def _predictions(examples: Sequence[Any], loader: LoadFn) -> Iterator[PredictionResult]:
    stages, decide = DetectDefects().stages(), Decide(pictures=False)
    for example in examples:
        scan = _load(example, loader)
        for stage in stages:
            scan = stage.run(scan)
        result = decide.run(scan)
        item = dict(zip(renamed(list(result), ["findings"]), result.values(), strict=True))
        yield PredictionResult(example, item | {"findings": result.findings}, result["model"])


def _load(example: Any, loader: LoadFn) -> Scan:
    if not isinstance(example, np.ndarray):
        return next(loader.process(as_columns(example)))
    scan = loader.start(Row("array", "", ""))
    if scan.error is None:
        with attempt("LoadScans", scan):
            assert scan.model
            scan.pixels = scan.model.pixels_of(images.from_array(example))
    return scan
