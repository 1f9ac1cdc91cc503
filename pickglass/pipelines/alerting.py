"""Passing a run's alerts to the user's command or function."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np

from pickglass.models.alerts import Alert, Audited, Count, alert_for_all, audit_alerts
from pickglass.report.standing import ERROR, Standing
from pickglass.schemas import InputError, RunError
from pickglass.storage import files
from pickglass.storage.manifests.cells import text
from pickglass.storage.runs import Run, names_of

_ALERT_SECONDS = 30.0  # that the user's command has for each alert
_MOST_WAITING = 1000  # alerts
_MOST_HANGS = 3  # in a row, after which a run that has ended waits no longer

type OnAlert = str | Callable[[Alert], object] | None
"""A shell command, which reads each alert as JSON on its standard input; or a function."""

_log = logging.getLogger("pickglass")


class AlertSender:
    """Hands alerts to the user's command in turn, from a thread, so that no scan waits for it.

    A failure is logged, without the command, which may hold a token. Leaving a `with` block waits
    for the alerts that are left.
    """

    def __init__(self, on_alert: OnAlert, run: Run) -> None:
        self._on_alert, self._run = on_alert, run
        self._thread, self._room = ThreadPoolExecutor(1), threading.Semaphore(_MOST_WAITING)
        self._hangs, self._ending = 0, False

    def __enter__(self) -> AlertSender:
        return self

    def __exit__(self, *_: object) -> None:
        self._ending = True
        try:
            self._thread.shutdown()
        finally:  # after Ctrl-C
            self._thread.shutdown(wait=False, cancel_futures=True)

    def send(self, alert: Alert, when: float | None = None) -> None:
        """`when` is in seconds since the epoch; by default, now."""
        if not self._on_alert:
            return
        moment = datetime.now(UTC) if when is None else datetime.fromtimestamp(when, UTC)
        alert = alert | {"run": str(self._run), "time": moment.isoformat(timespec="seconds")}
        if self._room.acquire(blocking=False):
            self._thread.submit(self._deliver, alert)
        else:
            _not_sent(alert, f"is {_MOST_WAITING:,} alerts behind")

    def _deliver(self, alert: Alert) -> None:
        hangs, self._hangs = self._hangs, 0
        try:
            if self._ending and hangs >= _MOST_HANGS:
                self._hangs = hangs
                _not_sent(alert, f"has hung {hangs} times in a row")
            elif callable(self._on_alert):
                self._on_alert(alert)
            elif status := _run_command(str(self._on_alert), alert):
                _not_sent(alert, f"ended with status {status}")
        except subprocess.TimeoutExpired:
            self._hangs = hangs + 1
            _not_sent(alert, f"was stopped after {_ALERT_SECONDS:g} s")
        except Exception as error:
            _not_sent(alert, files.redact(f"failed ({type(error).__name__}: {error})"))
        finally:
            self._room.release()


def _not_sent(alert: Alert, cause: str) -> None:
    _log.warning("The --on-alert command %s, for the alert %r", cause, alert["message"])


def _run_command(command: str, alert: Alert) -> int:
    """Its exit status. What it prints goes to standard error, apart from the verdicts."""
    with tempfile.TemporaryFile() as data:  # a pipe would block if the command did not read it
        data.write(f"{json.dumps(alert)}\n".encode())
        data.seek(0)
        # In a session of its own, so that the Ctrl-C which ends a watch does not cut it short.
        shell = subprocess.Popen(command, shell=True, stdin=data, stdout=2, start_new_session=True)
    try:
        return shell.wait(_ALERT_SECONDS)
    except subprocess.TimeoutExpired:
        if sys.platform == "win32":  # either way, with all that it started
            subprocess.run(["taskkill", "/f", "/t", "/pid", str(shell.pid)], capture_output=True)
        else:
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
        raise


@contextlib.contextmanager
def alerting(on_alert: OnAlert, run: Run) -> Iterator[AlertSender]:
    """For a block that writes a run. If the run breaks, that is an alert too."""
    with AlertSender(on_alert, run) as sender:
        try:
            yield sender
        except (RunError, OSError) as error:
            names, cause = _model_names(run) if on_alert else [], files.redact(str(error))
            sender.send(alert_for_all("run_broke", names, f"the run broke: {cause}", error=cause))
            raise


@contextlib.contextmanager
def alerting_after(on_alert: OnAlert, run: Run, any_flagged: bool = False) -> Iterator[None]:
    """For a block that completes an audit, whose alerts are then sent.

    With `any_flagged`, or if the audit was told to fail on findings, one flagged item is an alert.
    """
    with alerting(on_alert, run) as sender:
        yield
        if on_alert and (summary := run.summary):
            any_flagged |= summary.get("settings", {}).get("fail_on_findings", False)
            for alert in audit_alerts(summary, _styles(run), any_flagged):
                sender.send(alert)


def _model_names(run: Run) -> list[str]:
    try:
        return [name for card in run.card.get("models", {}).values() for name in names_of(card)]
    except OSError, InputError:  # its storage may be what broke
        return []


def _styles(run: Run) -> dict[str, Audited]:
    styles: dict[str, Audited] = defaultdict(Audited)
    for items in Standing.of(run).parts():
        records, failed = items.records, items.goods & (items.own == ERROR)
        models = records["model"].fill_null("").to_numpy()
        for model in set(models):
            style, own = styles[model], items.goods & (models == model)
            style.count += Count(int(np.sum(own & ~failed)), int(np.sum(own & items.flagged)))
            style.in_doubt += int(np.sum(own & items.doubted))
            for record in records.select(["id", "error"]).filter(own & failed).to_pylist():
                style.add_error(record["id"], record["error"])
            if "roll" in records.column_names:
                for cell in records["roll"].filter(own).drop_null().unique().to_pylist():
                    style.rolls |= {str(cell), text(cell) or ""}
    return styles
