"""Beam's Flink job server: fetching its jars, and running it on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import grpc
from apache_beam.portability.api import beam_job_api_pb2, beam_job_api_pb2_grpc
from filelock import FileLock

from pickglass.schemas import InputError, RunError

FLINK = "1.20"
JOB_SERVER = "2.77.0"
"""The Beam release of the job server. It speaks Beam's portable API, as later SDKs do."""
_MAIN = "org.apache.beam.runners.flink.FlinkJobServerDriver"
_OPENED = (
    "java.lang",
    "java.net",
    "java.nio",
    "java.time",
    "java.util",
    "java.util.concurrent",
    "java.util.concurrent.atomic",
    "sun.nio.ch",
)
_CONFIGURATION = """
jobmanager.bind-host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
rest.bind-address: 127.0.0.1
"""
_OWN_JAR = (
    "download "
    f"org.apache.beam:beam-runners-flink-{FLINK}-job-server:{JOB_SERVER} from Maven Central "
    "and pass it as --flink_job_server_jar"
)


def java() -> str:
    home = os.environ.get("JAVA_HOME")
    if found := shutil.which("java", path=home and f"{home}/bin"):
        return found
    raise InputError(
        "Flink needs Java, and none was found: install a JDK, and put it on PATH or set JAVA_HOME"
    )


def classpath(jar: str | None = None) -> str:
    """The given jar; or else the server's jars, which Maven fetches once into the user's cache."""
    if jar:
        if not Path(jar).is_file():
            raise InputError(
                f"the job server jar {jar} does not exist: {_OWN_JAR}, or leave the option out"
            )
        return jar
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pickglass")
    folder = cache / f"beam-{JOB_SERVER}-flink-{FLINK}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "flink.lock"):
        if not folder.is_dir():
            _fetch(folder)
    return os.pathsep.join(str(each) for each in sorted(folder.glob("*.jar")))


def _fetch(folder: Path) -> None:
    if not (maven := shutil.which("mvn")):
        raise InputError(
            "the Flink job server's jars are missing: install Maven, "
            f"which will fetch them, or {_OWN_JAR}"
        )
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        shutil.copy(Path(__file__).with_name("pom.xml"), scratch)
        command = [
            maven,
            "-B",
            "-q",
            "dependency:copy-dependencies",
            "-DoutputDirectory=jars",
            f"-Dbeam={JOB_SERVER}",
            f"-Dflink={FLINK}",
        ]
        fetched = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
        if fetched.returncode:
            raise InputError(
                "Maven could not fetch the Flink job server's jars; "
                f"{_OWN_JAR}.\n{fetched.stdout[-800:]}"
            )
        Path(scratch, "jars").rename(folder)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start_java(
    jars: str, main: str, arguments: list[str], log: IO[str], **environment: str
) -> subprocess.Popen[bytes]:
    """A Java program that listens on loopback only, and ends when this process does."""
    opened = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    properties = [
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    ]
    command = [
        java(),
        *opened,
        *properties,
        "-cp",
        jars,
        str(Path(__file__).with_name("Loopback.java")),
        main,
        *arguments,
    ]
    # In a session of its own, so that Ctrl-C lets us cancel the job before the server goes.
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,
        env=os.environ | environment,
    )


@contextmanager
def job_server(jars: str, master: str) -> Iterator[tuple[str, list[str]]]:
    """Yields its endpoint, and the names of the options that it knows."""
    with (
        tempfile.TemporaryDirectory(prefix="pickglass-flink-") as scratch,
        Path(scratch, "log").open("w+") as log,
    ):
        Path(scratch, "flink-conf.yaml").write_text(_CONFIGURATION)
        port = free_port()
        arguments = {
            "flink-master": master,
            "flink-conf-dir": scratch,
            "artifacts-dir": scratch,
            "job-host": "127.0.0.1",
            "job-port": port,
            "artifact-port": 0,
            "expansion-port": -1,
        }
        flags = [f"--{name}={value}" for name, value in arguments.items()]
        server = start_java(jars, _MAIN, flags, log, FLINK_CONF_DIR=scratch)
        try:
            yield f"127.0.0.1:{port}", _known_options(f"127.0.0.1:{port}", server, Path(log.name))
        finally:
            server.communicate()


def _known_options(endpoint: str, server: subprocess.Popen[bytes], log: Path) -> list[str]:
    """Waits until the server answers."""
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with grpc.insecure_channel(endpoint) as channel:
            try:
                described = beam_job_api_pb2_grpc.JobServiceStub(channel).DescribePipelineOptions(
                    beam_job_api_pb2.DescribePipelineOptionsRequest(), timeout=30
                )
            except grpc.RpcError:
                time.sleep(0.2)
            else:
                return [option.name for option in described.options]
    raise RunError(f"the Flink job server did not start:\n{log.read_text()[-1500:]}")
