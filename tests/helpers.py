import csv
import io
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
XRAY_SIZE = (1000, 600)
WHEN = ("run_name", "inspected_at")
PICKGLASS = [sys.executable, "-m", "pickglass"]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def repeated(path, folder, count):
    """A manifest of `count` rows that go round a simulated set's scans."""
    scans = sorted(str(each) for each in folder.glob("[gd]*/*.png"))
    return write_parquet(
        path, [{"id": f"{n:06}", "image_path": scans[n % len(scans)]} for n in range(count)]
    )


def full_paths(manifest, folder):
    """A copy of a manifest in `folder`, with whole paths and a column of the user's own."""
    rows = [
        {"lot": "007", "image_path": str(manifest.parent / row["image_path"])}
        | {name: row[name] for name in ("id", "model", "label")}
        for row in pq.read_table(manifest).to_pylist()
    ]
    return write_parquet(folder / "full.parquet", rows)


def inspected_by(pipeline, manifest, models, folder):
    """The rows of items and of findings that a user's own pipeline writes."""
    from apache_beam.io import ReadFromParquet, WriteToParquet

    from pickglass.transforms import Inspect

    schema = pq.read_schema(manifest)
    with pipeline:
        found = pipeline | ReadFromParquet(str(manifest)) | Inspect(models)
        found.items | WriteToParquet(f"{folder}/items/part", Inspect.items_schema(schema))
        found.findings | "Findings" >> WriteToParquet(
            f"{folder}/findings/part", Inspect.findings_schema(schema)
        )
    return [pq.read_table(folder / name).to_pylist() for name in ("items", "findings")]


def retouched(pixels, number):
    """A frame that differs from its other numbers by a grey level, so no camera is stuck."""
    pixels = pixels.copy()
    pixels.flat[number] ^= 1
    return pixels


def cli(*arguments, **options):
    return subprocess.run(
        [*PICKGLASS, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        **options,
    )


def start(*arguments, **options):
    return subprocess.Popen(
        [*PICKGLASS, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def items(run):
    """By id, read as a user would."""
    return {row["id"]: row for row in pq.read_table(f"{run}/items").to_pylist()}


def held(run):
    with open(f"{run}/hold.csv", encoding="utf-8-sig") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def outcome(run):
    """All that must not depend on how or where a run was made."""
    findings = run.findings.sort_by([(name, "ascending") for name in ("id", "x", "y")])
    return tuple(
        table.drop_columns([name for name in WHEN if name in table.column_names]).to_pylist()
        for table in (run.items.sort_by("id"), findings)
    )


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def program(name):
    """Its path. Without it the test is skipped, except in CI."""
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def real_scans(name):
    folder = Path(os.environ.get("PICKGLASS_DATA", ROOT.parent / "shared/data"), name)
    return folder if folder.is_dir() else pytest.skip(f"the real scans ({name}) are not here")


class ArraySamples:
    workers = 1

    def __init__(self, samples, labels):
        self._samples, self.labels = samples, labels
        self.names = [f"scan {n}" for n in range(len(samples))]

    def __len__(self):
        return len(self._samples)

    def map(self, task, function, among=None):
        return [
            function(n, self._samples[n]) for n in (range(len(self)) if among is None else among)
        ]


@cache
def pretrained_network():
    from pickglass.storage.backbone import read_backbone

    return read_backbone(None)


def fit_arrays(*references, method="default", defects=(), **settings):
    """Fit a fabric method without files. `defects` are samples."""
    from pickglass.models.registry import FABRIC
    from pickglass.schemas import Sample

    if method == "thorough":
        settings["network"] = pretrained_network()
    recipe = FABRIC.recipe_class(method)(**settings)
    frames = [recipe.normalize(pixels) for pixels in references]
    samples = ArraySamples(
        [*map(Sample, references), *defects], [None] * len(references) + [1] * len(defects)
    )
    return recipe.fit(frames, [recipe.detect_period(frame) for frame in frames], samples)


@cache
def style_model(pattern):
    """The default method, fitted on one simulated frame."""
    from pickglass.simulate.fabric import simulate_fabric

    return fit_arrays(simulate_fabric(500, pattern).pixels).detector


def findings(detector, pixels):
    return detector.inspect(pixels).reaching(1)


def shown(page):
    """The ids in a report's queue."""
    return page.locator("#entries h3").evaluate_all(
        "all => all.map(h => h.childNodes[1].textContent)"
    )


def exported(page, button, path):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path)
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def dicom(values, syntax="1.2.840.10008.1.2.1", coder=None, **tags):
    """A DICOM file's bytes. `coder` compresses a frame, where pydicom cannot."""
    import pydicom
    from pydicom import encaps, uid

    file = pydicom.Dataset()
    file.set_pixel_data(values, "MONOCHROME2", 8 * values.itemsize, generate_instance_uid=False)
    file.SOPClassUID, file.SOPInstanceUID = uid.DigitalXRayImageStorageForPresentation, "1.2.3"
    file.PatientName = "PRIVATE"
    file.update(tags)
    file.HighBit = file.BitsStored - 1
    if coder:
        file.PixelData = encaps.encapsulate([bytes(coder(values))])
        file["PixelData"].VR, file["PixelData"].is_undefined_length = "OB", True
    if syntax == uid.RLELossless:
        file.compress(syntax, generate_instance_uid=False)
    file.file_meta.TransferSyntaxUID = syntax
    file.save_as(out := io.BytesIO(), enforce_file_format=True)
    return out.getvalue()
