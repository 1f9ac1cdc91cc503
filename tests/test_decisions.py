"""What follows from decisions, rules and units: the lists, the grades and the buyer's sheet."""

import csv
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest

import pickglass
from pickglass import InputError
from pickglass.schemas.decisions import Decision
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage.decisions import DecisionLog
from tests.helpers import cli, held, items, save, write_csv
from tests.records import frame, stored_run


def decide(run, path, rows, **options):
    """`rows` is a decision by id, or whole rows. Returns what was said."""
    if isinstance(rows, dict):
        rows = [{"id": item, "decision": decision} for item, decision in rows.items()]
    said = []
    pickglass.write_report(run.url, decisions=write_csv(path, rows), say=said.append, **options)
    return " ".join(said)


def rolls(run, *names):
    return [[roll[name] for name in names] for roll in run.summary["rolls"]]


def sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


@pytest.fixture
def run(tmp_path):
    """Frames 1 and 5 have a hole."""
    return stored_run(tmp_path / "run", [frame(n, "hole" * (n in (1, 5))) for n in range(8)])


def test_the_hold_list_counts_and_grade_follow_decisions(run, tmp_path):
    assert rolls(run, "grade", "points", "unreviewed") == [["reject", 2, 2]]
    write_csv(tmp_path / "d.csv", [{"id": 1, "decision": "dismissed"}])
    result = cli("report", run.url, "--decisions", tmp_path / "d.csv")
    assert "0 confirmed, 1 dismissed, 1 unreviewed" in result.stdout
    assert (list(held(run)), rolls(run, "grade", "points")) == (["5"], [["reject", 1]])
    decide(run, tmp_path / "d.csv", {5: "dismissed"})
    assert (held(run), rolls(run, "grade", "unreviewed")) == ({}, [["accept", 0]])
    box = json.dumps([{"x": 0, "y": 0, "width": 200, "height": 4, "label": "weft bar"}])
    decide(run, tmp_path / "d.csv", [{"id": 7, "decision": "confirmed", "boxes": box}])
    assert (held(run)["7"]["reason"], rolls(run, "points")) == ("weft bar", [[3]])


def test_the_record_only_grows_and_says_who_and_when(run, tmp_path):
    for decision in ("dismissed", "confirmed", "undecided"):
        decide(run, tmp_path / "d.csv", {1: decision})
    log = DecisionLog(run).since(0)
    assert [each.decision for each in log] == ["dismissed", "confirmed", None]
    assert all(each.by and each.time for each in log)
    assert run.summary["counts"]["unreviewed"] == 2


def test_writers_need_no_lock(run):
    def write(name):
        log = DecisionLog(run)
        for number in range(40):
            log.append([Decision(f"{name}{number}", "s", "confirmed", note="x" * 3000)])

    list(ThreadPoolExecutor(3).map(write, "abc"))
    assert len(DecisionLog(run).items()) == 120


@pytest.mark.parametrize("columns", [("id", "decision"), ("id", "decision", "review_basis")])
def test_a_changed_scan_is_asked_again_whatever_file_is_taken_in(tmp_path, columns):
    run = stored_run(tmp_path / "run", [frame(0, "hole", scan_sha256="old")])
    row = held(run)["0"] | {"decision": "dismissed"}
    decide(run, tmp_path / "d.csv", [{name: row[name] for name in columns}])
    assert not held(run)
    stored_run(tmp_path / "run", [frame(0, "hole", scan_sha256="new")])
    assert list(held(run)) == ["0"]
    said = []
    pickglass.write_report(run.url, decisions=tmp_path / "d.csv", say=said.append)
    assert (list(held(run)), "have changed since: 0." in said[1]) == (["0"], True)


def test_an_old_export_does_not_overrule_a_later_decision_but_an_edit_does(run, tmp_path):
    def exported():
        with open(f"{run}/decisions.csv", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    decide(run, tmp_path / "d.csv", {1: "dismissed"})
    old = exported()
    decide(run, tmp_path / "d.csv", {1: "confirmed"})
    assert "a later decision" in decide(run, tmp_path / "old.csv", old)
    assert held(run)["1"]["decision"] == "confirmed"
    decide(run, tmp_path / "edited.csv", [exported()[0] | {"decision": "dismissed"}])
    assert "1" not in held(run)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,decision\n1,dismissed\n99,dismissed\n", "no result for '99'"),
        ("id,decision\n1,dismissed\n5,ok\n", "row 3: a decision is confirmed"),
        ("id,decision\n1,dismissed\n1,confirmed\n", "rows 2 and 3 disagree"),
        ("id,verdict\n1,dismissed\n", "one `decision` column"),
        ('id,decision,boxes\n1,dismissed,\n5,confirmed,"[{""x"":999,""y"":1}]"\n', "outside"),
    ],
)
def test_a_file_that_makes_no_sense_changes_nothing(run, tmp_path, text, cause):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        pickglass.write_report(run.url, decisions=tmp_path / "d.csv")
    assert not len(DecisionLog(run))


def test_a_file_as_a_spreadsheet_saves_it(tmp_path):
    names = ["007", "7", "=é", "other"]
    run = stored_run(tmp_path / "run", [frame(n, "hole", id=name) for n, name in enumerate(names)])
    text = "sep=;\r\nID; Decision\r\n007;Dismissed \r\n'=é;DISMISSED\r\nother;\r\n;\r\n"
    (tmp_path / "d.csv").write_bytes(text.encode("utf-16"))
    pickglass.write_report(run.url, decisions=tmp_path / "d.csv")
    assert list(held(run)) == ["7", "other"]


def test_no_decision_releases_what_was_not_seen(tmp_path):
    rows = [
        frame(0, "error"),
        frame(1, "too dark"),
        frame(2),
        frame(3, "hole", control="defective"),
    ]
    run = stored_run(tmp_path / "run", rows)
    said = decide(run, tmp_path / "d.csv", dict.fromkeys("013", "dismissed"))
    assert ("stays held: 0." in said, "not decided: 3." in said) == (True, True)
    assert (list(held(run)), rolls(run, "grade", "frames_blank")) == (["0"], [["incomplete", 1]])


def test_a_unit_has_one_verdict_and_is_released_together(tmp_path):
    found = {"a": (None, "hole"), "b": (None, None), "c": ("error", None)}
    rows = [frame(0, views[n], id=f"{u}{n}", unit=u) for n in (0, 1) for u, views in found.items()]
    run = stored_run(tmp_path / "run", rows)
    verdicts = {name: row["verdict"] for name, row in items(run).items()}
    assert [verdicts[f"{unit}{n}"] for unit in "abc" for n in (0, 1)] == [
        *["reject"] * 2,
        *["pass"] * 2,
        *["error"] * 2,
    ]
    assert held(run)["a0"]["reason"] == "of the same unit as a1"
    decide(run, tmp_path / "d.csv", {"a1": "dismissed"})
    assert sorted(held(run)) == ["c0", "c1"]


def test_the_buyers_rules_are_kept_and_can_govern_verdicts(run):
    assert cli("report", run.url, "--point-limit", 28).returncode == 0
    pickglass.write_report(run.url, grading={"smallest_mm": 6})
    assert (run.grading.limit, rolls(run, "points"), len(held(run))) == (28, [[0]], 2)
    pickglass.write_report(run.url, grading={"pass_smaller": True})
    assert (items(run)["1"]["verdict"], items(run)["1"]["scan_verdict"]) == ("pass", "reject")
    assert not held(run)
    pickglass.write_report(run.url, grading=pickglass.Grading())
    assert (items(run)["1"]["verdict"], len(held(run))) == ("reject", 2)


@pytest.mark.parametrize(
    ("rules", "points"),
    [
        ({"hole_points": 4}, 8),
        ({"hole_points": 4, "small_hole_points": 2}, 4),
        ({"hole_points": 4, "small_hole_points": 2, "small_hole_mm": 4}, 8),
        ({"edge_mm": 20}, 0),
    ],
)
def test_rules_for_holes_and_edges(run, rules, points):
    assert rolls(pickglass.write_report(run.url, grading=rules), "points") == [[points]]


def test_a_long_defect_rejects_a_roll_and_a_shipment_has_its_own_limit(run):
    pickglass.write_report(run.url, grading={"limit": 9999, "shipment_limit": 20})
    assert (rolls(run, "grade"), run.summary["shipments"][0]["grade"]) == ([["accept"]], "reject")
    assert rolls(pickglass.write_report(run.url, grading={"longest_mm": 4}), "grade") == [
        ["reject"]
    ]


def test_the_hold_workbook_keeps_text_as_text(tmp_path):
    names = ["007", "123456789012345678", "=1+1"]
    run = stored_run(tmp_path, [frame(n, "hole", id=name) for n, name in enumerate(names)])
    (sheet,) = openpyxl.load_workbook(f"{run}/hold.xlsx")
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(n, "s") for n in names]


def test_a_roll_spans_runs_and_its_sheet_shows_nothing_else(tmp_path):
    own = {"roll": "007", "roll_length_mm": 2000.0}
    first = [frame(n, {1: "hole", 2: "error"}.get(n), scan_sha256=f"a{n}", **own) for n in range(4)]
    later = [frame(n, "hole" * (n == 6), scan_sha256=f"b{n}", **own) for n in (2, 4, 5, 6, 7)]
    runs = [
        stored_run(tmp_path / "monday", [*first, frame(0, "hole", roll="SECRET")]).url,
        stored_run(tmp_path / "tuesday", later).url,
    ]
    assert pickglass.roll_sheet("007", runs[0], tmp_path / "out")["coverage"] == 3 / 8
    result = cli("roll", "007", *runs, "-o", tmp_path / "out", "--point-limit", 999)
    assert "Roll 007: accept. Points: 2." in result.stdout
    page, book = (
        (tmp_path / "out/roll-007.html").read_text(),
        sheets(tmp_path / "out/roll-007.xlsx"),
    )
    assert not re.search(f"SECRET|monday|{re.escape(str(tmp_path))}", page + repr(book))
    assert set(re.findall(r'href="#(defect-\d+)"', page)) == set(
        re.findall(r'id="(defect-\d+)"', page)
    )
    assert [row[:4] for row in book["Defects"][1:]] == [
        ("007", 1, "hole", 0.259),
        ("007", 2, "hole", 1.509),
    ]
    pickglass.write_report(runs[0], grading={"limit": 28})
    with pytest.raises(InputError, match="different rules"):
        pickglass.roll_sheet("007", runs, tmp_path / "out")
    with pytest.raises(InputError, match="no roll '7'"):
        pickglass.roll_sheet("7", runs[0], tmp_path / "out")


def test_a_scan_in_two_runs_counts_once_as_it_was_decided(tmp_path):
    rows = [frame(0, "hole", scan_sha256="a", roll="../R")]
    runs = [stored_run(tmp_path / name, rows) for name in "ab"]
    paths = [run.url for run in runs]
    assert pickglass.roll_sheet("../R", paths, tmp_path / "out")["unreviewed"] == 1
    decide(runs[0], tmp_path / "d.csv", {0: "dismissed"})
    assert pickglass.roll_sheet("../R", paths, tmp_path / "out")["grade"] == "accept"
    assert len(os.listdir(tmp_path / "out")) == 2


def test_a_copy_of_the_hold_list_does_not_release_what_was_confirmed_since(run, tmp_path):
    copy = [row | {"decision": "dismissed"} for row in held(run).values()]
    decide(run, tmp_path / "d.csv", {1: "confirmed"})
    assert "had not seen: 1." in decide(run, tmp_path / "copy.csv", copy)
    assert list(held(run)) == ["1"]
    decide(run, tmp_path / "fresh.csv", [held(run)["1"] | {"decision": "dismissed"}])
    assert not held(run)


@pytest.mark.long
def test_a_missed_defect_stays_held_when_its_scan_leaves_or_changes(tmp_path, fabric_model):
    def audit():
        return pickglass.audit(tmp_path / "scans", fabric_model, tmp_path / "run", workers=1)

    for number in range(3):
        save(tmp_path / f"scans/{number}.png", simulate_fabric(number).pixels)
    decide(audit(), tmp_path / "d.csv", {"0.png": "confirmed", "1.png": "confirmed"})
    (tmp_path / "scans/0.png").unlink()
    save(tmp_path / "scans/1.png", simulate_fabric(1).pixels, compress_level=1)
    run = audit()
    assert [row["decision"] for row in held(run).values()] == ["confirmed", ""]
    assert run.summary["counts"]["unreviewed"] == 1
    decide(run, tmp_path / "again.csv", {"1.png": "dismissed"})
    assert list(held(run)) == ["0.png"]


def test_across_runs_a_dismissal_hides_neither_a_confirmation_nor_a_new_finding(tmp_path):
    def graded():
        return pickglass.roll_sheet("R", [run.url for run in runs], tmp_path / "out")["grade"]

    runs = [stored_run(tmp_path / name, [frame(0, "hole", scan_sha256="a")]) for name in "ab"]
    decide(runs[1], tmp_path / "d.csv", {0: "dismissed"})
    decide(runs[0], tmp_path / "d.csv", {0: "confirmed"})
    assert graded() == "reject"
    runs = [runs[1], stored_run(tmp_path / "c", [frame(0, "stained all over", scan_sha256="a")])]
    assert graded() == "reject"
