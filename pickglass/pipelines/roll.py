"""Writing a roll's sheet for its buyer."""

from collections.abc import Sequence
from typing import Any

from pickglass.report.sheet import RollSheet
from pickglass.storage import files
from pickglass.storage.runs import Rules, Run


def roll_sheet(
    roll: str,
    runs: files.PathLike | Sequence[files.PathLike],
    output: files.PathLike,
    *,
    grading: Rules = None,
) -> dict[str, Any]:
    """Write one roll's grade, map and defects, as a page and as a workbook.

    Args:
        roll: as in the `roll` column.
        runs: the folder of the run that holds its frames, or those of several.
        output: a folder, which other rolls' sheets may share.
        grading: other rules for this sheet alone; by default, those that the runs have.

    Returns:
        Its figures, as one of `rolls` in `run.json`; and under `files`, what was written.
    """
    paths = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    sheet = RollSheet.of(roll, list(dict.fromkeys(map(Run.open, paths))), grading)
    stem = f"{files.absolute(output)}/{sheet.stem}"
    written = {f"{stem}.html": sheet.page().encode(), f"{stem}.xlsx": sheet.workbook()}
    for url, content in written.items():
        files.write_bytes(url, content)
    return sheet.figures | {"files": list(map(files.redact, written))}
