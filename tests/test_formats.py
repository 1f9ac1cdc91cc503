"""Models and a run as each format stored them, from simulated scans. Never write these again."""

import json
import shutil

import pytest

import pickglass
from pickglass import InputError, Run
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import DEFECTS, HANDHELD, simulate_fabric
from tests.helpers import ROOT, cli, findings, held, items


@pytest.fixture(params=[1, 2])
def stored(request, tmp_path):
    return shutil.copytree(
        ROOT / f"tests/format-{request.param}", tmp_path / f"format-{request.param}"
    )


def test_the_models_still_give_their_results(stored):
    before = items(stored / "run")
    after = items(pickglass.audit(stored / "manifest.csv", stored / "models", stored / "again"))
    assert len(after) == 4
    for name, row in after.items():
        assert row["verdict"] == before[name]["verdict"]
        migrated = (stored.name, name) == ("format-1", "fabric-default")
        assert row["score"] == pytest.approx(before[name]["score"], rel=0.15 if migrated else 0.02)
        assert row["inspected_area"] == before[name]["inspected_area"]


def test_a_migrated_fabric_model_tells_clean_from_defective():
    detector = pickglass.load_model(ROOT / "tests/format-1/models/fabric-default").detector
    for n, defect in enumerate(DEFECTS):
        assert not findings(detector, simulate_fabric(n, "star", camera=HANDHELD).pixels)
        sample = simulate_fabric(n, "star", defect, 0.7)
        assert paint(findings(detector, sample.pixels), (256, 256))[sample.mask].any()


@pytest.mark.long
def test_image_statistics_are_still_measured_as_their_stored_baselines_were(stored):
    def measured(run):
        return [row["detail"]["vitals"] for part in run.records() for row in part.to_pylist()]

    again = pickglass.audit(stored / "manifest.csv", stored / "models", stored / "again")
    for now, before in zip(measured(again), measured(Run.open(stored / "run")), strict=True):
        assert now == pytest.approx(before, rel=1e-4)


def test_the_run_opens_whole_and_resumes(stored):
    run = Run.open(stored / "run")
    before = run.items, run.findings, run.metrics
    pickglass.write_report(run.url)
    page = (stored / "run/report.html").read_text()
    assert "fabric-default" in page
    for note in (
        "fabric-default is stored in model format 1: a refit adds the checks of width, edges",
        "a refit adds the search for large objects",
    ):
        assert page.count(note) == (stored.name == "format-1")
    assert pickglass.try_threshold(run.url, 999).counts == {"pass": 4}
    assert (
        pickglass.evaluate(stored / "manifest.csv", stored / "models", run.url).summary["kept"] == 4
    )
    assert run.items.select(before[0].column_names) == before[0]
    assert run.findings.select(before[1].column_names) == before[1]
    assert run.metrics == before[2]


def test_finish_gives_the_status_of_a_run_that_has_its_report(stored):
    (stored / "run/report.html").write_text("")
    assert cli("finish", stored / "run").returncode == 0


def test_stored_decisions_and_rules_still_hold(tmp_path):
    run = pickglass.write_report(shutil.copytree(ROOT / "tests/format-2/run", tmp_path / "run"))
    assert {name: row["decision"] for name, row in held(run).items()} == {
        "fabric-default": "confirmed",
        "xray-default": "",
    }
    assert (held(run)["fabric-default"]["reason"], run.grading.limit) == ("slub", 28)


def test_a_newer_run_is_refused(stored):
    card = stored / "run/pickglass.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 3}))
    with pytest.raises(InputError, match="newer"):
        pickglass.audit(stored / "manifest.csv", stored / "models", stored / "run")
