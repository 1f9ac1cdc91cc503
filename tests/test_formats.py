"""Models and a run as format 1 stored them, from simulated scans. Never write these again."""

import json
import shutil

import pytest

import pickglass
from pickglass import InputError, Run
from tests.helpers import ROOT, items


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/format-1", tmp_path / "stored")


def test_the_models_still_give_their_results(stored):
    before = items(stored / "run")
    after = items(pickglass.audit(stored / "manifest.csv", stored / "models", stored / "again"))
    assert len(after) == 4
    for name, row in after.items():
        assert row["verdict"] == before[name]["verdict"]
        assert row["score"] == pytest.approx(before[name]["score"], rel=0.02)


def test_vitals_are_still_measured_as_their_stored_baselines_were(stored):
    def measured(run):
        return [row["detail"]["vitals"] for part in run.records() for row in part.to_pylist()]

    again = pickglass.audit(stored / "manifest.csv", stored / "models", stored / "again")
    for now, before in zip(measured(again), measured(Run.open(stored / "run")), strict=True):
        assert now == pytest.approx(before, rel=1e-4)


def test_the_run_opens_whole_and_resumes(stored):
    run = Run.open(stored / "run")
    before = run.items, run.findings, run.metrics
    pickglass.write_report(run.url)
    assert "fabric-default" in (stored / "run/report.html").read_text()
    assert pickglass.try_threshold(run.url, 999).counts == {"pass": 4}
    assert (
        pickglass.evaluate(stored / "manifest.csv", stored / "models", run.url).summary["kept"] == 4
    )
    assert (run.items, run.findings, run.metrics) == before


def test_a_newer_run_is_refused(stored):
    card = stored / "run/pickglass.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="newer"):
        pickglass.audit(stored / "manifest.csv", stored / "models", stored / "run")
