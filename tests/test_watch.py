import os
import signal
import time

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to

from pickglass import Run
from pickglass.models.alerts import Windows
from pickglass.runners.embedded import collect
from pickglass.schemas import Row
from pickglass.storage import parts, streams
from pickglass.storage.arrivals import Arrivals
from pickglass.storage.run_writer import RunWriter
from pickglass.transforms import AlertOnJump, CountWindows, watch
from tests.helpers import items, save, start, wait_for


def next_verdict(process):
    return next(
        line.split()[:2] for line in process.stdout if not line.startswith(("Until", "ALERT"))
    )


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.long
def test_watching_across_a_restart(tmp_path, fabric_set, fabric_model, ending):
    clean, holed = (
        (fabric_set / name).read_bytes()
        for name in ("good/fabric-00000.png", "defect/fabric-00003.png")
    )
    command = (
        "watch",
        tmp_path,
        "--model",
        fabric_model,
        "-o",
        tmp_path / "run",
        "--workers=1",
        "--window=1",
    )
    with start(*command) as process:
        assert process.stdout.readline().startswith("Watching")
        assert items(tmp_path / "run") == {}
        (tmp_path / "m.png").write_bytes(holed[:5000])
        (tmp_path / "z.png").write_bytes(clean)
        assert next_verdict(process) == ["pass", "z.png"]
        assert list(items(tmp_path / "run")) == ["z.png"]
        (tmp_path / "m.png").write_bytes(holed)
        assert next_verdict(process) == ["reject", "m.png"]
        wait_for(lambda: sum(window["scans"] for window in Run.open(tmp_path / "run").windows) == 2)
        process.send_signal(ending)
        process.communicate()
    if ending != signal.SIGKILL:
        assert (process.returncode, Run.open(tmp_path / "run").summary["counts"]["total"]) == (0, 2)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/stuck.png").write_bytes(holed)
    with start(*command) as process:
        assert process.stdout.readline().startswith("Watching")
        stuck = "error  sub/stuck.png  stuck camera: it is identical to m.png\n"
        assert process.stdout.readline() == stuck
        (tmp_path / "sub/a.png").write_bytes(clean)
        assert next_verdict(process) == ["pass", "sub/a.png"]
        process.terminate()
        process.communicate()
    summary = Run.open(tmp_path / "run").summary
    assert list(items(tmp_path / "run")) == ["z.png", "m.png", "sub/stuck.png", "sub/a.png"]
    assert (summary["inspected"], summary["kept"], summary["counters"]["verdict/pass"]) == (2, 2, 1)
    windows = Run.open(tmp_path / "run").windows
    assert [sum(each[key] for each in windows) for key in ("scans", "flagged")] == [4, 2]


def test_a_file_that_never_completes_is_handed_on_at_last_and_again_if_it_changes(tmp_path):
    arrivals = Arrivals(str(tmp_path), Run(str(tmp_path / "run")), patience=0.5)
    for content in ("half", "still half"):
        (tmp_path / "a.png").write_text(content)
        (tmp_path / "a.txt").write_text(content)
        began = time.monotonic()
        assert wait_for(lambda: [row.id for row, _ in arrivals.poll()]) == ["a.png"]
        assert time.monotonic() - began >= 0.5


def test_each_scan_follows_the_one_that_its_camera_wrote_before(tmp_path):
    arrivals = Arrivals(str(tmp_path), Run(str(tmp_path / "run")))

    def arrive(*names):
        for number, name in enumerate(names):
            os.utime(save(tmp_path / name, np.eye(8, dtype="u1")), (number, number))
        rows = wait_for(lambda: [row for row, _ in arrivals.poll()])
        return [(row.id, row.follows and row.follows.id) for row in rows]

    names = ["left/9.png", "right/9.png", "left/10.png", "right/10.png"]
    assert arrive(*names) == list(zip(names, [None, names[0], *names[:2]], strict=True))
    assert arrive("left/10.png") == [("left/10.png", "left/9.png")]  # and not itself


def test_a_streams_files_grow_only_by_the_part(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_ROWS", 50)
    run = Run(str(tmp_path))
    stream = RunWriter(run)
    for number in range(120):
        record = {"id": str(number), "verdict": "pass", "manifest_row": number}
        run.commit([record | {"detail": {"candidates": []}}])
        stream.compact()
    assert (len(items(run)), len(os.listdir(tmp_path / "items")), run.journal()) == (120, 3, [])


def test_windows_counted_again_replace_their_own_jobs_only(tmp_path):
    run = Run(str(tmp_path))
    for scans, (job, number) in enumerate(
        [("a", 1), ("a", 2), ("b", 1), ("b", 2), ("b", 3), ("b", 2)]
    ):
        streams.note_window({"number": number, "scans": scans}, run, job)
        streams.gather_windows(run)
    assert [window["scans"] for window in run.windows] == [0, 1, 2, 5]


def test_a_scan_given_twice_goes_on_once_unless_it_changed():
    stamps = [("a", "1"), ("b", "1"), ("a", "1"), ("a", "2"), ("a", "1")]
    arrivals = [
        (name, (stamp, Row(name, name, name, number=n))) for n, (name, stamp) in enumerate(stamps)
    ]
    rows = collect(
        lambda pipeline: (
            pipeline | beam.Create(arrivals, reshuffle=False) | beam.ParDo(watch._Once())
        )
    )
    assert sorted(row.number for row in rows) == [0, 1, 3, 4]


FLAGS = [1, 2, 1, 20, 2]  # of 40 scans in each minute


@pytest.mark.parametrize("style", [None, "twill"])
def test_windows_and_alerts_on_a_test_stream(style):
    stream = test_stream.TestStream()
    for minute, flagged in enumerate(FLAGS):
        verdicts = ["reject"] * flagged + ["pass"] * (40 - flagged)
        if style:  # another style's flags fall as its own rise, so that their sum is steady
            others = ["reject"] * (20 - flagged) + ["pass"] * (20 + flagged)
            verdicts = [(style, each) for each in verdicts] + [("denim", each) for each in others]
        stream.add_elements(
            [
                beam.window.TimestampedValue(verdict, 60 * minute + n / 2)
                for n, verdict in enumerate(verdicts)
            ]
        )
        stream.advance_watermark_to(60 * minute + 60)
    with beam.Pipeline(BundleBasedDirectRunner(), PipelineOptions([], streaming=True)) as pipeline:
        windows = (
            pipeline | stream.advance_watermark_to_infinity() | CountWindows(60) | AlertOnJump()
        )
        found = windows | beam.Map(
            lambda window: (
                window["end"],
                window["scans"],
                window["flagged"],
                [each["model"] for each in window["alerts"] if each["kind"] == "flag_rate_jump"],
            )
        )
        assert_that(
            found,
            equal_to(
                [
                    (
                        60 * minute + 60,
                        *((80, 20) if style else (40, flagged)),
                        [style] * (flagged == 20),
                    )
                    for minute, flagged in enumerate(FLAGS)
                ]
            ),
        )


def test_local_windows_alert_alike():
    windows, alerts = Windows(60, 0), []
    for minute, flagged in enumerate(FLAGS):
        for number in range(40):
            windows.add("twill", number < flagged)
            windows.add("denim", False)
        assert windows.close(60 * minute + 59) is None
        alerts.append(windows.close(60 * minute + 60)["alert"])
    jump = "twill: the flag rate jumped to 50% (20 of 40), from 3%"
    assert alerts == [None, None, None, jump, None]
