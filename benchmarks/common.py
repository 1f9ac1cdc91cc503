"""What the benchmarks share."""

import argparse
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    data = os.environ.get("PICKGLASS_DATA", "../shared/data")
    arguments.add_argument("--data", type=Path, default=data, help="the folder of real scans")
    arguments.add_argument(
        "--keep", type=Path, help="keep scans and models here, and use them again"
    )
    return arguments


@contextmanager
def workspace(keep: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="pickglass-") as scratch:
        folder = (keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        yield folder


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is ready."""
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def simulated(folder: Path, kind: str, count: int, **settings: object) -> Path:
    """The manifest of a simulated set, which is made unless it is there."""
    import pickglass

    if not (folder / "manifest.parquet").exists():
        pickglass.simulate_scans(kind, count, folder, **settings)
    return folder / "manifest.parquet"
