"""A stand-in, on loopback, for what pickglass and Beam ask of Dataflow and GCS. It runs no job."""

import base64
import json
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec.config
import google_crc32c

# For a process of its own, since an audit hook cannot be taken away again.
FORBID_SOCKETS = """
import sys

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        attempts.append(arguments)
        raise OSError("sockets are forbidden")

attempts = []
sys.addaudithook(forbid)
"""


@dataclass
class Cloud:
    url: str = ""
    jobs: list = field(default_factory=list)
    """The state of each. Its place is its id."""
    first_state: str = "RUNNING"
    errors: list = field(default_factory=list)
    refusal: str = ""
    asked: list = field(default_factory=list)

    def answer(self, method, path, sent):
        """The status, and the body."""
        self.asked.append(path)
        if "alt=media" in path:
            return 200, b"pixels"
        if not (path := path.partition("?")[0]).startswith("/v1b3/"):
            checksum = base64.b64encode(google_crc32c.Checksum(sent).digest()).decode()
            return 200, {"name": "any", "size": "6", "etag": "1", "crc32c": checksum}
        if path.endswith("/messages"):
            return 200, {"jobMessages": [{"messageText": text} for text in self.errors]}
        if method == "POST":
            if self.refusal:
                return 403, {"error": {"code": 403, "message": self.refusal}}
            self.jobs.append(self.first_state)
            return 200, {"id": str(len(self.jobs) - 1)}
        number = int(path.rpartition("/")[2])
        if method == "PUT":
            self.jobs[number] = "CANCELLED"
        return 200, {"id": str(number), "currentState": f"JOB_STATE_{self.jobs[number]}"}


@contextmanager
def google_cloud(monkeypatch):
    """Meanwhile, no other host can be looked up."""
    cloud, look_up = Cloud(), socket.getaddrinfo

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = cloud.answer(self.command, self.path, sent)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", f"{cloud.url}/upload")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = respond

        def log_message(self, *_):
            pass

    def only_loopback(host, *rest, **options):
        assert host in ("localhost", "127.0.0.1")
        return look_up("127.0.0.1", *rest, **options)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        cloud.url = f"http://localhost:{server.server_port}"
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", cloud.url)
        monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield cloud
        server.shutdown()
