import os
import shutil

import pyarrow.parquet as pq
import pytest
from filelock import FileLock
from hypothesis import settings
from hypothesis.internal.conjecture import providers

import pickglass
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import XRAY_SIZE, program, save, write_parquet

# No cloud library may go looking for a metadata server, nor gcsfs ask of a bucket's kind.
os.environ.update(
    NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false"
)

# Hypothesis also draws literals from the modules that happen to be imported, whatever its seed.
assert callable(providers._get_local_constants)
providers._get_local_constants = providers.Constants
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share slow fixtures go to one process, and the two longest groups start first.

    A test that needs an X-ray model to be fitted, or a bucket, is `long`.
    """

    def group(item):
        if item.get_closest_marker("flink"):
            return "1-flink"
        fitted = "xray_training" in item.fixturenames or "xray_model" in item.nodeid
        return "0-xray" if fitted else item.path.stem

    def needs_the_other_group(item):
        return group(item) == "1-flink" and "xray_model" in item.fixturenames

    items.sort(key=lambda item: (group(item), needs_the_other_group(item)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
        if group(item) == "0-xray" or "s3" in item.fixturenames:
            item.add_marker(pytest.mark.long)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def fabric_model(shared):
    reference = save(shared / "reference.png", simulate_fabric(1000).pixels)
    pickglass.fit_fabric(reference, shared / "models/box")
    return shared / "models/box"


@pytest.fixture(scope="session")
def fabric_set(shared):
    """Fourteen frames; the odd ones have one of each defect."""
    pickglass.simulate_scans("fabric", 14, shared / "fabric", seed=1)
    return shared / "fabric"


@pytest.fixture(scope="session")
def xray_training(shared):
    return pickglass.simulate_scans(
        "xray", 24, shared / "xray-training", objects=10, size=XRAY_SIZE
    )


@pytest.fixture(scope="session")
def xray_model(shared, xray_training):
    """Fitted once for all the processes of a test run."""
    common = shared.parent.parent if "PYTEST_XDIST_WORKER" in os.environ else shared.parent
    with FileLock(common / "line.lock"):
        if not (common / "line/model.json").exists():
            pickglass.fit_xray(xray_training, common / "line", steps=100, folds=2, workers=2)
    return shutil.copytree(common / "line", shared / "models/line")


@pytest.fixture(scope="session")
def published_xray_model(shared, xray_training):
    settings = {"method": "published", "epochs": 3, "steps": 90}
    pickglass.fit_xray(xray_training, shared / "published-line", **settings)
    return shared / "published-line"


@pytest.fixture(scope="session")
def xray_set(shared):
    pickglass.simulate_scans("xray", 12, shared / "xray", seed=1, size=XRAY_SIZE)
    return shared / "xray"


@pytest.fixture(scope="session")
def mixed(shared, fabric_model, fabric_set, xray_model, xray_set):
    """A manifest for both detectors, with one missing file, and its folder of models."""
    rows = [{"id": "lost", "image_path": "lost.png", "model": "box", "label": 1, "mask_path": None}]
    for model, folder in (("box", fabric_set), ("line", xray_set)):
        for row in pq.read_table(folder / "manifest.parquet").to_pylist():
            paths = {
                name: row[name] and f"{folder.name}/{row[name]}"
                for name in ("image_path", "mask_path")
            }
            rows.insert(0, row | paths | {"model": model})
    return write_parquet(shared / "mixed.parquet", rows), shared / "models"


@pytest.fixture(scope="session")
def mixed_run(shared, mixed):
    return pickglass.evaluate(*mixed, shared / "mixed-run", workers=2)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"),
            args=["--disable-background-networking", "--disable-component-update"],
        )
