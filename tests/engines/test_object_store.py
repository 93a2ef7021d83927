"""Against an S3 server that these tests start on loopback, with made-up keys."""

import io
import json
import os
import subprocess
import sys

import polars as pl
import pyarrow.parquet as pq
import pytest

from tests.lakes import Delta, Iceberg

pytestmark = pytest.mark.extras

KEYS = {
    "AWS_ACCESS_KEY_ID": "DUMMYKEYID",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
    "AWS_SESSION_TOKEN": "dummy-session-token",
}
SIGNATURE = "dummy-signature"


@pytest.fixture(scope="module")
def store(events, tmp_path_factory):
    """The environment that leads to the server alone, and a folder with the same files."""
    import boto3
    from moto.server import ThreadedMotoServer

    server, home = ThreadedMotoServer("127.0.0.1", 0, verbose=False), tmp_path_factory.mktemp("s3")
    server.start()
    environment = {
        **KEYS,
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "HOME": str(home),
    }
    files = {
        "log/event=view/part 0.parquet": parquet(events[:2000].drop("event")),
        "log/event=buy/part 1.parquet": parquet(events[2000:].drop("event", "event_id")),
        "log/_SUCCESS": b"",
        "split/train.parquet": parquet(events[:2000]),
        "split/test.parquet": parquet(events[2000:]),
        "damaged.parquet": parquet(events)[:-100],
        "repo/data/train-0-of-1.parquet": parquet(events[:2000]),
        "repo/data/test-0-of-1.parquet": parquet(events[2000:]),
        "delta/day=1/a.parquet": parquet(events),
        "delta/_delta_log/0.json": b"{}",
        "hudi/2024/a.parquet": parquet(events),
        "hudi/.hoodie/hoodie.properties": b"a=b",
        "iceberg/data/a.parquet": parquet(events),
        "iceberg/metadata/v1.metadata.json": b"{}",
        "job/part-0-tid-1.parquet": as_spark_writes(events),
        "job/part-2-tid-2.parquet": as_spark_writes(events[:2000]),
        "job/part-10-tid-2.parquet": as_spark_writes(events[2000:]),
        "job/_committed_2": json.dumps(
            {
                "added": ["part-2-tid-2.parquet", "part-10-tid-2.parquet"],
                "removed": ["part-0-tid-1.parquet"],
            }
        ).encode(),
    }
    for name, kind in {"lake/delta": Delta, "lake/iceberg": Iceberg}.items():
        kind(home / name, events.to_arrow()).delete("event_id < 5")
        own = (path for path in (home / name).rglob("*") if path.is_file())
        files |= {path.relative_to(home).as_posix(): path.read_bytes() for path in own}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        client = boto3.Session().client("s3", endpoint_url=environment["AWS_ENDPOINT_URL"])
        client.create_bucket(Bucket="logs")
        for key, body in files.items():
            access = "private" if key == "split/test.parquet" else "public-read"
            client.put_object(Bucket="logs", Key=key, Body=body, ACL=access)
            (home / key).parent.mkdir(parents=True, exist_ok=True)
            (home / key).write_bytes(body)
        client.close()
    yield environment, home
    server.stop()


def parquet(rows):
    rows.write_parquet(file := io.BytesIO())
    return file.getvalue()


def as_spark_writes(rows):
    table = rows.with_columns(pl.from_epoch("timestamp")).to_arrow()
    schema = json.dumps({"fields": [{"name": "timestamp", "type": "timestamp"}]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter(file := io.BytesIO(), table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"org.apache.spark.sql.parquet.row.metadata": schema})
    return file.getvalue()


@pytest.fixture
def report(store, tmp_path):
    """Runs the command, and holds that nothing it prints or writes has a secret."""

    def run(*arguments):
        command = [sys.executable, "-m", "splitaudit", "report", *arguments, "--out", "out"]
        done = subprocess.run(command, env=store[0], cwd=tmp_path, capture_output=True, text=True)
        written = [path.read_text() for path in tmp_path.glob("out/*")]
        everything = "".join([done.stdout, done.stderr, *written])
        assert not [secret for secret in (*KEYS.values(), SIGNATURE) if secret in everything]
        if done.returncode == 2:
            return " ".join(done.stderr.split())
        alerts = json.loads((tmp_path / "out/alerts.json").read_text())
        return alerts["stats"], alerts["checks"], alerts["ledger"]

    return run


@pytest.mark.parametrize("path", ["log", "log/", "log/*/*.parquet", "split/train.parquet"])
def test_a_store_gives_the_same_audit_as_a_disk(store, report, path):
    found = report(f"s3://logs/{path}", "--config", "gts")

    assert found == report(store[1] / path, "--config", "gts")
    assert found[0]["raw"]["by_event"].keys() == {"view", "buy"}


@pytest.mark.parametrize("path", ["lake/delta", "lake/iceberg/"])
def test_a_versioned_table_in_a_store_is_read_as_on_a_disk(store, report, path):
    found = report(f"s3://logs/{path}")

    assert found == report(store[1] / path)
    assert found[0]["raw"]["by_event"].keys() == {"view", "buy"}


def test_a_job_in_a_store_is_read_as_on_a_disk(store, report, events, tmp_path):
    found = report("s3://logs/job", "--set", "data.time_zone=Asia/Tokyo")
    inputs = json.loads((tmp_path / "out/alerts.json").read_text())["inputs"]

    assert [file["path"] for file in inputs] == ["part-2-tid-2.parquet", "part-10-tid-2.parquet"]
    assert found[0]["raw"]["first_time"] == events["timestamp"].min()
    assert found == report(store[1] / "job", "--set", "data.time_zone=Asia/Tokyo")


def test_the_subsets_of_a_split_may_be_in_a_store(store, report):
    found = report("--train=s3://logs/split/train.parquet", "--test=s3://logs/split/test.parquet")

    assert found == report(store[1] / "split")
    assert "Name its subsets with --train and --test" in report("s3://logs/split/")


def test_a_signed_link_is_read_and_its_signature_kept_out(store, report):
    link = f"{store[0]['AWS_ENDPOINT_URL']}/logs/split/train.parquet?token={SIGNATURE}"

    assert report(link) == report(store[1] / "split/train.parquet")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://logs/absent", "absent cannot be read: nothing is there"),
        ("s3://absent/log.parquet", "log.parquet cannot be read: nothing is there."),
        ("s3://logs/damaged.parquet", "damaged.parquet cannot be read: it is not Parquet"),
        ("s3://logs/repo", "repo holds a split"),
        ("s3://logs/delta/*/*.parquet", "delta is a Delta table"),
        ("s3://logs/hudi/2024/a.parquet", "hudi is a Hudi table"),
        ("s3://logs/iceberg/data", "iceberg is an Iceberg table"),
        ("s3://logs/iceberg", "iceberg cannot be read"),
        ("s3://logs/delta", "delta cannot be read"),
        ("s3://logs/log.csv", "Only Parquet is read from a URL."),
        ("{}/logs/split/test.parquet?token={}", "test.parquet cannot be read: access is denied."),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(store, report, url, message):
    assert message in report(url.format(store[0]["AWS_ENDPOINT_URL"], SIGNATURE), "--debug")
