"""An evaluation's mistakes, their pictures, and how two runs' mistakes differ."""

import base64
import csv
import html
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import pickglass
from pickglass import Run
from pickglass.cli.app import app
from pickglass.models import evidence
from pickglass.report.mistakes import worst_mistakes
from pickglass.schemas import Box, Finding, Inspection
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage import images
from pickglass.storage.pictures import Pictures
from tests.helpers import ROOT, save, write_parquet

UNSEEN = {"x": 200, "y": 30, "width": 10, "height": 12, "label": "<b>slub"}
HOLE, BESIDE = Box(60, 150, 14, 14), Box(180, 200, 9, 9)
MARKUP = '<img src=x onerror="1">'


def cloth(seed, *holes):
    pixels = simulate_fabric(seed).pixels
    for hole in holes:
        pixels[hole.slices] = 255
    return pixels


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory, fabric_model):
    """Labels that are wrong in every way, with more strays than any list holds."""
    folder, hole = tmp_path_factory.mktemp("evaluation"), [vars(HOLE)]
    cases = {f"stray-{n}": (1, hole, [HOLE, BESIDE]) for n in range(13)} | {
        MARKUP: (0, None, [Box(100, 40, 7, 7)]),
        "miss": (1, [UNSEEN], []),
        "somewhere": (1, None, []),
        "half": (1, [*hole, UNSEEN], [HOLE]),
        "clean": (0, None, []),
        "control": (0, None, [HOLE]),
    }
    rows = []
    for number, (name, (label, boxes, holes)) in enumerate(cases.items()):
        path = save(folder / f"scans/{number}.png", cloth(number, *holes))
        control = "defective" if name == "control" else None
        rows.append(
            {
                "id": name,
                "image_path": str(path),
                "label": label,
                "boxes": boxes,
                "control": control,
            }
        )
    reference = str(fabric_model.parent.parent / "reference.png")
    rows.append({"id": "reference", "image_path": reference, "label": 0})
    rows.append({"id": "lost", "image_path": "lost.png", "label": 1})
    manifest = write_parquet(folder / "manifest.parquet", rows)
    return pickglass.evaluate(manifest, fabric_model, folder / "run", workers=1), folder


@pytest.fixture(scope="module")
def blind(evaluated):
    """The same at a threshold that nothing reaches."""
    run, folder = evaluated
    return pickglass.try_threshold(run.url, 999).write_run(folder / "blind")


@pytest.fixture
def changed(evaluated):
    """While in use, every file holds another scan."""
    scans = evaluated[1] / "scans"
    kept = {path: path.read_bytes() for path in scans.iterdir()}
    for path in kept:
        save(path, np.zeros((256, 256), np.uint8))
    yield
    for path, data in kept.items():
        path.write_bytes(data)


def records(run):
    return {record["id"]: record for part in run.records() for record in part.to_pylist()}


def strips(run):
    return {name: Pictures(run).strip(record) for name, record in records(run).items()}


def decoded(url):
    return images.decode(base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))).astype(int)


def drawn_in(picture, channel):
    """Whether red (0) or blue (2) was drawn on a grey picture."""
    return (picture[..., channel].astype(int) - picture[..., 2 - channel] > 50).any()


def command(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return done.stdout


def test_each_kind_of_mistake_is_listed_apart_with_its_place(evaluated):
    run, folder = evaluated
    found = worst_mistakes(run)
    assert [(each.count, len(each.worst)) for each in found] == [(2, 2), (1, 1), (1, 1), (13, 6)]
    (alarm,), (half,) = found.false_alarms.worst, found.missed_objects.worst
    assert (alarm.id, alarm.file) == (MARKUP, str(folder / "scans/13.png"))
    assert Box(100, 40, 7, 7).holds(*alarm.at)
    assert drawn_in(decoded(alarm.picture), 0)
    assert decoded(alarm.picture)[76:84, 76:84].min() > 220  # the hole itself
    assert all(BESIDE.holds(*each.at) for each in found.strays.worst)
    scores = [each.score for each in found.strays.worst]
    assert scores == sorted(scores, reverse=True)
    misses = {each.id: each for each in found.misses.worst}
    assert (half.id, half.at, misses["miss"].at) == ("half", (205, 36), (205, 36))
    assert drawn_in(decoded(misses["miss"].picture), 2)
    assert (misses["somewhere"].at, bool(misses["somewhere"].picture)) == (None, True)


def test_a_changed_scan_is_never_pictured(evaluated, changed):
    found = worst_mistakes(evaluated[0])
    assert decoded(found.false_alarms.worst[0].picture)[76:84, 76:84].min() > 220
    assert drawn_in(decoded(found.missed_objects.worst[0].picture), 2)
    assert [each.id for each in found.misses.worst if not each.picture] == ["somewhere"]


def test_the_report_shows_it_all_without_a_script(evaluated):
    page = (evaluated[1] / "run/report.html").read_text()
    section = page[page.index('<section id="evaluation">') :].partition("</section>")[0]
    assert section.count('<img src="data:image/jpeg') == 10
    assert (MARKUP in section, "<b>slub" in section) == (False, False)
    for text in (MARKUP, "at 205, 36", "Recall by kind", "<b>slub", "1 scan that the model"):
        assert text in html.unescape(section)
    # Of 3 clean items 1 is flagged, and 14 of 17 defective: the ROC's mark, on axes of 200.
    assert f'class="in-use" cx="{200 / 3:.1f}" cy="{200 * 3 / 17:.1f}"' in section


def test_another_threshold_has_its_own_pictures(evaluated, blind):
    run, folder = evaluated
    first, raised = strips(run), strips(blind)
    assert first["half"].names == ["scan", "finding", "expected", "heat", "missed"]
    assert raised["half"].names == ["scan", "missed", "missed"]
    assert not drawn_in(raised["half"].picture, 0)
    assert raised[MARKUP] is None
    back = strips(pickglass.try_threshold(blind.url, 1).write_run(folder / "back"))
    for name, strip in first.items():
        assert bool(back[name]) == bool(strip)
        if strip:
            real = strip.without("heat").without("expected")
            assert back[name].names == real.names
            assert np.abs(back[name].picture.astype(int) - real.picture).mean() < 2  # JPEG
    named = sum(bool(record["detail"]["tiles"]) for record in records(blind).values())
    assert len(list((folder / "blind/evidence").iterdir())) == named


def test_without_the_scans_only_pictures_that_still_hold_are_kept(evaluated, changed, tmp_path):
    run, scores = (
        evaluated[0],
        {name: each["score"] for name, each in records(evaluated[0]).items()},
    )
    review = (scores[MARKUP] + scores["half"]) / 2
    kept, lost = sorted((MARKUP, "half"), key=scores.get, reverse=True)
    tried = pickglass.try_threshold(run.url, review * 1.001).write_run(tmp_path / "run")
    found = strips(tried)
    assert found[kept].names == strips(run)[kept].without("heat").names
    assert found["miss"].names == ["scan", "missed"]
    assert scores[lost] < evidence.NEAR * review
    assert (found[lost], records(tried)[lost]["detail"]["tiles"]) == (None, None)


@pytest.mark.parametrize("turned", [False, True])
def test_a_line_across_a_strip_gets_a_close_up(turned):
    scan, mask = np.full((256, 4096), 100, np.uint8), np.zeros((256, 4096), bool)
    mask[200:203, :1500] = mask[200, 3000:] = True  # nothing lies at its box's middle
    scan[mask] = 220
    line = Finding(0, 200, 4096, 3, area=int(mask.sum()), score=2, mask=mask[200:203])
    if turned:
        scan, line = (
            scan.T.copy(),
            Finding(200, 0, 3, 4096, area=line.area, score=2, mask=line.mask.T),
        )
    (tile,) = evidence.evidence(scan, Inspection.of([line], 1), 1, [], True).tiles("finding")
    across = (tile[80] if turned else tile[:, 80])[4:]
    assert (across == 220).all(axis=1).sum() == 3  # at full size
    assert (across == 100).all(axis=1).sum() > 145
    assert drawn_in(tile, 0)


def test_compare_counts_and_names_what_is_newly_wrong(evaluated, blind, tmp_path):
    run = evaluated[0]
    raised, same = pickglass.compare(run.url, blind.url, run.url)
    assert (len(same.changes), same.shifts.misses.both) == (0, 3)
    misses, alarms = raised.shifts.misses, raised.shifts.false_alarms
    assert sorted(misses.worse) == sorted(["half", *(f"stray-{n}" for n in range(13))])
    assert (misses.cases, misses.better, alarms.cases, alarms.better) == (17, [], 3, [MARKUP])
    assert misses.interval[0] > 0 > alarms.interval[0]
    objects = raised.shifts.missed_objects
    assert (objects.cases, objects.both, len(objects.worse)) == (16, 2, 14)
    assert pickglass.compare(blind.url, run.url).shifts.false_alarms.worse == [MARKUP]

    said = command("compare", run, blind, run, "-o", tmp_path / "changes.csv")
    assert "Defective items missed: 3 -> 17 of 17, +82.4%" in said
    assert f"no longer false (1): {MARKUP}" in said
    assert said.count("The model was fitted on 1 of these scans") == 3
    assert "<b>slub: 0 of 2" in said
    with open(tmp_path / "changes.csv", encoding="utf-8-sig") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    assert (rows[MARKUP]["outcome"], rows[MARKUP]["run"]) == ("no longer false", str(blind))
    assert "was fitted on 1" in command("threshold", run, "--review", 2)


def test_compare_leaves_out_items_whose_labels_differ(evaluated, tmp_path):
    run = evaluated[0]
    other = Run.open(shutil.copytree(run.url, tmp_path / "other"))
    (part,) = other.records()
    rows = part.to_pylist()
    for row in rows:
        if row["id"] == MARKUP:
            row["detail"]["truth"]["label"] = 1
        if row["id"] == "miss":
            row["detail"]["objects"][0]["x"] = 5
    other.publish(0, part.from_pylist(rows, part.schema))
    shifts = pickglass.compare(run.url, other.url).shifts
    assert shifts.relabelled == [MARKUP, "miss"]
    assert (shifts.false_alarms.cases, shifts.misses.cases, shifts.missed_objects.cases) == (
        2,
        17,
        15,
    )


def test_a_run_of_format_1_is_compared_and_tried_at_another_threshold(tmp_path):
    old = shutil.copytree(ROOT / "tests/format-1/run", tmp_path / "old")
    raised = pickglass.try_threshold(old, 999).write_run(tmp_path / "raised")
    assert (
        len(pickglass.compare(old, raised.url).shifts.misses.worse) == 3
    )  # one was missed already
    assert worst_mistakes(raised).misses.count == 4
    assert not any(strips(raised).values())
