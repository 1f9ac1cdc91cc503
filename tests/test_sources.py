"""A camera's folder with no manifest, deep scanners' files, and scans that a program holds."""

import io
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tifffile
from PIL import Image

import pickglass
from pickglass import InputError
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage.manifests.naming import Naming
from tests.helpers import cli, dicom, held, items, save, wait_for

CLEAN, HOLED = simulate_fabric(1).pixels, simulate_fabric(2, defect="hole", strength=1).pixels
NAMES = "{model}/{roll}_{frame}.png"


@pytest.fixture
def models(tmp_path, fabric_model):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/box").symlink_to(fabric_model)
    return tmp_path / "models"


@pytest.fixture
def camera(tmp_path):
    """A sound roll, one with a hole, one of an unknown style, and a stray picture."""
    scans = {f"box/007_{n}.png": simulate_fabric(n).pixels for n in (1, 2, 3)}
    scans |= {"box/A_B_0001.PNG": HOLED, "satin/9_1.png": CLEAN, "box/snap.png": CLEAN}
    for name, pixels in scans.items():
        save(tmp_path / "scans" / name, pixels)
    return tmp_path / "scans"


def check_camera(run):
    grades = {roll["roll"]: roll["grade"] for roll in pickglass.Run.open(run).summary["rolls"]}
    assert grades == {"007": "accept", "A_B": "reject", "9": "incomplete"}
    assert "unknown model 'satin'" in held(run)["satin/9_1.png"]["reason"]
    assert "does not fit --names" in held(run)["box/snap.png"]["reason"]


def test_a_cameras_folder_gives_roll_grades(camera, models, tmp_path):
    options = "--names", NAMES, "--mm-per-pixel", 0.5, "--model", models, "--workers", 1
    done = cli("audit", camera, *options, "-o", tmp_path / "run")
    assert (done.returncode, "6 scans (0 clean, 0 defective, 6 unl" in done.stdout) == (3, True)
    assert "4 inspected and 2 not" in done.stdout
    check_camera(tmp_path / "run")


@pytest.mark.long
def test_a_watched_folder_does_too_and_keeps_its_names(camera, models, tmp_path):
    def watch(count, **naming):
        said, stop = [], threading.Event()
        arguments, options = (camera, models, tmp_path / "run"), {"say": said.append, "stop": stop}
        thread = threading.Thread(target=pickglass.watch, args=arguments, kwargs=options | naming)
        thread.start()
        try:
            wait_for(lambda: sum(".png" in line.lower() for line in said) >= count)
        finally:
            stop.set()
            thread.join()

    watch(6, names=NAMES, mm_per_pixel=0.5, workers=1)
    check_camera(tmp_path / "run")
    save(camera / "box/007_4.png", simulate_fabric(4).pixels)
    watch(3, workers=1)  # with the two errors again
    assert items(tmp_path / "run")["box/007_4.png"]["frame"] == "4"
    check_camera(tmp_path / "run")


def test_subfolders_are_styles_with_no_pattern(camera, models, tmp_path):
    run = pickglass.audit(camera, models, tmp_path / "run", workers=1)
    assert [name for name, row in items(run).items() if row["error"]] == ["satin/9_1.png"]
    with pytest.raises(InputError, match="does not fit"):
        pickglass.audit(camera, models, tmp_path / "none", names="{roll}-{frame}")


def test_a_misnamed_frame_leaves_its_roll_incomplete(camera, models, tmp_path):
    save(camera / "box/007_4 (2).tif", HOLED)
    run = pickglass.audit(camera, models, tmp_path / "run", names=NAMES, mm_per_pixel=1, workers=1)
    assert run.summary["rolls"][0]["grade"] == "incomplete"


def test_patterns():
    assert Naming("{Lot}/*/cam{camera}-{position_mm}").of("/a/L.1/x/cam2-12.5.tif") == {
        "lot": "L.1",
        "camera": "2",
        "position_mm": "12.5",
    }
    with pytest.raises(ValueError, match="lot could be 'a' or 'a_b'"):
        Naming("{lot}_{roll}.png").of("a_b_c.png")
    for pattern in ("roll.png", "{roll}{frame}", "{roll}_{roll}", "{verdict}", "{roll", "{}"):
        with pytest.raises(InputError, match="--names"):
            Naming(pattern)


def test_dicom_gives_its_scale_and_nothing_personal(tmp_path, fabric_model):
    (tmp_path / "scans").mkdir()
    frames = 255 - np.stack([CLEAN, HOLED])
    tags = {"PhotometricInterpretation": "MONOCHROME1", "PixelSpacing": [0.25, 0.25]}
    (tmp_path / "scans/IM0001").write_bytes(dicom(frames, **tags))
    pickglass.write_manifest(tmp_path / "scans", tmp_path / "m.csv")
    for _ in range(2):  # and when it is resumed
        run = pickglass.audit(tmp_path / "m.csv", fabric_model, tmp_path / "run", workers=1)
        found = [(row["verdict"], row["mm_per_pixel"]) for row in items(run).values()]
        assert found == [("pass", 0.25), ("reject", 0.25)]
    finding = run.findings.to_pylist()[0]
    assert finding["width_mm"] == finding["width"] / 4
    stored = [each.read_bytes() for each in (tmp_path / "run").rglob("*") if each.is_file()]
    assert not any(b"PRIVATE" in each for each in stored)


@pytest.mark.parametrize(
    "convert",
    [lambda grey: grey.astype("f4") / 255, lambda grey: grey.astype("i2") * 16 - 2048],
    ids=["float", "signed"],
)
@pytest.mark.long
def test_a_model_keeps_the_range_of_its_scanner(tmp_path, fabric_model, convert):
    (model,) = pickglass.fit_fabric(convert(simulate_fabric(1000).pixels), tmp_path / "model")
    (tmp_path / "scans").mkdir()
    broken = np.where(np.eye(256, dtype=bool), np.nan, convert(CLEAN))
    scans = [convert(CLEAN), convert(HOLED), convert(CLEAN).astype("f4") * 99, broken]
    for number, values in enumerate(scans):
        tifffile.imwrite(tmp_path / f"scans/{number}.tif", values)
    run = pickglass.audit(tmp_path / "scans", model.url, tmp_path / "run", workers=1)
    assert run.items["verdict"].to_pylist() == ["pass", "reject", "error", "error"]
    assert pickglass.explain(tmp_path / "scans/1.tif", model.url)
    with pytest.raises(InputError, match="out of range"):
        pickglass.load_model(fabric_model).inspect(scans[0])


def test_one_call_on_an_array_is_an_audit(tmp_path, fabric_model):
    model = pickglass.load_model(fabric_model)
    run = pickglass.audit([CLEAN, HOLED, CLEAN[:9]], fabric_model, tmp_path / "run", workers=1)
    outcomes = [model.inspect(each) for each in (CLEAN, HOLED, CLEAN[:9])]
    assert [(each.verdict, each.score, each.error) for each in outcomes] == [
        (row["verdict"], row["score"], row["error"]) for row in run.items.to_pylist()
    ]
    assert [each.x for each in outcomes[1].findings] == run.findings["x"].to_pylist() != []
    assert Image.open(io.BytesIO(outcomes[1]._repr_png_())).width == 256


def test_every_form_of_source(tmp_path, fabric_model):
    model, arrays = pickglass.load_model(fabric_model), [CLEAN, HOLED]
    paths = [save(tmp_path / f"{n}.png", each) for n, each in enumerate(arrays)]
    for source in (
        paths,
        tmp_path,
        np.stack(arrays),
        dict(zip("ab", arrays, strict=True)),
        map(Image.open, paths),
        [{"image_path": paths[0], "lot": 1}, {"image": np.dstack([HOLED] * 4)}],
        pa.table({"image_path": list(map(str, paths))}),
        pd.DataFrame({"image_path": paths, "label": [0, None], "id": ["a", "b"]}).set_index("id"),
        pd.DataFrame({"image": arrays, "lot": pd.Categorical(["x", None])}),
    ):
        assert model.inspect(source) == list(map(model.inspect, arrays))
    assert model.inspect(paths[1]) == model.inspect(HOLED)


@pytest.mark.parametrize(
    "source",
    [
        7,
        None,
        [],
        [7],
        CLEAN[0],
        CLEAN > 0,
        CLEAN * 1j,
        [CLEAN[None, None]],
        pd.DataFrame({"a": [1]}),
    ],
)
def test_what_holds_no_scans_is_refused(tmp_path, fabric_model, source):
    with pytest.raises(InputError):
        pickglass.audit(source, fabric_model, tmp_path / "run")
    with pytest.raises(InputError):
        pickglass.fit_fabric(source, tmp_path / "model")
    assert not list(tmp_path.iterdir())
