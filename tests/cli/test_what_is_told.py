"""What the outputs must say, and what they must not."""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commands import run, shell
from tests.workspace import alerts, contents, shop, write


@pytest.fixture
def secret():
    """A user's id, in a log where no other text looks like one."""
    log = shop().with_columns(user_id=pl.format("person-{}", "user_id"))
    log.write_csv("log.csv")
    return log["user_id"][0]


@pytest.mark.parametrize("column", ["user", "User ID", "1"])
@pytest.mark.parametrize("command", ["report -c gts --markdown out/a.md", "compare -c gts -c loo"])
def test_user_ids_in_a_filter_reach_no_output(secret, command, column):
    step = f"preprocess.1={{step: filter, column: {column}, not_in: [{secret}, person-x]}}"
    result = run(f"{command} log.csv --set '{step}' --out out --fail-on never")

    assert result.exit_code == 0
    written = b"".join(contents("out").values())
    assert b"none of 2 listed ids" in written
    assert b"person-" not in written + result.output.encode()


def test_a_record_without_its_ids_is_no_config_unless_they_are_shown(secret):
    write("c.yaml", f"extends: loo\npreprocess: [{{step: filter, column: user, not_in: {secret}}}]")
    again = "report log.csv -c splitaudit-report/alerts.json --out again"
    run("report log.csv -c c.yaml")
    assert "hid its user ids" in run(again).stderr

    run("report log.csv -c c.yaml --set report.show_ids=true")
    run(again)
    assert alerts("again")["stats"] == alerts()["stats"]

    run("split log.csv -c c.yaml --out export")
    assert run("report export -c c.yaml --out of-export").exit_code == 1
    assert b"person-" not in b"".join(contents("of-export").values())


def test_other_filters_are_recorded_in_full():
    write("c.yaml", "preprocess: [{step: filter, column: event, in: [view]}]")
    run("report log.csv -c c.yaml")
    assert alerts()["config"]["preprocess"][0]["in"] == ["view"]


def test_every_form_says_that_an_export_has_changed():
    says, audit = "no longer matches its fingerprint", "report export -q --markdown a.md"
    run("split log.csv -c gts --out export --format csv")
    assert (run(audit).output, alerts()["cautions"]) == ("", [])

    train = Path("export/train.csv")
    train.write_text("".join(train.read_text().splitlines(keepends=True)[:-1]))
    first, *annotations = run(audit, GITHUB_ACTIONS="true").stdout.splitlines()
    page = Path("splitaudit-report/report.html").read_text("utf-8")

    assert says in first
    assert any(line.startswith("::warning") and says in line for line in annotations)
    assert says in Path("a.md").read_text()
    assert says in alerts()["cautions"][0]
    assert says in page.partition('<section id="alerts">')[0]


def test_an_unused_starter_config_is_pointed_out():
    assert "--config" not in run("report log.csv").stdout
    run("init log.csv")
    assert "add --config splitaudit.yaml" in run("report log.csv").stdout


def test_out_names_a_folder_and_not_the_page():
    assert "would be a folder" in run("report log.csv --out report.html").stderr
    assert not Path("report.html").exists()


def test_parquet_with_a_zone_that_polars_lacks(monkeypatch):
    monkeypatch.delenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", raising=False)
    table = shop().to_arrow()
    times = table["timestamp"].cast(pa.timestamp("s", "+05:30"))
    pq.write_table(table.drop_columns("timestamp").append_column("ts", times), "log.parquet")
    done = shell("splitaudit split log.parquet -c gts --out a; splitaudit report a --out b")
    run("report log.csv -c gts")

    assert done.returncode == 0, done.stderr
    assert alerts("b")["split"]["cuts"] == alerts()["split"]["cuts"]
