"""Serving a run to its reviewers, while its hold list and grades follow their decisions."""

import contextlib
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator

import waitress
from flask import Flask

from pickglass.pipelines.decisions import login_name
from pickglass.pipelines.finish import rewrite
from pickglass.pipelines.signals import Stop
from pickglass.schemas import InputError, PickglassError
from pickglass.server.access import is_loopback
from pickglass.server.app import MOST_BYTES, create_app
from pickglass.server.layers import Layers
from pickglass.server.review import Review
from pickglass.storage import files
from pickglass.storage.runs import Run

PORT = 8642
_THREADS, _CONNECTIONS = 12, 500
_LOOK_SECONDS = 0.5  # between looks at a run that nobody here is deciding


def review(
    path: files.PathLike,
    *,
    port: int = PORT,
    host: str = "127.0.0.1",
    model: files.PathLike | None = None,
    say: Callable[[str], None] = print,
    stop: threading.Event | None = None,
) -> Run:
    """Serve a run's report until Ctrl-C, and save each decision in the run at once.

    Args:
        path: the run's folder.
        port: 0 takes any that is free.
        host: the address to listen on. Any but loopback needs a secret, which is made here.
        model: where the run's models are, if they have moved. Only two of the layers need them.
        say: is told the address to open, once the server listens.
        stop: ends it when set.
    """
    run, ending = Run.open(path), Stop(stop or threading.Event())
    layers, state = Layers(run, model), Review(run, lambda: rewrite(run))
    with _listening(host, port) as listener, ending.on_signals():
        address, port = listener.getsockname()[:2]
        secret = None if is_loopback(address) else secrets.token_urlsafe(18)
        with _serving(create_app(state, layers, secret, "" if secret else login_name()), listener):
            name = socket.gethostname() if address in ("0.0.0.0", "::") else address
            name = f"[{name}]" if ":" in name else name
            say(f"Review {run} at http://{name}:{port}/" + (f"?secret={secret}" if secret else ""))
            _follow(state, ending, say)
        state.refresh()
    return run


def _follow(state: Review, ending: Stop, say: Callable[[str], None]) -> None:
    """Refreshing takes at most a third of the time, so that a large run still answers quickly."""
    told = None
    while not ending:
        state.decided.wait(_LOOK_SECONDS)
        state.decided.clear()
        began = time.monotonic()
        try:
            state.refresh()
        except (PickglassError, OSError) as error:
            if told != (told := files.redact(str(error))):
                say(f"The figures cannot be brought up to date: {told}")
        ending.event.wait(2 * (time.monotonic() - began))


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another with --port or --host"
        ) from error


@contextlib.contextmanager
def _serving(app: Flask, listener: socket.socket) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of any short wait
    channels: dict[int, waitress.wasyncore.dispatcher] = {}
    server = waitress.create_server(
        app,
        channels,
        sockets=[listener],
        threads=_THREADS,
        connection_limit=_CONNECTIONS,
        max_request_body_size=MOST_BYTES,
        asyncore_use_poll=True,
        ident="pickglass",
    )
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()  # which lets the requests in hand finish
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(channels))
        thread.join()
