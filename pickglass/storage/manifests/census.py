"""What was understood of a source, for its user to check."""

from collections import Counter
from dataclasses import dataclass, field

from pickglass.schemas import Row
from pickglass.schemas.wording import counted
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
        counts["masks"] += len(row.mask_urls)
        counts["boxes"] += len(row.boxes or ())
        counts["problems"] += bool(row.problem)
        return row

    def __str__(self) -> str:
        counts, skipped = self.counts, self.sheet.skipped
        by_mask = f", {counts['by mask']:,} labelled by a mask alone" if counts["by mask"] else ""
        sentences = [
            f"{counted(counts['scans'], 'scan')} ({counts[0]:,} clean, {counts[1]:,} defective, "
            f"{counts[None]:,} unlabelled{by_mask}), with {counted(counts['masks'], 'mask')} and "
            f"{counted(counts['boxes'], 'box', 'es')}."
        ]
        if counts["problems"]:
            sentences.append(f"Paths that do not fit --names: {counts['problems']:,}.")
        if self.sheet.absent:
            sentences.append(f"Labels whose scans are not there: {self.sheet.absent:,}.")
        if skipped:
            names = ", ".join(skipped[:_NAMED]) + ", ..." * (len(skipped) > _NAMED)
            sentences.append(f"Passed over {counted(len(skipped), 'other file')}: {names}")
        return " ".join(sentences)
