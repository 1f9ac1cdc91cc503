"""An evaluation's figures, in a few lines of text."""

from typing import Any

from pickglass.cli.shared import say

_LEVELS = {
    "image": ("Items", ("recall", "fpr", "precision", "f1", "f2", "auroc")),
    "object": ("Objects", ("recall", "false_findings_per_scan")),
    "pixel": ("Pixels", ("recall", "precision", "f1", "aupro")),
    "filter": ("Filter alone", ("object_recall", "fpr", "candidates_per_scan")),
    "classifier": ("CNN alone", ("recall", "precision", "f2")),
}
_NAMES = {"fpr": "false alarm rate", "f1": "F1", "f2": "F2", "auroc": "AUROC", "aupro": "AUPRO"}
_MOST_GROUPS = 8


def tell_metrics(metrics: dict[str, Any]) -> None:
    for key, (title, names) in _LEVELS.items():
        level = metrics.get(key, {})
        figures = [
            f"{_NAMES.get(name, name.replace('_', ' '))} {level[name]:.3f}"
            for name in names
            if level.get(name) is not None
        ]
        if figures:
            cells = " ".join(
                f"{cell.upper()} {level[cell]:,}"
                for cell in ("tp", "fn", "fp", "tn")
                if cell in level
            )
            say(f"  {title + ':':14}{', '.join(figures)}  ({cells})")
        for name in ("size", "kind"):
            _tell_groups(f"by {name}:", level.get(f"by_{name}", {}))


def _tell_groups(title: str, groups: dict[str, Any]) -> None:
    if set(groups) <= {"(none)"}:
        return
    said = [f"{name}: {each['tp']:,} of {each['objects']:,}" for name, each in groups.items()]
    if len(said) > _MOST_GROUPS:
        said[_MOST_GROUPS:] = [f"and {len(said) - _MOST_GROUPS} more in the report"]
    say(f"    {title:12}{'; '.join(said)}")


def warn_of_fitting(metrics: dict[str, Any]) -> None:
    """For commands that give a run's figures without its notices."""
    if count := metrics.get("fitted_on"):
        say(
            f"WARNING: The model was fitted on {count:,} of these scans, "
            "so the figures are optimistic."
        )
