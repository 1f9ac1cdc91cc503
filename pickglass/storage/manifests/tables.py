"""Manifests as CSV and Parquet, read a few rows at a time."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pickglass.schemas import InputError
from pickglass.storage import files
from pickglass.storage.manifests.cells import CLEAN_WORDS, word
from pickglass.storage.manifests.sheet import TITLE_LINES, Line, Sheet
from pickglass.storage.manifests.workbooks import read_workbook
from pickglass.storage.spreadsheet import unguarded

MOST_LINE = 16 << 20
"""The letters in a line of a CSV, and in a cell."""
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save
# What other code pages look like when they are read as that of Western Europe.
_NOT_WESTERN = re.compile(
    r"[ðþýÐÞÝ¤¦¨¬¯¶¸ƒˆ˜†‡‹›]|•\S"  # signs that it hardly uses  # noqa: RUF001
    r"|[^\W\d][¡¢£¥©¹³¼½¾¿«»][^\W\d]|[À-ÿ][¡-©¬-¯±¶-¹¼-¿]"  # signs within a word
    r"|[À-ÿ]{4}|[À-ÖØ-Þ][à-ÿ][À-ÿ]"  # runs of accents
)
_HEAD_BYTES, _BATCH_BYTES, _PIECE_BYTES = 1 << 20, 16 << 20, 128 << 20


def read_table(url: str, column: str = "image_path") -> Sheet:
    """A CSV or a workbook. The line that names `column` is the header."""
    if url.lower().endswith((".xls", ".ods", ".json", ".numbers")):
        raise InputError(f"{url} cannot be read as a table: save it as CSV, xlsx or Parquet")
    return (read_workbook if url.lower().endswith((".xlsx", ".xlsm")) else read_csv)(url, column)


def read_csv(url: str, column: str = "image_path") -> Sheet:
    """Every cell is text, so that `007` stays `007`."""
    fs, path = files.locate(url)
    head = fs.cat_file(path, end=_HEAD_BYTES)
    whole_lines = head.rpartition(b"\n")[0] if len(head) == _HEAD_BYTES and 0 not in head else head
    guess = charset_normalizer.from_bytes(
        whole_lines, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False
    ).best()
    encoding = guess.encoding if guess else "utf_8"

    def text() -> Iterator[str]:
        csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE))
        with io.TextIOWrapper(fs.open(path, "rb"), encoding, newline="") as file:
            try:
                for line in iter(lambda: file.readline(MOST_LINE), ""):
                    if len(line) == MOST_LINE:
                        raise InputError(
                            f"{url} has a line past the limit of {MOST_LINE:,} letters"
                        )
                    if encoding == "cp1252" and _NOT_WESTERN.search(line):
                        raise UnicodeError
                    yield line.lstrip("\ufeff")
            except UnicodeError as error:
                raise InputError(
                    f"{url} is not UTF-8, UTF-16 or Western European text throughout, and does "
                    "not say what it is: save it as CSV UTF-8"
                ) from error

    first = list(itertools.islice(text(), TITLE_LINES))
    title, delimiter, names = _find_header(url, first, column)

    def lines() -> Iterator[tuple[int, list[Any]]]:
        reader = csv.reader(
            itertools.islice(text(), title + 1, None), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for number, line in enumerate(reader, title + 2):
                cells = [unguarded(cell.strip()) or None for cell in line]
                if any(cells[len(names) :]):
                    raise InputError(
                        f"{url}, row {number}: more cells than the header has; "
                        f"quote any that contain {delimiter!r}"
                    )
                if any(
                    "\n" in cell and cell.count(delimiter) >= max(len(names) - 1, 1)
                    for cell in cells
                    if cell
                ):
                    raise InputError(
                        f"{url}, row {number}: a quotation mark is not "
                        "closed, and swallows the rows after it"
                    )
                yield number, cells[: len(names)] + [None] * (len(names) - len(cells))
        except csv.Error as error:
            raise InputError(f"{url}, near row {reader.line_num + title + 1}: {error}") from error

    schema = pa.schema([(name, pa.string()) for name in names])
    # Spreadsheets write semicolons where the decimal mark is a comma.
    return Sheet(schema, [lines], files.parent(url), mark=None if delimiter == ";" else "")


def _find_header(url: str, head: list[str], column: str) -> tuple[int, str, list[str]]:
    """How many lines come before the header, its delimiter, and its names."""
    if not "".join(head).strip():
        raise InputError(
            f"{url} is empty: it needs a header with `{column}`, and a row for each scan"
        )
    for title, line in enumerate(head):
        for delimiter in ";\t|,":
            names = [
                name.strip()
                for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if column in map(word, names):
                return title, delimiter, names
    raise InputError(f"{url} has no `{column}` column: add one. It begins {head[0].strip()[:80]!r}")


def read_parquet(url: str, parts: list[str] | None = None) -> Sheet:
    """A file, or a folder with these `parts`. Partition values in their paths stay text."""
    fs, path = files.locate(url)
    keys = (
        [folder.partition("=")[0] for folder in parts[0].split("/")[:-1] if "=" in folder]
        if parts
        else []
    )
    partitioning = ds.partitioning(pa.schema([(key, pa.string()) for key in keys]), flavor="hive")
    sources = [f"{path}/{part}" for part in parts] if parts else [path]
    try:
        dataset = ds.dataset(
            sources, filesystem=fs, partitioning=partitioning, partition_base_dir=path
        )
        fragments = list(dataset.get_fragments())
        schemas = [dataset.schema, *(part.physical_schema for part in fragments)]
        stored = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"{url} cannot be read as Parquet: {error}") from error
    schema = pa.schema([(column.name, plain_type(column.type)) for column in stored])
    classes = _class_names(stored)

    def column(batch: pa.RecordBatch, field: pa.Field, partition: dict[str, str]) -> list[Any]:
        if field.name not in batch.schema.names:
            return [partition.get(field.name)] * len(batch)
        if field.name == "label" and classes:
            return _labels(batch[field.name], classes)
        return batch[field.name].cast(field.type, safe=False).to_pylist()

    def lines(
        file_path: str, partition: dict[str, str], groups: range, first: int
    ) -> Iterator[Line]:
        with fs.open(file_path) as file:
            for batch in _batches(file, groups):
                cells = zip(*(column(batch, each, partition) for each in schema), strict=True)
                yield from enumerate(cells, first)
                first += len(batch)

    pieces, starts, first = [], [], 1
    for part in fragments:
        partition = ds.get_partition_keys(part.partition_expression)
        sizes = [part.metadata.row_group(n) for n in range(part.num_row_groups)]
        step = _PIECE_BYTES * len(sizes) // (sum(each.total_byte_size for each in sizes) + 1) + 1
        for start in range(0, len(sizes), step):
            groups = range(len(sizes))[start : start + step]
            pieces.append(partial(lines, part.path, partition, groups, first))
            starts.append(first)
            first += sum(sizes[number].num_rows for number in groups)
    return Sheet(schema, pieces, files.parent(url), starts=starts)


def _batches(file: Any, groups: range) -> Iterator[pa.RecordBatch]:
    """A row group that holds the scans themselves may be larger than the memory."""
    reader = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    for number in groups:
        group = reader.metadata.row_group(number)
        size = min(_BATCH_BYTES * group.num_rows // (group.total_byte_size + 1) + 1, 4096)
        yield from reader.iter_batches(size, [number], use_threads=False)


def _class_names(schema: pa.Schema) -> list[str]:
    """What the numbers in `label` stand for, in a file from Hugging Face's datasets."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return described.get("info", {}).get("features", {}).get("label", {}).get("names", [])


def _labels(numbers: pa.Array, classes: list[str]) -> list[int | str | None]:
    """Classes are numbered in the order of the alphabet, so 0 is often `defect`."""
    clean = [word(name) in CLEAN_WORDS for name in classes]
    meanings = dict(enumerate([int(not each) for each in clean] if any(clean) else classes))
    return [meanings.get(number) for number in numbers.to_pylist()]  # type: ignore[misc]


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The one type for what different writers store differently."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.string() if kind in (pa.null(), pa.large_string(), pa.string_view()) else kind
