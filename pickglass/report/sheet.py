"""One roll's sheet for its buyer. It names no item, reviewer, file or other roll."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pickglass.models import evidence
from pickglass.models.grading import Grading, Patch
from pickglass.report import roll_map
from pickglass.report.frames import Source
from pickglass.report.rolls import Roll, describe_coverage
from pickglass.report.spanning import Sighting, sightings
from pickglass.report.templating import data_url, templates
from pickglass.schemas import Finding, InputError
from pickglass.schemas.candidates import flagged, unpack
from pickglass.storage import files, images
from pickglass.storage.lookup import Lookup
from pickglass.storage.pictures import Pictures
from pickglass.storage.runs import Rules, Run, file_name
from pickglass.storage.spreadsheet import to_xlsx

_UNNAMED = "unclassified"
_STRIP_MM, _STRIP_MARKS, _MOST_STRIPS = 20_000, 15, 6  # the map is cut into strips of so much


@dataclass(frozen=True)
class RollSheet:
    figures: dict[str, Any]
    """As one of `rolls` in `run.json`."""
    grading: Grading
    patches: list[Patch]
    """One for each of the figures' defects."""
    frames: list[Sighting]

    @classmethod
    def of(cls, name: str, runs: Sequence[Run], rules: Rules = None) -> RollSheet:
        """`rules` change those that the runs have kept, which must then agree."""
        gradings = {run.grading_with(rules): run for run in runs}
        if len(gradings) > 1:
            raise InputError(
                "the runs have different rules: "
                + ", but ".join(
                    f"{run} has {'; '.join(own.rules)}" for own, run in gradings.items()
                )
                + ". Give the options to grade this roll by"
            )
        (grading,), roll = gradings, Roll()
        for each in (frames := sightings(name, runs, grading)):
            roll.add(each.row, each.frame)
        figures, patches = roll.graded(grading)
        return cls({"roll": name} | figures, grading, patches, frames)

    @property
    def stem(self) -> str:
        """For the names of its files."""
        return f"roll-{file_name(self.figures['roll'])}"

    def page(self) -> str:
        """HTML that needs no other file."""
        defects = self._defects()
        strips = max(int(self.figures["end_mm"] // _STRIP_MM), len(defects) // _STRIP_MARKS) + 1
        for defect, picture in zip(defects, self._pictures(), strict=False):
            defect["picture"] = picture
        return (
            templates()
            .get_template("sheet.html")
            .render(
                roll=self.figures,
                facts=self._facts(),
                rules=self.grading.rules,
                kinds=self._kinds(),
                defects=defects,
                most=roll_map.MOST_MARKS,
                count=min(strips, _MOST_STRIPS),
            )
        )

    def workbook(self) -> bytes:
        roll, rate = self.figures, self.figures["points_per_100_square_yards"]
        summary = {
            "Roll": roll["roll"],
            "Grade": roll["grade"],
            "Reason": roll["reason"],
            **self._facts(),
            "Points": roll["points"],
            "Points per 100 yd²": rate and round(rate, 1),
            "Length seen (m)": _metres(roll["length_mm"]),
            "Width (m)": _metres(roll["width_mm"]),
            "Coverage": describe_coverage(roll),
            "Frames unreviewed": roll["unreviewed"],
            "Rules": "; ".join(self.grading.rules),
        }
        header = ["Roll", "No.", "Kind", "From (m)", "To (m)", "Across, from (m)", "Across, to (m)"]
        defects = [
            [
                *(roll["roll"], each["number"], each["kind"]),
                *(_metres(each[end]) for end in ("start", "end", "left", "right")),
                *(round(each["size"], 1), each["points"], each["status"]),
            ]
            for each in self._defects()
        ]
        kinds = [
            [
                kind,
                len(own),
                _metres(sum(each["size"] for each in own)),
                sum(each["points"] for each in own),
            ]
            for kind, own in self._kinds().items()
        ]
        unseen = [
            [_metres(each["start"]), _metres(each["end"]), each["cause"]] for each in roll["unseen"]
        ]
        return to_xlsx(
            {
                "Roll": list(summary.items()),
                "Defects": [[*header, "Size (mm)", "Points", "Status"], *defects],
                "By kind": [["Kind", "Defects", "Length in all (m)", "Points"], *kinds],
                "Not seen": [["From (m)", "To (m)", "Cause"], *unseen],
            }
        )

    def _facts(self) -> dict[str, str]:
        """What the frames say of the roll as a whole."""
        rows = [each.row for each in self.frames if not each.frame.control]
        days = sorted(
            {f"{row['inspected_at']:%Y-%m-%d}" for row in rows if row.get("inspected_at")}
        )
        facts = {
            "Style": ", ".join(sorted({row["model"] for row in rows if not row["error"]})),
            "Shipment": self.figures["shipment"],
            "Inspected (UTC)": " to ".join(dict.fromkeys(days[:1] + days[-1:])),
        }
        return {name: value for name, value in facts.items() if value}

    def _defects(self) -> list[dict[str, Any]]:
        return [
            each
            | {"number": number, "size": patch.length}
            | {"kind": _UNNAMED if each["label"] in (None, "unknown") else each["label"]}
            | {"status": "confirmed" if each["confirmed"] else "unreviewed"}
            for number, (each, patch) in enumerate(
                zip(self.figures["defects"], self.patches, strict=True), 1
            )
        ]

    def _kinds(self) -> dict[str, list[dict[str, Any]]]:
        """The defects by kind, the kind with most points first."""
        kinds = defaultdict(list)
        for each in self._defects():
            kinds[each["kind"]].append(each)
        return dict(sorted(kinds.items(), key=lambda pair: -sum(one["points"] for one in pair[1])))

    def _pictures(self) -> list[str | None]:
        """Of each defect's largest finding, as data URLs. Each scan is read once."""
        runs = {(each.row["id"], each.row["scan_sha256"]): each.run for each in self.frames}
        shown = [
            max(patch.sources, key=lambda source: source.box.width * source.box.height)
            for patch in self.patches[: roll_map.MOST_MARKS]
        ]
        wanted: dict[Run, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
        for source in shown:
            wanted[runs[source.item, source.scan_sha256]][source.item].append(source)
        drawn: dict[Source, str] = {}
        for run, items in wanted.items():
            drawn |= _close_ups(run, items)
        return [drawn.get(source) for source in shown]


def _close_ups(run: Run, items: dict[str, list[Source]]) -> dict[Source, str]:
    """Drawn from the scan; or failing that, the stored tile of that very finding."""
    pictures = Pictures(run)

    def draw(record: dict[str, Any]) -> list[tuple[Source, np.ndarray]]:
        pixels, findings = pictures.scan(record), list(map(unpack, flagged(record["detail"])))
        strip = pictures.strip(record) if pixels is None else None
        places = [each.slices for each in findings]
        stored, tiles = strip.tiles("finding") if strip else [], []
        for source in items[record["id"]]:
            number = places.index(source.box.slices) if source.box.slices in places else None
            if pixels is not None:
                drawn = Finding(
                    **vars(source.box), area=source.box.width * source.box.height, score=0
                )
                tiles.append(
                    (
                        source,
                        evidence.close_up(pixels, drawn if number is None else findings[number]),
                    )
                )
            elif number is not None and number < len(stored):
                tiles.append((source, stored[number]))
        return tiles

    records = Lookup(run).records(items).values()
    return {
        source: data_url(images.encode(tile, ".jpg"))
        for tiles in files.overlapped(draw, records, run.url, 4)
        for source, tile in tiles
    }


def _metres(millimetres: float) -> float:
    return round(millimetres / 1000, 3)
