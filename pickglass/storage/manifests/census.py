"""What was understood of a source, for its user to check."""

from collections import Counter
from dataclasses import dataclass, field

from pickglass.schemas import Row
from pickglass.storage.manifests.sheet import Sheet

_NAMED = 10


@dataclass
class Census:
    sheet: Sheet
    counts: Counter[object] = field(default_factory=Counter)

    def add(self, row: Row) -> Row:
        counts = self.counts
        counts["scans"] += 1
        counts["by mask" if row.label is None and row.mask_urls else row.label] += 1
        counts["masks"] += bool(row.mask_urls)
        counts["boxes"] += len(row.boxes or ())
        counts["problems"] += bool(row.problem)
        return row

    def __str__(self) -> str:
        counts, skipped = self.counts, self.sheet.skipped
        by_mask = f", {counts['by mask']:,} labelled by a mask alone" if counts["by mask"] else ""
        sentences = [
            f"{counts['scans']:,} scan{'s' * (counts['scans'] != 1)} ({counts[0]:,} clean, "
            f"{counts[1]:,} defective, {counts[None]:,} unlabelled{by_mask}), with "
            f"{counts['masks']:,} masks and {counts['boxes']:,} boxes."
        ]
        if counts["problems"]:
            sentences.append(f"Paths that do not fit --names: {counts['problems']:,}.")
        if self.sheet.absent:
            sentences.append(f"Labels whose scans are not there: {self.sheet.absent:,}.")
        if skipped:
            names = ", ".join(skipped[:_NAMED]) + ", ..." * (len(skipped) > _NAMED)
            sentences.append(f"Passed over {len(skipped):,} other files: {names}")
        return " ".join(sentences)
