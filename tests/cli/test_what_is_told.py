"""What the outputs must say, and what they must not."""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitaudit
from splitaudit.audit.registry import all_checks
from tests.commands import run, shell
from tests.pages import text_of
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
    assert b"not one of 2 listed ids" in written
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
    assert any(line.startswith("::error") and says in line for line in annotations)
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


UNTIMED = "report log.csv -c loo --time none"


def test_a_split_without_times_is_unverified_in_every_form():
    done = run(f"{UNTIMED} --junit a.xml --markdown a.md")
    page = text_of(Path("splitaudit-report/report.html").read_text("utf-8"))

    assert (done.exit_code, alerts()["verdict"]) == (3, "unverified")
    for text in (done.stdout, page, Path("a.md").read_text()):
        assert "Unverified: the data has no times" in text
        assert "--time" in text
        assert "Passes" not in text
    assert "The split could not be verified: the data has no times" in page
    assert 'type="unverified"' in Path("a.xml").read_text()


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--fail-on never", 0),
        ("--set checks.no-timestamps.waive=Withheld", 0),
        ("--set 'checks.no-timestamps={waive: Withheld, until: 2020-01-01}'", 3),
        ("--set checks.short-histories.error=-1", 1),
        ("--fail-on warning", 1),
    ],
)
def test_what_accepts_or_outranks_an_unverified_split(flags, status):
    assert run(f"{UNTIMED} {flags}").exit_code == status


def test_every_form_states_what_the_verdict_does_not_cover():
    Path("logs").mkdir()
    shop().with_columns(warehouse=1).write_csv("logs/a.csv")
    Path("logs/notes.md").write_text("A shop.")
    settings = "one-day-users=off", "future-training.error=off", "small-sample.waive=Known"
    done = run(
        "report logs -c loo --markdown a.md" + "".join(f" --set checks.{s}" for s in settings)
    )
    page = Path("splitaudit-report/report.html").read_text("utf-8")

    reach = alerts()["reach"]
    assert "cut-sessions" not in reach["skipped"]  # It does not apply.
    assert reach | {"skipped": {}} == {
        "unread_files": ["logs/notes.md"],
        "unread_columns": ["warehouse"],
        "off": ["one-day-users"],
        "waived": ["small-sample"],
        "relaxed": ["future-training"],
        "skipped": {},
    }
    first_screen = text_of(page.partition('<div class="blocks">')[0])
    for text in (done.stdout, first_screen, Path("a.md").read_text()):
        assert "not read: logs/notes.md" in text
        assert "not read: warehouse" in text
        assert "off: one-day-users" in text
        assert "limits: future-training" in text


def test_a_check_that_does_not_apply_is_named_only_if_the_config_expects_it():
    assert "cut-sessions" not in run("report log.csv -c gts").stdout
    results = [check for check in alerts()["checks"] if check["id"] == "cut-sessions"]
    assert [(one["status"], one["applies"]) for one in results] == [("skipped", False)] * 2
    assert "cut-sessions" in run("report log.csv -c gts --set checks.cut-sessions.error=0").stdout


def test_without_a_split_its_checks_are_listed_as_not_run():
    done = run("report log.csv")
    of_splits = [id for id, c in all_checks().items() if not {"raw", "prepared"} & {*c.scopes}]
    assert all(alerts()["reach"]["skipped"][id] == "No split was given." for id in of_splits)
    assert "future-training" in done.stdout


@pytest.mark.parametrize("line", ["report", "split --out export", "compare -c loo"])
def test_the_terminal_says_what_preprocessing_kept(line):
    stats = splitaudit.report("log.csv", "gts").stats
    kept = f"kept {stats['prepared'].events:,} of {stats['raw'].events:,} events"
    assert kept in run(f"{line} log.csv -c gts").stdout
