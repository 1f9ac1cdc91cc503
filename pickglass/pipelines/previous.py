"""What a refit takes over from the models that it follows."""

import dataclasses
from typing import Any

import safetensors.numpy

from pickglass.models import ignore
from pickglass.report.steps import write_steps
from pickglass.schemas import Step, Thresholds
from pickglass.storage import files
from pickglass.storage.models import Model, check_free, load_model, write_model


def settings_of(model: Model) -> dict[str, Any]:
    """The fields of its recipe, with its mask of what to ignore and any pretrained network."""
    arrays = safetensors.numpy.load(model.weights())
    return model.card["fit"].get("recipe", {}) | {
        "ignore": ignore.unpack(arrays),
        "network": arrays,
    }


def no_blunter(thresholds: Thresholds, model: Model | None) -> Thresholds:
    """A review threshold that a person lowered stays lowered. One that a refit did is not kept."""
    if model is None:
        return thresholds
    chosen = model.thresholds.review
    if (refit := model.card["fit"].get("figures", {}).get("decided")) and chosen == refit["review"]:
        chosen = refit["chosen_review"]
    return dataclasses.replace(thresholds, review=min(thresholds.review, chosen))


def check_replaceable(url: str, model: Model | None, overwrite: bool) -> None:
    """As `check_free`, but an unchanged copy of the previous `model` may be replaced."""
    copied = model and model.url != url and files.exists(f"{url}/model.json")
    if overwrite or not (model and copied and load_model(url).sha256 == model.sha256):
        check_free(url, overwrite)


def copy_model(model: Model, url: str) -> None:
    """Copy a model with its pictures, unless the folder holds one already."""
    if files.exists(f"{url}/model.json"):
        return
    for name in files.names(f"{model.url}/learned"):
        if not files.is_folder(source := f"{model.url}/learned/{name}"):
            files.write_bytes(f"{url}/learned/{name}", files.read_bytes(source))
    write_model(url, model.card, model.weights())


def keep_model(model: Model, url: str, steps: list[Step], figures: dict[str, Any]) -> Model:
    """Store the model again in place of its refit, with an account of why."""
    fit = model.card["fit"] | {"learned": {step.title: step.text for step in steps}}
    fit["figures"] = fit.get("figures", {}) | figures
    kept = write_model(url, model.card | {"fit": fit}, model.weights())
    write_steps(f"{url}/learned", f"What {kept.name} learned", steps)
    return kept
