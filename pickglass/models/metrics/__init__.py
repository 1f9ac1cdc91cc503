"""Metrics in two steps: `assess` compares one scan with its labels, and a `Tally` adds scans up."""

from pickglass.models.metrics.tally import Tally
from pickglass.models.metrics.truth import assess, true_objects
from pickglass.models.metrics.wrong import false_findings, missed_objects

__all__ = ["Tally", "assess", "false_findings", "missed_objects", "true_objects"]
