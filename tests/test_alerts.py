import json
import shutil
import threading
import time

import psutil
import pytest

import pickglass
from pickglass import InputError, Run, RunError
from pickglass.models.alerts import Count, RateMonitor, alert
from pickglass.pipelines import alerting
from pickglass.pipelines.alerting import AlertSender, alerting_after
from tests.helpers import ROOT, cli, items, wait_for, write_csv
from tests.records import frame, stored_run


@pytest.fixture(scope="module")
def two_styles(tmp_path_factory, fabric_model):
    folder = tmp_path_factory.mktemp("styles")
    for name in ("twill", "denim"):
        shutil.copytree(fabric_model, folder / name)
    return folder


def received(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def alerts_of(run, **options):
    found = []
    with alerting_after(found.append, run, **options):
        pass
    return {each["kind"]: each for each in found}


@pytest.mark.long
def test_an_audit_tells_a_failing_command_of_each_style_and_keeps_no_trace_of_it(
    tmp_path, fabric_set, two_styles
):
    good, bad = (sorted(fabric_set.glob(f"{name}/*.png")) for name in ("good", "defect"))
    rows = [
        {"id": f"{model}{number}", "image_path": path, "model": model}
        for model, paths in (("twill", bad[:4]), ("denim", good[:3]))
        for number, path in enumerate(paths)
    ]
    name = "$(touch ran) {'\"} é"
    rows.append({"id": name, "image_path": "gone.png", "model": "denim"})
    command = "TOKEN=s3cret; test -f run/run.json && cat >> alerts; echo sent; exit 7"
    arguments = "--model", two_styles, "-o", "run", "--workers=1", "--on-alert", command
    done = cli("audit", write_csv(tmp_path / "m.csv", rows), *arguments, cwd=tmp_path)
    found = {(each["kind"], each["model"]): each for each in received(tmp_path / "alerts")}
    assert list(found) == [("not_inspected", "denim"), ("high_flag_rate", "twill")]
    assert found["not_inspected", "denim"]["items"][0]["id"] == name
    assert found["high_flag_rate", "twill"]["message"] == "twill: the flag rate is 100% (4 of 4)"
    assert {each["run"] for each in found.values()} == {str(tmp_path / "run")}
    assert (done.returncode, len(items(tmp_path / "run"))) == (3, 8)
    assert (done.stderr.count("ended with status 7"), done.stderr.count("sent\n")) == (2, 2)
    stored = [path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(b"s3cret" in each for each in [*stored, (done.stdout + done.stderr).encode()])
    assert not (tmp_path / "ran").exists()


@pytest.mark.long
def test_a_watch_goes_on_while_its_command_is_busy(tmp_path, fabric_set, two_styles):
    folder, stop, log, gate = tmp_path / "in", threading.Event(), tmp_path / "log", tmp_path / "go"
    for style, kind in (("twill", "defect"), ("denim", "good")):
        (folder / style).mkdir(parents=True)
        for path in sorted(fabric_set.glob(f"{kind}/*.png"))[:4]:
            shutil.copy(path, folder / style)
    command = f"cat >> {log}; until test -f {gate}; do sleep 0.05; done"
    said, options = [], {"window": 1e9, "workers": 1, "on_alert": command, "stop": stop}
    watching = threading.Thread(
        target=pickglass.watch,
        args=(folder, two_styles, tmp_path / "run"),
        kwargs=options | {"say": said.append},
    )
    watching.start()
    try:
        wait_for(lambda: len(said) == 9)
        folder.rename(tmp_path / "away")
        wait_for(lambda: received(log))
        (tmp_path / "away").rename(folder)
        wait_for(lambda: said[-1].endswith("again"), 10)
    finally:
        gate.touch()
        stop.set()
        watching.join()
    gone, high = received(log)
    assert (gone["kind"], gone["models"]) == ("folder_gone", ["denim", "twill"])
    assert (high["kind"], high["model"], high["flagged"]) == ("high_flag_rate", "twill", 4)
    assert Run.open(tmp_path / "run").windows[0]["styles"] == [
        {"model": "denim", "scans": 4, "flagged": 0},
        {"model": "twill", "scans": 4, "flagged": 4},
    ]


def test_a_change_of_style_is_no_jump_and_a_small_styles_jump_is_not_drowned():
    rates = RateMonitor()
    windows = [
        {"plain": Count(1000, 2), "lace": Count(20, 0)},
        {"slub": Count(1000, 150), "lace": Count(20, 0)},
        {"slub": Count(1000, 150), "lace": Count(20, 12)},
        {"slub": Count(1000, 150)},
        {"lace": Count(20, 12)},
        {"lace": Count(20, 0)},
        {"lace": Count(20, 12)},
    ]
    found = [
        [(each["model"], each["in_a_row"]) for each in rates.report(0, window)["alerts"]]
        for window in windows
    ]
    assert found == [[], [], [("lace", 1)], [], [("lace", 2)], [], [("lace", 1)]]


def test_an_ordinary_night_has_no_alert_unless_any_flag_is_one(tmp_path):
    run = stored_run(tmp_path, [frame(n, "hole" * (n < 3), roll=None) for n in range(10)])
    assert alerts_of(run) == {}
    assert alerts_of(run, any_flagged=True)["flagged"]["message"] == "m: 3 of 10 flagged"


def test_controls_rolls_and_drift_alert_with_their_style(tmp_path):
    records = [
        frame(0, "hole", roll="holed"),
        frame(3, roll="gap"),
        frame(0, roll="fine"),
        frame(0, roll=None, control="clean"),
        frame(0, roll=None),
        frame(0, "hole", roll=None, control="clean"),
    ]
    for record in records:
        record["detail"]["vitals"]["focus"] = 0.3
    found = alerts_of(stored_run(tmp_path, records))
    assert list(found) == ["control_failed", "roll_rejected", "roll_incomplete", "drift"]
    assert {each["model"] for each in found.values()} == {"m"}
    control, rejected, incomplete, drift = found.values()
    assert (control["controls"][0]["id"], control["in_doubt"]) == ("5", 1)
    assert [each["rolls"][0]["roll"] for each in (rejected, incomplete)] == ["holed", "gap"]
    assert drift["message"] == "m: drift in focus by a factor of 0.50"


def test_a_run_that_breaks_alerts_and_still_raises(tmp_path):
    run, found = stored_run(tmp_path, [frame(0)]), []
    with pytest.raises(RunError), alerting_after(found.append, run):
        raise RunError("cannot reach s3://key:s3cret@scans")
    assert [(each["kind"], each["model"], each["error"]) for each in found] == [
        ("run_broke", "m", "cannot reach s3://scans")
    ]


def test_a_command_that_hangs_is_killed_with_its_children_and_then_given_up(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(alerting, "_ALERT_SECONDS", 0.2)
    began, pids = time.monotonic(), tmp_path / "pids"
    with AlertSender(f"sleep 60 & echo $! >> {pids}; wait", Run(str(tmp_path))) as sender:
        for _ in range(50):
            sender.send(alert("drift", "m", "unread", filling="x" * 100_000))
    assert time.monotonic() - began < 5
    assert (caplog.text.count("was stopped after"), caplog.text.count("has hung")) == (3, 47)

    def running(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert pids.read_text()
    wait_for(lambda: not any(map(running, pids.read_text().split())), 5)


def test_a_function_that_raises_costs_only_its_own_alert(tmp_path, caplog):
    found = []
    with AlertSender(lambda each: found.append(1 / each["n"]), Run(str(tmp_path))) as sender:
        sender.send(alert("drift", "m", "first", n=0))
        sender.send(alert("drift", "m", "second", n=2))
    assert found == [0.5]
    assert "ZeroDivisionError" in caplog.text


def test_a_detached_audit_leaves_its_alerts_to_finish(tmp_path, fabric_set, fabric_model):
    with pytest.raises(InputError, match="pickglass finish"):
        pickglass.audit(fabric_set, fabric_model, tmp_path / "run", detach=True, on_alert="cat")
    shutil.copytree(ROOT / "tests/format-2/run", tmp_path / "run")
    done = cli("finish", "run", "--fail-on-findings", "--on-alert", "cat >> log", cwd=tmp_path)
    flagged = [each["model"] for each in received(tmp_path / "log") if each["kind"] == "flagged"]
    held = {row["model"] for row in items(tmp_path / "run").values() if row["verdict"] != "pass"}
    assert (done.returncode, flagged) == (4, sorted(held))
