"""Fitting again with a night's decisions."""

import csv
import shutil
from pathlib import Path

import pytest

import pickglass
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import cli, items, real_scans, save, write_csv


def decide(run, decisions):
    rows = [{"id": item, "decision": decision} for item, decision in decisions.items()]
    pickglass.write_report(run.url, decisions=write_csv(Path(run.url) / "given.csv", rows))
    return Path(run.url) / "decisions.csv"


def flagged(run):
    return {name for name, row in items(run).items() if row["verdict"] != "pass"}


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Two styles with a speck on the lens in every frame, of which the odd ones have a hole too.

    A third style has no frames.
    """
    folder, rows = tmp_path_factory.mktemp("refit"), []
    for style in ("plain", "dot", "box"):
        save(folder / f"references/{style}/clean.png", simulate_fabric(100, style).pixels)
        for number in range(6 * (style != "box")):
            pixels = simulate_fabric(number, style, "hole" if number % 2 else None, 0.9).pixels
            pixels[20:25, 30:35] //= 4
            path = save(folder / f"scans/{style}{number}.png", pixels)
            rows.append({"id": path.stem, "image_path": path, "model": style})
    pickglass.fit_fabric(folder / "references", folder / "models")
    run = pickglass.audit(write_csv(folder / "night.csv", rows), folder / "models", folder / "run")
    assert len(flagged(run)) == 12
    return folder


@pytest.mark.long
def test_the_documented_recipe_refits_a_night_of_several_styles(night, tmp_path):
    run = pickglass.Run.open(shutil.copytree(night / "run", tmp_path / "run"))
    defects = {name for name in flagged(run) if int(name[-1]) % 2}
    decided = decide(run, {n: "confirmed" if n in defects else "dismissed" for n in flagged(run)})
    result = cli(
        "fit",
        "fabric",
        night / "references",
        decided,
        "--from",
        night / "models",
        "-o",
        tmp_path / "next",
    )
    assert (result.returncode, "Unchanged: box." in result.stdout) == (0, True), result.stderr
    assert "flagged before" in result.stdout
    again = pickglass.audit(night / "night.csv", tmp_path / "next", tmp_path / "again")
    assert flagged(again) == defects


def test_where_decisions_conflict_the_defect_wins_and_both_are_named(night, tmp_path):
    run = pickglass.Run.open(shutil.copytree(night / "run", tmp_path / "run"))
    decided = decide(run, {"plain0": "confirmed", "plain2": "dismissed"})  # the same speck
    (model,) = pickglass.fit_fabric([night / "references/plain", decided], tmp_path / "next")
    assert "plain2 conflicts with 1 confirmed: plain0" in model.card["fit"]["learned"]["Conflicts"]
    with open(tmp_path / "next/learned/decided.csv", encoding="utf-8-sig") as file:
        assert [(row["id"], row["right"]) for row in csv.DictReader(file)] == [
            ("plain2", "no"),
            ("plain0", "yes"),
        ]


def test_held_rows_that_nobody_decided_are_not_taken_for_clean(night, tmp_path):
    sources = [night / "references/plain", night / "run/hold.csv"]
    (model,) = pickglass.fit_fabric(sources, tmp_path / "next", only="plain")
    assert len(model.fitted_on) == 1


@pytest.mark.long
def test_one_wrong_dismissal_loses_no_real_defect(tmp_path):
    folder = real_scans("weaves") / "02"
    reference = min((folder / "good").iterdir())
    pickglass.fit_fabric(reference, tmp_path / "old")
    run = pickglass.audit(folder / "defect", tmp_path / "old", tmp_path / "run")
    worst = max(flagged(run), key=lambda name: items(run)[name]["score"])
    decided = decide(run, dict.fromkeys(flagged(run), "confirmed") | {worst: "dismissed"})
    (model,) = pickglass.fit_fabric([reference, decided], tmp_path / "new")
    assert worst in model.card["fit"]["learned"]["Conflicts"]
    assert flagged(pickglass.audit(folder / "defect", model.url, tmp_path / "again")) >= flagged(
        run
    )
