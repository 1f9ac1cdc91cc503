"""Writing down the manifest of a folder."""

import json
import os
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from pickglass.schemas import InputError
from pickglass.storage import files
from pickglass.storage.manifests import Manifest, open_manifest
from pickglass.storage.manifests.census import Census
from pickglass.storage.spreadsheet import to_csv, to_xlsx

_EXCEL_ROWS, _EXCEL_LETTERS = 1_048_575, 32_767


def write_manifest(
    folder: files.PathLike,
    output: files.PathLike,
    *,
    names: str | None = None,
    mm_per_pixel: float | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> tuple[pa.Table, list[str]]:
    """List a folder's scans, with the labels that it holds.

    Args:
        folder: a folder or a glob.
        output: a `.parquet`, `.csv` or `.xlsx`. The paths in it are relative to its own folder.
        names: as for `audit`, and so is `mm_per_pixel`. Here every path must fit.
        overwrite: whether to replace a file that is there.
        say: is told what was understood.

    Returns:
        The table, and the files that were passed over.
    """
    url = files.absolute(output)
    if not url.lower().endswith((".parquet", ".csv", ".xlsx")):
        raise InputError(f"{files.redact(url)} must end in .parquet, .csv or .xlsx")
    if files.exists(url) and not overwrite:
        raise InputError(
            f"{files.redact(url)} already exists: choose another name, or pass --overwrite"
        )
    manifest = open_manifest(folder, split_pages=True, names=names, mm_per_pixel=mm_per_pixel)
    if not (sheet := manifest.sheet).listed:
        raise InputError(f"{manifest.url} is a manifest already")
    sheet.skipped[:] = [path for path in sheet.skipped if f"{sheet.folder}/{path}" != url]
    table = _table(manifest, _root(sheet.folder, url), census := Census(sheet))
    if url.lower().endswith(".parquet"):
        files.write_table(url, table)
    else:
        files.write_bytes(url, _spreadsheet(table, url.lower().endswith(".xlsx")))
    say(str(census))
    return table, sheet.skipped


def _root(folder: str, url: str) -> str:
    """What to put before the folder's paths, in a manifest at `url`."""
    if files.is_local(url) and files.is_local(folder):
        root = os.path.relpath(os.path.realpath(folder), os.path.realpath(files.parent(url)))
    else:
        root = "." if folder == files.parent(url) else folder
    return "" if root == "." else f"{root}/"


def _table(manifest: Manifest, root: str, census: Census) -> pa.Table:
    lines = []
    for row in map(census.add, manifest.rows()):
        if row.problem:
            raise InputError(f"{row.id} has a {row.problem}")
        line: dict[str, Any] = {
            "id": row.id,
            "image_path": root + row.image_path,
            "model": row.model,
        } | row.columns
        if line.get("mask_path"):
            line["mask_path"] = root + line["mask_path"]
            line["more_mask_paths"] = [
                root + each for each in line.get("more_mask_paths") or ()
            ] or None
        lines.append(line)
    ours = ["id", "image_path"] + ["model"] * any(line["model"] for line in lines)
    return pa.Table.from_pylist(
        lines, pa.schema([*((name, pa.string()) for name in ours), *manifest.columns])
    )


def _spreadsheet(table: pa.Table, workbook: bool) -> bytes:
    def cell(value: Any) -> Any:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value

    rows = [table.column_names, *([*map(cell, row.values())] for row in table.to_pylist())]
    if not workbook:
        return to_csv(rows)
    if len(table) > _EXCEL_ROWS or any(
        len(str(each)) > _EXCEL_LETTERS for row in rows for each in row
    ):
        raise InputError("it has more rows, or more boxes in a row, than Excel holds: use .csv")
    return to_xlsx({"Scans": rows})
