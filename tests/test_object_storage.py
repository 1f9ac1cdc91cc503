import json
import os
import time

import pytest
import s3fs

from pickglass import InputError, Run, RunError
from pickglass.schemas.tables import RECORD
from pickglass.storage import files, locks, scans
from pickglass.storage.locks import exclusive
from tests.helpers import cli, items, program, start
from tests.servers import KEY, SECRET, proxy, seaweed, use_environment


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweed(program("weed"), tmp_path_factory.mktemp("s3")) as environment:
        yield (
            s3fs.S3FileSystem(
                key=KEY,
                secret=SECRET,
                endpoint_url=environment["AWS_ENDPOINT_URL"],
                use_listings_cache=False,
            ),
            os.environ | environment,
        )


def test_everything_on_s3(tmp_path, s3, shared, fabric_set, fabric_model, mixed_run):
    store, environment = s3
    store.put(str(fabric_set), "scans/night", recursive=True)
    store.pipe_file("scans/clean #1 [a]?.png", (shared / "reference.png").read_bytes())
    evaluate = (
        "evaluate",
        "s3://scans/night/manifest.parquet",
        "--model",
        "s3://scans/box",
        "-o",
        "s3://scans/run",
    )
    commands = [
        ("fit", "fabric", "s3://scans/clean #1 [a]?.png", "-o", "s3://scans/box"),
        evaluate,
        evaluate,
        ("manifest", "s3://scans/night", "-o", "s3://scans/listed.parquet"),
    ]
    outputs = [cli(*command, env=environment) for command in commands]
    assert [done.returncode for done in outputs] == [0] * 4, [done.stderr for done in outputs]
    assert "14 kept" in outputs[2].stdout
    assert "14 scans (7 clean, 7 defective, 0 unlabelled)" in outputs[3].stdout
    store.get("scans/run", str(tmp_path / "run"), recursive=True)
    local = items(mixed_run)
    assert all(
        (row["verdict"], row["score"]) == (local[name]["verdict"], local[name]["score"])
        for name, row in items(tmp_path / "run").items()
    )
    written = [path.read_bytes() for path in tmp_path.rglob("*.*")] + [
        (done.stdout + done.stderr).encode() for done in outputs
    ]
    assert not any(secret.encode() in data for secret in (KEY, SECRET) for data in written)


def test_watching_a_bucket(s3, tmp_path, fabric_set, fabric_model):
    store, environment = s3
    with start(
        "watch",
        "s3://scans/in",
        "--model",
        fabric_model,
        "-o",
        tmp_path,
        "--workers=1",
        env=environment,
    ) as process:
        assert process.stdout.readline().startswith("Watching")
        store.put_file(str(fabric_set / "defect/fabric-00003.png"), "scans/in/a.png")
        assert process.stdout.readline().split()[:2] == ["reject", "a.png"]
        store.put_file(str(fabric_set / "defect/fabric-00003.png"), "scans/in/b.png")
        line = next(line for line in process.stdout if not line.startswith("Until"))
        assert line == "error  b.png  stuck camera: it is identical to a.png\n"
        process.terminate()
        process.communicate()
    assert process.returncode == 3


def test_wrong_credentials_are_a_clear_error(s3, tmp_path, fabric_model):
    done = cli(
        "audit",
        "s3://scans/ready",
        "--model",
        fabric_model,
        "-o",
        "s3://scans/denied",
        env=s3[1] | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"},
    )
    assert (done.returncode, "Traceback" in done.stderr, "wrong-secret" in done.stderr) == (
        2,
        False,
        False,
    )


@pytest.mark.parametrize(
    "url",
    [
        "sftp://me:hunter2@host/a.png",
        "https://host/a.png?X-Amz-Signature=hunter2&X-Amz-Credential=hunter2",
        "https://host/a.png?sv=1&sig=hunter2",
    ],
)
def test_credentials_in_urls_are_taken_out(url):
    assert "hunter2" not in files.redact(f"cannot read {url} today")
    assert "host/a.png" in files.redact(url)


def lease(url, number, seconds):
    text = json.dumps({"machine": "other", "until": time.time() + seconds})
    files.write_bytes(f"{url}/_leases/{number}", text.encode())


def test_another_machines_lease_is_respected_until_it_runs_out():
    lease(url := "memory://leased", 1, 60)
    with pytest.raises(InputError, match="another process"), exclusive(url):
        pass
    lease(url, 1, -1)
    with exclusive(url):
        assert files.names(f"{url}/_leases") == ["2"]


def test_of_two_machines_that_start_at_once_one_gets_the_lease(s3, monkeypatch):
    use_environment(monkeypatch, s3[1])
    url, create = "s3://scans/raced", files.create

    def create_too_late(*arguments):
        lease(url, 1, 60)
        create(*arguments)

    monkeypatch.setattr(files, "create", create_too_late)
    with pytest.raises(InputError, match="another process"), exclusive(url):
        pass
    assert files.read_json(f"{url}/_leases/1")["machine"] == "other"


def test_nothing_is_written_once_the_lease_is_lost(monkeypatch):
    monkeypatch.setattr(locks, "_LEASE", 3)
    run = Run("memory://lost")
    with exclusive(run.url):
        run.publish(0, RECORD.empty_table())
        lease(run.url, 2, 60)
        time.sleep(1.5)
        with pytest.raises(RunError, match="was lost"):
            run.publish(1, RECORD.empty_table())
    assert run.parts() == [0]


def test_a_scan_on_s3_takes_two_requests(s3, monkeypatch):
    s3[0].pipe_file("scans/one.png", b"pixels")
    with proxy(s3[1]["AWS_ENDPOINT_URL"]) as (endpoint, requests):
        use_environment(monkeypatch, s3[1] | {"AWS_ENDPOINT_URL": endpoint})
        assert scans.fetch("s3://scans/one.png").data == b"pixels"
    assert requests == ["HEAD", "GET"]
