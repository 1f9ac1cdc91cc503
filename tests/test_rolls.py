"""A roll is accepted only if all of it was seen, and what a failed control puts in doubt."""

import numpy as np
import pytest

import pickglass
from pickglass.pipelines.metrics import measure
from pickglass.report.notices import notices
from pickglass.simulate.fabric import simulate_fabric
from tests.records import SIDE, frame, stored_run


def graded(folder, records, **options):
    (roll,) = stored_run(folder, records, **options).summary["rolls"]
    return roll


def unseen(roll):
    return [(each["start"], each["end"], each["cause"]) for each in roll["unseen"]]


def test_a_roll_seen_at_its_ends_is_neither_accepted_nor_rejected_on_them(tmp_path):
    run = stored_run(
        tmp_path, [frame(n, "hole" if n == 1 else None) for n in (999, 0, 1, 2, 997, 998)]
    )
    (roll,) = run.summary["rolls"]
    assert (roll["grade"], roll["coverage"], roll["points"]) == ("incomplete", 0.006, 1)
    assert roll["points_per_100_square_yards"] > 200
    assert unseen(roll) == [(750, 249_250, "not scanned")]
    assert notices(run.summary) == [
        ("warning", "Roll R is incomplete, with 0.6% of 250.0 m seen: 248.5 m not scanned.")
    ]


def test_a_roll_of_a_stated_length_that_has_only_a_control(tmp_path):
    roll = graded(tmp_path, [frame(0, control="clean", roll_length_mm=5000.0)])
    assert (roll["grade"], roll["coverage"]) == ("incomplete", 0)


@pytest.mark.parametrize(
    ("positions", "gaps"),
    [
        (SIDE * np.arange(9) + [1, 2, -2, 3, 0, 1, -2, 2, 0], []),  # jitter
        (200 * np.arange(9), []),  # overlaps
        ([0, 250, 250, 500], []),  # a frame taken again
        ([0, 256, 506], [(250, 256)]),
        ([500, 750], [(0, 500)]),
    ],
)
def test_gaps_in_position(tmp_path, positions, gaps):
    roll = graded(tmp_path, [frame(0, position_mm=float(each)) for each in positions])
    assert unseen(roll) == [(*gap, "not scanned") for gap in gaps]
    assert (roll["grade"], roll["coverage"] < 1) == (
        ("incomplete", True) if gaps else ("accept", False)
    )


@pytest.mark.parametrize(("short", "gaps"), [(1, [(300, 500, "not scanned")]), (3, [])])
def test_only_the_last_numbered_frame_may_be_short(tmp_path, short, gaps):
    frames = [frame(n, position_mm=None, frame=n) for n in range(4)]
    frames[short]["detail"]["height"], frames[short]["inspected_area"] = 50, 50 * SIDE
    roll = graded(tmp_path, frames)
    assert (roll["grade"], unseen(roll)) == ("incomplete" if gaps else "accept", gaps)


def test_a_roll_on_which_most_frames_are_cut_short(tmp_path):
    frames = [frame(n, position_mm=None, frame=n) for n in range(4)]
    for each in frames[1:]:
        each["detail"]["height"], each["inspected_area"] = 100, 100 * SIDE
    roll = graded(tmp_path, frames)
    assert unseen(roll) == [(350, 500, "not scanned"), (600, 750, "not scanned")]


@pytest.mark.parametrize(("stated", "grade"), [(50.0, "incomplete"), (700.0, "accept")])
def test_a_length_in_metres_vouches_for_no_end(tmp_path, stated, grade):
    run = stored_run(tmp_path, [frame(n, roll_length_mm=stated) for n in range(3)])
    assert run.summary["rolls"][0]["grade"] == grade
    assert ("roll_length_mm of 50" in str(notices(run.summary))) == (grade == "incomplete")


def test_a_line_camera_that_gives_half_of_each_line(tmp_path):
    strips = [simulate_fabric(n, "plain", shape=(128, 1024)).pixels for n in range(3)]
    pickglass.fit_fabric(strips[0], tmp_path / "model")
    rows = [
        {"image": strips[n][:, :width], "roll": str(width), "frame": n, "mm_per_pixel": 1.0}
        for width in (512, 1000)
        for n in (1, 2)
    ]
    rolls = pickglass.audit(rows, tmp_path / "model", tmp_path / "run").summary["rolls"]
    assert {each["roll"]: each["grade"] for each in rolls} == {
        "512": "incomplete",
        "1000": "accept",
    }


def test_a_defect_in_a_narrow_strip_still_scores(tmp_path):
    run = stored_run(tmp_path, [frame(0), frame(1, "hole")], line_width=2 * SIDE)
    (roll,) = run.summary["rolls"]
    assert (roll["grade"], roll["points"]) == ("incomplete", 1)


@pytest.mark.parametrize(("cloth", "grade"), [(1.1 * SIDE, "incomplete"), (SIDE, "accept")])
def test_a_narrower_strip_is_whole_only_if_it_lost_no_cloth(tmp_path, cloth, grade):
    roll = graded(tmp_path, [frame(0), frame(1)], line_width=1.1 * SIDE, cloth_width=cloth)
    assert roll["grade"] == grade


def test_a_frame_with_a_mistyped_scale_covers_no_gap(tmp_path):
    roll = graded(tmp_path, [frame(0), frame(1, mm_per_pixel=10.0), frame(11)])
    assert (roll["grade"], unseen(roll)) == ("incomplete", [(250, 2750, "not inspected")])


def test_a_frame_that_shows_part_of_the_width_leaves_the_rest_unseen(tmp_path):
    narrow = frame(1) | {"inspected_area": 100 * SIDE}
    roll = graded(tmp_path, [frame(0), narrow, frame(2)])
    assert (roll["grade"], unseen(roll)) == ("incomplete", [(250, 500, "not inspected")])


@pytest.mark.parametrize(("length", "grade"), [(503.0, "accept"), (1000.0, "incomplete")])
def test_a_stated_length_shows_an_unscanned_end(tmp_path, length, grade):
    roll = graded(tmp_path, [frame(0, roll_length_mm=length), frame(1)])
    assert (roll["grade"], roll["coverage"]) == (grade, 1 if grade == "accept" else 0.5)


@pytest.mark.parametrize(
    ("numbers", "grade", "coverage"),
    [
        (["002", "000", "001"], "accept", 1),
        ([1, 2, 3], "accept", 1),
        ([1.0, 2.0, 4.0], "incomplete", 0.75),
        ([3, 4], "incomplete", 0.5),
        (["1", "2", "left"], "incomplete", 1),
    ],
)
def test_frame_numbers_in_place_of_positions(tmp_path, numbers, grade, coverage):
    roll = graded(tmp_path, [frame(0, position_mm=None, frame=number) for number in numbers])
    assert (roll["grade"], roll["coverage"]) == (grade, coverage)


def test_a_skipped_number_is_a_gap_whatever_the_positions_say(tmp_path):
    roll = graded(tmp_path, [frame(0, frame=70), frame(1, frame=73)])
    assert (roll["grade"], roll["frames_missing"]) == ("incomplete", 2)


@pytest.mark.parametrize(
    ("spoiled", "method", "cause"),
    [
        ({"found": "error"}, "default", "not inspected"),
        ({"found": "too dark"}, "default", "blank"),
        ({"found": "another style, or blank"}, "default", "blank"),
        ({"found": "hole", "brightness": 0.02}, "published", "blank"),
        ({"found": "hole", "brightness": 1.0}, "published", "blank"),
    ],
)
def test_frames_that_were_not_seen_score_nothing(tmp_path, spoiled, method, cause):
    frames = [frame(0), frame(1), frame(2, **spoiled), frame(3, **spoiled)]
    roll = graded(tmp_path, frames, method=method)
    assert (roll["grade"], roll["points"], roll["coverage"]) == ("incomplete", 0, 0.5)
    assert unseen(roll) == [(500, 1000, cause)]


def test_what_was_seen_may_be_enough_to_reject(tmp_path):
    roll = graded(tmp_path, [frame(0, "stained all over"), frame(1), frame(2, "error")])
    assert (roll["grade"], roll["points"], roll["frames_blank"]) == ("reject", 4, 0)


def test_a_control_leaves_no_gap_wherever_it_lies(tmp_path):
    rows = [frame(n, frame=n, control="clean" if n in (1, 90) else None) for n in (0, 1, 2, 90)]
    roll = graded(tmp_path, rows)
    assert (roll["grade"], roll["length_mm"], roll["end_mm"]) == ("accept", 500, 750)


def test_a_roll_of_which_nothing_is_known(tmp_path):
    roll = graded(tmp_path, [frame(0, "error"), frame(1, "error")])
    assert (roll["grade"], roll["coverage"], roll["frames_not_inspected"]) == ("incomplete", 0, 2)


ROWS = {
    ".": (None, None),  # goods
    "T": ("hole", "defective"),  # a test piece that was found
    "t": (None, "defective"),
    "e": ("error", "defective"),
    "b": ("too dark", "defective"),
    "C": (None, "clean"),
    "c": ("hole", "clean"),
    "x": ("error", "clean"),
}


@pytest.mark.parametrize(
    ("night", "doubted"),
    [
        (".T.C.t.C.T.", [2, 4, 6, 8]),
        (".T.C.e.C.T.", [2, 4, 6, 8]),
        (".T.C.b.C.T.", [2, 4, 6, 8]),
        (".C.t.C.", [0, 2, 4, 6]),
        (".C.c.T.", [2, 4]),
        (".T.x.C.", [2, 4]),
        (".T.t.c.C.T.", [2, 4, 6, 8]),
        (".T.C.", []),
    ],
)
def test_the_items_in_doubt(tmp_path, night, doubted):
    rows = [frame(n, ROWS[each][0], control=ROWS[each][1]) for n, each in enumerate(night)]
    summary = stored_run(tmp_path, rows).summary
    assert summary["controls"]["items_in_doubt"] == list(map(str, doubted))
    held = (tmp_path / "hold.csv").read_text().splitlines()[1:]
    assert [line.split(",")[0] for line in held] == [f'"{row}"' for row in doubted]
    counts, (roll,) = summary["counts"], summary["rolls"]
    assert (counts["total"], counts["pass"], counts["findings"]) == (*[night.count(".")] * 2, 0)
    assert (roll["grade"], roll["points"], roll["frames_in_doubt"]) == (
        "incomplete" if doubted else "accept",
        0,
        len(doubted),
    )


def test_controls_are_left_out_of_metrics_and_other_thresholds(tmp_path):
    run = stored_run(
        tmp_path, [frame(0, score=0.9), frame(1, "hole", score=3, control="defective")]
    )
    assert measure(run.records)["items"] == 1
    assert pickglass.try_threshold(run.url, 0.85).counts == {"review": 1}
