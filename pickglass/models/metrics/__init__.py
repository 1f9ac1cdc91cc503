"""Metrics in two steps: `assess` compares one scan with its labels, and a `Tally` adds scans up."""

from pickglass.models.metrics.tally import Tally
from pickglass.models.metrics.truth import assess, true_objects

__all__ = ["Tally", "assess", "true_objects"]
