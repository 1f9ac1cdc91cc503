import json
import re
import shutil
import time
import tracemalloc
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from html.parser import HTMLParser

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import pickglass
from pickglass import InputError, Run
from pickglass.models import rates
from pickglass.schemas import Box, Row
from pickglass.schemas.decisions import Decision, basis_of
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.runs import not_reached
from tests.helpers import ROOT, cli, write_csv
from tests.records import SIDE, frame, stored_run

EVENING = datetime(2027, 1, 5, 22, tzinfo=UTC)
FRAME_YARDS = (SIDE / 914.4) ** 2


@pytest.fixture(autouse=True)
def _in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def night(folder, found, **columns):
    """A roll of one frame for each letter: `.` passes, `h` has a hole and `e` is an error."""
    kinds, columns = {".": None, "h": "hole", "e": "error"}, {"inspected_at": EVENING} | columns
    records = [
        frame(
            n, kinds[letter], **{k: v[n] if isinstance(v, list) else v for k, v in columns.items()}
        )
        for n, letter in enumerate(found)
    ]
    return stored_run(folder, records)


def decide(run, **decisions):
    records = {each["id"]: each for part in run.records() for each in part.to_pylist()}
    DecisionLog(run).append(
        [Decision(item[1:], basis_of(records[item[1:]]), *what) for item, what in decisions.items()]
    )


def rows(*runs, **options):
    return pickglass.trend(runs, **options).table.to_pylist()


def picked(row, *names):
    return tuple(row[name] for name in names)


def estimate(row, name):
    return pytest.approx(picked(row, name, f"{name}_low", f"{name}_high"), abs=1e-6)


def wilson(count, total):
    return count / total, *stats.binomtest(count, total).proportion_ci(method="wilson")


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed((folder / "index.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_rates_leave_out_controls_errors_and_items_in_doubt(tmp_path):
    control = [None] * 10 + ["defective", None, None, "defective"]
    run = night(tmp_path / "run", "hhh....e..hh..", control=control)
    (row,) = rows(run, output=tmp_path / "out")
    assert picked(row, "items", "passed", "flagged", "not_inspected", "in_doubt") == (
        12,
        6,
        3,
        1,
        2,
    )
    assert wilson(3, 9) == estimate(row, "flag_rate")
    assert picked(row, "confirmed_rate", "shade_delta_l") == (None, None)
    assert "A control failed in run" in Page(tmp_path / "out").text


def test_decisions_give_the_confirmed_rate_and_the_kinds(tmp_path):
    run = night(tmp_path, "hhhh..")
    slubs = Box(9, 9, 5, 5, "slub"), Box(50, 50, 5, 5, "slub")
    decide(
        run, i0=["confirmed"], i1=["confirmed", slubs], i2=["dismissed"], i4=["confirmed", slubs]
    )
    (row,) = rows(run)
    assert picked(row, "flagged", "confirmed", "dismissed", "unreviewed", "missed") == (
        4,
        2,
        1,
        1,
        1,
    )
    assert wilson(2, 3) == estimate(row, "confirmed_rate")
    assert {each["kind"]: each["items"] for each in row["kinds"]} == {"hole": 2, "slub": 2}
    assert wilson(2, 6) == estimate(row["kinds"][0], "rate")


def test_points_are_the_rolls_and_a_roll_is_shared_among_its_values(tmp_path):
    run = night(tmp_path, "h...h...h...", shift=["late"] * 9 + ["early"] * 3)
    run = pickglass.write_report(run.url, grading={"hole_points": 4})
    (roll,), (row,) = run.summary["rolls"], rows(run)
    exact = stats.chi2.ppf([0.025, 0.975], [2 * 3, 2 * 4]) / 2 * 4 * 100 / (12 * FRAME_YARDS)
    assert (roll["points_per_100_square_yards"], *exact) == estimate(row, "points_rate")
    assert [picked(each, "shift", "points", "square_yards") for each in rows(run, by="Shift")] == [
        ("early", 0, pytest.approx(3 * FRAME_YARDS)),
        ("late", 12, pytest.approx(9 * FRAME_YARDS)),
    ]


@pytest.mark.parametrize("defects", [0.5, 4, 40])
def test_the_interval_of_points_holds_the_true_mean(defects):
    random, weights = np.random.default_rng(0), np.arange(1, 5)
    means = defects * np.array([0.6, 0.1, 0.1, 0.2])
    ends = np.array(
        [
            rates.weighted_poisson(counts @ weights, counts @ weights**2, 4)
            for counts in random.poisson(means, (1000, 4))
        ]
    )
    assert np.mean((ends[:, 0] <= means @ weights) & (means @ weights <= ends[:, 1])) >= 0.95


@pytest.mark.parametrize("count", [1, 5, 6, 17, 500])
def test_a_median_and_its_interval_match_scipy(count):
    values = np.random.default_rng(count).integers(-300, 300, count)
    ends = stats.quantile_test(values).confidence_interval()
    expected = np.median(values), *(None if np.isnan(end) else end for end in ends)
    assert rates.median(Counter(values.tolist())) == expected


def test_shade_and_drift_are_medians_that_one_odd_frame_does_not_move(tmp_path):
    shades, brightness = [-1.5, -1.2, -1.0, -0.9, -0.7, -0.6, -60.0], [0.48] * 6 + [0.01]
    (row,) = rows(night(tmp_path, "......h", shade_delta_l=shades, brightness=brightness))
    assert estimate(row, "shade_delta_l") == (-1.0, -60.0, -0.6)
    assert row["drift_brightness"] == pytest.approx(0.8, abs=1e-3)


def test_a_watch_is_split_by_its_items_times_and_an_audit_is_not(tmp_path, monkeypatch):
    times = [EVENING + timedelta(hours=hours) for hours in (0, 5, 24, 29, 72)]
    run = night(tmp_path / "live", ".hhh.", inspected_at=times)

    def nights(**options):
        return [(row["night"].day, row["items"], row["flagged"]) for row in rows(run, **options)]

    assert nights() == [(5, 5, 3)]
    (tmp_path / "live/pickglass.json").write_text(json.dumps(run.card | {"command": "watch"}))
    assert nights() == [(5, 2, 1), (6, 2, 2), (8, 1, 0)]
    assert nights(night_starts=0) == [(5, 1, 0), (6, 2, 2), (7, 1, 1), (8, 1, 0)]
    monkeypatch.setenv("TZ", "AAA-11")
    time.tzset()
    assert nights() == [(5, 1, 0), (6, 2, 2), (7, 1, 1), (8, 1, 0)]


def test_each_run_counts_once_though_old_runs_share_a_key(tmp_path):
    for line in ("a", "b"):
        old = shutil.copytree(ROOT / "tests/format-1/run", tmp_path / line / "2026-03-01")
        summary = Run.open(old).summary
        summary["timings"]["seconds"] += line == "b"
        (old / "run.json").write_text(json.dumps(summary))
    shutil.copytree(old, tmp_path / "backup")
    (new := night(tmp_path / "new", "h.")).reopen()
    (tmp_path / "link").symlink_to(new.url)
    found = pickglass.trend(
        [*(tmp_path / each for each in ("a", "b", "backup", "new", "link")), old]
    )
    assert [
        picked(row, "night", "run_name", "items", "flagged") for row in found.table.to_pylist()
    ] == [
        (date(2026, 3, 1), "a/2026-03-01", 4, 3),
        (date(2026, 3, 1), "b/2026-03-01", 4, 3),
        (date(2027, 1, 5), "new", 2, 1),
    ]
    assert len(found.repeated) == 3


def test_an_unfinished_run_is_marked_and_its_waiting_rows_are_not_passes(tmp_path):
    (run := night(tmp_path / "runs/2027-01-02", "h..")).reopen()
    (tmp_path / "runs/2027-01-02/pending").mkdir()
    waiting = not_reached([Row(f"w{n}", "w.png", "/w.png", "m", number=9 + n) for n in range(5)])
    pq.write_table(waiting, run.part_url(1, "pending"))
    Run(str(tmp_path / "runs/2027-01-03")).begin(run.models, {"m"}, "audit", [])
    found = rows(tmp_path / "runs", output=tmp_path / "out", by="roll")
    assert [
        picked(row, "complete", "roll", "passed", "not_inspected", "points") for row in found
    ] == [
        (False, None, 0, 5, None),
        (False, "R", 2, 0, None),
        (False, None, 0, 0, None),
    ]
    assert "no points: 2027-01-02, 2027-01-03." in Page(tmp_path / "out").text


def test_the_command_charts_old_and_new_runs_and_keeps_text_as_text(tmp_path):
    markup = "<script>alert(1)</script>"
    night(tmp_path / "runs/2027-01-08", "h...", loom=["007", "007", markup, "7"], items="x")
    shutil.copytree(ROOT / "tests/format-1/run", tmp_path / "runs/old")
    (tmp_path / "runs/2027-01-08.log").write_text("as the nightly script leaves")
    out = tmp_path / "runs/trend"
    pickglass.trend(tmp_path / "runs", out)
    done = cli("trend", *(tmp_path / "runs").iterdir(), "-o", out, "--by=loom", "--by=items")
    assert done.stdout.startswith("2 runs over 2 nights: 4 passed, 4 flagged, 0 not inspected.")
    query = f"SELECT loom, manifest_items, items, flag_rate FROM '{out}/trend.parquet'"
    assert duckdb.sql(query).fetchall() == [
        (None, None, 4, 0.75),
        ("007", "x", 2, 0.5),
        ("7", "x", 1, 0),
        (markup, "x", 1, 0),
    ]
    page = Page(out)
    assert all(each in page.text for each in (markup, "007", "(none)", "By style"))
    assert not [each for tag, each in page.tags if tag == "script" or "src" in each]
    assert {each["href"][0] for _, each in page.tags if "href" in each} == {"#", "d"}


def test_marks_lie_where_the_axis_says_and_one_nights_runs_are_charted_apart(tmp_path):
    runs = [night(tmp_path / name, found) for name, found in (("a", "h" + "." * 9), ("b", "hh..."))]
    pickglass.trend(runs, tmp_path / "out")
    chart = (tmp_path / "out/index.html").read_text().split('"Flag rate by run"')[1]
    chart = chart.partition("</figure>")[0]
    ticks = np.float64(re.findall(r'y="([\d.]+)%" dy="4"[^>]*>(\d+)%<', chart))
    marks = np.float64(re.findall(r'<circle cx="([\d.]+)%" cy="([\d.]+)%"', chart))
    assert marks[:, 0].tolist() == [25, 75]
    assert np.interp(marks[:, 1], *ticks[::-1].T) == pytest.approx([10, 40], abs=0.1)


@pytest.mark.parametrize(
    ("given", "output", "by", "says"),
    [
        ("run", "out", "lom", "no run has such a column. They have .*loom"),
        ("run", "out", "sizes", "its cells are lists"),
        ("nowhere", "out", None, "nowhere is not a run folder"),
        ("site", "out", None, "site is not a run folder"),
        ("run", "site", None, "index.html would be overwritten"),
        ("run", "tables", None, "trend.parquet would be overwritten"),
        ("run", "run/items", None, "holds a run's results"),
        ("run", "site/index.html", None, "is a file"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, given, output, by, says):
    night(tmp_path / "run", ".", loom="1", sizes=[[1]])
    for name in ("site", "tables"):
        (tmp_path / name).mkdir()
    shutil.copy(tmp_path / "run/report.html", tmp_path / "site/index.html")
    pq.write_table(pa.table({"own": [1]}), tmp_path / "tables/trend.parquet")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with pytest.raises(InputError, match=says):
        pickglass.trend(tmp_path / given, tmp_path / output, by=by)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_memory_does_not_grow_with_the_items(tmp_path):
    run = night(tmp_path, "h..", shade_delta_l=0.5)
    part, peaks = next(run.records()).take([0] + [1] * 499), []
    for count in (2, 2, 20):  # the first is for what is imported
        for number in range(count):
            run.publish(number, part.set_column(0, "id", [[f"{number}-{n}" for n in range(500)]]))
        tracemalloc.start()
        assert rows(run, by="roll")[0]["items"] == 500 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 8 * 9000  # under one pointer for each further item
    with pytest.raises(InputError, match="over 1,000 values"):
        rows(run, by="id")


@pytest.mark.parametrize("new", [False, True])
def test_the_documented_queries(tmp_path, monkeypatch, new):
    monkeypatch.chdir(tmp_path)
    old = Run.open(shutil.copytree(ROOT / "tests/format-1/run", tmp_path / "runs/2027-01-01"))
    for day in (2, 3) * new:
        control = [None] * 5 + ["defective"]
        night(tmp_path / f"runs/2027-01-0{day}", "hh..eh", control=control, mm_per_pixel=day / 1)
    decided = [
        ("007", "confirmed", "reject"),
        ("7", "dismissed", "review"),
        ("8", "confirmed", "pass"),
    ]
    write_csv(
        tmp_path / "runs/2027-01-01/decisions.csv",
        [{"id": item, "model": "01", "decision": d, "old_verdict": v} for item, d, v in decided],
    )
    views, *queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/trends.md").read_text(), re.S)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"SET TimeZone = 'UTC'; {views}")
        flags, hours, kinds, decisions = (database.sql(query).fetchall() for query in queries)
    assert flags == [
        *(
            ("2027-01-01", row["model"], 1, 0, row["verdict"] != "pass")
            for row in old.items.to_pylist()
        ),
        *((f"2027-01-0{day}", "m", 5, 1, 0.5) for day in (2, 3) * new),
    ]
    assert hours == [(22, 4)] * new
    expected = Counter(old.findings["label"].to_pylist() + ["hole"] * 4 * new)
    assert {kind: count for kind, count, _ in kinds} == expected
    assert {kind: size for kind, _, size in kinds if size} == ({"hole": 15} if new else {})
    assert decisions == [("01", 1, 1)]
