"""Real servers on loopback, for the tests and the benchmarks."""

import asyncio
import json
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import urlopen

import psutil

from pickglass.runners.flink import server
from pickglass.runners.flink.pool import worker_pool
from tests.helpers import wait_for

KEY, SECRET = "test-access-key", "test-secret-never-to-be-stored"


def listening(pid):
    """The addresses that a process and its descendants listen on."""
    found = set()
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            found |= {
                each.laddr.ip.removeprefix("::ffff:")
                for each in process.net_connections()
                if each.status == "LISTEN"
            }
    return found


def free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


@contextmanager
def seaweed(weed, folder):
    """An S3 server with the bucket `scans`. Yields the environment that reaches it."""
    import s3fs

    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{grpc}"
        for part in ("s3", "master", "volume", "filer")
        for grpc in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        weed,
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        f"-dir={folder}",
    ]
    command += [
        f"-s3.config={folder}/s3.json",
        "-master.volumeSizeLimitMB=1024",
        "-volume.max=30",
        "-master.peers=none",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def ready():
        with suppress(Exception):
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            store = s3fs.S3FileSystem(
                key=KEY, secret=SECRET, endpoint_url=endpoint, skip_instance_cache=True
            )
            store.makedirs("scans", exist_ok=True)
            store.pipe_file("scans/ready", b"yes")
            return True

    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            wait_for(ready)
            yield {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
            }
        finally:
            process.kill()


def use_environment(monkeypatch, environment):
    """Have this process reach S3 as the environment says."""
    import s3fs

    for name in filter(lambda name: name.startswith("AWS_"), environment):
        monkeypatch.setenv(name, environment[name])
    s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def proxy(endpoint, delay=0.0):
    """Holds back the start of each request. Yields its address, and each request's method."""
    requests = []

    async def relay(reader, writer, inward):
        with suppress(OSError):
            while data := await reader.read(1 << 20):
                if inward and data.startswith((b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE ")):
                    requests.append(data.partition(b" ")[0].decode())
                    await asyncio.sleep(delay)
                writer.write(data)
                await writer.drain()
        writer.close()

    async def serve(reader, writer):
        port = int(endpoint.rpartition(":")[2])
        answers, onward = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)
        await asyncio.gather(relay(reader, onward, True), relay(answers, writer, False))

    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", requests
    loop.call_soon_threadsafe(listener.close)


class Cluster:
    """A standalone Flink: a JobManager, and two TaskManagers of one slot, each in its own JVM.

    Each TaskManager has a worker pool of its own, which it knows by the name `pool`.
    """

    def __init__(self, folder, stack):
        rest, rpc, pool = free_ports(3)
        self.master = f"127.0.0.1:{rest}"
        settings = {
            **dict.fromkeys(
                (
                    "jobmanager.rpc.address",
                    "jobmanager.bind-host",
                    "taskmanager.host",
                    "taskmanager.bind-host",
                    "rest.address",
                    "rest.bind-address",
                ),
                "127.0.0.1",
            ),
            "rest.port": rest,
            "jobmanager.rpc.port": rpc,
            "io.tmp.dirs": folder,
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": 5,
            "heartbeat.interval": 1000,
            "heartbeat.timeout": 20_000,
            "taskmanager.numberOfTaskSlots": 1,
            "taskmanager.cpu.cores": 1,
            **{
                f"taskmanager.memory.{name}": "128m"
                for name in (
                    "task.heap.size",
                    "task.off-heap.size",
                    "managed.size",
                    "network.min",
                    "network.max",
                    "framework.heap.size",
                    "framework.off-heap.size",
                    "jvm-metaspace.size",
                    "jvm-overhead.min",
                    "jvm-overhead.max",
                )
            },
        }
        (folder / "flink-conf.yaml").write_text(
            "".join(f"{key}: {value}\n" for key, value in settings.items())
        )

        def start(name, main, **environment):
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = server.start_java(
                server.classpath(),
                f"org.apache.flink.runtime.{main}",
                ["--configDir", str(folder)],
                log,
                **environment,
            )
            stack.callback(process.communicate)
            stack.callback(process.kill)
            return process

        def task_manager(number):
            stack.enter_context(worker_pool(pool, host := f"127.0.0.{number}"))
            hosts = folder / f"hosts-{number}"
            hosts.write_text(f"{host} pool\n127.0.0.1 localhost {socket.gethostname()}\n")
            return start(
                f"taskmanager-{number}",
                "taskexecutor.TaskManagerRunner",
                JAVA_TOOL_OPTIONS=f"-Djdk.net.hosts.file={hosts}",
            )

        self.job_manager = start("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint")
        self.task_managers = [task_manager(1), task_manager(2)]
        self.options = [
            f"--flink_master={self.master}",
            "--environment_type=EXTERNAL",
            f"--environment_config=pool:{pool}",
            "--sdk_worker_parallelism=1",
        ]
        wait_for(lambda: self.get("overview").get("taskmanagers") == 2)

    def kill_workers(self):
        """The Python workers that this process's pools have started."""
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if any("SdkHarness" in word for word in child.cmdline()):
                    child.kill()

    def get(self, path):
        with suppress(OSError), urlopen(f"http://{self.master}/{path}") as response:
            return json.load(response)
        return {}

    def job(self):
        """The path of the job that is running, if one is."""
        return next(
            (
                f"jobs/{job['id']}"
                for job in self.get("jobs").get("jobs", [])
                if job["status"] == "RUNNING"
            ),
            None,
        )


@contextmanager
def flink_cluster(folder):
    with ExitStack() as stack:
        yield Cluster(folder, stack)
