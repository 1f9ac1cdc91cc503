"""The stages in other people's pipelines."""

import json
import pickle
import subprocess
import sys
from dataclasses import dataclass

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.ml.inference.base import KeyedModelHandler, RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to
from PIL import Image

import pickglass
from pickglass import InputError
from pickglass import transforms as t
from pickglass.runners.embedded import collect, embedded_pipeline
from pickglass.schemas import Finding
from pickglass.storage.models import ModelStore
from tests.helpers import WHEN, full_paths, inspected_by, items, write_parquet

FABRIC = t.Normalize, t.DetectPeriod, t.ScoreMotifs, t.SegmentDefects
XRAY = t.SegmentThresholdStack, t.ExtractCrops, t.ClassifyCrops


@pytest.fixture(scope="module")
def holed(fabric_set):
    return str(fabric_set / "defect/fabric-00003.png")


def test_parquet_in_and_out_equals_an_audit(tmp_path, mixed, mixed_run):
    found = inspected_by(embedded_pipeline(), full_paths(mixed[0], tmp_path), mixed[1], tmp_path)
    expected = items(mixed_run)
    same = ("verdict", "score", "model", "scan_sha256", "label", "inspected_area")
    assert {row["id"]: [row[name] for name in same] for row in found[0]} == {
        name: [row[column] for column in same] for name, row in expected.items()
    }
    findings = mixed_run.findings.drop_columns(list(WHEN))
    assert sorted(([row[name] for name in findings.column_names] for row in found[1]), key=str) == (
        sorted(([*row.values()] for row in findings.to_pylist()), key=str)
    )
    assert all(row["manifest_label"] == expected[row["id"]]["label"] for row in found[1])
    assert {row["lot"] for table in found for row in table} == {"007"}


def test_bytes_and_bad_rows(tmp_path, fabric_model, holed):
    with open(holed, "rb") as file:
        data = file.read()
    rows = [
        {"id": "path", "image_path": holed, "score": 7},
        {"id": "bytes", "image_bytes": data},
        {"id": "struct", "image": {"bytes": data, "path": "a.png"}},
        {"id": "cut", "image_bytes": data[:999]},
        {"id": "neither", "image_path": None, "lot": "L1"},
        {"id": "no column"},
        {"id": "label", "image_path": holed, "label": "shirt"},
        {"id": "text", "image_bytes": "a.png"},
    ]
    inspect = t.Inspect(fabric_model, pictures=tmp_path)
    found = {row["id"]: row for row in collect(lambda p: (p | beam.Create(rows) | inspect).items)}
    assert [found[row["id"]]["verdict"] for row in rows] == ["reject"] * 3 + ["error"] * 5
    assert found["path"]["score"] == found["bytes"]["score"] == found["struct"]["score"]
    assert (found["path"]["manifest_score"], found["neither"]["lot"]) == (7, "L1")
    assert "shirt" in found["label"]["error"]
    assert np.any(Image.open(tmp_path / found["bytes"]["defect_mask_path"]))


def test_elements_that_are_not_dicts_stop_nothing(fabric_model, holed):
    rows = [holed, beam.Row(image_path=holed), {"image_path": holed, 7: "x"}, None, 5, []]
    found = collect(
        lambda p: (
            (p | beam.Impulse() | beam.FlatMap(lambda _: rows) | t.Inspect(fabric_model)).items
        )
    )
    assert sorted(row["verdict"] for row in found) == ["error"] * 3 + ["reject"] * 3
    schema = pa.schema({"image_path": "string", "label": "int64", "manifest_label": "string"})
    assert len(set(t.Inspect.findings_schema(schema).names)) == 17


def test_a_stream_keeps_its_windows(fabric_set, fabric_model, holed):
    stream = test_stream.TestStream()
    for second, path in ((5, fabric_set / "good/fabric-00000.png"), (65, holed)):
        stream.add_elements([beam.window.TimestampedValue({"image_path": str(path)}, second)])
    with beam.Pipeline(BundleBasedDirectRunner(), PipelineOptions([], streaming=True)) as pipeline:
        rows = pipeline | stream.advance_watermark_to_infinity()
        found = rows | beam.WindowInto(beam.window.FixedWindows(60)) | t.Inspect(fabric_model)
        ends = found.items | beam.Map(
            lambda item, window=beam.DoFn.WindowParam: (int(window.end), item["verdict"])
        )
        assert_that(ends, equal_to([(60, "pass"), (120, "reject")]))


def test_each_stage_survives_a_fan_out_and_a_shuffle(tmp_path, mixed, mixed_run):
    rows = pq.read_table(full_paths(mixed[0], tmp_path)).to_pylist()[::4]

    def build(pipeline):
        scans = pipeline | beam.Create(rows) | t.LoadScans(mixed[1])
        for stage in (*FABRIC, *XRAY):
            name = stage.__name__
            scans | f"{name} aside" >> stage()
            scans = scans | name >> beam.ParDo(stage()) | f"After {name}" >> beam.Reshuffle()
        return [scans | f"Decide {n}" >> t.Decide() for n in (1, 2)] | beam.Flatten()

    expected = items(mixed_run)
    assert sorted((each["id"], each["score"]) for each in collect(build)) == sorted(
        2 * [(row["id"], expected[row["id"]]["score"]) for row in rows]
    )


@dataclass
class Spoil(t.Stage):
    def apply(self, scan):
        scan.pixels[:20] = 0
        scan.row.columns["lot"] = "mine"
        if scan.inspection:
            scan.inspection.candidates.append(Finding(0, 0, 5, 5, "mine", area=25, score=50))


@pytest.mark.parametrize("kind", ["fabric", pytest.param("xray", marks=pytest.mark.long)])
def test_no_stage_changes_its_input_and_no_scan_carries_its_model(request, kind):
    model, folder = (request.getfixturevalue(f"{kind}_{what}") for what in ("model", "set"))
    row = {"image_path": str(min(folder.glob("defect/*.png"))), "lot": "L1"}
    (scan,) = collect(lambda pipeline: pipeline | beam.Create([row]) | t.LoadScans(model))
    assert len(pickle.dumps(scan)) < scan.pixels.nbytes + 2000
    assert pickle.loads(pickle.dumps(scan)).model is scan.model
    for stage in (*FABRIC, *XRAY, Spoil, t.Decide):
        before = pickle.loads(pickle.dumps(scan))
        after = stage().run(scan)
        assert pickle.dumps(pickle.loads(pickle.dumps(scan))) == pickle.dumps(before), stage
        scan = after
    assert (scan["lot"], scan.findings[0]["label"]) == ("mine", "mine")


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([t.ScoreMotifs], "ScoreMotifs needs Normalize before it"),
        ([t.Normalize, beam.Reshuffle, t.SegmentDefects], "needs ScoreMotifs before it"),
        ([t.SegmentThresholdStack, t.ClassifyCrops], "needs ExtractCrops"),
        ([t.Normalize, t.ScoreMotifs, t.Decide], "Decide needs SegmentDefects"),
        ([*XRAY, t.Decide], "Decide needs Normalize and ScoreMotifs and SegmentDefects"),
    ],
)
def test_a_chain_that_lacks_a_stage_fails_as_it_is_built(fabric_model, stages, message):
    scans = embedded_pipeline() | beam.Create([{}]) | t.LoadScans(fabric_model)
    for stage in stages[:-1]:
        scans |= stage()
    with pytest.raises(InputError, match=message):
        scans | stages[-1]()


def test_a_users_stage_may_come_before_the_detectors(tmp_path, fabric_set, fabric_model):
    clean = fabric_set / "good/fabric-00000.png"
    run = pickglass.audit(clean, fabric_model, tmp_path, before=[Spoil()])
    assert run.findings["label"].to_pylist() == ["missing or frozen lines"]


def test_a_finding_whose_score_is_no_number_never_passes(fabric_set, fabric_model):
    class Unsure(t.Stage):
        def apply(self, scan):
            scan.inspection.candidates.append(Finding(1, 1, 4, 4, area=16, score=float("nan")))

    clean = str(fabric_set / "good/fabric-00000.png")
    (scan,) = t.load.LoadFn(ModelStore.open(fabric_model)).process(clean)
    for stage in t.DetectDefects().stages():
        scan = stage.run(scan)
    verdicts = [t.Decide().run(each)["verdict"] for each in (scan, Unsure().run(scan))]
    assert verdicts == ["pass", "error"]


def test_run_inference(fabric_model, holed):
    pixels = np.array(Image.open(holed))
    with open(holed, "rb") as file:
        examples = {"array": pixels, "path": holed, "bytes": file.read(), "float": pixels / 255}
    handler = KeyedModelHandler(t.PickglassModelHandler(fabric_model, min_batch_size=4))
    found = collect(lambda p: p | beam.Create(examples.items()) | RunInference(handler))
    found = {key: prediction.inference for key, prediction in found}
    assert "out of range: its float64 values" in found.pop("float")["error"]
    expected = pickglass.load_model(fabric_model).detector.inspect(pixels)
    assert [(each["verdict"], each["findings"][0]["score"]) for each in found.values()] == [
        ("reject", pytest.approx(expected.score))
    ] * 3


@pytest.mark.parametrize("writer", ["plain", "spark", "hugging face"])
def test_an_audit_takes_the_scans_from_the_manifest_itself(
    tmp_path, fabric_set, fabric_model, mixed_run, writer
):
    paths = [fabric_set / name for name in ("good/fabric-00000.png", "defect/fabric-00003.png")]

    def write(scans):
        rows = [
            {
                "plain": {"image_bytes": scan, "label": n},
                "spark": {"path": f"dbfs:/in/{n}.png", "content": scan, "label": n},
                "hugging face": {"image": {"bytes": scan, "path": "0.png"}, "label": 1 - n},
            }[writer]
            for n, scan in enumerate(scans)
        ]
        table = pa.Table.from_pylist(rows)
        if writer == "hugging face":
            features = {"label": {"names": ["defect", "good"], "_type": "ClassLabel"}}
            described = json.dumps({"info": {"features": features}})
            table = table.replace_schema_metadata({"huggingface": described})
        pq.write_table(table, tmp_path / "in/part-0.parquet")
        return pickglass.evaluate(tmp_path / "in", fabric_model, tmp_path / "run")

    (tmp_path / "in").mkdir()
    (tmp_path / "in/_SUCCESS").touch()
    run = write(path.read_bytes() for path in paths)
    assert run.items["score"].to_pylist() == [
        items(mixed_run)[path.stem]["score"] for path in paths
    ]
    assert (run.metrics["image"]["tp"], run.metrics["image"]["tn"]) == (1, 1)
    assert run.items.nbytes < 2000
    summary = write([paths[0].read_bytes()] * 2).summary
    assert (summary["kept"], summary["counts"]["pass"]) == (1, 2)


def test_a_large_row_group_of_scans_is_read_a_little_at_a_time(tmp_path):
    rng = np.random.default_rng(0)
    table = pa.table({"image_bytes": [rng.bytes(1 << 20) for _ in range(200)]})
    pq.write_table(table, tmp_path / "m.parquet", use_dictionary=False, write_batch_size=1)
    del table
    before, rows = (
        pa.total_allocated_bytes(),
        pickglass.open_manifest(tmp_path / "m.parquet").rows(),
    )
    assert max(pa.total_allocated_bytes() - before for _ in rows) < 100 << 20


HOST = """
import logging, warnings
import apache_beam, apache_beam.ml.inference.base, cv2, numba, scipy.ndimage, torch
from PIL import Image

def settings():
    loggers = [logging.root, *map(logging.getLogger, names)]
    return (
        [(each.level, each.filters[:], each.handlers[:]) for each in loggers],
        [each for each in warnings.filters if each[3] and "PIL" in str(each[3])],
        Image.MAX_IMAGE_PIXELS, cv2.utils.logging.getLogLevel(),
        cv2.getNumThreads(), torch.get_num_threads(),
    )

names = list(logging.root.manager.loggerDict)
before = settings()
import pickglass, pickglass.transforms as t
[getattr(module, name) for module in (pickglass, t) for name in module.__all__]
assert settings() == before
"""


@pytest.mark.long
def test_importing_changes_nothing_in_the_host():
    subprocess.run([sys.executable, "-c", HOST], check=True)


TOY = """
from dataclasses import dataclass

import numpy as np

from pickglass.models.detector import Detector, Fitted
from pickglass.models.registry import Kind, Method
from pickglass.schemas import Finding, Inspection, Thresholds

GLARE = Kind("glare", {"default": Method("toy:Glare", "toy:Recipe")})


@dataclass
class Glare(Detector):
    kind, method, full_scale = "glare", "default", 255
    brightest: int

    def inspect(self, pixels):
        y, x = map(int, np.unravel_index(pixels.argmax(), pixels.shape))
        score = float(pixels.max() / (self.brightest + 10))
        return Inspection.of([Finding(x, y, 1, 1, "glare", area=1, score=score)], pixels.size)

    def state(self):
        return {"brightest": self.brightest}, {}

    @classmethod
    def from_state(cls, settings, arrays):
        return cls(**settings)


@dataclass
class Recipe:
    def fit(self, samples, progress):
        brightest = max(samples.map("Measuring", lambda _, sample: int(sample.pixels.max())))
        return Fitted(Glare(brightest), Thresholds())
"""


def test_a_third_detector_needs_only_its_own_code_and_one_entry(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(TOY)
    (info := tmp_path / "toy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pickglass.detectors]\nglare = toy:GLARE\n")
    monkeypatch.syspath_prepend(tmp_path)
    pixels = np.random.default_rng(0).integers(50, 100, (64, 64), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    pixels[7, 9] = 220
    Image.fromarray(pixels).save(tmp_path / "b.png")
    rows = [{"image_path": name, "label": n} for n, name in enumerate(("a.png", "b.png"))]

    model = pickglass.fit_model("glare", tmp_path / "a.png", tmp_path / "model")
    manifest = write_parquet(tmp_path / "m.parquet", rows)
    run = pickglass.evaluate(manifest, model.url, tmp_path / "run")
    assert run.items["verdict"].to_pylist() == ["pass", "reject"]
    assert run.findings.select(["x", "y"]).to_pylist() == [{"x": 9, "y": 7}]
    assert pickglass.try_threshold(run.url, 3).counts == {"pass": 2}
    steps = pickglass.explain(tmp_path / "b.png", model.url, tmp_path / "why")
    assert "Flagged" in steps[-1].text
